"""`validation.json`, which a partner hospital sends back. These types are its allow-list.

A file is checked against them when it is written and when it is read, and no other key passes.
"""

from typing_extensions import TypedDict

from lesionflow.schema.analyses import Characteristics, Interaction
from lesionflow.schema.audit import Enrolment
from lesionflow.schema.rows import CohortTables, ComparisonRow, Curves

VALIDATION_FORMAT = 1
PARTNER = "partner"  # the hospital and the cohort, until the study gives them a name


class RemoteCohort(TypedDict):
    """Who was studied."""

    has_patient_ids: bool
    enrolment: Enrolment
    is_unfamiliar: bool  # over a tenth of its pictures are unlike the model's training pictures
    withheld_columns: list[str]  # those with a level that is too small to give
    equipment: list[dict[str, str | int]]
    characteristics: Characteristics
    resamples: int


class Validation(TypedDict):
    format_version: int
    lesionflow: str
    model: str
    weights_sha256: str
    is_recalibrated: bool
    target_hash: str  # of the rules by which labels were derived
    clinical_hash: str  # empty if no clinical model was applied
    cohort: RemoteCohort
    tables: CohortTables
    curves: dict[str, Curves]  # by model: the network, and any clinical models
    added_value: list[ComparisonRow]
    interactions: list[Interaction]
    logit_auc: float  # with its variance, for pooling
    logit_auc_variance: float
