"""The record of one finished result of a study: `versions/<n>/version.json`."""

from typing_extensions import TypedDict

from lesionflow.schema.runs import PartFingerprint


class Fingerprints(TypedDict):
    """A version is new when any of these is."""

    data: str
    settings: str
    weights: str
    numbers: str


class Version(TypedDict):
    number: int
    date: str  # ISO 8601, with the time and its zone
    fingerprints: Fingerprints
    changed: list[str]  # since the version before
    headline: str
    external: dict[str, str]  # each external cohort's hospital and device
    times_scored: dict[str, int]  # differently trained versions, this one included, by cohort
    runs: list[str]  # keys, with those of the folds
    parts: dict[str, PartFingerprint]
    settings: dict[str, str]  # a hash of each, as one may list patients
