"""Looks inside a network: where it found the class that it called, and how it describes a case."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lesionflow.models.network import Network


def _forward(network: Network, *given: Tensor | None) -> tuple[Tensor, dict[str, Tensor]]:
    """The logits, and the output of each modality's explained layer."""
    features: dict[str, Tensor] = {}
    hooks = [
        network.explained_layer(modality).register_forward_hook(
            lambda _module, _input, output, modality=modality: features.update({modality: output})
        )
        for modality in network.positions
    ]
    logits = network.eval()(*given)
    for hook in hooks:
        hook.remove()
    return logits, features


@torch.no_grad()
def embed(network: Network, images: Tensor, present: Tensor | None = None) -> np.ndarray:
    """The numbers from which the network's head makes its call, a row for each case."""
    seen: list[Tensor] = []
    head = network.get_submodule("head")
    with head.register_forward_pre_hook(lambda _module, inputs: seen.extend(inputs)):
        network.eval()(images, present)
    return seen[0].cpu().numpy()


@torch.no_grad()
def cells_across(network: Network, images: Tensor) -> int:
    """The side of a heat map, before it is smoothed to the size of the picture."""
    modality, features = _forward(network, images)[1].popitem()
    return _as_grid(network, modality, features).shape[-1]


def heat_maps(
    network: Network, images: Tensor, classes: Tensor, present: Tensor | None = None
) -> np.ndarray:
    """Grad-CAM in [0, 1], shaped like `images`. A case's views share one scale."""
    logits, features = _forward(network, images, present)
    # Centred, so that a binary model's fixed logit has a gradient too.
    evidence = (logits - logits.mean(dim=1, keepdim=True)).gather(1, classes[:, None]).sum()
    gradients = torch.autograd.grad(evidence, list(features.values()))

    heat = torch.zeros_like(images)
    for (modality, maps), slopes in zip(features.items(), gradients, strict=True):
        is_transformer = maps.ndim == 3
        maps, slopes = (_as_grid(network, modality, t.detach()) for t in (maps, slopes))
        # Attention weighs each patch differently, which a mean over positions would hide.
        weights = slopes if is_transformer else slopes.mean(dim=(2, 3), keepdim=True)
        coarse = (maps * weights).sum(dim=1, keepdim=True).relu()
        fine = functional.interpolate(coarse, images.shape[2:], mode="bilinear")
        heat[:, network.positions[modality]] = torch.cat(fine.split(len(images)), dim=1)
    return (heat / heat.amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12)).cpu().numpy()


def _as_grid(network: Network, modality: str, features: Tensor) -> Tensor:
    trunk = network.trunks[modality]
    if features.ndim == 3:
        side = math.isqrt(features.shape[1] - getattr(trunk, "num_prefix_tokens", 0))
        return torch.unflatten(features[:, -(side**2) :], 1, (side, side)).permute(0, 3, 1, 2)
    channels_last = getattr(trunk, "output_fmt", "") == "NHWC"
    return features.permute(0, 3, 1, 2) if channels_last else features
