"""One training job: a model and a seed, from cached images to kept weights."""

import platform
import signal
import sys
import time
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
from lesionflow.training.cases import Cases, Pixels
from lesionflow.training.checkpoint import Checkpoint
from lesionflow.training.hardware import describe, prepare
from lesionflow.training.loop import Trainer, first_kept_epoch
from lesionflow.training.scoring import prediction_table, score

STOPPED = "Stopped by a time limit or by request. The same command resumes from the checkpoint."


def train(
    settings: Json,
    code: str,
    compute: Json,
    threads: int,
    members: Path,
    cache: Path,
    statistics: Path,
    pretrained: Path | None,
    folder: Path,
) -> None:
    """Train one model with one seed, resuming from a checkpoint if there is one."""
    inputs = {"members": members, "cache": cache, "pretrained": pretrained}
    fingerprints = {name: file_hash(path)[:16] for name, path in inputs.items() if path}
    versions = {name: version(name) for name in ("torch", "timm", "numpy")}
    family = digest({**settings, "seed": None}, fingerprints, code)
    record: Json = {
        "family": family,
        "key": digest(family, settings["seed"], versions),
        "settings": settings,
        "fingerprints": fingerprints,
        "versions": versions
        | {"lesionflow": __version__, "code": code, "python": platform.python_version()},
        "statistics": read_json(statistics),
        "started": time.time(),
        "first_kept_epoch": first_kept_epoch(settings["training"]),
        "history": [],
    }
    # Snakemake deletes a failed job's outputs, so tracking follows this undeclared file.
    progress = folder / "progress.json"
    write_json(progress, record | {"status": "RUNNING"})
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(STOPPED))
    try:
        device = prepare(compute, threads)
        images = pd.read_parquet(members)
        trainer = _set_up(record, images, Pixels(cache, device), pretrained)
        record["hardware"] = describe(device)
        record["precision"] = "bfloat16 mixed" if trainer.mixed_precision else "float32"
        checkpoint = Checkpoint(folder, record["key"])
        _run_epochs(trainer, checkpoint, record, progress)
        _save_results(trainer, record, images, folder)
    except BaseException:
        write_json(progress, record | {"status": "FAILED"})
        raise
    write_json(progress, record | {"status": "FINISHED"})
    checkpoint.remove()


def _set_up(
    record: Json, members: pd.DataFrame, pixels: Pixels, pretrained: Path | None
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


def _run_epochs(trainer: Trainer, checkpoint: Checkpoint, record: Json, progress: Path) -> None:
    name = f"{trainer.settings['model']} seed {trainer.settings['seed']}"
    print(f"{name}: {len(trainer.train)} cases, {record['hardware']}, {record['precision']}")
    if state := checkpoint.load():
        trainer.restore(state)
        print(f"{name}: resuming after epoch {len(trainer.history)}")
    del state
    record["history"] = trainer.history
    epochs, metric = trainer.training["epochs"], trainer.training["select_by"]
    while len(trainer.history) < epochs:
        last = trainer.run_epoch()
        checkpoint.save_if_due(trainer.state)
        write_json(progress, record | {"status": "RUNNING"})
        pace = np.mean([epoch["seconds"] for epoch in trainer.history[-5:]])
        print(
            f"{name}: epoch {last['epoch']}/{epochs}, loss {last['train_loss']:.3f}, "
            f"validation {metric} {last[f'validation_{metric}']:.3f}, "
            f"{tqdm.format_interval(float(pace * (epochs - last['epoch'])))} remaining"
        )


def _save_results(trainer: Trainer, record: Json, members: pd.DataFrame, folder: Path) -> None:
    trainer.network.load_state_dict(trainer.kept_weights)
    scores, probabilities = trainer.validate(mixed_precision=False)
    predictions = [prediction_table(trainer.validation, probabilities, trainer.settings)]
    if test := Cases(members[members["cohort"] == "test"], trainer.settings["views"]):
        probabilities = score(trainer.network, trainer.pixels, test, trainer.training)
        predictions.append(prediction_table(test, probabilities, trainer.settings))
    weights = folder / "weights.safetensors"
    with atomic(weights) as partial:
        partial.write_bytes(
            save({k: v.cpu().contiguous() for k, v in trainer.kept_weights.items()})
        )
    record["epoch"], record["score"] = trainer.kept_epoch, scores[trainer.training["select_by"]]
    record["weights"], record["finished"] = file_hash(weights), time.time()
    write_csv(folder / "history.csv", pd.DataFrame(trainer.history))
    write_parquet(folder / "predictions" / "development.parquet", pd.concat(predictions))
    write_json(folder / "run.json", record)
