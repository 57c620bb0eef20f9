"""Assigns development patients to train, validation and test."""

import hashlib
import io

import numpy as np
import pandas as pd

from lesionflow.catalog import INTERNAL_COHORTS
from lesionflow.cohorts.exclusions import require_classes, used
from lesionflow.cohorts.grouping import varies
from lesionflow.config.design import Split
from lesionflow.config.jobs import Splitting
from lesionflow.errors import UserError, refuse
from lesionflow.schema.reasons import Reason, exclude
from lesionflow.sheets.calls import call_rows
from lesionflow.sheets.ids import repaired, require_match
from lesionflow.sheets.text import plain
from lesionflow.sources import Sources

SPELLINGS = {name: name for name in INTERNAL_COHORTS} | {
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "testing": "test",
}
PATIENT = ["hospital", "patient_id"]


def assign_cohorts(
    images: pd.DataFrame, settings: Splitting, sources: Sources, like: pd.DataFrame | None
) -> pd.DataFrame:
    """Set `cohort`. All rows of a `unit`, a patient with any duplicates, share one."""
    fixed = _fixed_cohorts(images, settings, sources, like)
    # Where duplicates were given different cohorts, the earliest cohort keeps them.
    rank = fixed.map({name: position for position, name in enumerate(INTERNAL_COHORTS)})
    earliest = rank.where(images["excluded"] == "").groupby(images["unit"]).transform("min")
    images = exclude(images, rank > earliest, Reason.PICTURE_ELSEWHERE)

    rows = used(images).assign(cohort=earliest.map(dict(enumerate(INTERNAL_COHORTS))))
    units = _ordered_units(rows, settings.split.seed)
    units = _hold_read_patients(units, rows, settings, sources, is_fixed=like is not None)
    if settings.fold:
        number, count = settings.fold
        in_fold = np.arange(len(units)) % count == number
        units = units.assign(cohort=units["cohort"].mask(in_fold, "test"))
    if settings.split.frozen:
        cohorts = _place_by_chance(units, settings.split)
    else:
        cohorts = _place_in_proportion(
            units["cohort"], settings.split, any_given=rank.notna().any()
        )
    images = images.assign(cohort=images["unit"].map(cohorts).fillna("").astype(str))
    has_test = settings.split.test and not settings.split.like
    needed = INTERNAL_COHORTS if has_test else INTERNAL_COHORTS[:2]
    require_classes(images, list(needed), settings.eligibility.target.names)
    return images


