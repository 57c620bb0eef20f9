"""A study's results, `evaluation.json`, and what was fitted for them, `tuning.json`.

An undefined number is NaN. A row's keys are its table's columns, in the order of writing.
"""

from typing import NotRequired, TypedDict

from lesionflow.schema.runs import Epoch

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


class Tables(TypedDict):
    metrics: list[MetricRow]
    seed_metrics: list[SeedRow]
    calibration: list[CalibrationRow]
    derived_metrics: NotRequired[list[MetricRow]]  # ensembles and clinical models
    comparisons: list[ComparisonRow]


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


class Characteristic(TypedDict):
    variable: str
    level: str
    cells: list[str]  # one per cohort


class Characteristics(TypedDict):
    cohorts: list[str]
    rows: list[Characteristic]


class ReaderStudy(TypedDict):
    cases: int
    left_out: int
    ties: int
    kappa: Interval | None  # None with one reader
    experience: dict[str, float]
    readers: list[str]
    metrics: list[RaterRow]
    confusion: dict[str, Confusion]
    roc: dict[str, list[RocCurve]]
    comparisons: list[Comparison]


class RunSummary(TypedDict):
    model: str
    seed: int
    selected: bool
    first_kept_epoch: int
    epoch: int
    score: float
    weights: str
    history: list[Epoch]
    hardware: str
    precision: str
    versions: dict[str, str]


class Tuned(TypedDict):
    thresholds: dict[str, float]  # by operating point
    temperature: float | None


class Results(TypedDict):
    """`evaluation.json`. It holds aggregates only, and feeds everything that is shared."""

    study: str
    synthetic: bool
    classes: list[str]
    cohorts: list[str]  # the most independent first
    headline: str
    runs: list[RunSummary]
    tuned: dict[str, Tuned]  # by model
    tables: Tables
    curves: dict[str, dict[str, Curves]]  # by cohort and model
    characteristics: Characteristics
    readers: dict[str, ReaderStudy]  # by cohort


class Logistic(TypedDict):
    """Each class has an intercept, and a coefficient per input."""

    intercepts: list[float]
    coefficients: list[list[float]]


class Covariates(TypedDict):
    """A number gives two inputs, its value and whether it is missing. Then each level gives one."""

    medians: dict[str, float]  # these fill missing numbers
    levels: dict[str, list[str]]


class ClinicalModels(TypedDict):
    covariates: Covariates
    alone: Logistic
    combined: Logistic  # of the clinical log-odds, then the headline model's


class Fitted(TypedDict):
    """`tuning.json`. It is private, because a covariate's levels are text from a sheet."""

    headline: str
    tuned: dict[str, Tuned]  # by model
    clinical: ClinicalModels | None
