"""The parts of `evaluation.json` that answer a reviewer's questions. An undefined number is NaN."""

from typing import Literal

from typing_extensions import TypedDict

Leader = Literal["model", "reader", "unclear"]
Outcome = Literal["model_better", "reader_better", "mixed", "cannot_tell"]


class Contrast(TypedDict):
    """One column against the table's first, among the cases that have a value."""

    smd: float  # standardised difference; it has no sign for a variable with levels
    p: float  # not corrected for the number of rows
    test: str  # empty if there is no p


class Characteristic(TypedDict):
    variable: str
    level: str
    cells: list[str]  # one per column
    contrasts: list[Contrast]  # one per column after the first, on a variable's first row only


class Characteristics(TypedDict):
    columns: list[str]  # cohorts with `train` first, or classes
    rows: list[Characteristic]


class Term(TypedDict):
    """One term of a ridge logistic model: the log-odds of `outcome` against the first class.

    A `number` counts per unit, and `missing` is added where its training `median` stands in.
    Every `level` has a term, so none is a reference; an empty `level` is the blank cell.
    A `score` is the log-odds of the class `level`, and its `variable` is `clinical` or `image`.
    """

    model: str
    outcome: str
    kind: Literal["intercept", "number", "missing", "level", "score"]
    variable: str
    level: str
    coefficient: float
    median: float | None


class Verdict(TypedDict):
    """A model at its default threshold against one reader or the panel.

    `leaders` covers sensitivity and specificity, or accuracy beyond two classes. One leads if
    `p_holm` is under 0.05, where all of a model's such tests on a cohort are one family.
    `model_better`: it leads on one, and its estimate is no lower on the other. Likewise
    `reader_better`. `mixed`: a lead on one comes with a lower estimate on the other.
    """

    model: str
    reader: str
    outcome: Outcome
    leaders: dict[str, Leader]


class Interaction(TypedDict):
    """Whether a model's AUC differs between the levels of one subgroup column."""

    model: str
    cohort: str
    subgroup: str  # the column
    levels: int  # those tested: not `missing`, nor any with too few patients of a class
    statistic: float  # Wald's chi-squared, on `levels` - 1 degrees of freedom
    p: float  # NaN with fewer than two levels
    p_holm: float  # over this model's subgroup columns in this cohort


class PooledAuc(TypedDict):
    """A random-effects mean of logit AUC: Paule-Mandel variance, modified Hartung-Knapp limits.

    Each cohort's own AUC and interval are in the `metrics` table.
    """

    value: float
    ci_low: float
    ci_high: float
    weights: dict[str, float]  # by cohort pooled; they add up to 1
    tau: float  # the standard deviation between cohorts, on the logit scale
    i_squared: float  # from 0 to 1
    q: float  # Cochran's
    p_heterogeneity: float


class LearningPoint(TypedDict):
    """The median seed's AUC on a cohort, after training on a share of the training patients."""

    model: str
    cohort: str
    share: float  # the last point, 1, is the study itself
    patients: int  # trained on
    cases: int  # trained on
    value: float
    ci_low: float
    ci_high: float
    seeds: list[float]  # every seed's AUC
