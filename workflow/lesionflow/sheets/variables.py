"""Reads a subgroup or covariate column as numbers or as levels."""

import pandas as pd

from lesionflow.errors import UserError, refuse
from lesionflow.sheets.text import read_number

MOST_NUMERIC_LEVELS = 10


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
