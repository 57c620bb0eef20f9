"""Times an epoch with validation: lesionflow, the plain loop and MONAI, on synthetic images.

It needs only what `training/` imports, so on a bare GPU machine it runs from a checkout as
`PYTHONPATH=workflow python benchmarks/epochs.py`. There it also checks the GPU's scores and
gradients against the CPU's. Weights are random, and each contender has a process of its own.
"""

import argparse
import contextlib
import importlib.util
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from baselines import STORED_SIZE, Case, baseline_epoch, scaling
from common import cores, hardware, measure, print_row, seconds, write_pictures
from lesionflow.catalog import architecture
from lesionflow.config.recipes import RECIPES, overlay
from lesionflow.files import Json
from lesionflow.schema.runs import RunSettings
from lesionflow.training.agreement import disagreement
from lesionflow.training.cases import Pixels
from lesionflow.training.hardware import describe, prepare
from lesionflow.training.loop import Trainer
from lesionflow.training.precision import choose_precision
from lesionflow.training.synthetic import synthetic_trainer

MODELS = [model for recipe in RECIPES.values() for model in recipe["models"]]
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
TRAIN, VALIDATION = (300, 100) if DEVICE.type == "cuda" else (96, 32)
# The schema's defaults, since a bare machine has no pydantic. A test keeps them in step.
PLAIN_TRAINING: Json = {
    "batch_size": 16,
    "normalisation": "minmax",
    "per_image_zscore": False,
    "backbone_scaling": False,
    "frozen_blocks": 0,
    "drop_views": 0,
    "augmentation": dict.fromkeys(
        [
            "horizontal_flip",
            "vertical_flip",
            "rotation",
            "scale",
            "shift",
            "gamma",
            "sharpness",
            "speckle",
            "gain",
            "noise",
        ],
        0,
    ),
    "schedule": "constant",
    "step_epochs": 10,
    "step_factor": 0.9,
    "weight_decay": 0,
    "layer_decay": 1,
    "gradient_clip": 0,
    "select_by": "auc",
    "keep_from_last": 1,
    "score_mirrored": False,
    "precision": "auto",
}


def settings_of(model: str) -> RunSettings:
    """A model with the recipe that it belongs to."""
    usual = RECIPES["mdl_iia" if architecture(model).fusion else "til"]
    recipe = next((recipe for recipe in RECIPES.values() if model in recipe["models"]), usual)
    training = overlay(PLAIN_TRAINING, recipe["training"])
    return {
        "model": model,
        "seed": 1,
        "views": recipe.get("views", ["US"]),
        "classes": ["0", "1"],
        "training": training,
    }


def trainer_for(settings: RunSettings, cache: Path, train: int, validation: int) -> Trainer:
    device = prepare({"device": DEVICE.type, "gpus": 0, "cpu_fallback": False}, cores())
    return synthetic_trainer(settings, Pixels(cache, device), train, validation)


def time_lesionflow(settings: RunSettings, cases: list[Case]) -> float:
    grey = [
        np.asarray(Image.open(path).resize((STORED_SIZE,) * 2)) for case in cases for path in case
    ]
    mean, deviation = scaling(settings["training"])
    np.save("cache.npy", ((np.stack(grey) / 255 - mean) / deviation).astype(np.float16))
    trainer = trainer_for(settings, Path("cache.npy"), TRAIN, VALIDATION)
    trainer.run_epoch()
    elapsed = seconds(trainer.run_epoch)
    if DEVICE.type == "cuda":
        found = disagreement(settings, trainer.pixels)
        assert found.is_rounding, found
    return elapsed


def time_contender(model: str, kind: str, workers: int) -> float:
    settings = settings_of(model)
    count = len(settings["views"])
    cases = [
        [Path(f"{count * k + view}.png") for view in range(count)]
        for k in range(TRAIN + VALIDATION)
    ]
    if kind in ("auto", "float32"):
        settings["training"]["precision"] = kind
        return time_lesionflow(settings, cases)
    return seconds(baseline_epoch(kind, settings, cases[:TRAIN], cases[TRAIN:], workers, DEVICE))


def best(model: str, kind: str, worker_counts: list[int], folder: Path) -> tuple[float, float]:
    """Seconds and peak megabytes at the fastest worker count."""
    command = [sys.executable, str(Path(__file__).resolve()), model, "--contender", kind]
    runs = [
        measure([*command, "--workers", str(n), "--folder", str(folder)], Path.cwd())
        for n in worker_counts
    ]
    return min((float(output.split()[-1]), megabytes) for _, megabytes, output in runs)


def compare(models: list[str]) -> None:
    print(
        f"{hardware()}; {describe(DEVICE)}; torch {torch.__version__}; "
        f"auto is {choose_precision('auto', DEVICE).name}"
    )
    print(
        f"Seconds per epoch of {TRAIN} training and {VALIDATION} validation cases (peak host MB)\n"
    )
    workers = sorted({0, min(cores(), 4), min(cores(), 12)})
    contenders = {"plain": workers, "monai": workers, "auto": [0], "float32": [0]}
    if not importlib.util.find_spec("monai"):
        del contenders["monai"]
    print_row(
        "Model",
        *contenders,
        *(f"{name} / auto" for name in contenders if name in ("plain", "monai")),
        "plain / float32",
    )
    with tempfile.TemporaryDirectory() as folder:
        write_pictures(Path(folder), 3 * (TRAIN + VALIDATION), 560, 480)
        for model in models:
            results = {
                kind: best(model, kind, counts, Path(folder)) for kind, counts in contenders.items()
            }
            ratios = [
                results[kind][0] / results["auto"][0]
                for kind in results
                if kind in ("plain", "monai")
            ]
            cells = [f"{elapsed:.2f} ({megabytes:.0f})" for elapsed, megabytes in results.values()]
            print_row(model, *cells, *ratios, results["plain"][0] / results["float32"][0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    for internal in ("--contender", "--workers", "--folder"):
        parser.add_argument(internal, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.contender:
        with contextlib.chdir(given.folder):
            print(time_contender(given.models[0], given.contender, int(given.workers)))
    else:
        compare(given.models)
