"""Evaluates one study: applies what `tune` fitted, unchanged, to every cohort."""

from itertools import combinations
from pathlib import Path

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.reads import match_reads
from lesionflow.config.jobs import Description
from lesionflow.config.study import CROSS_VALIDATION, Study
from lesionflow.evaluation.comparisons import compare
from lesionflow.evaluation.predictions import (
    ModelsByCohort,
    derived_models,
    out_of_fold,
    rival_models,
    trained_models,
)
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.readers import reader_study
from lesionflow.evaluation.rows import calibration_rows, curves, metric_rows, seed_rows
from lesionflow.evaluation.selection import selected_seeds
from lesionflow.evaluation.subgroups import characteristics, with_levels
from lesionflow.files import read_json, write_csv, write_json
from lesionflow.schema.results import ReaderStudy, Results, RunSummary, Tables
from lesionflow.schema.runs import Run
from lesionflow.schema.tuning import Fitted
from lesionflow.sources import Sources


def evaluate_study(
    settings: Description,
    sources: Sources,
    cases: Path,
    selection: Path,
    predictions: Path,
    tuning: Path,
    runs: list[Path],
    folds: list[Path],
    rivals: list[Path],
    metrics: Path,
    evaluation: Path,
) -> None:
    """Compute a study's metrics, comparisons, calibration and reader study."""
    study = settings.study
    fitted: Fitted = read_json(tuning)
    table, subgroups = with_levels(pd.read_parquet(cases), study)
    trained = trained_models(
        pd.read_parquet(predictions), selection, table, study.target.names, study.evaluation
    )
    held_out = {c: trained[c] for c in [*(e.name for e in study.external), "test"] if c in trained}
    validation = {"validation": trained["validation"]}
    others = [rival_models(path, table, study) for path in rivals]
    tables = _tables(held_out | validation, others, fitted, subgroups, study)

    pooled = {CROSS_VALIDATION: out_of_fold(folds, table, study)} if folds else {}
    default, by_fold = {"default": study.evaluation.threshold}, subgroups | {"fold": "fold"}
    for model in pooled.get(CROSS_VALIDATION, []):
        tables["metrics"] += metric_rows(CROSS_VALIDATION, model, default, by_fold, study)

    reported, chosen = held_out | pooled | validation, selected_seeds(selection)
    results: Results = {
        "study": settings.name,
        "synthetic": settings.synthetic,
        "classes": study.target.names,
        "cohorts": list(reported),
        "headline": fitted["headline"],
        "runs": [_run_summary(read_json(path), chosen) for path in runs],
        "tuned": fitted["tuned"],
        "tables": tables,
        "curves": {c: {m.name: curves(m.chosen) for m in models} for c, models in reported.items()},
        "characteristics": characteristics(
            table, study, ["train", "validation", *reversed(held_out)]
        ),
        "readers": _reader_studies(held_out, table, study, sources),
    }
    write_csv(metrics, pd.DataFrame(tables["metrics"]))
    write_json(evaluation, results)


def _tables(
    trained: ModelsByCohort,
    others: list[ModelsByCohort],
    fitted: Fitted,
    subgroups: dict[str, str],
    study: Study,
) -> Tables:
    tables: Tables = {
        "metrics": [],
        "seed_metrics": [],
        "calibration": [],
        "derived_metrics": [],
        "comparisons": [],
    }
    for cohort, models in trained.items():
        for model in models:
            tuned = fitted["tuned"][model.name]
            tables["metrics"] += metric_rows(cohort, model, tuned["thresholds"], subgroups, study)
            tables["seed_metrics"] += seed_rows(cohort, model, study)
            tables["calibration"] += calibration_rows(cohort, model, tuned["temperature"], study)
        derived = derived_models(models, fitted["headline"], fitted["clinical"], study.evaluation)
        for model in derived:
            thresholds = fitted["tuned"][model.name]["thresholds"]
            tables["derived_metrics"] += metric_rows(cohort, model, thresholds, {}, study)
        rivals = [model for other in others for model in other.get(cohort, [])]
        pairs = _pairs(models, derived, rivals, fitted["headline"])
        tables["comparisons"] += [{"cohort": cohort, **row} for row in compare(pairs)]
    if not tables["derived_metrics"]:
        del tables["derived_metrics"]
    return tables


def _pairs(
    models: list[Rater], derived: list[Rater], rivals: list[Rater], headline: str
) -> list[tuple[Rater, Rater]]:
    """Every pair of trained models, and the headline one against all but others' ensembles."""
    first, *rest = sorted(models, key=lambda model: model.name != headline)
    return [
        *combinations([first, *rest], 2),
        *((first, other) for other in derived if other.ensemble_of in (None, headline)),
        *((first.among(pd.MultiIndex.from_frame(r.chosen.cases[CASE])), r) for r in rivals),
    ]


def _run_summary(run: Run, chosen: dict[str, int]) -> RunSummary:
    model, seed = run["settings"]["model"], run["settings"]["seed"]
    return {
        "model": model,
        "seed": seed,
        "selected": chosen[model] == seed,
        "first_kept_epoch": run["first_kept_epoch"],
        "epoch": run["epoch"],
        "score": run["score"],
        "weights": run["weights"],
        "history": run["history"],
        "hardware": run["hardware"],
        "precision": run["precision"],
        "versions": run["versions"],
    }


def _reader_studies(
    held_out: ModelsByCohort, cases: pd.DataFrame, study: Study, sources: Sources
) -> dict[str, ReaderStudy]:
    if study.readers is None:
        return {}
    reads = match_reads(study.readers, sources, study.target, cases[cases["cohort"].isin(held_out)])
    return {
        cohort: result
        for cohort, models in held_out.items()
        if (result := reader_study(reads, models, study.evaluation))
    }
