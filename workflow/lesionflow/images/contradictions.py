"""Checks what a sheet says of each image against the image's own header."""

from collections.abc import Sequence

import pandas as pd

from lesionflow.catalog import MODALITY
from lesionflow.schema.reasons import Reason, mark

PLACEHOLDER_ID = r"(?i)anon(ym[a-z]*)?|unknown|none|null|removed|de-?identified|[\W_]*"
MOST_IDS_OF_ONE_WOMAN = 10
# A header that names a mammographic view, or only the modality. Any other word says too little.
MAMMOGRAPHIC = r"MG|CC|MLO?|LMO?|FB|SIO|ISO|XCC[LM]?"


def telling_ids(images: pd.DataFrame) -> pd.Series:
    """Each header's PatientID, or nothing where anonymisation has left one that tells no one."""
    ids = images["header_patient_id"]
    patients = images["patient_id"][ids != ""]
    holders, everyone = patients.groupby(ids).nunique(), patients.nunique()
    is_common = (holders == everyone) | (holders > max(everyone / 2, MOST_IDS_OF_ONE_WOMAN))
    is_placeholder = ids.str.fullmatch(PLACEHOLDER_ID)
    return ids.mask(is_placeholder | ids.isin(holders.index[is_common]), "")


def _contradicted(
    images: pd.DataFrame, clash: pd.Series, column: str, what: pd.Series
) -> pd.DataFrame:
    remedy = f" (if the header is wrong, set `trust_sheet: {column}`)"
    is_new = clash & (images["problem"] == "")
    return mark(images, "problem", is_new, Reason.CONTRADICTED, images["path"] + what + remedy)


def with_split_patients(images: pd.DataFrame) -> pd.DataFrame:
    """One woman under several `patient_id`s could be trained on and tested on."""
    used = images[images["excluded"] == ""]
    ids = telling_ids(used)
    holders = used["patient_id"][ids != ""].groupby(ids).unique()
    shared = {id_: ", ".join(names[:4]) for id_, names in holders.items() if len(names) > 1}
    others = ids.map(shared).astype(str).reindex(images.index)
    what = " has the PatientID " + images["header_patient_id"] + ", as do the patients " + others
    advice = "; give one woman one `patient_id`, and number her lesions in `case_id`"
    return _contradicted(images, others.notna(), "patient_id", what + advice)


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
