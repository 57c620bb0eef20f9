"""The real trainer, on synthetic cases and random weights, for measuring a machine."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from lesionflow.models.factory import build
from lesionflow.schema.runs import RunSettings
from lesionflow.training.cases import Cases, Pixels
from lesionflow.training.finder import PAIR, FinderTrainer
from lesionflow.training.loop import Trainer


def is_finder(settings: RunSettings) -> bool:
    return not settings["classes"]


def write_noise(path: Path, settings: RunSettings, cases: int) -> None:
    """A cache of noise, each picture with a brightness of its own."""
    training, random = settings["training"], np.random.default_rng(0)
    size = round(training["image_size"] / training["centre_crop"])
    per_case = len(PAIR if is_finder(settings) else settings["views"])
    noise = random.random((cases * per_case, size, size), np.float32)
    np.save(path, (noise * random.uniform(0.2, 1, (len(noise), 1, 1))).astype(np.float16))


def synthetic_trainer(
    settings: RunSettings, pixels: Pixels, train: int, validation: int
) -> Trainer:
    """`train` and `validation` count cases, which take the cache's pictures in turn."""
    views, classes = settings["views"], settings["classes"]
    torch.manual_seed(settings["seed"])
    if is_finder(settings):
        return FinderTrainer(settings, None, pixels, train)
    case = np.arange(train + validation).repeat(len(views))
    members = pd.DataFrame(
        {
            "hospital": "",
            "patient_id": case,
            "case_id": "",
            "view": views * (train + validation),
            "label": np.array(classes)[case % len(classes)],
        }
    )
    parts = Cases(members[case < train], views), Cases(members[case >= train], views)
    return Trainer(build(settings), settings, pixels, *parts, [0.0] * len(views))
