"""Evaluates one study: applies what `tune` fitted, unchanged, to every cohort."""

from itertools import combinations
from pathlib import Path

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.reads import match_reads
from lesionflow.config.jobs import Description
from lesionflow.config.study import CROSS_VALIDATION, Study
from lesionflow.evaluation.added_value import clinical_results
from lesionflow.evaluation.characteristics import characteristics, characteristics_by_class
from lesionflow.evaluation.comparisons import compare
from lesionflow.evaluation.estimates import values_of
from lesionflow.evaluation.finding import finder_results
from lesionflow.evaluation.heterogeneity import interactions, pooled_aucs
from lesionflow.evaluation.learning import learning_curve
from lesionflow.evaluation.predictions import (
    ModelsByCohort,
    derived_models,
    named,
    out_of_fold,
    rival_models,
    trained_models,
)
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.readers import reader_study
from lesionflow.evaluation.receiving import include, received
from lesionflow.evaluation.rows import cohort_tables, curves, extend, metric_rows, seed_rows
from lesionflow.evaluation.selection import headline_ties, selected_seeds
from lesionflow.evaluation.subgroups import with_levels
from lesionflow.files import read_json, write_csv, write_json
from lesionflow.schema.model import model_hash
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
    subsets: list[Path],
    subset_members: list[Path],
    finding: list[Path],
    metrics: Path,
    evaluation: Path,
) -> None:
    """Compute a study's metrics, comparisons, calibration and reader study."""
    study = settings.study
    fitted: Fitted = read_json(tuning)
    records: list[Run] = list(map(read_json, runs))
    chosen = selected_seeds(selection)
    hashes = _model_hashes(records, chosen, [read_json(f)["weights"] for f in finding[:1]])
    remote = received(study, sources, fitted, hashes, metrics.parent)
    table, subgroups = with_levels(pd.read_parquet(cases), study)
    trained = trained_models(
        pd.read_parquet(predictions), selection, table, study.target.names, study.evaluation
    )
    held_out = {c: trained[c] for c in [*(e.name for e in study.external), "test"] if c in trained}
    validation = {"validation": trained["validation"]}
    others = [rival_models(path, table, study) for path in rivals]
    clinical = fitted["clinical"]
    derived = {
        cohort: derived_models(models, fitted["headline"], clinical, study.evaluation)
        for cohort, models in (held_out | validation).items()
    }
    tables = _tables(held_out | validation, derived, others, fitted, subgroups, study)

    pooled = {CROSS_VALIDATION: out_of_fold(folds, table, study)} if folds else {}
    default, by_fold = {"default": study.evaluation.threshold}, subgroups | {"fold": "fold"}
    for model in pooled.get(CROSS_VALIDATION, []):
        tables["metrics"] += metric_rows(
            CROSS_VALIDATION, model, default, by_fold, study.evaluation
        )

    reported = held_out | pooled | validation
    described = ["train", "validation", *reversed(held_out)]
    results: Results = {
        "study": settings.name,
        "synthetic": settings.synthetic,
        "classes": study.target.names,
        "cohorts": list(reported),
        "headline": fitted["headline"],
        "headline_tied_with": headline_ties(selection, study.primary),
        "runs": _run_summaries(records, chosen, trained["validation"]),
        "tuned": fitted["tuned"],
        "tables": tables,
        "curves": {c: {m.name: curves(m.chosen) for m in models} for c, models in reported.items()},
        "characteristics": characteristics(table, study, described),
        "characteristics_by_class": characteristics_by_class(table, study, described),
        "clinical": clinical and clinical_results(clinical, derived, table, study.target.names),
        "pooled": pooled_aucs(trained, remote, study),
        "interactions": [
            row
            for cohort, models in reported.items()
            for model in models
            for row in interactions(cohort, model, subgroups)
        ],
        "learning_curve": learning_curve(subsets, subset_members, trained, table, study),
        "readers": _reader_studies(held_out, table, study, sources),
        "finding": finder_results(finding, selection, held_out | validation, table, study),
        "remote": {},
    }
    for cohort, file in remote.items():
        include(results, cohort, file, place=study.external_cohorts.index(cohort))
    write_csv(metrics, pd.DataFrame(tables["metrics"]))
    write_json(evaluation, results)


def _tables(
    trained: ModelsByCohort,
    derived: ModelsByCohort,
    others: list[ModelsByCohort],
    fitted: Fitted,
    subgroups: dict[str, str],
    study: Study,
) -> Tables:
    tables = Tables(
        metrics=[],
        seed_metrics=[],
        calibration=[],
        recalibration=[],
        derived_metrics=[],
        comparisons=[],
    )
    for cohort, models in trained.items():
        given = (derived[cohort], fitted["tuned"], subgroups, study.evaluation)
        extend(tables, cohort_tables(cohort, models, *given))
        tables["seed_metrics"] += [row for m in models for row in seed_rows(cohort, m, study)]
        rivals = [model for other in others for model in other.get(cohort, [])]
        pairs = _pairs(models, derived[cohort], rivals, fitted["headline"])
        tables["comparisons"] += [{"cohort": cohort, **row} for row in compare(pairs)]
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


def _model_hashes(
    runs: list[Run], chosen: dict[str, list[int]], finder: list[str]
) -> dict[str, str]:
    weights = {(run["settings"]["model"], run["settings"]["seed"]): run["weights"] for run in runs}
    return {m: model_hash([weights[m, s] for s in seeds] + finder) for m, seeds in chosen.items()}


def _run_summaries(
    runs: list[Run], chosen: dict[str, list[int]], validation: list[Rater]
) -> list[RunSummary]:
    def summary(run: Run) -> RunSummary:
        model, seed = run["settings"]["model"], run["settings"]["seed"]
        scores = {
            r["settings"]["seed"]: r["score"] for r in runs if r["settings"]["model"] == model
        }
        scored = named(validation, model).members[sorted(scores).index(seed)]
        return {
            "model": model,
            "seed": seed,
            "selected": seed in chosen[model],
            "tied_with": [s for s in sorted(scores) if s != seed and scores[s] == run["score"]],
            "first_kept_epoch": run["first_kept_epoch"],
            "epoch": run["epoch"],
            "score": run["score"],
            "weights": run["weights"],
            "history": run["history"],
            "history_precision": "bfloat16" if "bfloat16" in run["precision"] else "float32",
            "validation_auc": values_of(scored)["auc"],
            "hardware": run["hardware"],
            "precision": run["precision"],
            "versions": run["versions"],
        }

    return list(map(summary, runs))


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
