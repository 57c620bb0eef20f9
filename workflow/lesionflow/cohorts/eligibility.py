"""Decides which rows form a study's cases, and gives every other row its reason."""

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.exclusions import exclude, handle_bad_images, used
from lesionflow.cohorts.grouping import form_cases, keep_complete_cases, pick_exams, varies
from lesionflow.cohorts.labels import NOT_A_CLASS, read_labels
from lesionflow.config.jobs import Eligibility
from lesionflow.config.target import SUBTYPE
from lesionflow.errors import Problems, UserError, refuse
from lesionflow.images.decode import has_lesion
from lesionflow.sheets.joins import Clinical
from lesionflow.sheets.text import is_among, plain

UNCLAIMED = ""  # by any external cohort, and so left for development


def screen(
    images: pd.DataFrame, clinical: Clinical, settings: Eligibility
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One hospital's index after the rules on single rows, and its rows with labels as stated."""
    hospital, images = clinical.hospital, images.copy()
    unmet = clinical.unmet(images, settings.where, settings.markers)
    exclude(images, (unmet != "") & (images["row"] > 0), unmet)
    unlabelled = _add_labels(images, clinical, settings)
    images["split"] = (
        clinical.column(images, "split", settings.markers) if clinical.has("split") else ""
    )
    ids = _plain_ids(images) if hospital.shared_ids else images["patient_id"]
    images["person"] = f"{hospital.shared_ids or images['hospital'].iloc[0]}/" + ids
    form_cases(images, list(settings.views))

    other_class = unlabelled.str.startswith(NOT_A_CLASS)
    stated = used(
        images.assign(label=images["label"].mask(other_class, images["raw_label"].map(plain)))
    )
    exclude(images, (unlabelled != "") & (images["row"] > 0), unlabelled)
    if settings.crop == "lesion":
        exclude(images, (images["problem"] == "") & ~has_lesion(images), "no lesion mask or box")
    return images, stated


def settle(
    images: pd.DataFrame, stated: pd.DataFrame, clinical: Clinical, settings: Eligibility
) -> pd.DataFrame:
    """Follows `screen` with the rules on whole cases and patients."""
    problems, sheet = Problems(), clinical.main.name
    with problems.gather():
        _refuse_contradictions(stated, sheet)
    with problems.gather():
        handle_bad_images(images, clinical.hospital, sheet)
    with problems.gather():
        pick_exams(images, clinical.hospital, sheet)
    problems.raise_any()
    keep_complete_cases(images, list(settings.views))
    _claim(images, settings, images["hospital"].iloc[0])
    return images


def assess(images: pd.DataFrame, clinical: Clinical, settings: Eligibility) -> pd.DataFrame:
    """One hospital's index with `label`, `person`, `claimed_by` and the study's exclusions."""
    return settle(*screen(images, clinical, settings), clinical, settings)


def _add_labels(images: pd.DataFrame, clinical: Clinical, settings: Eligibility) -> pd.Series:
    """Add `raw_label` and `label`, and return why a row has no label."""
    target, rows = settings.target, images[images["excluded"] == ""]
    undecided = None
    if target.column == SUBTYPE and clinical.derives_subtype:
        raw, undecided = clinical.subtypes(rows, settings.markers)
    else:
        in_folders = not clinical.hospital.sheet and not clinical.provides(target.column)
        raw = clinical.column(rows, "folder" if in_folders else target.column, settings.markers)
    try:
        labels, reasons = read_labels(
            pd.DataFrame({target.column: raw, "row": rows["row"]}), target
        )
    except UserError as error:
        raise UserError(f"{clinical.main.name}: {error}") from None
    if undecided is not None:
        reasons = reasons.mask(undecided != "", undecided)
    images["raw_label"], images["label"], reasons = (
        column.astype(str).reindex(images.index, fill_value="") for column in (raw, labels, reasons)
    )
    return reasons


def _plain_ids(images: pd.DataFrame) -> pd.Series:
    return images["patient_id"].str.casefold().str.replace(r"\s", "", regex=True)


def _refuse_contradictions(images: pd.DataFrame, sheet: str) -> None:
    images = images.assign(plain_id=_plain_ids(images))
    checks = [
        (
            CASE,
            "label",
            "rows of one case that disagree on the label",
            "Correct the label, or tell the lesions apart with a `case_id` or `side` column.",
        ),
        (CASE, "side", "cases with images of both breasts", "Give each breast its own `case_id`."),
        (
            ["plain_id"],
            "patient_id",
            "ids that differ only in case or spacing",
            "Spell each patient's id one way, or make the ids clearly different.",
        ),
    ]
    problems = Problems()
    for keys, column, what, remedy in checks:
        with problems.gather():
            refuse(f"{sheet} has {what}", varies(images, keys, column), remedy)
    problems.raise_any()


def _claim(images: pd.DataFrame, settings: Eligibility, hospital: str) -> None:
    """Say which cohort takes each patient: a named device first, then the hospital as a whole."""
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
    exclude(images, claims.isna(), "device not in the study")
    images["claimed_by"] = claims.fillna(UNCLAIMED)
