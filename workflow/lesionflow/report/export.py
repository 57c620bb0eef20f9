"""Exports each selected run as a folder that `lesionflow predict` opens."""

from pathlib import Path

from lesionflow.catalog import MODEL_FORMAT, architecture
from lesionflow.config.jobs import Description, Geometry
from lesionflow.files import Json, copy, read_json, write_json, write_text
from lesionflow.report.html import render
from lesionflow.report.names import Names
from lesionflow.report.wording import calls_note, estimate_text, overall, pick
from lesionflow.schema.results import Results
from lesionflow.schema.runs import Run

SCORING_SETTINGS = (
    "image_size",
    "batch_size",
    "normalisation",
    "per_image_zscore",
    "backbone_scaling",
    "score_mirrored",
)


def _performance(results: Results, model: str, names: Names) -> list[list[str]]:
    lines = []
    for cohort in results["cohorts"]:
        rows = {
            row["metric"]: row
            for row in overall(results["tables"]["metrics"], model=model, cohort=cohort)
        }
        lines.append(
            [
                names.cohort(cohort),
                str(rows["auc"]["n"]),
                *(estimate_text(rows[m]) for m in ("auc", "accuracy")),
            ]
        )
    return lines


def export_models(
    settings: Description, device_crops: Json, evaluation: Path, runs: list[Path], folder: Path
) -> None:
    """Export each selected run with its preprocessing, thresholds and model card."""
    study = settings.study
    results: Results = read_json(evaluation)
    for run in runs:
        record: Run = read_json(run)
        trained = record["settings"]
        name = trained["model"]
        if not pick(results["runs"], model=name, seed=trained["seed"], selected=True):
            continue
        model: Json = {
            **trained,
            "format_version": MODEL_FORMAT,
            "views": architecture(name).views(trained["views"]),
            "training": {key: trained["training"][key] for key in SCORING_SETTINGS},
            "geometry": Geometry.of(study).model_dump(),
            "device_crops": device_crops,
            "statistics": record["statistics"],
            "weights_sha256": record["weights"],
            **results["tuned"][name],
        }
        copy(run.with_name("weights.safetensors"), folder / name / "weights.safetensors")
        write_json(folder / name / "model.json", model)
        calls = calls_note(model["classes"], study.evaluation.threshold)
        card = render(
            "card.md.jinja",
            model=model,
            study=study,
            results=results,
            calls=calls,
            performance=_performance(results, name, Names(study.names)),
        )
        write_text(folder / name / "README.md", card)
