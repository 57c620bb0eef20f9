"""Ids that a spreadsheet took for numbers or dates, and joins that fail on them."""

from collections.abc import Collection
from decimal import Decimal

import pandas as pd

from lesionflow.errors import UserError, refuse
from lesionflow.sheets.text import INVISIBLE, MONTH

# Three zeros may be thousands, and a leading zero shows that the id was kept as text.
POINT_ZERO = r"(?:0|[1-9]\d*)[.,]00?"
EXPONENT = r"\d(?:[.,]\d+[eE]\+?|[eE]\+)\d\d?"
DIGITS_KEPT = 15
EXPORT_AGAIN = "Export the sheet again from its source, with this column as text."


def _whole_number(text: str) -> str | None:
    """The id's digits, or None if some were rounded away."""
    number = Decimal(text.replace(",", "."))
    has_all_digits = int(number.as_tuple().exponent) <= 0 and number.adjusted() < DIGITS_KEPT
    return str(int(number)) if has_all_digits and number == int(number) else None


def _readings(ids: pd.Series) -> dict[str, str | None]:
    point_zero = ids.str.fullmatch(POINT_ZERO)
    if (ids.str.fullmatch(r"\d+[.,]\d+") & ~point_zero).any():  # beside 12.1, 12.0 is as typed
        point_zero &= False
    damaged = ids[point_zero | ids.str.fullmatch(EXPONENT)]
    return {text: _whole_number(text) for text in damaged.unique()}


def _unmarked(ids: pd.Series) -> pd.Series:
    """Without what cannot be seen, and the marks that tell a spreadsheet to keep text."""
    visible = ids.str.replace(INVISIBLE, "", regex=True).str.strip()
    return visible.str.removeprefix("'").str.replace(r'^="(.*)"$', r"\1", regex=True)


def repaired(ids: pd.Series) -> pd.Series:
    """`1001.0` is 1001. An id that cannot be repaired with certainty stays as it is."""
    ids = _unmarked(ids)
    certain = {text: digits for text, digits in _readings(ids).items() if digits}
    return ids.mask(ids.isin(certain), ids.map(certain)) if certain else ids


def refuse_rounded(ids: pd.Series, place: str) -> None:
    """`ids` are indexed by row number."""
    rounded = [text for text, digits in _readings(ids).items() if digits is None]
    refuse(
        f"{place} has ids that a spreadsheet rounded, so different patients may share one",
        (f"row {row}: {text!r}" for row, text in ids[ids.isin(rounded)].items()),
        EXPORT_AGAIN,
    )


def refuse_dates(ids: pd.Series, date_rows: Collection[int], place: str) -> None:
    """A spreadsheet makes a date of `3-1`, and writes it to CSV as `01-Mar`."""
    dates = ids[ids.index.isin(date_rows) | ids.str.fullmatch(rf"\d\d?-{MONTH}")]
    refuse(
        f"{place} has ids that a spreadsheet turned into dates",
        (f"row {row}: {text!r}" for row, text in dates.items()),
        EXPORT_AGAIN,
    )


def refuse_lost_zeros(ids: pd.Series, number_rows: Collection[int], place: str) -> None:
    """The texts `007` and `7` are two patients, but the number 7 may have been either."""
    if not number_rows:
        return
    spellings = ids[ids != ""].drop_duplicates()
    digits = spellings.str.lstrip("0")
    twins = spellings[digits.duplicated(keep=False)].groupby(digits).agg(" and ".join)
    found = ids[ids.index.isin(number_rows)].str.lstrip("0").map(twins).dropna()
    refuse(
        f"{place} has ids stored as numbers, which may have lost their leading zeros",
        (f"row {row}: the column has both {both}" for row, both in found.items()),
        "Format the column as text, and type these ids in full.",
    )


def plain_ids(ids: pd.Series) -> pd.Series:
    """Without case, spacing, or the two ways to store an accent."""
    return ids.str.normalize("NFC").str.casefold().str.replace(r"\s", "", regex=True)


def _by_loose_spelling(ids: pd.Series) -> dict[str, str]:
    return dict(zip(plain_ids(ids).str.lstrip("0"), ids, strict=True))


def require_match(ours: pd.Series, our_name: str, theirs: pd.Series, their_name: str) -> None:
    """Stop if two lists of patients share no id, or miss each other by a spelling."""
    ours, theirs = (ids[ids != ""].drop_duplicates() for ids in (ours, theirs))
    ours_found, theirs_found = ours.isin(theirs), theirs.isin(ours)
    if not ours_found.any():
        first, second = (repr(ids.min()) if len(ids) else "no id" for ids in (ours, theirs))
        raise UserError(
            f"No patient id of {our_name} is in {their_name}: the first has ids such as {first}, "
            f"and the second {second}. Map the right column to `patient_id` under `columns`, "
            "or write the ids alike."
        )
    lost = _by_loose_spelling(theirs[~theirs_found])
    spare = _by_loose_spelling(ours[~ours_found]) if lost else {}
    refuse(
        f"Ids of {our_name} and {their_name} differ only in leading zeros, case or spacing",
        (f"{spare[key]!r} and {text!r}" for key, text in lost.items() if key in spare),
        "Write each patient's id one way. A spreadsheet drops zeros unless the column is text.",
    )
