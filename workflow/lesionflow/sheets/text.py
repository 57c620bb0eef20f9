"""How typed words and numbers are compared and read."""

import re
import unicodedata

import pandas as pd

from lesionflow.errors import UserError, refuse

NUMBER = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)"
THOUSANDS_OR_DECIMALS = re.compile(r"(?<![\d.,])[1-9]\d{0,2},\d{3}(?![\d.,])")
GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<mark>['\u2019.,])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?"
)
INVISIBLE = "[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
SPREADSHEET_ERROR = r"#(?:N/[ABD]|NV|#+|\S+[!?])|Err:\d{3}"  # `###` is a column too narrow
MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
SIDES = {"l": "L", "left": "L", "lt": "L", "r": "R", "right": "R", "rt": "R"}
ULTRASOUND_WORDS = ("ultrasound", "radial", "antiradial")  # no other modality has these views


def plain(label: str) -> str:
    """Case and spacing do not tell labels apart, but signs do: `HER2+` is not `HER2-`."""
    text = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", label).casefold())
    text = re.sub(rf"(?<=\w)-(?=[^\W\d])|(?<=\w)_|\s|{INVISIBLE}", "", text)
    return text if THOUSANDS_OR_DECIMALS.match(text) else re.sub(r"^(\d+)[.,]0+$", r"\1", text)


def is_among(values: pd.Series, wanted: list[str]) -> pd.Series:
    if not any(wanted):
        return values.isin(wanted)
    spellings = {plain(value) for value in wanted}
    return values.isin([value for value in values.unique() if plain(value) in spellings])


def translated(values: pd.Series, words: dict[str, str]) -> pd.Series:
    """The values, with each of these words replaced by its meaning."""
    if not words:
        return values
    meanings = {plain(word): meaning for word, meaning in words.items()}
    return values.map({text: meanings.get(plain(text), text) for text in values.unique()})


def one_spelling(values: pd.Series) -> pd.Series:
    """Give labels that differ only in case or spacing their most common spelling."""
    spellings: dict[str, str] = {}
    counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return values.map({text: spellings.setdefault(plain(text), text) for text in counts.index})


def read_number(text: str) -> float | None:
    """A number with a decimal point or comma, or None when the text is no number."""
    text = plain(text).removesuffix("%")
    if THOUSANDS_OR_DECIMALS.fullmatch(text.lstrip("+-")):
        raise UserError(
            f"The comma in {text!r} may mark thousands or decimals. Write it without a comma."
        )
    if re.fullmatch(rf"[-+]?{NUMBER}(e[-+]?\d+)?", text):
        return float(text.replace(",", "."))
    grouped = GROUPED.fullmatch(text)  # 2'000, 2.000,5 and 1,200,000 have one reading
    return float(text.replace(grouped["mark"], "").replace(",", ".")) if grouped else None


def read_side(text: str) -> str | None:
    """L or R, empty for a blank cell, and None for anything else."""
    return SIDES.get(plain(text)) if text else ""


def read_sides(table: pd.DataFrame, sheet: str | None) -> pd.Series:
    sides = table["side"].map(read_side)
    refuse(
        f"{sheet} has sides that are neither left nor right",
        [f"row {row.row}: {row.side!r}" for row in table[sides.isna()].itertuples()],
        "Say what they mean, as in `words: {side: {links: L, rechts: R}}`, list them under "
        "`missing`, or set `columns: {side: null}`.",
    )
    return sides


def read_view(text: str) -> tuple[str, str]:
    """The view, and the side where the text names one, as `LMLO` does."""
    spelling = plain(text)
    if spelling in ULTRASOUND_WORDS:
        return "US", ""
    if match := re.fullmatch(rf"({'|'.join(SIDES)})?(mlo|cc|us)", spelling):
        return match[2].upper(), SIDES.get(match[1], "")
    return text, ""
