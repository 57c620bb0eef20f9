"""The private Grad-CAM page: each selected run's most confident right and wrong cases."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib import colormaps

from lesionflow.cache import centre_crop, read_rows
from lesionflow.catalog import CASE, architecture, probability_columns
from lesionflow.evaluation.selection import selected_seeds
from lesionflow.files import read_json, write_text
from lesionflow.metrics import decide
from lesionflow.report.html import picture_url, render
from lesionflow.schema.runs import Run, RunSettings
from lesionflow.training.augmentation import plain_input
from lesionflow.training.gradcam import heat_maps
from lesionflow.training.scoring import load_network

CASES_OF_EACH_KIND = 4
CardsByTitle = dict[str, list[tuple[list[str], str]]]


def _most_confident(scores: pd.DataFrame, classes: list[str], threshold: float) -> pd.DataFrame:
    """Taken in turn from each class called, so that one easy class does not fill the page."""
    probabilities = scores[probability_columns(classes)].to_numpy()
    calls = decide(probabilities, threshold)
    scores = scores.assign(call=calls, confidence=probabilities[np.arange(len(calls)), calls])
    scores["right"] = scores["label"].map(classes.index) == calls
    scores["turn"] = scores.groupby(["right", "call"])["confidence"].rank(
        method="first", ascending=False
    )
    return (
        scores.sort_values(["right", "turn"], ascending=[False, True])
        .groupby("right")
        .head(CASES_OF_EACH_KIND)
    )


def _overlay(grey: np.ndarray, heat: np.ndarray) -> list[str]:
    shown = (grey - grey.min()) / max(np.ptp(grey), 1e-6)
    opacity = 0.6 * heat[..., None]
    blended = (1 - opacity) * shown[..., None] + opacity * colormaps["plasma"](heat)[..., :3]
    return [picture_url(shown), picture_url(blended)]


def _cards(
    settings: RunSettings, weights: Path, cases: pd.DataFrame, members: pd.DataFrame, cache: Path
) -> CardsByTitle:
    views, model = settings["views"], settings["model"]
    first_rows = members.reset_index().groupby([*CASE, "view"])["index"].first().unstack()
    pixels = read_rows(
        cache, first_rows.loc[pd.MultiIndex.from_frame(cases[CASE]), views].to_numpy()
    )
    network = load_network({**settings}, weights, torch.device("cpu"))
    seen = architecture(model).views(views)
    groups: CardsByTitle = {}
    for case, images in zip(cases.itertuples(), torch.from_numpy(pixels).float(), strict=True):
        [heat] = heat_maps(
            network, plain_input(images[None], settings["training"]), torch.tensor([case.call])
        )
        grey = centre_crop(images.numpy(), settings["training"]["image_size"])
        urls = [
            url
            for view in seen
            for url in _overlay(grey[views.index(view)], heat[views.index(view)])
        ]
        caption = (
            f"{case.hospital} {case.patient_id}, case {case.case_id} ({', '.join(seen)}): "
            f"{case.label}, called {settings['classes'][case.call]} at {case.confidence:.2f}"
        )
        groups.setdefault(f"{model}: {'right' if case.right else 'wrong'}", []).append(
            (urls, caption)
        )
    return groups


def write_gradcam_page(
    name: str,
    threshold: float,
    selection: Path,
    predictions: Path,
    members: Path,
    cache: Path,
    runs: list[Path],
    page: Path,
) -> None:
    """Write a study's private Grad-CAM page."""
    images, chosen = pd.read_parquet(members), selected_seeds(selection)
    scores = pd.read_parquet(predictions).merge(images[[*CASE, "cohort"]].drop_duplicates())
    groups: CardsByTitle = {}
    for run in runs:
        record: Run = read_json(run)
        settings = record["settings"]
        if chosen[settings["model"]] == settings["seed"]:
            own = scores[
                (scores["model"] == settings["model"]) & (scores["seed"] == settings["seed"])
            ]
            cases = _most_confident(own, settings["classes"], threshold)
            groups |= _cards(settings, run.with_name("weights.safetensors"), cases, images, cache)
    write_text(page, render("gradcam.html.jinja", name=name, groups=groups))
    print(f"Wrote {page}")
