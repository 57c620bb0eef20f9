"""Percentages as pathologists write them: `20`, `20%`, `<1%`, `10-20%`."""

import re
from dataclasses import dataclass

import pandas as pd

from lesionflow.errors import refuse
from lesionflow.sheets.text import NUMBER, THOUSANDS_OR_DECIMALS, plain

JUST = 1e-9
VALUE = rf"{NUMBER}(?:e[-+]?\d+)?"
RANGE = re.compile(
    rf"(?P<bound><=|>=|[<>≤≥~])?(?P<low>{VALUE})(%?(?:-|~|to)(?P<high>{VALUE}))?(?P<percent>%)?"
)


@dataclass(frozen=True)
class Span:
    """The values that a cell allows, in percent."""

    low: float
    high: float

    def reaches(self, cutoff: float) -> bool | None:
        """Whether the value is at least `cutoff`; None when the span straddles it."""
        return True if self.low >= cutoff else False if self.high < cutoff else None

    def exceeds(self, cutoff: float) -> bool | None:
        return self.reaches(cutoff + JUST / 2)


def read_span(text: str, unit: str | None) -> Span | None:
    if not (match := RANGE.fullmatch(plain(text))):
        return None
    scale = 100 if unit == "fraction" and not match["percent"] else 1
    low, high = (
        round(float(number.replace(",", ".")) * scale, 6)
        for number in (match["low"], match["high"] or match["low"])
    )
    if low > high or high > 100:
        return None
    return {
        "<": Span(0, high - JUST),
        "<=": Span(0, high),
        "≤": Span(0, high),
        ">": Span(low + JUST, 100),
        ">=": Span(low, 100),
        "≥": Span(low, 100),
    }.get(match["bound"], Span(low, high))


def bare_numbers(values: pd.Series) -> pd.Series:
    """The cells that hold a number with no percent sign."""
    matches = {text: RANGE.fullmatch(plain(text)) for text in values.unique()}
    numbers = {
        text: float((match["high"] or match["low"]).replace(",", "."))
        for text, match in matches.items()
        if match and not match["percent"]
    }
    return values.map(numbers).astype(float).dropna()


def refuse_fractions(table: pd.DataFrame, column: str, setting: str, codes_up_to: int = 1) -> None:
    """A bare 0.2 may be 0.2% or 20%, and a column of only small numbers may hold codes."""
    numbers = bare_numbers(table[column])
    typed = table.loc[numbers.index]
    refuse(
        f"`{column}` holds numbers whose comma may mark thousands or decimals",
        [
            f"row {row}: {text!r}"
            for row, text in zip(typed["row"], typed[column], strict=True)
            if THOUSANDS_OR_DECIMALS.search(text)
        ],
        f"Write them without a comma, or set `{setting}` to percent if they are percentages.",
    )
    doubtful = numbers[(numbers > 0) & (numbers < 1)]
    if 0 < numbers.max() <= codes_up_to and not table[column].str.contains("%").any():
        doubtful = numbers[numbers > 0]
    refuse(
        f"`{column}` holds numbers that may be percentages, fractions or codes",
        [f"row {table.at[i, 'row']}: {table.at[i, column]!r}" for i in doubtful.index],
        f"Write them with a % sign, or set `{setting}` to percent or fraction.",
    )
