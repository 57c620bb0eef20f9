"""Lays readers' calls beside the cases that were read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.grouping import name_cases
from lesionflow.cohorts.labels import class_lookup
from lesionflow.config.evaluation import Readers
from lesionflow.config.target import Target
from lesionflow.errors import UserError, refuse
from lesionflow.sheets.calls import call_rows
from lesionflow.sheets.ids import require_match
from lesionflow.sheets.text import plain
from lesionflow.sheets.variables import as_numbers
from lesionflow.sources import Sources


@dataclass(frozen=True)
class Reads:
    """Tables indexed by case, with a column per reader, for the cases that all readers read."""

    calls: pd.DataFrame
    grades: pd.DataFrame | None
    experience: pd.Series
    left_out: int


def match_reads(settings: Readers, sources: Sources, target: Target, cases: pd.DataFrame) -> Reads:
    """`cases` are those on which readers may be compared, with their `side`."""
    rows, keys = call_rows(settings, sources)
    cases = cases[cases["hospital"] == settings.hospital]
    scored = f"the test and external cases of {settings.hospital}"
    require_match(rows["patient_id"], settings.sheet, cases["patient_id"], scored)
    has_own_ids = (cases["case_id"] != name_cases(cases.assign(case_id=""))).any()
    usable = {"patient_id": True, "side": cases["side"].any(), "case_id": has_own_ids}
    keys = [key for key in keys if usable[key]]
    rows = rows[[*keys, "row", "reader", "call", "experience"]]
    matched = rows.merge(cases[[*CASE, "side"]], on=keys)
    refuse(
        f"{settings.sheet} has calls that do not belong to exactly one case and reader",
        [
            f"row {row}"
            for row in matched["row"][
                matched.duplicated(["row", "reader"], keep=False)
                | matched.duplicated([*CASE, "reader"], keep=False)
                | (matched["reader"] == "")
            ]
        ],
        "Keep one call per reader and case, and add `side` or `case_id` for patients with several.",
    )
    meanings = {plain(grade): rank for rank, grade in enumerate(settings.grades)} or {
        value: target.names.index(name) for value, name in class_lookup(target).items()
    }
    matched["value"] = matched["call"].map(lambda call: meanings.get(plain(call), np.nan))
    refuse(
        f"{settings.sheet} has calls that are not among the study's classes or `grades`",
        [f"row {r.row}: {r.call!r}" for r in matched[matched["value"].isna()].itertuples()],
        "Correct them, or list the words under `readers.missing`.",
    )
    values = matched.pivot(index=CASE, columns="reader", values="value").dropna().astype(int)
    if values.empty:
        raise UserError(
            f"No test or external case of {settings.hospital} was read by every reader in "
            f"{settings.sheet}. Check its patient ids and `readers.hospital`."
        )
    years = as_numbers(matched["experience"], "experience", required=True)
    assert years is not None
    experience = years.groupby(matched["reader"]).max()[values.columns]
    left_out = len(rows.drop_duplicates(keys)) - len(values)
    if settings.positive_from is None:
        return Reads(values, None, experience, left_out)
    calls = (values >= settings.grades.index(settings.positive_from)).astype(int)
    return Reads(calls, values, experience, left_out)
