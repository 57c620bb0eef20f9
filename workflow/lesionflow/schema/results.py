"""A study's results, `evaluation.json`.

An undefined number is NaN. A row's keys are its table's columns, in the order of writing.
"""

from typing import NotRequired, TypedDict

from lesionflow.schema.analyses import (
    Characteristics,
    Interaction,
    LearningPoint,
    PooledAuc,
    Term,
    Verdict,
)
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


class Clinical(TypedDict):
    """The models `clinical only` and `clinical + image`. Their metrics are `derived_metrics`."""

    terms: list[Term]
    rare_levels: int  # terms withheld, as too few training patients have their level
    curves: dict[str, dict[str, Curves]]  # by cohort and model
    # Their difference in AUC on each held-out cohort. Not on validation, where one was fitted.
    added_value: list[ComparisonRow]


class MatchedSpecificity(TypedDict):
    """A model's specificity where its ROC curve has a reader's sensitivity."""

    model: str
    reader: str
    sensitivity: float  # the reader's; both intervals allow for its being an estimate
    specificity: Interval
    difference: Interval  # less the reader's specificity


class ReaderStudy(TypedDict):
    cases: int
    left_out: int
    ties: int
    kappa: Interval | None  # None with one reader
    experience: dict[str, float]
    readers: list[str]  # of several, the last is their panel
    metrics: list[RaterRow]
    confusion: dict[str, Confusion]
    roc: dict[str, list[RocCurve]]
    comparisons: list[Comparison]  # of AUC, accuracy, sensitivity and specificity
    matched: list[MatchedSpecificity]  # empty beyond two classes
    verdicts: list[Verdict]  # for each model against each of `readers`


class RunSummary(TypedDict):
    model: str
    seed: int
    selected: bool
    tied_with: list[int]  # the model's other seeds with this very score; the lowest is selected
    first_kept_epoch: int
    epoch: int
    score: float
    weights: str
    history: list[Epoch]
    history_precision: str  # `bfloat16` or `float32`: how each epoch's validation was scored
    validation_auc: float  # of the kept weights, in float32, as in the tables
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
    headline_tied_with: list[str]  # models with its validation score; none if it is `primary`
    runs: list[RunSummary]
    tuned: dict[str, Tuned]  # by model
    tables: Tables
    curves: dict[str, dict[str, Curves]]  # by cohort and model
    characteristics: Characteristics
    characteristics_by_class: dict[str, Characteristics]  # by cohort
    clinical: Clinical | None
    pooled: dict[str, PooledAuc]  # by model; empty without two external hospitals
    interactions: list[Interaction]
    learning_curve: list[LearningPoint]  # by rising share
    readers: dict[str, ReaderStudy]  # by cohort
