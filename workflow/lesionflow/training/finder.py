"""Trains the lesion finder, and runs it."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from lesionflow.cache import open_array
from lesionflow.catalog import CASE
from lesionflow.files import Json, file_hash, write_json
from lesionflow.models.factory import build_finder
from lesionflow.models.network import Network
from lesionflow.schema.runs import FinderRun, RunSettings
from lesionflow.training.augmentation import augmented_pair, plain_input
from lesionflow.training.cases import Cases, Pixels
from lesionflow.training.checkpoint import Checkpoint
from lesionflow.training.hardware import describe, prepare
from lesionflow.training.loop import Trainer
from lesionflow.training.precision import allow_tf32
from lesionflow.training.run import run_epochs, save_weights

PAIR = ["picture", "outline"]


class FinderTrainer(Trainer):
    """It keeps its last epoch, and so looks at no cohort but training."""

    def __init__(
        self, settings: RunSettings, pretrained: Path | None, pairs: Pixels, count: int
    ) -> None:
        """In `pairs`, each of `count` pictures is followed by its outline."""
        members = dict.fromkeys(CASE, np.arange(count).repeat(2)) | {"view": PAIR * count}
        cases = Cases(pd.DataFrame(members), PAIR)
        super().__init__(build_finder(settings, pretrained), settings, pairs, cases, cases, [0.0])

    def targets(self, random: np.random.Generator) -> list[np.ndarray]:
        return []

    def loss(self, stored: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor]:
        pictures, outlines = augmented_pair(stored, self.training)
        odds = self.forward(pictures)
        heat, pixels = odds.sigmoid(), (1, 2, 3)
        # Dice weighs a small lesion like a large one, and cross-entropy keeps the heat calibrated.
        dice = (2 * (heat * outlines).sum(pixels) + 1) / ((heat + outlines).sum(pixels) + 1)
        entropy = functional.binary_cross_entropy_with_logits(odds, outlines, reduction="none")
        losses = entropy.mean(pixels) + 1 - dice
        return losses.mean(), torch.stack([losses, dice], dim=1)

    def training_scores(self, order: np.ndarray, outcome: Tensor) -> dict[str, float]:
        return dict(zip(("loss", "dice"), outcome.mean(dim=0).tolist(), strict=True))

    def validate(self, mixed_precision: bool) -> tuple[dict[str, float], np.ndarray]:
        return {}, np.empty(0)


def train_finder(
    settings: RunSettings,
    compute: Json,
    threads: int,
    pairs: Path,
    pretrained: Path | None,
    folder: Path,
) -> None:
    device, count = prepare(compute, threads), len(open_array(pairs)) // 2
    torch.manual_seed(settings["seed"])
    trainer = FinderTrainer(settings, pretrained, Pixels(pairs, device), count)
    checkpoint = Checkpoint(folder, "finder")
    for _ in run_epochs(trainer, checkpoint, "finder", "train_dice"):
        pass
    record = FinderRun(
        settings=settings,
        pictures=count,
        history=trainer.history,
        hardware=describe(device),
        precision=trainer.precision.name,
        weights=file_hash(save_weights(trainer, folder)),
    )
    write_json(folder / "finder.json", record)
    checkpoint.remove()


@torch.no_grad()
def lesion_heat(network: Network, training: Json, batch: np.ndarray) -> np.ndarray:
    """For pictures in [0, 1], each pixel's chance of being lesion, seen both ways round."""
    device = next(network.parameters()).device
    pictures = plain_input(torch.from_numpy(batch).to(device)[:, None], training)
    with allow_tf32(False):
        heat: Tensor = network(pictures).sigmoid() + network(pictures.flip(-1)).sigmoid().flip(-1)
    return (heat[:, 0] / 2).cpu().numpy()
