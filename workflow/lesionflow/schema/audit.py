"""A study's `audit.json`: counts and sentences that name no one."""

from typing_extensions import TypedDict


class Fate(TypedDict):
    hospital: str
    fate: str  # a cohort, or `excluded: ` and the reason's wording
    rows: int
    cases: int


class Count(TypedDict):
    patients: int
    cases: int


class Excluded(Count):
    """A patient counts here only if none of her cases is left, and under one reason only."""

    reason: str  # its wording


class Included(Count):
    cohort: str
    classes: dict[str, int]  # cases


class Enrolment(TypedDict):
    """One hospital. In patients as in cases, `assessed` is the sum of `excluded` and `cohorts`."""

    hospital: str
    assessed: Count
    excluded: list[Excluded]  # the commonest reason first
    cohorts: list[Included]
    withholds_exclusions: bool  # a few more were assessed and excluded, and count nowhere
    images_left_out: int  # of cases that were kept all the same
    unattributed: int  # files and rows that belong to no known patient, and so count nowhere


class ExpectedInterval(TypedDict):
    """The 95% interval that a cohort will give, should the result be the `assumed` value."""

    cohort: str
    metric: str  # `auc`, `sensitivity` or `specificity`
    positive_class: str  # beyond two classes, the rarest, against the rest
    assumed: float
    ci_low: float
    ci_high: float


class Audit(TypedDict):
    exact_pairs: int
    near_pairs: int
    conflicting_pairs: int
    ids_in_two_hospitals: int  # of which `shared_ids` says nothing
    uncropped_ultrasound: int
    model_labelled: int  # crops placed by an outline that a model drew, and no one confirmed
    hospitals_without_ids: list[str]
    split_by_image: bool
    split_from_sheet: bool
    derived_subtypes: bool
    inclusion_criteria: bool  # whether a `where` left any row out
    warnings: list[str]
    equipment: list[dict[str, str | int]]  # `hospital`, `device`, a count per class, and `cases`
    flow: list[Fate]
    enrolment: list[Enrolment]
    precision: list[ExpectedInterval]
