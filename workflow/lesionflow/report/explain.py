"""The private page of heat maps: where each selected run looked, and which cases it finds alike."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib import colormaps

from lesionflow.cache import centre_crop, read_rows
from lesionflow.catalog import CASE, architecture
from lesionflow.evaluation.selection import headline_model, selected_seeds
from lesionflow.files import Json, read_json, write_text
from lesionflow.report.embedding import panel, project
from lesionflow.report.examples import even_sample, most_confident, named_cases, with_calls
from lesionflow.report.html import picture_url, render
from lesionflow.report.names import VIEWS, Names
from lesionflow.report.wording import capitalised
from lesionflow.schema.runs import RunSettings
from lesionflow.training.augmentation import plain_input
from lesionflow.training.gradcam import cells_across, embed, heat_maps
from lesionflow.training.scoring import load_network

FEWEST_CELLS = 4  # across a map; with fewer, one cell covers a third of the picture's width
CASES_AT_ONCE = 8


@dataclass(frozen=True)
class View:
    name: str
    image_count: int
    plain: str
    heated: str


def _overlay(grey: np.ndarray, heat: np.ndarray) -> np.ndarray:
    opacity, colour = 0.6 * heat[..., None], colormaps["plasma"](heat)[..., :3]
    return np.asarray((1 - opacity) * grey[..., None] + opacity * colour)


def _colour_key() -> str:
    heat = np.tile(np.linspace(0, 1, 256), (16, 1))
    return picture_url(_overlay(np.full_like(heat, 0.4), heat))


class Explainer:
    """One run's network, and the images of every cohort, each with its `cache` and `row`."""

    def __init__(self, settings: RunSettings, weights: Path, images: pd.DataFrame) -> None:
        self.settings, self.training = settings, settings["training"]
        self.network = load_network(settings, weights, torch.device("cpu"))
        self.seen = architecture(settings["model"]).views(settings["views"])
        self.images = images.groupby(CASE)

    def _images(self, case: Json) -> pd.DataFrame:
        return self.images.get_group(tuple(case[column] for column in CASE))

    def _pixels(self, case: Json) -> torch.Tensor:
        """The first image of each view, as a batch of one."""
        first = self._images(case).groupby("view").first().loc[self.settings["views"]]
        pixels = read_rows(first["cache"].iloc[0], first["row"].to_numpy())
        return torch.from_numpy(pixels).float()[None]

    def _input(self, case: Json) -> torch.Tensor:
        return plain_input(self._pixels(case), self.training)

    def _card(self, case: Json) -> Json:
        [heat] = heat_maps(self.network, self._input(case), torch.tensor([case["call"]]))
        [greys] = centre_crop(self._pixels(case).numpy(), self.training["image_size"])
        counts, views = self._images(case)["view"].value_counts(), []
        for view, grey, own_heat in zip(self.settings["views"], greys, heat, strict=True):
            if view in self.seen:
                shown = (grey - grey.min()) / max(np.ptp(grey), 1e-6)
                urls = picture_url(shown), picture_url(_overlay(shown, own_heat))
                views.append(View(capitalised(VIEWS[view]), counts[view], *urls))
        called = self.settings["classes"][case["call"]]
        return case | {"called": called, "views": views, "has_heat": heat.any()}

    def section(self, groups: dict[str, pd.DataFrame], any_case: Json) -> Json:
        cells = cells_across(self.network, self._input(any_case))
        return {
            "model": self.settings["model"],
            "seed": self.settings["seed"],
            "size": self.training["image_size"],
            "cells": cells,
            "is_too_coarse": cells < FEWEST_CELLS,
            "groups": {k: list(map(self._card, v.to_dict("records"))) for k, v in groups.items()},
        }

    def _scanners(self, case: Json) -> list[str]:
        images = self._images(case)
        return sorted(set(images.loc[images["view"].isin(self.seen), "device"]))

    def embedding(self, calls: pd.DataFrame, names: Names) -> Json:
        sample = even_sample(calls)
        cases = sample.to_dict("records")
        batches = (cases[k : k + CASES_AT_ONCE] for k in range(0, len(cases), CASES_AT_ONCE))
        inputs = (torch.cat(list(map(self._input, batch))) for batch in batches)
        points = project(np.concatenate([embed(self.network, batch) for batch in inputs]))
        colourings = {
            "class": sample["label"].map(names.label),
            "hospital": sample["hospital"].map(names.hospital),
            "scanner": pd.Series([" + ".join(self._scanners(c)) for c in cases]),
        }
        return {
            "model": self.settings["model"],
            "shown": len(sample),
            "scored": len(calls),
            "panels": {title: panel(points, values) for title, values in colourings.items()},
        }


def write_gradcam_page(
    name: str,
    names: dict[str, str],
    explain: list[str],
    threshold: float,
    primary: str | None,
    selection: Path,
    predictions: Path,
    members: list[Path],
    caches: list[Path],
    runs: list[Path],
    page: Path,
) -> None:
    """Write a study's private page of heat maps. Of `members`, development comes first."""
    parts = [
        pd.read_parquet(table).reset_index(names="row").assign(cache=cache)
        for table, cache in zip(members, caches, strict=True)
    ]
    images = pd.concat(parts, ignore_index=True)
    named, scores = named_cases(explain, images), pd.read_parquet(predictions)
    chosen, headline = selected_seeds(selection), headline_model(selection, primary)
    source = parts[:2][-1]["cohort"]  # the first external cohort, else validation and test
    sections, embedding = [], {}
    for run in runs:
        settings: RunSettings = read_json(run)["settings"]
        model, seed = settings["model"], settings["seed"]
        if chosen[model] != seed:
            continue
        own = scores[(scores["model"] == model) & (scores["seed"] == seed)]
        calls = with_calls(own, settings["classes"], threshold)
        pool = calls[calls["cohort"].isin(source)]
        groups = {"Cases that you named": named.merge(calls)} if explain else {}
        groups["Most confident correct calls"] = most_confident(pool[pool["is_correct"]])
        groups["Most confident wrong calls"] = most_confident(pool[~pool["is_correct"]])
        explainer = Explainer(settings, run.with_name("weights.safetensors"), images)
        sections.append(explainer.section(groups, calls.iloc[0].to_dict()))
        if model == headline:
            embedding = explainer.embedding(calls, Names(names))
    context = {"sections": sections, "embedding": embedding, "colour_key": _colour_key()}
    write_text(page, render("gradcam.html.jinja", name=name, names=Names(names), **context))
    print(f"Wrote {page}")
