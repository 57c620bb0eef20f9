"""Scores cases with a network."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file

from lesionflow.catalog import CASE, probability_columns
from lesionflow.errors import UserError
from lesionflow.files import Json, write_parquet
from lesionflow.models.factory import build
from lesionflow.models.network import Network
from lesionflow.schema.runs import RunSettings
from lesionflow.training.augmentation import plain_input
from lesionflow.training.cases import Cases, Pixels
from lesionflow.training.hardware import place, prepare
from lesionflow.training.precision import allow_tf32


def load_network(
    settings: RunSettings,
    weights: Path,
    device: torch.device,
    make: Callable[[RunSettings], Network] = build,
) -> Network:
    network = make(settings)
    network.load_state_dict(load_file(weights))
    place(network, device)
    return network.eval()


@torch.no_grad()
@allow_tf32(False)
def score(
    network: Network, pixels: Pixels, cases: Cases, training: Json, mixed_precision: bool = False
) -> np.ndarray:
    """Each case's class probabilities, averaged over its images."""
    network.eval()
    rows, owners = cases.combinations()
    size, batches = training["batch_size"], []
    masks = [] if cases.present.all() else [pixels.split(cases.present[owners], size)]
    with torch.autocast(pixels.device.type, torch.bfloat16, enabled=mixed_precision):
        for stored, *mask in zip(pixels.batches(rows, size), *masks, strict=True):
            images = plain_input(stored, training)
            looks = [images, images.flip(-1)] if training["score_mirrored"] else [images]
            batches.append(torch.stack([network(look, *mask).float() for look in looks]))
    # In float64, confident scores do not all round to 1 and tie.
    probabilities = torch.cat(batches, dim=1).cpu().double().softmax(dim=-1).mean(dim=0).numpy()
    if not np.isfinite(probabilities).all():
        raise UserError(
            "The network's scores are not finite. Lower `training.learning_rate`, "
            "or set `training.precision: float32`."
        )
    return np.asarray(pd.DataFrame(probabilities).groupby(owners).mean())


def prediction_table(
    cases: Cases, probabilities: np.ndarray, settings: RunSettings
) -> pd.DataFrame:
    table = cases.table[["cohort", *CASE, "label"]].reset_index(drop=True)
    table.insert(0, "model", settings["model"])
    table.insert(1, "seed", settings["seed"])
    table[probability_columns(settings["classes"])] = probabilities
    return table


def predict_cohort(
    runs: list[tuple[RunSettings, Path, Path]],
    compute: Json,
    threads: int,
    members: Path,
    cache: Path,
) -> None:
    """Score a cohort in float32. A run is its settings, its weights and the file for its scores."""
    pixels, images = Pixels(cache, prepare(compute, threads)), pd.read_parquet(members)
    for settings, weights, predictions in runs:
        cases = Cases(images, settings["views"])
        network = load_network(settings, weights, pixels.device)
        probabilities = score(network, pixels, cases, settings["training"])
        write_parquet(predictions, prediction_table(cases, probabilities, settings))
        print(f"{settings['model']} seed {settings['seed']}: scored {len(cases)} cases.")
