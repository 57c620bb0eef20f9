"""The record of one finished result of a study: `versions/<n>/version.json`."""

from typing import TypedDict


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
    external: dict[str, str]  # each external cohort's hospital
    times_scored: dict[str, int]  # differently trained versions, this one included, by cohort
    runs: list[str]  # identities
    parts: list[str]  # fingerprints of the cohorts that were scored
