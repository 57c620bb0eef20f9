"""Derives the molecular subtype from ER, PR, HER2, ISH and Ki-67."""

import re

import pandas as pd

from lesionflow.config.recipes import SUBTYPES
from lesionflow.config.target import Markers
from lesionflow.errors import refuse
from lesionflow.sheets.percentages import RANGE, read_span, refuse_fractions
from lesionflow.sheets.text import plain

LUMINAL_A, LUMINAL_B, HER2_ENRICHED, TRIPLE_NEGATIVE = SUBTYPES
POSITIVE = dict.fromkeys(["positive", "pos", "+", "+ve", "yes"], True)
NEGATIVE = dict.fromkeys(["negative", "neg", "-", "-ve", "no"], False)
RECEPTOR_WORDS = POSITIVE | NEGATIVE | dict.fromkeys(["++", "+++", "1+", "2+", "3+"], True)
HER2_WORDS = POSITIVE | NEGATIVE | {"0": False, "1": False, "1+": False}
HER2_WORDS |= {"3": True, "3+": True, "+++": True}
ISH_WORDS = POSITIVE | NEGATIVE | {"amplified": True, "nonamplified": False, "notamplified": False}
KI67_WORDS = {"high": True, "low": False}
NAMES = {"er": "ER", "pr": "PR", "her2": "HER2", "ish": "ISH", "ki67": "Ki-67"}
HIGHEST_KI67_CODE, HIGHEST_RECEPTOR_CODE = 3, 9  # grades; Allred scores, and 9 for unknown
Reading = bool | None


def _parts(text: str) -> list[str]:
    """`Positive (90%)` has two parts. A comma between digits is a decimal comma."""
    pieces = re.split(
        r"[()\[\];:]|,(?!\d)|(?<=%)\s*(?=[a-z+])(?!to)|(?<=[ve+])\s+(?=[<>\d])", text.lower()
    )
    return [part for piece in pieces if (part := plain(piece))]


def read_stain(text: str, words: dict[str, bool], cutoff: float, unit: str | None) -> Reading:
    """A percentage decides over a word, unless the word is a denial that it contradicts."""
    parts = _parts(text)
    said = {words[part] for part in parts if part in words}
    spans = [read_span(part, unit) for part in parts if RANGE.fullmatch(part)]
    if len(spans) == 1 and spans[0]:
        reading = spans[0].reaches(cutoff)
        return None if reading and False in said else reading
    return said.pop() if len(said) == 1 and all(part in words for part in parts) else None


def _read_words(text: str, words: dict[str, bool]) -> Reading:
    said = {words.get(part) for part in _parts(text)}
    return said.pop() if len(said) == 1 else None


def _her2_words(table: pd.DataFrame, markers: Markers) -> dict[str, bool]:
    spelled = table["her2"].map(lambda text: "".join(_parts(text)))
    # In a column that never goes above 1, a 1 may be the code for positive.
    doubtful = ["+"] if spelled.isin(["2", "3", "2+", "3+"]).any() else ["+", "1"]
    if markers.her2_plus is None:
        refuse(
            "A HER2 of `+` or `1` may mean positive, or the negative score 1+",
            [f"row {r.row}: {r.her2!r}" for r in table[spelled.isin(doubtful)][:10].itertuples()],
            'Set `markers: {her2_plus: positive}` or `markers: {her2_plus: "1+"}` in the study.',
        )
    return HER2_WORDS | dict.fromkeys(doubtful, markers.her2_plus == "positive")


def read_markers(table: pd.DataFrame, markers: Markers) -> dict[str, dict[str, Reading]]:
    """For each marker, how each of its raw values reads: positive (high), negative or unknown."""
    stains = {
        "er": (RECEPTOR_WORDS, markers.er_cutoff),
        "pr": (RECEPTOR_WORDS, markers.pr_cutoff),
        "ki67": (KI67_WORDS, markers.ki67_cutoff),
    }
    readings = {}
    for column, (words, cutoff) in stains.items():
        # Codes 0 and 1 read the same as 0% and 1% while the cut-off is 1%.
        harmless = cutoff == 1 and not table[column].str.fullmatch(r"[2-9]([.,]0+)?").any()
        if markers.unit is None:
            codes = (
                HIGHEST_KI67_CODE if column == "ki67" else 0 if harmless else HIGHEST_RECEPTOR_CODE
            )
            refuse_fractions(table, column, "markers.unit", codes)
        values = table[column].unique()
        readings[column] = {text: read_stain(text, words, cutoff, markers.unit) for text in values}
    for column, words in {"her2": _her2_words(table, markers), "ish": ISH_WORDS}.items():
        readings[column] = {text: _read_words(text, words) for text in table[column].unique()}
    return readings


def subtype(reading: dict[str, Reading]) -> tuple[str, list[str]]:
    """The subtype, or else the markers that leave it open."""
    her2 = reading["ish"] if reading["her2"] is None else reading["her2"]
    if reading["ish"] and not her2:  # amplified, against a negative stain
        her2 = None
    if reading["er"] or reading["pr"]:
        if her2 or reading["ki67"]:
            return LUMINAL_B, []
        needed: dict[str, Reading] = {"her2": her2, "ki67": reading["ki67"]}
        result = LUMINAL_A
    else:
        needed = {"er": reading["er"], "pr": reading["pr"], "her2": her2}
        result = HER2_ENRICHED if her2 else TRIPLE_NEGATIVE
    unknown = [name for name, value in needed.items() if value is None]
    return "" if unknown else result, unknown


def derive_subtypes(table: pd.DataFrame, markers: Markers) -> tuple[list[str], list[str]]:
    """Each row's subtype, and what leaves it undecided."""
    readings = read_markers(table, markers)
    subtypes, open_causes = [], []
    for row in table[list(NAMES)].to_dict("records"):
        name, unknown = subtype({marker: readings[marker][row[marker]] for marker in NAMES})
        causes = [
            f"{NAMES[marker]} {f'{row[marker]!r} does not decide' if row[marker] else 'is missing'}"
            + f" with ISH {row['ish'] or 'missing'}" * (marker == "her2")
            for marker in unknown
        ]
        subtypes.append(name)
        open_causes.append("; ".join(causes))
    return subtypes, open_causes
