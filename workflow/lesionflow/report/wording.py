"""How names and numbers are written for readers."""

import math
from collections.abc import Iterable, Mapping
from typing import TypeVar

from lesionflow.schema.results import Interval, MetricRow

Row = TypeVar("Row", bound=Mapping[str, object])

METRIC_NAMES = {
    "auc": "AUC",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "mcc": "MCC",
    "brier": "Brier score",
}
PERCENTAGES = ("accuracy", "sensitivity", "specificity", "ppv", "npv", "precision", "recall")
COHORT_NAMES = {
    "train": "training",
    "validation": "internal validation (tuning set)",
    "test": "internal test",
    "cross-validation": "cross-validation (pooled out of fold)",
}


def metric_name(metric: str) -> str:
    if metric.startswith("auc_"):
        return f"AUC, {metric.removeprefix('auc_')}"
    return METRIC_NAMES.get(metric, metric.replace("_", " ").capitalize())


def cohort_name(cohort: str) -> str:
    return COHORT_NAMES.get(cohort, f"{cohort} (external)")


def number(value: float, metric: str = "") -> str:
    text = f"{100 * value:.1f}" if metric in PERCENTAGES else f"{value:.3f}"
    return text.removeprefix("-") if float(text) == 0 else text.replace("-", "\N{MINUS SIGN}")


def interval(value: float, low: float, high: float, metric: str = "") -> str:
    if math.isnan(value):
        return "undefined"
    limits = "" if math.isnan(low) else f" ({number(low, metric)} to {number(high, metric)})"
    return number(value, metric) + limits


def estimate_text(row: Interval) -> str:
    return interval(row["value"], row["ci_low"], row["ci_high"], str(row.get("metric", "")))


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def pick(rows: Iterable[Row], **wanted: object) -> list[Row]:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def overall(rows: list[MetricRow], **wanted: object) -> list[MetricRow]:
    """The rows for all cases at the default threshold."""
    return pick(rows, subgroup="all", operating_point="default", **wanted)


def calls_note(classes: list[str], threshold: float) -> str:
    if len(classes) == 2:
        return (
            f"The positive class is {classes[1]}, called at a probability of {threshold:g} or more."
        )
    return (
        "The class with the largest probability is called. "
        "AUC is one against the rest; overall figures are macro averages."
    )
