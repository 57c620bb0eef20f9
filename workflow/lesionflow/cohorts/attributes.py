"""Lays subgroup and covariate columns beside the cases."""

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.config.jobs import Cataloguing
from lesionflow.config.target import Markers
from lesionflow.errors import Problems, refuse
from lesionflow.sheets.hospital import HospitalSheets, open_sheets
from lesionflow.sheets.text import one_spelling, read_number
from lesionflow.sheets.variables import as_numbers, refuse_thousands_points
from lesionflow.sources import Sources

ATTRIBUTE = "attribute:"  # keeps users' column names apart from ours


def _mean(values: pd.Series) -> str:
    numbers = values.map(read_number).dropna()
    return str(numbers.mean()) if len(numbers) else ""


def _all_levels(values: pd.Series) -> str:
    return " + ".join(sorted(set(values) - {""}))


def require_columns(sheets: list[HospitalSheets], columns: list[str]) -> None:
    refuse(
        "The study names columns that do not exist",
        [
            f"No sheet has the column {column!r}"
            for column in columns
            if not any(sheet.provides(column) for sheet in sheets)
        ],
        "Correct them under `subgroups`, `covariates` or `characteristics`, "
        "or map them under a hospital's `columns`. "
        "A subgroup that only partners will have goes under `partner_subgroups`.",
        most=None,
    )


def attributes(images: pd.DataFrame, settings: Cataloguing, sources: Sources) -> pd.DataFrame:
    """Each case's subgroup and covariate values. A hospital that lacks a column leaves it empty."""
    sheets = {
        name: open_sheets(hospital, sources)
        for name, hospital in settings.hospitals.items()
        if settings.columns
    }
    require_columns(list(sheets.values()), settings.columns)
    given = (settings.columns, settings.numeric_columns, settings.markers)
    cases = case_attributes(images, sheets, *given)
    _require_covariates(cases, settings.covariates)
    return cases


def case_attributes(
    images: pd.DataFrame,
    sheets: dict[str, HospitalSheets],
    columns: list[str],
    numeric_columns: list[str],
    markers: Markers,
) -> pd.DataFrame:
    table = images[CASE].copy()
    for column in columns:
        found = [
            sheets[name].column(rows, column, markers)
            for name, rows in images.groupby("hospital")
            if sheets[name].provides(column)
        ] or [pd.Series(dtype=str)]
        table[ATTRIBUTE + column] = one_spelling(
            pd.concat(found).reindex(images.index, fill_value="")
        )
    problems = Problems()
    cases = table.groupby(CASE, sort=False)
    merged, varies = cases.first(), (cases.nunique() > 1).any()
    for column in columns:
        name, is_cut = ATTRIBUTE + column, column in numeric_columns
        with problems.gather():
            for hospital, values in table.groupby("hospital")[name]:
                refuse_thousands_points(values, f"`{column}` of {hospital}")
            if varies[name]:
                is_numeric = as_numbers(table[name], column, is_cut) is not None
                merged[name] = cases[name].agg(_mean if is_numeric else _all_levels)
            as_numbers(merged[name], column, is_cut)  # stray text should stop it before training
    problems.raise_any()
    return merged.reset_index()


def _require_covariates(table: pd.DataFrame, covariates: list[str]) -> None:
    filled = (table[[ATTRIBUTE + c for c in covariates]] != "").groupby(table["hospital"]).any()
    refuse(
        "A covariate is absent or empty in a whole hospital, where its baseline would be a guess",
        [f"`{c.removeprefix(ATTRIBUTE)}` in {h}" for c in filled for h in filled.index[~filled[c]]],
        "Map it under that hospital's `columns`, or remove it from `covariates`.",
        most=None,
    )
