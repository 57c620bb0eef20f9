"""The rows of results tables, and the curves.

An undefined number is NaN. A row's keys are its table's columns, in the order of writing.
"""

from typing_extensions import TypedDict  # pydantic can check these, and not Python 3.11's own

Confusion = list[list[int]]  # cases, by true class and then by class called


class Interval(TypedDict):
    value: float
    ci_low: float
    ci_high: float


class Measure(Interval):
    metric: str
    note: str  # why the value or its interval is missing


class Estimate(Measure):
    n: int
    method: str


class RaterRow(Estimate):
    model: str  # or a reader


class MetricRow(RaterRow):
    cohort: str
    subgroup: str
    operating_point: str
    threshold: float | None  # None beyond two classes
    positive_class: str


class SeedRow(RaterRow):
    seed: int
    selected: bool
    cohort: str


# `class` is a keyword, so only this spelling can declare it.
OfClass = TypedDict("OfClass", {"class": str})


class CalibrationRow(Measure, OfClass):
    model: str
    cohort: str
    scores: str


class Comparison(TypedDict):
    """First minus second. The means are over seeds, or over a panel's readers."""

    first: str
    second: str
    metric: str
    n: int
    difference: float
    ci_low: float
    ci_high: float
    p: float
    p_holm: float
    test: str
    mean_difference: float
    mean_ci_low: float
    mean_ci_high: float


class ComparisonRow(Comparison):
    cohort: str


class CohortTables(TypedDict):
    """What one model alone gives, and so can be computed at another hospital."""

    metrics: list[MetricRow]
    calibration: list[CalibrationRow]
    recalibration: list[MetricRow]  # of external cohorts, cross-validated by patient
    derived_metrics: list[MetricRow]  # ensembles and clinical models


class RocCurve(OfClass):
    fpr: list[float]
    tpr: list[float]


class CalibrationCurve(OfClass):
    predicted: list[float]
    observed: list[float]
    cases: list[int]


class DecisionCurve(OfClass):
    threshold: list[float]
    net_benefit: list[float]
    treat_all: list[float]


class Curves(TypedDict):
    roc: list[RocCurve]
    calibration: list[CalibrationCurve]
    decision: list[DecisionCurve]
    confusion: Confusion
