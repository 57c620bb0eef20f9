"""One model's results on one cohort, as rows of the study's tables."""

from collections.abc import Iterator

from lesionflow.config.study import Study
from lesionflow.evaluation.calibration import (
    calibration_curve,
    calibration_metrics,
    decision_curve,
)
from lesionflow.evaluation.estimates import confusion_counts, estimate
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.scored import Scored
from lesionflow.evaluation.thresholds import roc_curves
from lesionflow.metrics import scale_temperature
from lesionflow.schema.results import CalibrationRow, Curves, MetricRow, SeedRow


def _slices(scored: Scored, subgroups: dict[str, str]) -> Iterator[tuple[str, Scored]]:
    yield "all", scored
    for column, name in subgroups.items():
        for level in scored.cases[column].drop_duplicates().sort_values():
            yield f"{name}={level}", scored.subset((scored.cases[column] == level).to_numpy())


def metric_rows(
    cohort: str,
    model: Rater,
    thresholds: dict[str, float],
    subgroups: dict[str, str],
    study: Study,
) -> list[MetricRow]:
    is_binary = len(study.target.names) == 2
    return [
        {
            "model": model.name,
            "cohort": cohort,
            "subgroup": subgroup,
            "operating_point": point,
            **row,
            "threshold": threshold if is_binary else None,
            "positive_class": study.target.names[1] * is_binary,
        }
        for point, threshold in thresholds.items()
        for subgroup, scored in _slices(
            model.chosen.rescored(model.chosen.probabilities, threshold), subgroups
        )
        for row in estimate(scored, study.evaluation)
    ]


def seed_rows(cohort: str, model: Rater, study: Study) -> list[SeedRow]:
    return [
        {
            "model": model.name,
            "seed": seed,
            "selected": run is model.chosen,
            "cohort": cohort,
            **row,
        }
        for seed, run in zip(sorted(study.seeds), model.members, strict=True)
        for row in estimate(run, study.evaluation)
    ]


def calibration_rows(
    cohort: str, model: Rater, temperature: float | None, study: Study
) -> list[CalibrationRow]:
    versions = {"raw": model.chosen}
    if temperature:
        scaled = scale_temperature(model.chosen.probabilities, temperature)
        versions["temperature-scaled"] = model.chosen.rescored(scaled, study.evaluation.threshold)
    return [
        {"model": model.name, "cohort": cohort, "scores": version, "class": name, **row}
        for version, scored in versions.items()
        for name, (truth, risk) in scored.against_rest().items()
        for row in calibration_metrics(truth, risk, scored.units, study.evaluation.resamples)
    ]


def curves(scored: Scored) -> Curves:
    classes = scored.against_rest()
    return {
        "roc": roc_curves(scored),
        "calibration": [calibration_curve(name, *pair) for name, pair in classes.items()],
        "decision": [decision_curve(name, *pair) for name, pair in classes.items()],
        "confusion": confusion_counts(scored),
    }
