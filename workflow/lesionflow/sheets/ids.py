"""Ids that a spreadsheet took for numbers, and joins that fail on them."""

from decimal import Decimal

import pandas as pd

from lesionflow.errors import UserError, refuse

# Three zeros may be thousands, and a leading zero shows that the id was kept as text.
POINT_ZERO = r"(?:0|[1-9]\d*)[.,]00?"
EXPONENT = r"\d(?:[.,]\d+[eE]\+?|[eE]\+)\d\d?"
DIGITS_KEPT = 15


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


def repaired(ids: pd.Series) -> pd.Series:
    """`1001.0` is 1001. An id that cannot be repaired with certainty stays as it is."""
    certain = {text: digits for text, digits in _readings(ids).items() if digits}
    return ids.mask(ids.isin(certain), ids.map(certain)) if certain else ids


def refuse_rounded(ids: pd.Series, place: str) -> None:
    """`ids` are indexed by row number."""
    rounded = [text for text, digits in _readings(ids).items() if digits is None]
    refuse(
        f"{place} has ids that a spreadsheet rounded, so different patients may share one",
        (f"row {row}: {text!r}" for row, text in ids[ids.isin(rounded)].items()),
        "Export the sheet again from its source, with this column as text.",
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
