"""How numbers and lists are written for readers."""

import math
from collections.abc import Iterable, Mapping
from typing import TypeVar

from lesionflow.schema.rows import Comparison, Interval, MetricRow

Row = TypeVar("Row", bound=Mapping[str, object])

SIGNIFICANT = 0.05
CORRECTED = (
    "These verdicts rest on Holm-corrected p values. Intervals are uncorrected, so one may "
    "exclude 0 where no difference is shown."
)
TO_AUTHORS = "To the authors, before submitting:"
METRIC_NAMES = {
    "auc": "AUC",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "mcc": "MCC",
    "brier": "Brier score",
    # In breast imaging a recall is a call-back, and precision is an interval's width.
    "recall": "Sensitivity",
    "precision": "PPV",
}
PERCENTAGES = ("accuracy", "sensitivity", "specificity", "ppv", "npv", "precision", "recall")


def metric_name(metric: str) -> str:
    if metric.startswith("auc_"):
        return f"AUC, {metric.removeprefix('auc_')}"
    return METRIC_NAMES.get(metric, metric.replace("_", " ").capitalize())


def in_sentence(metric: str) -> str:
    name = metric_name("auc" if metric.startswith("auc_") else metric)
    return name if name.isupper() else name.lower()


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sentences(*parts: object) -> str:
    """Joins those that apply: `condition and "Text."` drops out when the condition is false."""
    return " ".join(str(part) for part in parts if part)


def plainly(methods: str) -> str:
    """A list of methods, without words that read as adjustment for covariates."""
    marked = methods.replace(", adjusted for patients", "\N{DAGGER}")
    return marked + "; \N{DAGGER} allowing for several cases per patient" * (marked != methods)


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


def in_prose(row: Interval, metric: str, unit: str = "%") -> str:
    """An estimate with its unit and the name of its interval, as a sentence needs it."""
    if math.isnan(row["value"]):
        return "undefined"
    value, low, high = (number(v, metric) for v in (row["value"], row["ci_low"], row["ci_high"]))
    limits = "" if math.isnan(row["ci_low"]) else f" (95% CI {low} to {high})"
    return value + unit * (metric in PERCENTAGES) + limits


def difference_in_prose(row: Comparison) -> str:
    limits: Interval = {
        "value": row["difference"],
        "ci_low": row["ci_low"],
        "ci_high": row["ci_high"],
    }
    return in_prose(limits, row["metric"], " percentage points")


def standing(row: Comparison) -> str:
    """The first against the second, by the corrected test."""
    if not row["p_holm"] < SIGNIFICANT:
        return "not shown to differ from"
    return "higher than" if row["difference"] > 0 else "lower than"


def p_text(p: float) -> str:
    if math.isnan(p):
        return "not tested"
    # Or a significant 0.0496 would read as 0.050.
    if 0.0495 <= p < SIGNIFICANT:
        return f"{min(p, 0.0499):.4f}"
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def p_in_prose(p: float) -> str:
    return f"p = {p_text(p)}".replace("= <", "< ")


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
        "AUC, sensitivity, PPV and F1 are means over the classes, each against the rest."
    )
