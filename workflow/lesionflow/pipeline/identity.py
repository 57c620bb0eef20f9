"""What makes two runs, or two sets of scores, the same. No path, date or machine is part of it."""

from dataclasses import asdict
from pathlib import Path
from typing import TypedDict

from lesionflow.archive import FINISHED
from lesionflow.catalog import architecture
from lesionflow.files import digest
from lesionflow.pipeline.code import behaviour
from lesionflow.schema.runs import Identity, PartFingerprint, RunSettings

TRAINING = "lesionflow.training.run:train"
FINDER_TRAINING = "lesionflow.training.finder:train_finder"
SCORING = "lesionflow.training.scoring:predict_cohort"
DESCRIPTIVE = ("caveat", "gflops")


class Recipe(TypedDict):
    """The half of an identity that is known before any image is read."""

    settings: RunSettings
    design: str
    code: str


def recipe_of(settings: RunSettings, function: str = TRAINING) -> Recipe:
    entry = asdict(architecture(settings["model"]))
    design = digest({key: value for key, value in entry.items() if key not in DESCRIPTIVE})
    return Recipe(settings=settings, design=design, code=behaviour(function))


def identify(recipe: Recipe, part: PartFingerprint, pretrained_hash: str | None) -> Identity:
    data = {name: str(value) for name, value in part.items()}
    data |= {"pretrained": pretrained_hash[:16]} if pretrained_hash else {}
    any_seed = {**recipe, "settings": {**recipe["settings"], "seed": None}}
    return Identity(
        key=f"{digest(recipe)}-{digest(data)}",
        family=digest(any_seed, data),
        fingerprints=data | {"code": recipe["code"]},
    )


def finished_runs(study: Path, key: str) -> list[Path]:
    """The folders of runs that fit a key or its pattern: the study's own, then other studies'."""
    records = study.parent.glob(f"*/{FINISHED}/{key}/run.json")
    return sorted((r.parent for r in records), key=lambda run: (study not in run.parents, run))


def any_data(recipe: Recipe) -> str:
    return f"{digest(recipe)}-*"


def scores_path(run: Path, weights_hash: str, code: str, name: str, part: PartFingerprint) -> Path:
    return run / "scores" / name / digest(part) / f"{digest(weights_hash, code)}.parquet"
