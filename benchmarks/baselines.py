"""The recipes as they are usually written: with torchvision, and with MONAI, tuned or not."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import uniform
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from torchvision.transforms.functional import adjust_gamma

from lesionflow.files import Json
from lesionflow.models.factory import build
from lesionflow.schema.runs import RunSettings
from lesionflow.training.hardware import keep_freed_memory

Case = list[Path]
STORED_SIZE, MEAN, DEVIATION = 256, 0.4, 0.2


@dataclass(frozen=True)
class Baseline:
    monai: bool = False
    half: torch.dtype | None = None
    tuned: bool = False  # channels last, fused Adam and cuDNN's search for kernels
    keeps_memory: bool = False


def scaling(training: Json) -> tuple[float, float]:
    """What is taken from pixels in [0, 1], and what they are then divided by."""
    return (MEAN, DEVIATION) if training["normalisation"] == "zscore" else (0, 1)


class PlainImages(Dataset[Json]):
    def __init__(self, cases: list[Case], training: Json, ranges: Json) -> None:
        size, scale, gamma = training["image_size"], ranges["scale"], ranges["gamma"]
        steps = {
            "horizontal_flip": transforms.RandomHorizontalFlip(),
            "vertical_flip": transforms.RandomVerticalFlip(),
            "rotation": transforms.RandomAffine(
                ranges["rotation"], (ranges["shift"],) * 2, (1 - scale, 1 + scale)
            )
            if scale or ranges["shift"]
            else transforms.RandomRotation(ranges["rotation"]),
            "gamma": lambda image: adjust_gamma(image, math.exp(uniform(-gamma, gamma))),
            "gain": transforms.ColorJitter(brightness=ranges["gain"]),
        }
        random = [step for name, step in steps.items() if ranges[name]]
        fixed = [
            transforms.CenterCrop(size),
            transforms.ToTensor(),
            transforms.Normalize(*scaling(training)),
        ]
        self.transform = transforms.Compose(
            [transforms.Resize((STORED_SIZE, STORED_SIZE)), *random, *fixed]
        )
        self.cases = cases

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: int) -> Json:
        views = [self.transform(Image.open(path).convert("RGB")) for path in self.cases[index]]
        return {f"view{k}": view for k, view in enumerate(views)} | {"label": index % 2}


def monai_images(cases: list[Case], training: Json, ranges: Json) -> Any:
    import monai.transforms as t
    from monai.data import CacheDataset

    keys = [f"view{k}" for k in range(len(cases[0]))]
    cached = [
        t.LoadImaged(keys, ensure_channel_first=True),
        t.Resized(keys, (STORED_SIZE, STORED_SIZE)),
    ]
    angle, gamma = math.radians(ranges["rotation"]), math.exp(ranges["gamma"])
    moves = {"translate_range": ranges["shift"] * STORED_SIZE, "scale_range": ranges["scale"]}
    steps = {
        "vertical_flip": t.RandFlipd(keys, 0.5, 0),
        "horizontal_flip": t.RandFlipd(keys, 0.5, 1),
        "rotation": t.RandAffined(keys, prob=1, rotate_range=angle, padding_mode="zeros", **moves)
        if any(moves.values())
        else t.RandRotated(keys, angle, prob=1, padding_mode="zeros"),
        "gamma": t.RandAdjustContrastd(keys, 1, (1 / gamma, gamma)),
        "gain": t.RandScaleIntensityd(keys, ranges["gain"], 1),
    }
    random = [step for name, step in steps.items() if ranges[name]]
    fixed = [
        t.CenterSpatialCropd(keys, training["image_size"]),
        t.NormalizeIntensityd(keys, *(255 * value for value in scaling(training))),
        t.RepeatChanneld(keys, 3),
        t.ToTensord(keys, track_meta=False),
    ]
    items = [dict(zip(keys, case, strict=True)) | {"label": k % 2} for k, case in enumerate(cases)]
    return CacheDataset(
        items, t.Compose([*cached, *random, *fixed]), progress=False, copy_cache=False
    )


def baseline_epoch(
    baseline: Baseline,
    settings: RunSettings,
    train: list[Case],
    validation: list[Case],
    workers: int,
    device: torch.device,
) -> Callable[[], None]:
    """A function that trains and validates for one epoch."""
    if baseline.keeps_memory:
        keep_freed_memory()
    torch.backends.cudnn.benchmark = baseline.tuned
    layout = torch.channels_last if baseline.tuned else torch.contiguous_format
    training, network = settings["training"], build(settings)
    network.to(device, memory_format=layout)  # type: ignore[call-overload]

    def colour_batches(images: Tensor) -> Iterator[tuple[str, Tensor]]:
        for modality, positions in network.positions.items():
            batch = torch.cat([images[:, position] for position in positions])
            yield modality, batch.contiguous(memory_format=layout)

    network.batches = colour_batches  # type: ignore[method-assign]
    optimiser = torch.optim.AdamW(
        network.parameters(),
        training["learning_rate"],
        weight_decay=training["weight_decay"],
        fused=baseline.tuned or None,
    )
    half, make = baseline.half, monai_images if baseline.monai else PlainImages
    scaler = torch.GradScaler(device.type, enabled=half == torch.float16)
    ranges = training["augmentation"]
    loaders = [
        DataLoader(
            make(
                cases,
                training,
                ranges if cases is train else dict.fromkeys(ranges, 0),
            ),
            training["batch_size"],
            shuffle=cases is train,
            num_workers=workers,
            persistent_workers=workers > 0,
            multiprocessing_context="fork" if workers else None,
            pin_memory=device.type == "cuda",
        )
        for cases in (train, validation)
    ]

    def epoch() -> None:
        for loader, learning in zip(loaders, (True, False), strict=True):
            network.train(learning)
            for batch in loader:
                labels = batch["label"].to(device, non_blocking=True)
                images = torch.stack([batch[f"view{k}"] for k in range(len(train[0]))], dim=1).to(
                    device, non_blocking=True
                )
                with (
                    torch.set_grad_enabled(learning),
                    torch.autocast(device.type, half, half is not None),
                ):
                    loss = torch.nn.functional.cross_entropy(network(images), labels)
                    if training["score_mirrored"] and not learning:
                        network(images.flip(-1))
                if learning:
                    scaler.scale(loss).backward()
                    if limit := training["gradient_clip"]:
                        scaler.unscale_(optimiser)
                        torch.nn.utils.clip_grad_norm_(network.parameters(), limit)
                    scaler.step(optimiser)
                    scaler.update()
                    optimiser.zero_grad()
                loss.item()

    return epoch
