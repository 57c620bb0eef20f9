"""One training job: a model and a seed, from cached images to kept weights."""

import platform
import signal
import sys
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import save
from tqdm import tqdm

from lesionflow import __version__
from lesionflow.cache import normalise
from lesionflow.catalog import MODALITY
from lesionflow.files import (
    Json,
    atomic,
    digest,
    file_hash,
    read_json,
    write_csv,
    write_json,
    write_parquet,
)
from lesionflow.models.factory import build
from lesionflow.schema.runs import Identity, Run, RunSettings, RunStart, Status
from lesionflow.training.cases import Cases, Pixels
from lesionflow.training.checkpoint import Checkpoint
from lesionflow.training.hardware import describe, prepare
from lesionflow.training.loop import Trainer, first_kept_epoch
from lesionflow.training.scoring import prediction_table, score

STOPPED = "Stopped by a time limit or by request. The same command resumes from the checkpoint."


def train(
    settings: RunSettings,
    identity: Identity,
    compute: Json,
    threads: int,
    members: Path,
    cache: Path,
    statistics: Path,
    pretrained: Path | None,
    folder: Path,
) -> None:
    """Train one model with one seed, resuming from a checkpoint if there is one."""
    libraries = {name: version(name) for name in ("torch", "timm", "numpy")}
    record: RunStart = {
        **identity,
        "settings": settings,
        "versions": libraries | {"lesionflow": __version__, "python": platform.python_version()},
        "statistics": read_json(statistics),
        "started": time.time(),
        "first_kept_epoch": first_kept_epoch(settings["training"]),
        "history": [],
        "hardware": "",
        "precision": "",
    }
    _note_progress(folder, record, "RUNNING")
    try:
        device = prepare(compute, threads)
        images = pd.read_parquet(members)
        trainer = _set_up(record, images, Pixels(cache, device), pretrained)
        record["hardware"] = describe(device)
        record["precision"] = trainer.precision.name
        checkpoint = Checkpoint(folder, digest(identity["key"], libraries))
        name, metric = f"{settings['model']} seed {settings['seed']}", trainer.training["select_by"]
        for _ in run_epochs(trainer, checkpoint, name, f"validation_{metric}"):
            record["history"] = trainer.history
            _note_progress(folder, record, "RUNNING")
        finished = _save_results(trainer, record, images, folder)
    except BaseException:
        _note_progress(folder, record, "FAILED")
        raise
    _note_progress(folder, finished, "FINISHED")
    checkpoint.remove()


def _note_progress(folder: Path, record: RunStart, status: Status) -> None:
    write_json(folder / "progress.json", {**record, "status": status})


def _set_up(
    record: RunStart, members: pd.DataFrame, pixels: Pixels, pretrained: Path | None
) -> Trainer:
    settings = record["settings"]
    views, method = settings["views"], settings["training"]["normalisation"]
    if settings["training"]["pretrained"] and pretrained is None:
        raise ValueError("pretrained weights were asked for but not passed")
    black = [
        normalise(np.zeros(1), record["statistics"][MODALITY[view]], method).item()
        for view in views
    ]
    train, validation = (
        Cases(members[members["cohort"] == cohort], views) for cohort in ("train", "validation")
    )
    torch.manual_seed(settings["seed"])
    return Trainer(build(settings, pretrained), settings, pixels, train, validation, black)


def run_epochs(trainer: Trainer, checkpoint: Checkpoint, name: str, shown: str) -> Iterator[None]:
    """Train from the checkpoint on, and yield after each epoch. `shown` is the score to print."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(STOPPED))
    hardware = describe(trainer.pixels.device)
    print(f"{name}: {len(trainer.train)} cases, {hardware}, {trainer.precision.name}")
    if state := checkpoint.load():
        trainer.restore(state)
        print(f"{name}: resuming after epoch {len(trainer.history)}")
    del state
    epochs = trainer.training["epochs"]
    while len(trainer.history) < epochs:
        last = trainer.run_epoch()
        checkpoint.save_if_due(trainer.state)
        yield
        pace = np.mean([epoch["seconds"] for epoch in trainer.history[-5:]])
        print(
            f"{name}: epoch {last['epoch']}/{epochs}, loss {last['train_loss']:.3f}, "
            f"{shown.replace('_', ' ')} {last[shown]:.3f}, "
            f"{tqdm.format_interval(float(pace * (epochs - last['epoch'])))} remaining"
        )


def save_weights(trainer: Trainer, folder: Path) -> Path:
    with atomic(path := folder / "weights.safetensors") as partial:
        kept = {name: value.cpu().contiguous() for name, value in trainer.kept_weights.items()}
        partial.write_bytes(save(kept))
    return path


def _save_results(trainer: Trainer, record: RunStart, members: pd.DataFrame, folder: Path) -> Run:
    trainer.network.load_state_dict(trainer.kept_weights)
    scores, probabilities = trainer.validate(mixed_precision=False)
    predictions = [prediction_table(trainer.validation, probabilities, trainer.settings)]
    if test := Cases(members[members["cohort"] == "test"], trainer.settings["views"]):
        probabilities = score(trainer.network, trainer.pixels, test, trainer.training)
        predictions.append(prediction_table(test, probabilities, trainer.settings))
    finished: Run = {
        **record,
        "history": trainer.history,
        "epoch": trainer.kept_epoch,
        "score": scores[trainer.training["select_by"]],
        "weights": file_hash(save_weights(trainer, folder)),
        "finished": time.time(),
    }
    write_csv(folder / "history.csv", pd.DataFrame(trainer.history))
    write_parquet(folder / "predictions" / "development.parquet", pd.concat(predictions))
    write_json(folder / "run.json", finished)
    return finished
