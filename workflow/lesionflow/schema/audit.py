"""A study's `audit.json`: counts and sentences that name no one."""

from typing import TypedDict


class Fate(TypedDict):
    hospital: str
    fate: str  # a cohort, or `excluded: ` and the reason's wording
    rows: int
    cases: int


class Audit(TypedDict):
    exact_pairs: int
    near_pairs: int
    conflicting_pairs: int
    ids_in_two_hospitals: int  # of which `shared_ids` says nothing
    uncropped_ultrasound: int
    split_by_image: bool
    split_from_sheet: bool
    derived_subtypes: bool
    inclusion_criteria: bool  # whether a `where` left any row out
    warnings: list[str]
    equipment: list[dict[str, str | int]]  # `hospital`, `device`, a count per class, and `cases`
    flow: list[Fate]
