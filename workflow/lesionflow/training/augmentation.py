"""Turns cached images, shaped (cases, views, size, size), into a network's input.

Augmentation runs on whole batches on the device, and draws afresh for every image.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lesionflow.cache import centre_crop
from lesionflow.files import Json


def plain_input(images: Tensor, training: Json) -> Tensor:
    return _finish(centre_crop(images, training["image_size"]), training)


def augmented_input(images: Tensor, black: Tensor, training: Json) -> Tensor:
    """`black` holds each view's normalised value for black, shaped (views, 1, 1)."""
    ranges = training["augmentation"]
    if not any(ranges.values()):
        return plain_input(images, training)
    flat = (images - black).flatten(0, 1).unsqueeze(1)
    moved = _move(flat, training["image_size"], ranges)
    changed = _change_appearance(moved, ranges)
    return _finish(changed.squeeze(1).unflatten(0, images.shape[:2]) + black, training)


def augmented_pair(pairs: Tensor, training: Json) -> tuple[Tensor, Tensor]:
    """Pictures in [0, 1] and their outlines, shaped (pictures, 2, size, size), moved as one."""
    ranges = training["augmentation"]
    pictures, outlines = _move(pairs, training["image_size"], ranges).split(1, dim=1)
    return _finish(_change_appearance(pictures, ranges), training), outlines


def _finish(images: Tensor, training: Json) -> Tensor:
    if not training["per_image_zscore"]:
        return images
    deviation, mean = torch.std_mean(images, dim=(-2, -1), keepdim=True)
    return (images - mean) / (deviation + 1e-5)


def _uniform(images: Tensor, limit: float) -> Tensor:
    """One draw from [-limit, limit] for each image."""
    return (torch.rand(len(images), 1, 1, 1, device=images.device) * 2 - 1) * limit


def _sign(images: Tensor, chance_of_flip: float) -> Tensor:
    return torch.where(_uniform(images, 1).abs() < chance_of_flip, -1.0, 1.0)


def _move(images: Tensor, size: int, ranges: Json) -> Tensor:
    """Flip, rotate, scale, shift and centre-crop in one resampling. Uncovered corners are 0."""
    angle = _uniform(images, math.radians(ranges["rotation"]))
    extent = size / images.shape[-1] * _uniform(images, ranges["scale"]).exp()
    cos, sin = extent * angle.cos(), extent * angle.sin()
    across = _sign(images, ranges["horizontal_flip"])
    down = _sign(images, ranges["vertical_flip"])
    shift_x, shift_y = (_uniform(images, 2 * ranges["shift"]) for _ in range(2))
    entries = [across * cos, -across * sin, shift_x, down * sin, down * cos, shift_y]
    matrices = torch.cat(entries, dim=1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, [len(images), 1, size, size], align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False)


def _change_appearance(images: Tensor, ranges: Json) -> Tensor:
    """Imitate other scanners and settings. These changes expect values in [0, 1]."""
    if ranges["gamma"]:
        images = images.clamp(min=0) ** _uniform(images, ranges["gamma"]).exp()
    if ranges["sharpness"]:
        blurred = images
        for _ in range(2):
            blurred = functional.avg_pool2d(blurred, 3, 1, 1, count_include_pad=False)
        images = images + _uniform(images, ranges["sharpness"]) * (blurred - images)
    if ranges["speckle"]:
        # Ultrasound speckle is wider than it is tall.
        grain = functional.interpolate(
            torch.randn_like(images[..., ::2, ::4]), images.shape[2:], mode="bilinear"
        )
        images = images * (1 + _uniform(images, ranges["speckle"]) * grain)
    if ranges["gain"]:
        images = (images * _uniform(images, ranges["gain"]).exp()).clamp(0, 1)
    if ranges["noise"]:
        images = images + _uniform(images, ranges["noise"]) * torch.randn_like(images)
    return images
