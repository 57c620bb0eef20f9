"""Checks a GPU's float32 arithmetic against the CPU's, on one small batch."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lesionflow.schema.runs import RunSettings
from lesionflow.training.cases import Pixels
from lesionflow.training.hardware import CPU
from lesionflow.training.precision import FLOAT32
from lesionflow.training.scoring import score
from lesionflow.training.synthetic import synthetic_trainer

CASES = 4
SCORE_TOLERANCE = 1e-4
# Rounding alone tips some ReLUs the other way: DenseNet's float32 gradient lies 2% from float64's.
GRADIENT_TOLERANCE = 0.2


class Disagreement(NamedTuple):
    scores: float  # the largest difference in a probability
    gradients: float  # the difference's length, as a share of the gradient's

    @property
    def is_rounding(self) -> bool:
        return self.scores <= SCORE_TOLERANCE and self.gradients <= GRADIENT_TOLERANCE


def _make_every_layer_count(network: nn.Module) -> None:
    """Untrained, residual branches are scaled to nothing, and all cases can score alike."""
    for parameter in network.parameters():
        if parameter.abs().max() < 1e-3:
            nn.init.constant_(parameter, 0.1)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1


def _scores_and_gradient(settings: RunSettings, pixels: Pixels) -> tuple[np.ndarray, Tensor]:
    # Each device draws its own random numbers, so augmentation and dropout stay off.
    training = settings["training"] | {"precision": "float32", "augmentation": {}}
    trainer = synthetic_trainer({**settings, "training": training}, pixels, CASES, 0)
    trainer.precision = FLOAT32
    network = trainer.network.eval()
    _make_every_layer_count(network)
    [images] = pixels.batches(trainer.train.combinations()[0], CASES)
    trainer.backpropagate(images, torch.tensor(trainer.labels, device=pixels.device))
    gradients = [p.grad.cpu().flatten() for p in network.parameters() if p.grad is not None]
    return score(network, pixels, trainer.train, training), torch.cat(gradients).double()


def disagreement(settings: RunSettings, pixels: Pixels) -> Disagreement:
    """How far the device that holds `pixels` lies from the CPU, with the same random weights."""
    scores, gradient = _scores_and_gradient(settings, pixels)
    cpu_scores, cpu_gradient = _scores_and_gradient(settings, Pixels(pixels.path, CPU))
    return Disagreement(
        float(np.abs(scores - cpu_scores).max()),
        float((gradient - cpu_gradient).norm() / cpu_gradient.norm()),
    )
