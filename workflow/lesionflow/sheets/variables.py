"""Reads a subgroup or covariate column as numbers or as levels."""

import pandas as pd

from lesionflow.errors import UserError, refuse
from lesionflow.sheets.text import read_number

MOST_NUMERIC_LEVELS = 10


def refuse_thousands_points(values: pd.Series, place: str) -> None:
    """Beside 850 or 12,5, and with no other point in the column, 1.200 may be 1200."""
    pointed = values[values.str.fullmatch(r"-?\d*\.\d+")]
    has_others = values.str.fullmatch(r"-?[1-9]\d*|-?[\d.]+,\d+|-?\d+(?:\.\d{3}){2,}").any()
    if has_others and pointed.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}").all():
        refuse(
            f"{place} holds numbers whose point may mark thousands or decimals",
            map(repr, pointed),
            "Write thousands without a point, or give every number the same decimals.",
        )


def as_numbers(values: pd.Series, column: str, required: bool = False) -> pd.Series | None:
    """The column's numbers, NaN where empty; None if it holds levels, such as grades 1 to 3."""
    try:
        numbers = {text: read_number(text) for text in values.unique() if text}
    except UserError as error:
        raise UserError(f"`{column}`: {error}") from None
    if not required and len(set(numbers.values()) - {None}) <= MOST_NUMERIC_LEVELS:
        return None
    refuse(
        f"The numeric column `{column}` also holds text",
        [repr(text) for text, number in numbers.items() if number is None],
        "Correct these cells, or list the words under the hospital's `missing`.",
    )
    return values.map(numbers).astype(float)
