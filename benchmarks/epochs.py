"""Times an epoch with validation: lesionflow, the plain loop and MONAI, on synthetic images.

It needs only what `training/` imports, so on a bare GPU machine it runs from a checkout as
`PYTHONPATH=workflow python benchmarks/epochs.py`. There it also checks the GPU's scores and
gradients against the CPU's. Weights are random. Contenders take turns, and each turn has a new
process, which runs one epoch to warm up and one that is timed.
"""

import argparse
import contextlib
import importlib.util
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from baselines import STORED_SIZE, Baseline, Case, baseline_epoch, scaling
from common import cores, hardware, peak_megabytes, print_row, seconds, write_pictures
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

Contender = Baseline | str  # lesionflow is named by its `precision` setting
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
# Training cases and repeats. A CPU has time for one batch, and for less of a heavy model.
GPU_WORK, HEAVY_CPU_WORK = (300, 3), (4, 2)
CPU_WORK = {
    "densenet121": (16, 3),
    "resnet50": (16, 3),
    "mobilenet_v3": (16, 3),
    "dinov2_small": (8, 2),
    "mdl_iia": HEAVY_CPU_WORK,
}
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


def time_lesionflow(settings: RunSettings, train: list[Case], validation: list[Case]) -> float:
    paths = [path for case in train + validation for path in case]
    grey = [np.asarray(Image.open(path).resize((STORED_SIZE,) * 2)) for path in paths]
    mean, deviation = scaling(settings["training"])
    np.save("cache.npy", ((np.stack(grey) / 255 - mean) / deviation).astype(np.float16))
    trainer = trainer_for(settings, Path("cache.npy"), len(train), len(validation))
    trainer.run_epoch()
    elapsed = seconds(trainer.run_epoch)
    if ON_GPU:
        found = disagreement(settings, trainer.pixels)
        assert found.is_rounding, found
    return elapsed


def take_turn(
    model: str, contender: Contender, train: list[Case], validation: list[Case], workers: int
) -> tuple[float, int]:
    """Milliseconds for each training case, and peak megabytes."""
    settings = settings_of(model)
    if isinstance(contender, str):
        settings["training"]["precision"] = contender
        elapsed = time_lesionflow(settings, train, validation)
    else:
        epoch = baseline_epoch(contender, settings, train, validation, workers, DEVICE)
        epoch()
        elapsed = seconds(epoch)
    return 1000 * elapsed / len(train), peak_megabytes()


def contenders() -> dict[str, Contender]:
    """lesionflow comes last. Like it, a tuned peer uses autocast only where the hardware gains."""
    precision = choose_precision("auto", DEVICE)
    found: dict[str, Contender] = {"Plain loop, float32": Baseline()}
    if importlib.util.find_spec("monai"):
        importlib.import_module("monai.transforms")  # once, not in every turn
        mixed = Baseline(monai=True, half=precision.half)
        tuned, name = replace(mixed, tuned=True), f"MONAI, {precision.name}"
        found["MONAI, float32"] = Baseline(monai=True)
        if precision.half:
            found[name] = mixed
        found[f"{name}, channels-last, fused Adam"] = tuned
        if not ON_GPU:
            found["The same, keeping freed memory"] = replace(tuned, keeps_memory=True)
    if precision.half:
        found["lesionflow, float32"] = "float32"
    return found | {f"lesionflow, {precision.name}": "auto"}


def spread(values: np.ndarray, digits: int) -> str:
    low, median, high = (f"{value:.{digits}f}" for value in np.quantile(values, [0, 0.5, 1]))
    return f"{median} ({low} to {high})"


def compare(model: str, train: int, repeats: int, workers: int) -> None:
    views, validation = len(settings_of(model)["views"]), max(train // 3, 2)
    paths = write_pictures(Path(), views * (train + validation), 560, 480)
    cases = [paths[start : start + views] for start in range(0, len(paths), views)]
    # A fork saves the imports, but cannot use a GPU.
    context = multiprocessing.get_context("spawn" if ON_GPU else "fork")

    def in_new_process(contender: Contender) -> tuple[float, int]:
        with ProcessPoolExecutor(1, context) as process:
            turn = process.submit(
                take_turn, model, contender, cases[:train], cases[train:], workers
            )
            return turn.result()

    named = contenders()
    turns = [list(map(in_new_process, named.values())) for _ in range(repeats)]
    times, peaks = np.array(turns).T
    title = f"`{model}`, {train} + {validation} cases, {repeats} repeats"
    for row, (name, time, peak) in enumerate(zip(named, times, peaks, strict=True)):
        ratio = spread(time / times[-1], 2) if row < len(named) - 1 else ""
        print_row("" if row else title, name, spread(time, 1), ratio, int(peak.max()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CPU_WORK))
    parser.add_argument("--cases", type=int, help="to train on; a third as many validate")
    parser.add_argument("--repeats", type=int)
    parser.add_argument(
        "--workers",
        type=int,
        default=min(cores(), 12) if ON_GPU else cores() // 4,
        help="that load the baselines' images (default: %(default)s)",
    )
    given = parser.parse_args()

    print(f"{hardware()}; {describe(DEVICE)}; torch {torch.__version__}; {given.workers} workers.")
    if not choose_precision("auto", DEVICE).half:
        print("This CPU has no native bfloat16, so every contender leaves autocast off.")
    print("Cells are medians, with the range of the repeats.\n")
    print_row("Model", "Contender", "ms per training case", "Times lesionflow's", "Peak host MB")
    print_row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for model in given.models:
            cases, repeats = GPU_WORK if ON_GPU else CPU_WORK.get(model, HEAVY_CPU_WORK)
            compare(model, given.cases or cases, given.repeats or repeats, given.workers)


if __name__ == "__main__":
    main()
