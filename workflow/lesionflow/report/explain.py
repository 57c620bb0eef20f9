"""The private page of heat maps: where each selected run looked, and which cases it finds alike."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib import colormaps

from lesionflow.cache import centre_crop, read_rows
from lesionflow.catalog import CASE, architecture
from lesionflow.evaluation.predictions import reported_scores
from lesionflow.evaluation.selection import headline_model, selected_seeds
from lesionflow.files import Json, read_json, write_text
from lesionflow.models.network import Network
from lesionflow.report.embedding import panel, project
from lesionflow.report.examples import even_sample, most_confident, named_cases, with_calls
from lesionflow.report.html import picture_url, render
from lesionflow.report.names import VIEWS, Names
from lesionflow.report.wording import capitalised
from lesionflow.schema.model import WEIGHTS, ModelFile
from lesionflow.schema.runs import RunSettings
from lesionflow.training.augmentation import plain_input
from lesionflow.training.gradcam import cells_across, embed, heat_maps
from lesionflow.training.hardware import CPU
from lesionflow.training.scoring import load_network

FEWEST_CELLS = 4  # across a map; with fewer, one cell covers a third of the picture's width
MOST_NEW_CASES, CASES_AT_ONCE = 500, 8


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
    """A model's reported networks, and images that each lie in a `cache`, `at` a row of it."""

    def __init__(
        self, settings: RunSettings, networks: list[Network], images: pd.DataFrame
    ) -> None:
        self.settings, self.training = settings, settings["training"]
        self.networks, self.network = networks, networks[0]
        self.seen = architecture(settings["model"]).views(settings["views"])
        self.images = images.groupby(CASE)

    def _images(self, case: Json) -> pd.DataFrame:
        return self.images.get_group(tuple(case[column] for column in CASE))

    def _pixels(self, case: Json) -> torch.Tensor:
        """Each view's first image, as a batch of one. Any image stands in for an absent view."""
        images = self._images(case)
        rows = images.groupby("view")["at"].first()
        rows = rows.reindex(self.settings["views"], fill_value=rows.iloc[0])
        pixels = read_rows(images["cache"].iloc[0], rows.to_numpy())
        return torch.from_numpy(pixels).float()[None]

    def _input(self, case: Json) -> torch.Tensor:
        return plain_input(self._pixels(case), self.training)

    def _present(self, case: Json) -> torch.Tensor:
        own = set(self._images(case)["view"])
        return torch.tensor([[view in own for view in self.settings["views"]]])

    def _card(self, case: Json) -> Json:
        given = self._input(case), torch.tensor([case["call"]]), self._present(case)
        heat = np.sum([heat_maps(network, *given)[0] for network in self.networks], axis=0)
        heat /= max(heat.max(), 1e-12)
        [greys] = centre_crop(self._pixels(case).numpy(), self.training["image_size"])
        counts, views = self._images(case)["view"].value_counts(), []
        for view, grey, own_heat in zip(self.settings["views"], greys, heat, strict=True):
            if view in self.seen and view in counts:
                shown = (grey - grey.min()) / max(np.ptp(grey), 1e-6)
                urls = picture_url(shown), picture_url(_overlay(shown, own_heat))
                views.append(View(capitalised(VIEWS[view]), counts[view], *urls))
        called = self.settings["classes"][case["call"]]
        return case | {"called": called, "views": views, "has_heat": heat.any()}

    def section(self, groups: dict[str, pd.DataFrame]) -> Json:
        shape = len(self.settings["views"]), *[self.training["image_size"]] * 2
        cells = cells_across(self.network, torch.zeros(1, *shape))
        return {
            "model": self.settings["model"],
            "seed": self.settings["seed"],
            "members": len(self.networks),
            "size": self.training["image_size"],
            "cells": cells,
            "is_too_coarse": cells < FEWEST_CELLS,
            "groups": {k: list(map(self._card, v.to_dict("records"))) for k, v in groups.items()},
        }

    def _scanners(self, case: Json) -> list[str]:
        images = self._images(case)
        return sorted(set(images.loc[images["view"].isin(self.seen), "device"]))

    def _embed(self, cases: list[Json]) -> np.ndarray:
        given = (torch.cat(list(map(part, cases))) for part in (self._input, self._present))
        return embed(self.network, *given)

    def embedding(self, calls: pd.DataFrame, names: Names) -> Json:
        sample = even_sample(calls)
        cases = sample.to_dict("records")
        batches = (cases[k : k + CASES_AT_ONCE] for k in range(0, len(cases), CASES_AT_ONCE))
        points = project(np.concatenate(list(map(self._embed, batches))))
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
        pd.read_parquet(table).reset_index(names="at").assign(cache=cache)
        for table, cache in zip(members, caches, strict=True)
    ]
    images = pd.concat(parts, ignore_index=True)
    named, scores = named_cases(explain, images), pd.read_parquet(predictions)
    recorded: dict[Path, RunSettings] = {run: read_json(run)["settings"] for run in runs}
    source = parts[:2][-1]["cohort"]  # the first external cohort, else validation and test
    sections, embedding = [], {}
    for model, seeds in selected_seeds(selection).items():
        chosen = {r: s for r, s in recorded.items() if s["model"] == model and s["seed"] in seeds}
        settings = next(iter(chosen.values()))
        own = reported_scores(scores[scores["model"] == model], selection, settings["classes"])
        calls = with_calls(own, settings["classes"], threshold)
        calls["is_correct"] = calls["label"].map(settings["classes"].index) == calls["call"]
        pool = calls[calls["cohort"].isin(source)]
        groups = {"Cases that you named": named.merge(calls)} if explain else {}
        groups["Most confident correct calls"] = most_confident(pool[pool["is_correct"]])
        groups["Most confident wrong calls"] = most_confident(pool[~pool["is_correct"]])
        networks = [load_network(settings, run.with_name(WEIGHTS), CPU) for run in chosen]
        explainer = Explainer(settings, networks, images)
        sections.append(explainer.section(groups))
        if model == headline_model(selection, primary):
            embedding = explainer.embedding(calls, Names(names))
    _write(page, name, names, sections, embedding)
    print(f"Wrote {page}")


def _write(page: Path, name: str, names: Json, sections: list[Json], embedding: Json) -> None:
    context = {"sections": sections, "embedding": embedding, "colour_key": _colour_key()}
    write_text(page, render("gradcam.html.jinja", name=name, names=Names(names), **context))


def write_new_cases_page(
    model: ModelFile,
    networks: list[Network],
    images: pd.DataFrame,
    scores: pd.DataFrame,
    page: Path,
) -> None:
    """The page of `lesionflow predict --explain`."""
    called = scores.dropna(subset="call")
    calls = with_calls(called[:MOST_NEW_CASES], model["classes"], model["thresholds"]["default"])
    title = f"{len(calls)} of the {len(called)} cases that have a call"
    section = Explainer(model, networks, images).section({title: calls})
    _write(page, model["model"], (model["protocol"] or {}).get("names", {}), [section], {})
