"""Derives the molecular subtype from ER, PR, HER2, ISH and Ki-67."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from itertools import product

import pandas as pd

from lesionflow.config.recipes import SUBTYPES
from lesionflow.config.target import Markers
from lesionflow.errors import Problems, UserError, refuse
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
DECIDING = ("er", "pr", "her2", "ki67")
OR = " or "
Reading = bool | None
Classes = Mapping[str, str | None]  # what each subtype counts as; None for one that is left out
EACH_SUBTYPE: Classes = {name: name for name in SUBTYPES}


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
            [f"row {r.row}: {r.her2!r}" for r in table[spelled.isin(doubtful)].itertuples()],
            'Set `markers: {her2_plus: positive}` or `markers: {her2_plus: "1+"}` in the study.',
        )
    return HER2_WORDS | dict.fromkeys(doubtful, markers.her2_plus == "positive")


def _read_marker(table: pd.DataFrame, column: str, markers: Markers) -> dict[str, Reading]:
    values = table[column].unique()
    if column in ("her2", "ish"):
        words = _her2_words(table, markers) if column == "her2" else ISH_WORDS
        return {text: _read_words(text, words) for text in values}
    words, cutoff = {
        "er": (RECEPTOR_WORDS, markers.er_cutoff),
        "pr": (RECEPTOR_WORDS, markers.pr_cutoff),
        "ki67": (KI67_WORDS, markers.ki67_cutoff),
    }[column]
    if markers.unit is None:
        # Codes 0 and 1 read the same as 0% and 1% while the cut-off is 1%.
        harmless = cutoff == 1 and not table[column].str.fullmatch(r"[2-9]([.,]0+)?").any()
        codes = HIGHEST_KI67_CODE if column == "ki67" else 0 if harmless else HIGHEST_RECEPTOR_CODE
        refuse_fractions(table, column, "markers.unit", codes)
    return {text: read_stain(text, words, cutoff, markers.unit) for text in values}


def read_markers(
    table: pd.DataFrame, markers: Markers, needed: Collection[str] = ()
) -> dict[str, dict[str, Reading]]:
    """For each marker, how each of its raw values reads: positive (high), negative or unknown.

    A column that could be read in two ways is an error if it is needed, and else unknown.
    """
    readings: dict[str, dict[str, Reading]] = {}
    problems = Problems()
    for column in NAMES:
        readings[column] = dict.fromkeys(table[column].unique())
        with problems.gather() if column in needed else suppress(UserError):
            readings[column] = _read_marker(table, column, markers)
    problems.raise_any()
    return readings


def _subtype(er: bool, pr: bool, her2: bool, ki67: bool) -> str:
    if er or pr:
        return LUMINAL_B if her2 or ki67 else LUMINAL_A
    return HER2_ENRICHED if her2 else TRIPLE_NEGATIVE


def _outcomes(known: Mapping[str, Reading]) -> dict[tuple[bool, ...], str]:
    """The subtype under each way in which the unknown markers could turn out."""
    choices = [[False, True] if (value := known.get(m)) is None else [value] for m in DECIDING]
    return {values: _subtype(*values) for values in product(*choices)}


def deciding_markers(classes: Classes, known: Mapping[str, Reading]) -> list[str]:
    """The unknown markers that could change the class."""
    outcomes = {values: classes[name] for values, name in _outcomes(known).items()}
    return [
        marker
        for at, marker in enumerate(DECIDING)
        if any(
            outcomes.get((*values[:at], not values[at], *values[at + 1 :]), outcome) != outcome
            for values, outcome in outcomes.items()
        )
    ]


def _cause(marker: str, row: dict[str, str]) -> str:
    fault = f"{row[marker]!r} does not decide" if row[marker] else "is missing"
    return f"{NAMES[marker]} {fault}" + f" with ISH {row['ish'] or 'missing'}" * (marker == "her2")


def derive_subtypes(
    table: pd.DataFrame, markers: Markers, classes: Classes = EACH_SUBTYPE
) -> tuple[list[str], list[str]]:
    """Each row's subtype, or its alternatives if they are of one class; else what is lacking."""
    readings = read_markers(table, markers, deciding_markers(classes, {}))

    @cache
    def derive(*texts: str) -> tuple[str, str]:
        row = dict(zip(NAMES, texts, strict=True))
        known = {marker: readings[marker][text] for marker, text in row.items()}
        if known["her2"] is None:
            known["her2"] = known["ish"]
        elif known["ish"] and not known["her2"]:  # amplified, against a negative stain
            known["her2"] = None
        if unknown := deciding_markers(classes, known):
            return "", "; ".join(_cause(marker, row) for marker in unknown)
        return OR.join(name for name in SUBTYPES if name in _outcomes(known).values()), ""

    derived = [derive(*texts) for texts in table[list(NAMES)].to_numpy()]
    return [name for name, _ in derived], [cause for _, cause in derived]


def first_alternative(subtypes: pd.Series) -> pd.Series:
    """It stands for the others, as they are of one class."""
    return subtypes.str.replace(f"{OR}.*", "", regex=True)
