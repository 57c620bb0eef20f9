"""The stages that read a hospital's files, once for all its studies."""

import os
from pathlib import Path

from lesionflow.config.jobs import source_columns
from lesionflow.config.root import SYNTHETIC
from lesionflow.files import Json
from lesionflow.pipeline.jobs import Copies, stage
from lesionflow.pipeline.plan import Plan

HOSPITAL = "results/hospitals/{hospital}"
PHANTOMS = SYNTHETIC + "/{hospital}"


def reading(plan: Plan, hospitals: list[str], *others: str | None) -> Json:
    """The arguments of a job that reads these hospitals' sheets, and some others."""
    settings = [plan.config.hospitals[name] for name in hospitals]
    typed = [*(name for h in settings for name in [*h.sheets, h.folder]), *others]
    names = [name for name in typed if name]
    made = [Path(os.path.normpath(name)) for name in names if name not in plan.snapshot.hashes]
    return {
        "sources": Copies(names),
        "phantoms": [phantoms(plan, path.parent.name)["sheet"] for path in made],
    }


@stage(
    "pipeline.phantoms:make_phantoms",
    "synthetic/{hospital}",
    sheet=f"{PHANTOMS}/sheet.csv",
    readers=f"{PHANTOMS}/readers.csv",
    images=f"{PHANTOMS}/images/",
)
def phantoms(plan: Plan, hospital: str) -> Json:
    return {
        "settings": plan.config.hospitals[hospital].synthetic,
        "folder": PHANTOMS.format(hospital=hospital),
    }


@stage(
    "images.index:index_hospital", "hospitals/{hospital}/index", images=f"{HOSPITAL}/images.parquet"
)
def index(plan: Plan, hospital: str) -> Json:
    return reading(plan, [hospital]) | {
        "name": hospital,
        "settings": plan.config.hospitals[hospital].reading([]),
        "files": plan.snapshot.survey["files"][hospital]["state"],
    }


@stage(
    "images.index:describe_hospital",
    "hospitals/{hospital}/describe",
    index=f"{HOSPITAL}/index.parquet",
)
def describe(plan: Plan, hospital: str) -> Json:
    settings = plan.config.hospitals[hospital]
    named = [c for s in plan.studies.values() if hospital in s.hospitals for c in s.columns]
    columns = source_columns([*named, *settings.where, "split", "mask", "box"])
    return reading(plan, [hospital]) | {
        "settings": settings,
        "columns": list(dict.fromkeys(columns)),
        "images": index(plan, hospital)["images"],
    }


@stage(
    "images.decode:decode_hospital",
    "hospitals/{hospital}/decoded/{geometry}",
    folder=f"{HOSPITAL}/decoded/{{geometry}}/",
)
def decode(plan: Plan, hospital: str, geometry: str) -> Json:
    return {"settings": plan.geometries[geometry], "images": index(plan, hospital)["images"]}
