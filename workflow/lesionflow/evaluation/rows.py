"""One model's results on one cohort, as rows of the study's tables."""

from collections.abc import Iterable, Iterator, Mapping

from lesionflow.catalog import INTERNAL_COHORTS
from lesionflow.config.evaluation import Evaluation
from lesionflow.config.study import Study
from lesionflow.evaluation.calibration import (
    calibration_curve,
    calibration_metrics,
    decision_curve,
)
from lesionflow.evaluation.estimates import confusion_counts, estimate
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.recalibration import cross_validated
from lesionflow.evaluation.scored import Scored
from lesionflow.evaluation.thresholds import roc_curves
from lesionflow.metrics import scale_temperature
from lesionflow.schema.results import Tuned
from lesionflow.schema.rows import CalibrationRow, CohortTables, Curves, MetricRow, SeedRow


def _slices(scored: Scored, subgroups: dict[str, str]) -> Iterator[tuple[str, Scored]]:
    yield "all", scored
    for column, name in subgroups.items():
        for level in scored.cases[column].drop_duplicates().sort_values():
            yield f"{name}={level}", scored.subset((scored.cases[column] == level).to_numpy())


def _rows(
    cohort: str,
    model: str,
    point: str,
    threshold: float | None,
    slices: Iterable[tuple[str, Scored]],
    settings: Evaluation,
) -> list[MetricRow]:
    return [
        {
            "model": model,
            "cohort": cohort,
            "subgroup": subgroup,
            "operating_point": point,
            **row,
            "threshold": threshold if len(scored.classes) == 2 else None,
            "positive_class": scored.classes[1] * (len(scored.classes) == 2),
        }
        for subgroup, scored in slices
        for row in estimate(scored, settings)
    ]


def metric_rows(
    cohort: str,
    model: Rater,
    thresholds: dict[str, float],
    subgroups: dict[str, str],
    settings: Evaluation,
) -> list[MetricRow]:
    rows = []
    for point, threshold in thresholds.items():
        slices = _slices(model.chosen.rescored(model.chosen.probabilities, threshold), subgroups)
        rows += _rows(cohort, model.name, point, threshold, slices, settings)
    return rows


def seed_rows(cohort: str, model: Rater, study: Study) -> list[SeedRow]:
    return [
        {
            "model": model.name,
            "seed": seed,
            "selected": run is model.chosen or model.is_pooled,
            "cohort": cohort,
            **row,
        }
        for seed, run in zip(sorted(study.seeds), model.members, strict=True)
        for row in estimate(run, study.evaluation)
    ]


def _calibration_rows(
    cohort: str, model: str, versions: dict[str, Scored], resamples: int
) -> list[CalibrationRow]:
    return [
        {"model": model, "cohort": cohort, "scores": version, "class": name, **row}
        for version, scored in versions.items()
        for name, (truth, risk) in scored.against_rest().items()
        for row in calibration_metrics(truth, risk, scored.units, resamples)
    ]


def cohort_tables(
    cohort: str,
    models: list[Rater],
    derived: list[Rater],
    tuned: Mapping[str, Tuned],
    subgroups: dict[str, str],
    settings: Evaluation,
) -> CohortTables:
    """Applies what was tuned, unchanged. `lesionflow validate` comes through here too."""
    tables = CohortTables(metrics=[], calibration=[], recalibration=[], derived_metrics=[])
    for model in models:
        scored, own = model.chosen, tuned[model.name]
        tables["metrics"] += metric_rows(cohort, model, own["thresholds"], subgroups, settings)
        versions = {"raw": scored}
        if temperature := own["temperature"]:
            scaled = scale_temperature(scored.probabilities, temperature)
            versions["temperature-scaled"] = scored.rescored(scaled, settings.threshold)
        local = {} if cohort in INTERNAL_COHORTS else cross_validated(scored, settings)
        for point, called in local.items():
            versions["recalibrated locally"] = called
            rows = _rows(cohort, model.name, point, None, [("all", called)], settings)
            # Each fold has its own scale, so an AUC over all of them would mislead.
            tables["recalibration"] += [row for row in rows if not row["metric"].startswith("auc")]
        tables["calibration"] += _calibration_rows(cohort, model.name, versions, settings.resamples)
    for model in derived:
        thresholds = tuned[model.name]["thresholds"]
        tables["derived_metrics"] += metric_rows(cohort, model, thresholds, {}, settings)
    return tables


def extend(tables: CohortTables, more: CohortTables) -> None:
    tables["metrics"] += more["metrics"]
    tables["calibration"] += more["calibration"]
    tables["recalibration"] += more["recalibration"]
    tables["derived_metrics"] += more["derived_metrics"]


def curves(scored: Scored) -> Curves:
    classes = scored.against_rest()
    return {
        "roc": roc_curves(scored),
        "calibration": [calibration_curve(name, *pair) for name, pair in classes.items()],
        "decision": [decision_curve(name, *pair) for name, pair in classes.items()],
        "confusion": confusion_counts(scored),
    }
