"""Checks what a sheet says of each image against the image's own header."""

import re
from collections.abc import Sequence
from string import punctuation

import pandas as pd

from lesionflow.catalog import MODALITY
from lesionflow.schema.reasons import Reason, mark
from lesionflow.sheets.ids import plain_ids

# In small letters, without spaces or punctuation.
PLACEHOLDER_ID = (
    r"(anon(ym[a-z]*)?|unknown|none|null|removed|deidentified|na|no|x+)?(patient)?(id)?"
)
MOST_IDS_OF_ONE_WOMAN = 10
# A header that names a mammographic view, or only the modality. Any other word says too little.
MAMMOGRAPHIC = r"MG|CC|MLO?|LMO?|FB|SIO|ISO|XCC[LM]?"


def telling_ids(images: pd.DataFrame) -> pd.Series:
    """Each header's PatientID, or nothing where anonymisation has left one that tells no one."""
    spelt = images["header_patient_id"]
    ids = spelt.groupby(plain_ids(spelt)).transform("first")
    patients = images["patient_id"][ids != ""]
    holders, everyone = patients.groupby(ids).nunique(), patients.nunique()
    is_common = (holders == everyone) | (holders > max(everyone / 2, MOST_IDS_OF_ONE_WOMAN))
    bare = plain_ids(ids).str.replace(f"[{re.escape(punctuation)}]", "", regex=True)
    starts_a_count = (bare.str[:-1] + "1").isin(bare)  # 000 is a woman if 001 is
    is_placeholder = bare.str.fullmatch(PLACEHOLDER_ID) | (
        bare.str.fullmatch("0+") & ~starts_a_count
    )
    return ids.mask(is_placeholder | ids.isin(holders.index[is_common]), "")


def _contradicted(
    images: pd.DataFrame, clash: pd.Series, column: str, what: pd.Series
) -> pd.DataFrame:
    remedy = f" (if the header is wrong, set `trust_sheet: {column}`)"
    is_new = clash & (images["problem"] == "")
    return mark(images, "problem", is_new, Reason.CONTRADICTED, images["path"] + what + remedy)


def _partners(keys: pd.Series, values: pd.Series) -> pd.Series:
    """For each row whose key goes with several values, a few of them."""
    groups = values.groupby(keys).unique()
    several = {key: ", ".join(found[:4]) for key, found in groups.items() if len(found) > 1}
    return keys.map(several).astype(str)


def with_mistaken_patients(images: pd.DataFrame) -> pd.DataFrame:
    """A woman under two ids could be trained and tested on, and another's file is mislabelled."""
    ids = telling_ids(images[images["excluded"] == ""]).loc[lambda ids: ids != ""]
    patients = images["patient_id"][ids.index]
    is_own = plain_ids(ids).str.lstrip("0") == plain_ids(patients).str.lstrip("0")
    is_odd = ~is_own & (is_own.sum() > len(ids) / 2)
    faults = [
        ", as do the patients "
        + _partners(ids, patients)
        + "; give one woman one `patient_id`, and number her lesions in `case_id`",
        ", and the files of its patient have "
        + _partners(patients, ids)
        + "; give each woman her own `patient_id`",
        ", not " + patients.where(is_odd) + ", though most files have their `patient_id`",
    ]
    for fault in faults:
        what = (" has the PatientID " + ids + fault).reindex(images.index)
        images = _contradicted(images, what.notna(), "patient_id", what)
    return images


def with_contradictions(
    images: pd.DataFrame, typed: pd.DataFrame, stored: pd.DataFrame, trusted: Sequence[str]
) -> pd.DataFrame:
    """`typed` and `stored` hold the `side` and `view` that the sheet and the headers give."""
    is_named = (stored["view"] == "US") | stored["view"].str.fullmatch(MAMMOGRAPHIC)
    fits = (typed["view"] == stored["view"]) | (typed["view"].map(MODALITY) == stored["view"])
    clashes = {
        "side": (typed["side"] + stored["side"]).isin(["LR", "RL"]),
        "view": typed["view"].isin(list(MODALITY)) & is_named & ~fits,
    }
    for column, clash in clashes.items():
        what = f" has the {column} " + stored[column] + " in its header, not " + typed[column]
        images = _contradicted(images, clash & (column not in trusted), column, what)
    return images
