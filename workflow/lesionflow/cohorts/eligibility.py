"""Decides which part of a study takes each case: development, or an external cohort."""

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.cases import CaseRules, build_cases
from lesionflow.cohorts.exclusions import require_cases, require_classes, used
from lesionflow.config.jobs import Eligibility
from lesionflow.errors import UserError
from lesionflow.schema.columns import CLAIMED, ROWS
from lesionflow.schema.reasons import Reason, exclude
from lesionflow.sheets.hospital import HospitalSheets
from lesionflow.sheets.text import is_among

UNCLAIMED = ""  # by any external cohort, and so left for development
# The order of a sheet's rows must not affect a result.
ORDER = [*CASE, "view", "content_hash", "image", "frame", "box"]


def claim_cases(
    images: pd.DataFrame, sheets: HospitalSheets, settings: Eligibility
) -> pd.DataFrame:
    """One hospital's cases. A named device claims its patients first, then the whole hospital."""
    images = build_cases(images, sheets, CaseRules.of(settings))
    hospital = images["hospital"].iloc[0]
    require_cases(images, hospital)
    entries = [entry for entry in settings.external if entry.hospital == hospital]
    whole = [entry.name for entry in entries if entry.device is None]
    claims = pd.Series(
        UNCLAIMED if settings.in_development else next(iter(whole), None), images.index, str
    )
    for entry in reversed(entries):
        if entry.device is None:
            continue
        on_device = is_among(images["device"], [entry.device])
        if not on_device.any():
            raise UserError(
                f"{hospital} has no image from the device {entry.device!r}. "
                f"Name one of {sorted(images['device'].unique())}."
            )
        patients = used(images[on_device])["patient_id"]
        claims = claims.mask(images["patient_id"].isin(patients), entry.name)
    images = exclude(images, claims.isna(), Reason.OTHER_DEVICE)
    return CLAIMED.check(images.assign(claimed_by=claims.fillna(UNCLAIMED)))


def part_rows(
    hospitals: list[pd.DataFrame], claim: str, classes: list[str], like: pd.DataFrame | None = None
) -> pd.DataFrame:
    """One part's rows and all excluded ones: as yet one cohort, with each patient a unit."""
    images, cohort = pd.concat(hospitals), "development" if claim == UNCLAIMED else claim
    images = images[(images["claimed_by"] == claim) | (images["excluded"] != "")]
    images = images.sort_values(ORDER, ignore_index=True)
    if like is not None:
        shared = pd.MultiIndex.from_frame(images[CASE]).isin(pd.MultiIndex.from_frame(like[CASE]))
        images = exclude(images, pd.Series(~shared), Reason.NOT_IN_SHARED_SPLIT)
    images = ROWS.check(images.assign(unit=images["person"], cohort=cohort))
    require_classes(images, [cohort], classes)
    return images
