"""Lays subgroup and covariate columns beside the cases."""

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.config.jobs import Cataloguing
from lesionflow.errors import UserError, refuse
from lesionflow.sheets.hospital import HospitalSheets, open_sheets
from lesionflow.sheets.text import one_spelling, read_number
from lesionflow.sheets.variables import as_numbers
from lesionflow.sources import Sources

ATTRIBUTE = "attribute:"  # keeps users' column names apart from ours


def _mean(values: pd.Series) -> str:
    numbers = values.map(read_number).dropna()
    return str(numbers.mean()) if len(numbers) else ""


def _all_levels(values: pd.Series) -> str:
    return " + ".join(sorted(set(values) - {""}))


def require_columns(sheets: list[HospitalSheets], columns: list[str]) -> None:
    for column in columns:
        if not any(sheet.provides(column) for sheet in sheets):
            raise UserError(
                f"No sheet has the column {column!r}. Correct it under `subgroups` or "
                "`covariates`, or map it under the hospital's `columns`."
            )


def attributes(images: pd.DataFrame, settings: Cataloguing, sources: Sources) -> pd.DataFrame:
    """Each case's subgroup and covariate values. A hospital that lacks a column leaves it empty."""
    sheets = {
        name: open_sheets(hospital, sources)
        for name, hospital in settings.hospitals.items()
        if settings.columns
    }
    require_columns(list(sheets.values()), settings.columns)
    table = images[CASE].copy()
    for column in settings.columns:
        found = [
            sheets[name].column(rows, column, settings.markers)
            for name, rows in images.groupby("hospital")
            if sheets[name].provides(column)
        ] or [pd.Series(dtype=str)]
        table[ATTRIBUTE + column] = one_spelling(
            pd.concat(found).reindex(images.index, fill_value="")
        )
    filled = (
        (table[[ATTRIBUTE + column for column in settings.covariates]] != "")
        .groupby(table["hospital"])
        .any()
    )
    refuse(
        "A covariate is absent or empty in a whole hospital, where its baseline would be a guess",
        [f"`{c.removeprefix(ATTRIBUTE)}` in {h}" for c in filled for h in filled.index[~filled[c]]],
        "Map it under that hospital's `columns`, or remove it from `covariates`.",
    )
    cases = table.groupby(CASE, sort=False)
    merged, cut = cases.first(), [ATTRIBUTE + column for column in settings.numeric_columns]
    for column in merged.columns[(cases.nunique() > 1).any()]:
        is_numeric = (
            as_numbers(table[column], column.removeprefix(ATTRIBUTE), column in cut) is not None
        )
        merged[column] = cases[column].agg(_mean if is_numeric else _all_levels)
    for column in settings.columns:  # stray text should stop the run before training
        as_numbers(merged[ATTRIBUTE + column], column, required=column in settings.numeric_columns)
    return merged.reset_index()
