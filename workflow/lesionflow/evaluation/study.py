"""Evaluates one study. `evaluation.json` holds aggregates only, and feeds everything shared."""

from collections import defaultdict
from itertools import combinations
from pathlib import Path

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.reads import match_reads
from lesionflow.config.jobs import Description
from lesionflow.config.study import CROSS_VALIDATION, Study
from lesionflow.evaluation.calibration import (
    fit_temperature,
)
from lesionflow.evaluation.comparisons import Contender, compare
from lesionflow.evaluation.contenders import (
    Field,
    ensemble,
    load_field,
    out_of_fold,
    rival_field,
    single,
)
from lesionflow.evaluation.readers import reader_study
from lesionflow.evaluation.rows import calibration_rows, curves, metric_rows, seed_rows
from lesionflow.evaluation.selection import headline_model, selected_seeds
from lesionflow.evaluation.subgroups import characteristics, with_levels
from lesionflow.evaluation.thresholds import operating_points
from lesionflow.files import Json, read_json, write_csv, write_json
from lesionflow.sources import Sources

RUN_FACTS = (
    "first_kept_epoch",
    "epoch",
    "score",
    "weights",
    "history",
    "hardware",
    "precision",
    "versions",
)


def evaluate_study(
    settings: Description,
    sources: Sources,
    folder: Path,
    runs: list[Path],
    folds: list[Path],
    rivals: list[Path],
) -> None:
    """Compute a study's metrics, comparisons, calibration and reader study."""
    study = settings.study
    cases, subgroups = with_levels(pd.read_parquet(folder / "private" / "cases.parquet"), study)
    loaded = load_field(folder, cases, study)
    held_out = [name for name in [*(e.name for e in study.external), "test"] if name in loaded]
    field = {cohort: loaded[cohort] for cohort in [*held_out, "validation"]}
    headline = headline_model(folder / "selection.csv", study.primary)
    derived = _derived_models(field, cases, headline, study)
    tuned: dict[str, Json] = {
        model.name: {
            "thresholds": operating_points(model.chosen, study.evaluation),
            "temperature": fit_temperature(model.chosen),
        }
        for model in [*field["validation"], *derived["validation"]]
    }
    tables = _model_tables(field, derived, tuned, subgroups, study)
    others = [rival_field(path.parent, cases, study) for path in rivals]
    for cohort, models in field.items():
        rival_models = [model for other in others for model in other.get(cohort, [])]
        pairs = _pairs(models, derived[cohort], rival_models, headline)
        tables["comparisons"] += [{"cohort": cohort} | row for row in compare(pairs)]
    readers = _reader_studies({cohort: field[cohort] for cohort in held_out}, cases, study, sources)
    if folds:
        pooled = out_of_fold([path.parent for path in folds], cases, study)
        field = {cohort: field[cohort] for cohort in held_out} | {CROSS_VALIDATION: pooled} | field
        default, by_fold = {"default": study.evaluation.threshold}, subgroups | {"fold": "fold"}
        for model in pooled:
            tables["metrics"] += metric_rows(CROSS_VALIDATION, model, default, by_fold, study)

    described = ["train", "validation", *reversed(held_out)]
    chosen = selected_seeds(folder / "selection.csv")
    write_csv(folder / "metrics.csv", pd.DataFrame(tables["metrics"]))
    write_json(
        folder / "evaluation.json",
        {
            "study": settings.name,
            "synthetic": settings.synthetic,
            "classes": study.target.names,
            "cohorts": list(field),
            "headline": headline,
            "runs": [_run_facts(read_json(path), chosen) for path in runs],
            "tuned": tuned,
            "tables": tables,
            "curves": {
                c: {m.name: curves(m.chosen) for m in models} for c, models in field.items()
            },
            "characteristics": {
                "cohorts": described,
                "rows": characteristics(cases, study, described),
            },
            "readers": readers,
        },
    )


def _model_tables(
    field: Field, derived: Field, tuned: Json, subgroups: dict[str, str], study: Study
) -> dict[str, list[Json]]:
    tables: dict[str, list[Json]] = defaultdict(list)
    for cohort, models in field.items():
        for model in models:
            fixed = tuned[model.name]
            tables["metrics"] += metric_rows(cohort, model, fixed["thresholds"], subgroups, study)
            tables["seed_metrics"] += seed_rows(cohort, model, study)
            tables["calibration"] += calibration_rows(cohort, model, fixed["temperature"], study)
        for model in derived[cohort]:
            thresholds = tuned[model.name]["thresholds"]
            tables["derived_metrics"] += metric_rows(cohort, model, thresholds, {}, study)
    return tables


def _run_facts(record: Json, chosen: dict[str, int]) -> Json:
    model, seed = record["settings"]["model"], record["settings"]["seed"]
    return {"model": model, "seed": seed, "selected": chosen[model] == seed} | {
        k: record[k] for k in RUN_FACTS
    }


def _derived_models(field: Field, cases: pd.DataFrame, headline: str, study: Study) -> Field:
    """Each model's ensemble of seeds, and the clinical baselines."""
    derived = {
        cohort: [ensemble(model, study) for model in models if len(model.members) > 1]
        for cohort, models in field.items()
    }
    if study.covariates:
        from lesionflow.evaluation.clinical import clinical_models  # scikit-learn is slow to import

        image = {c: m.chosen for c, models in field.items() for m in models if m.name == headline}
        for cohort, baselines in clinical_models(cases, image, study).items():
            derived[cohort] += [single(*baseline, study) for baseline in baselines.items()]
    return derived


def _pairs(
    models: list[Contender], derived: list[Contender], rivals: list[Contender], headline: str
) -> list[tuple[Contender, Contender]]:
    """Every pair of trained models, and the headline model against everything else."""
    first, *rest = sorted(models, key=lambda model: model.name != headline)
    own = [
        m for m in derived if m.name == f"{headline} ensemble" or not m.name.endswith(" ensemble")
    ]
    pairs = [*combinations([first, *rest], 2), *((first, other) for other in own)]
    return pairs + [
        (first.among(pd.MultiIndex.from_frame(r.chosen.cases[CASE])), r) for r in rivals
    ]


def _reader_studies(field: Field, cases: pd.DataFrame, study: Study, sources: Sources) -> Json:
    if study.readers is None:
        return {}
    reads = match_reads(study.readers, sources, study.target, cases[cases["cohort"].isin(field)])
    studies = {
        cohort: reader_study(reads, models, study.evaluation) for cohort, models in field.items()
    }
    return {cohort: result for cohort, result in studies.items() if result}
