"""Exports each reported model as a folder that `lesionflow predict` and `validate` open."""

from pathlib import Path

import pandas as pd

from lesionflow.catalog import architecture
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.privacy import FEWEST_PATIENTS
from lesionflow.config.base import VIEWS_PRESENT
from lesionflow.config.hospital import Hospital
from lesionflow.config.jobs import Description, Eligibility, Geometry
from lesionflow.config.protocol import Protocol
from lesionflow.config.study import Study
from lesionflow.evaluation.clinical import ALONE, COMBINED
from lesionflow.evaluation.subgroups import with_cuts
from lesionflow.files import Json, copy, read_json, write_json, write_text
from lesionflow.images.grain import familiar_grain
from lesionflow.report.html import render
from lesionflow.report.names import Names
from lesionflow.report.wording import calls_note, estimate_text, overall, pick
from lesionflow.schema.model import (
    FINDER_WEIGHTS,
    MODEL_FORMAT,
    WEIGHTS,
    ExportedFinder,
    ModelFile,
    TunedClinical,
    model_hash,
    weight_files,
)
from lesionflow.schema.results import Results
from lesionflow.schema.runs import FinderRun, Run, RunSettings
from lesionflow.schema.tuning import Fitted
from lesionflow.sheets.hospital import open_sheets
from lesionflow.sources import Sources

SCORING_SETTINGS = (
    "image_size",
    "batch_size",
    "normalisation",
    "per_image_zscore",
    "backbone_scaling",
    "score_mirrored",
)


def _performance(results: Results, model: str, names: Names) -> list[list[str]]:
    rows = overall(results["tables"]["metrics"], model=model)
    return [
        [names.cohort(cohort), str(auc["n"]), estimate_text(auc), estimate_text(accuracy)]
        for cohort in results["cohorts"]
        for auc in pick(rows, cohort=cohort, metric="auc")
        for accuracy in pick(rows, cohort=cohort, metric="accuracy")
    ]


def _names_patients(
    column: str,
    study: Study,
    images: pd.DataFrame,
    hospitals: dict[str, Hospital],
    sources: Sources,
) -> bool:
    """Whether an inclusion criterion lists patients: five of them share none of its values."""
    values = pd.concat(
        open_sheets(hospitals[str(name)], sources).column(rows, column, study.markers)
        for name, rows in images.groupby("hospital")
    )
    return bool(images["person"].groupby(values).nunique().max() < FEWEST_PATIENTS)


def _protocol(study: Study, cases: pd.DataFrame, private_criteria: list[str]) -> Json:
    """The study's rules, less all that is of its own hospitals, readers and patients."""
    own = study.model_dump(mode="json", include=set(Protocol.model_fields))
    groups = [with_cuts(cases, group) for group in study.subgroups if group.column != "hospital"]
    groups = list({group.column: group for group in groups + study.partner_subgroups}.values())
    named = [*study.models, *study.target.names, *study.columns, *(g.column for g in groups)]
    return own | {
        "where": {c: values for c, values in study.where.items() if c not in private_criteria},
        "subgroups": [group.model_dump() for group in groups],
        "characteristics": [column for column in study.characteristics if column != "hospital"],
        "names": {key: name for key, name in study.names.items() if key in named},
    }


def _clinical(fitted: Fitted, model: str) -> TunedClinical | None:
    if not fitted["clinical"] or model != fitted["headline"]:
        return None
    return {**fitted["clinical"], "tuned": {n: fitted["tuned"][n] for n in (ALONE, COMBINED)}}


def _for_scoring(settings: RunSettings) -> RunSettings:
    return {**settings, "training": {key: settings["training"][key] for key in SCORING_SETTINGS}}


def _export_finder(record: Path | None, study: Study, folder: Path) -> ExportedFinder | None:
    if not (record and study.finder):
        return None
    run: FinderRun = read_json(record)
    copy(record.with_name(WEIGHTS), folder / FINDER_WEIGHTS)
    settings = _for_scoring(run["settings"])
    return {**settings, "windows": study.finder.windows, "weights": run["weights"]}


def export_models(
    settings: Description,
    development: Eligibility,
    sources: Sources,
    device_crops: Json,
    finder: Path | None,
    rows: Path,
    cases: Path,
    tuning: Path,
    evaluation: Path,
    runs: list[Path],
    folder: Path,
) -> None:
    """Export each model's reported runs, with its preprocessing, thresholds and model card."""
    study, images = settings.study, used(pd.read_parquet(rows))
    results: Results = read_json(evaluation)
    fitted: Fitted = read_json(tuning)
    hospitals = development.hospitals
    private = [c for c in study.where if _names_patients(c, study, images, hospitals, sources)]
    protocol = _protocol(study, pd.read_parquet(cases), private)
    records: dict[Path, Run] = {path: read_json(path) for path in runs}
    for name in study.models:
        seeds = [run["seed"] for run in pick(results["runs"], model=name, selected=True)]
        members = {}
        for path, record in records.items():
            trained = record["settings"]
            if trained["model"] == name and trained["seed"] in seeds:
                file = f"seed{trained['seed']}.safetensors" if len(seeds) > 1 else WEIGHTS
                copy(path.with_name(WEIGHTS), folder / name / file)
                members[file] = record
        first = next(iter(members.values()))
        hashes = {file: run["weights"] for file, run in members.items()}
        its_finder = _export_finder(finder, study, folder / name)
        model: ModelFile = {
            **_for_scoring(first["settings"]),
            "format_version": MODEL_FORMAT,
            "views": architecture(name).views(study.views),
            "missing_views": study.missing_views,
            "geometry": Geometry.of(study).model_dump(),
            "device_crops": device_crops,
            "statistics": first["statistics"],
            "weights_sha256": model_hash(list(weight_files(hashes, its_finder).values())),
            "members": hashes,
            "finder": its_finder,
            **fitted["tuned"][name],
            "protocol": protocol,
            "clinical": _clinical(fitted, name),
            "grain": familiar_grain(images[images["cohort"] == "train"]),
            "recalibrated": None,
        }
        write_json(folder / name / "model.json", model)
        card = render(
            "card.md.jinja",
            model=model,
            study=study,
            results=results,
            private_criteria=private,
            wanted=[c for c in Protocol(**protocol).descriptive_columns if c != VIEWS_PRESENT],
            calls=calls_note(model["classes"], study.evaluation.threshold),
            performance=_performance(results, name, Names(study.names)),
        )
        write_text(folder / name / "README.md", card)
