"""Guesses what a study predicts, from the rows that it could use."""

import re

import pandas as pd

from lesionflow.config.base import SUBTYPE, plain_header
from lesionflow.config.recipes import SUBTYPES
from lesionflow.config.target import DEFAULT_TIL_CUTOFF
from lesionflow.files import Json
from lesionflow.sheets.text import one_spelling, plain

# Patterns of plain headers. A history of cancer is no target.
LIKELY_TARGETS = [
    *["subtype", "label", "class", "patholog", "diagnos", "malignan", "outcome"],
    *["^(is|has|breast)?(cancer|carcinoma)(yn|yesno)?$", "histolog", "biopsyresult"],
]
POSITIVE_WORDS = ("high", "malignant", "positive", "pos", "cancer", "yes")
MOST_CLASSES = 6
FEWEST_PATIENTS = 4  # so that a quarter of a class is one patient


def _classes(values: pd.Series, patients: pd.Series) -> list[str]:
    """The levels that can fill a split, with the positive one last; none if they are no classes."""
    counts = patients.groupby(values).nunique().drop("", errors="ignore")
    levels = list(counts.index[counts >= FEWEST_PATIENTS]) if len(counts) <= MOST_CLASSES else []
    usual = [level for level in levels if plain(level) in ("benign", "malignant")]
    levels = usual if len(usual) == 2 else levels
    return sorted(levels, key=lambda name: plain(name) in POSITIVE_WORDS) if levels[1:] else []


def _holds_percentages(values: pd.Series) -> bool:
    return any("%" in text or (text.isdecimal() and int(text) > 1) for text in values.unique())


def guess_target(cells: pd.DataFrame, cases: list[pd.Series]) -> Json | None:
    """`cases` say whose each row is: the patient, then the side if there is one."""
    for header in cells:
        if plain_header(header) in ("til", "tils") and _holds_percentages(cells[header]):
            return {"column": header, "cutoff": DEFAULT_TIL_CUTOFF, "classes": ["low", "high"]}
    columns = {header: one_spelling(cells[header]) for header in cells}
    usable = {h: found for h, values in columns.items() if (found := _classes(values, cases[0]))}
    likely = [
        header
        for word in LIKELY_TARGETS
        for header in usable
        if re.search(word, plain_header(header))
    ]
    likely.sort(key=lambda h: len(usable[h]) > 2 and SUBTYPE not in plain_header(h))
    names = set(map(plain_header, cells))
    if not likely and {"er", "pr"} <= names:
        luminal = {"non-Luminal": SUBTYPES[2:], "Luminal": SUBTYPES[:2]}
        return {"column": SUBTYPE, "classes": SUBTYPES if {"her2", "ki67"} <= names else luminal}
    one_per_case = [
        header
        for header in usable
        if columns[header].mask(columns[header] == "").groupby(cases).nunique().max() == 1
    ]
    column = next(iter(likely or one_per_case), None)
    return {"column": column, "classes": usable[column]} if column else None