def thin_training(images: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    """Keep a share of each class's training patients, and so all those of any smaller share."""
    train = used(images).query("cohort == 'train'")
    units = _ordered_units(train, seed)
    sites = units.groupby(["stratum", "hospital"])
    # Hospitals take turns in proportion to their size.
    turns = (sites.cumcount() + 0.5) / sites["chance"].transform("size")
    strata = turns.groupby(units["stratum"])
    is_kept = strata.rank(method="first") <= np.ceil((share * strata.transform("size")).round(6))
    return exclude(images, images["unit"].isin(units.index[~is_kept]), Reason.NOT_IN_SUBSET)


def _cohorts_of(images: pd.DataFrame, table: pd.DataFrame) -> pd.Series:
    internal = table[table["cohort"].isin(INTERNAL_COHORTS)][[*PATIENT, "cohort"]]
    matched = images[PATIENT].merge(internal.drop_duplicates(PATIENT), on=PATIENT, how="left")
    return matched["cohort"].set_axis(images.index)


def _fixed_cohorts(
    images: pd.DataFrame, settings: Splitting, sources: Sources, like: pd.DataFrame | None
) -> pd.Series:
    """The cohorts that another study, a frozen split or the sheet has already decided."""
    if like is not None:
        return _cohorts_of(images, like)
    if settings.split.frozen:
        try:
            frozen = pd.read_parquet(
                io.BytesIO(sources.sheet(settings.split.frozen)), columns=[*PATIENT, "cohort"]
            )
        except (UserError, OSError, ValueError) as error:
            raise UserError(
                f"`split.frozen`: {settings.split.frozen} cannot be read. "
                "It must be a copy of a study's cohorts.parquet."
            ) from error
        frozen["patient_id"] = frozen.groupby("hospital")["patient_id"].transform(repaired)
        then, now = (t["hospital"] + "/" + t["patient_id"] for t in (frozen, images))
        require_match(then, settings.split.frozen, now, "the development hospitals")
        return _cohorts_of(images, frozen)
    if settings.fold:
        return pd.Series(np.nan, images.index, str)
    stated = images["split"].map(lambda text: SPELLINGS.get(plain(text), "")).astype(str)
    rows = used(images.assign(stated=stated))
    expected = (rows["split"] != "").groupby(rows["hospital"]).transform("any")
    refuse(
        "The `split` column must say train, validation or test",
        [
            f"{r.hospital}, row {r.row}: {r.split!r}"
            for r in rows[expected & (rows["stated"] == "")].itertuples()
        ],
        "Correct these rows, or ignore the column with `columns: {split: null}`.",
    )
    refuse(
        "The `split` column divides patients between cohorts",
        varies(rows, ["person"], "stated"),
        "Give all rows of a patient the same cohort.",
    )
    return stated.mask(stated == "")


def _ordered_units(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Units sorted by their classes and hospital, and within those by a hash of their name."""
    units = rows.groupby("unit").agg(hospital=("hospital", "min"), cohort=("cohort", "first"))
    units["cohort"] = units["cohort"].astype(str)
    classes = pd.crosstab(rows["unit"], rows["label"]).astype(bool)
    units["stratum"] = classes.to_numpy() @ (1 << np.arange(classes.shape[1]))
    units["chance"] = [
        int.from_bytes(hashlib.sha256(f"{seed}/{unit}".encode()).digest()[:6]) / 2**48
        for unit in units.index
    ]
    return units.sort_values(["stratum", "hospital", "chance"])


def _hold_read_patients(
    units: pd.DataFrame, rows: pd.DataFrame, settings: Splitting, sources: Sources, is_fixed: bool
) -> pd.DataFrame:
    if settings.readers is None:
        return units
    names = call_rows(settings.readers, sources)[0]["patient_id"]
    read = rows[(rows["hospital"] == settings.readers.hospital) & rows["patient_id"].isin(names)]
    misplaced = read[read["cohort"].isin(["train", "validation"])]
    source = (
        "the study that `split.like` names" if is_fixed else "the `split` column or frozen split"
    )
    refuse(
        "Readers are compared on test cases only, but these read patients are elsewhere",
        [f"patient {row.patient_id} is in {row.cohort}" for row in misplaced.itertuples()],
        f"Put them in test through {source}, or remove them from {settings.readers.sheet}.",
    )
    return units.assign(cohort=units["cohort"].mask(units.index.isin(read["unit"]), "test"))


def _take(cohorts: pd.Series, share: float, cohort: str) -> pd.Series:
    """Take evenly spaced open units, so that every stratum gives its share to within one."""
    open_units = cohorts.index[cohorts.isna()]
    quota = np.floor(np.arange(len(open_units) + 1) * share + 0.5)
    return cohorts.mask(cohorts.index.isin(open_units[np.diff(quota) > 0]), cohort)


def _place_in_proportion(cohorts: pd.Series, split: Split, any_given: bool) -> pd.Series:
    lacking = max(0, split.test * len(cohorts) - (cohorts == "test").sum())
    cohorts = _take(cohorts, lacking / max(cohorts.isna().sum(), 1), "test")
    if any_given and not (cohorts == "validation").any():
        cohorts = cohorts.mask(cohorts == "train")
    return _take(cohorts, split.validation, "validation").fillna("train")


def _place_by_chance(units: pd.DataFrame, split: Split) -> pd.Series:
    """Place each new unit by its own hash alone, so that later additions never move it."""
    limits = [split.test, split.test + (1 - split.test) * split.validation]
    drawn = np.array(["test", "validation", "train"])[np.searchsorted(limits, units["chance"])]
    return units["cohort"].fillna(pd.Series(drawn, units.index))
