"""A study's results, `evaluation.json`. An undefined number is NaN."""

from typing_extensions import TypedDict

from lesionflow.schema.analyses import (
    Characteristics,
    Interaction,
    LearningPoint,
    PooledAuc,
    Term,
    Verdict,
)
from lesionflow.schema.rows import (
    CohortTables,
    Comparison,
    ComparisonRow,
    Confusion,
    Curves,
    Interval,
    RaterRow,
    RocCurve,
    SeedRow,
)
from lesionflow.schema.runs import Epoch
from lesionflow.schema.validation import RemoteCohort


class Tables(CohortTables):
    seed_metrics: list[SeedRow]
    comparisons: list[ComparisonRow]


class Clinical(TypedDict):
    """The models `clinical only` and `clinical + image`. Their metrics are `derived_metrics`."""

    terms: list[Term]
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
    selected: bool  # the median seed, or every seed of an ensemble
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


class FinderCohort(TypedDict):
    """Against what people drew. Model-labelled outlines count nowhere."""

    cohort: str
    pictures: int
    drawn: int  # of them, those with an outline or a box
    dice: Interval  # the mean over those with an outline
    found: Interval  # the share whose box overlaps the drawn one by half or more


class CropComparison(ComparisonRow):
    """One model's AUC with drawn crops less that with found ones, on the same cases."""

    model: str
    drawn_auc: float
    found_auc: float


class Finding(TypedDict):
    trained_on: int  # pictures
    cohorts: list[FinderCohort]
    crops: list[CropComparison]


class Tuned(TypedDict):
    thresholds: dict[str, float]  # by operating point
    temperature: float | None


class Performance(TypedDict):
    """How models did on cohorts: what a study's report shares with a partner hospital's."""

    classes: list[str]
    cohorts: list[str]  # the most independent first
    headline: str
    tables: Tables
    curves: dict[str, dict[str, Curves]]  # by cohort and model
    interactions: list[Interaction]


class Results(Performance):
    """`evaluation.json`. It holds aggregates only, and feeds everything that is shared."""

    study: str
    synthetic: bool
    headline_tied_with: list[str]  # models with its validation score; none if it is `primary`
    runs: list[RunSummary]
    tuned: dict[str, Tuned]  # by model
    characteristics: Characteristics
    characteristics_by_class: dict[str, Characteristics]  # by cohort
    clinical: Clinical | None
    pooled: dict[str, PooledAuc]  # by model; empty without two external hospitals
    learning_curve: list[LearningPoint]  # by rising share
    readers: dict[str, ReaderStudy]  # by cohort
    finding: Finding | None  # with `crop: found`
    remote: dict[str, RemoteCohort]  # the cohorts that were scored at their own hospitals
