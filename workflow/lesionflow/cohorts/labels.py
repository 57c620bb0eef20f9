"""Turns a target column into class names."""

import pandas as pd

from lesionflow.config.target import Target
from lesionflow.errors import UserError
from lesionflow.sheets.percentages import Span, read_span, refuse_fractions
from lesionflow.sheets.text import plain, read_number

NOT_A_CLASS = "label not among the classes"


def class_lookup(target: Target) -> dict[str, str]:
    """The class of each plain value. A class's own name always means that class."""
    lookup: dict[str, str] = {}
    for name, values in target.classes.items():
        for value in [name, *values]:
            if lookup.setdefault(plain(value), name) != name:
                raise UserError(f"`target.classes` puts {value!r} in two classes. Remove one.")
    return lookup


def read_labels(table: pd.DataFrame, target: Target) -> tuple[pd.Series, pd.Series]:
    """Each row's class, and why it has none."""
    if target.cutoff is not None and target.unit is None:
        refuse_fractions(table, target.column, "target.unit")
    lookup = class_lookup(target)
    values = table[target.column]
    readings = {text: _read_label(text, target, lookup) for text in values.unique()}
    return values.map(lambda text: readings[text][0]), values.map(lambda text: readings[text][1])


def _read_label(text: str, target: Target, lookup: dict[str, str]) -> tuple[str, str]:
    if not text:
        return "", f"no label: `{target.column}` is empty"
    if target.cutoff is not None and (span := _span(text, target)):
        high = span.exceeds(target.cutoff)
        if high is None:
            return "", f"range straddles the cut-off: {text!r}"
        return target.names[high], ""
    if plain(text) in lookup:
        return lookup[plain(text)], ""
    return "", f"{NOT_A_CLASS}: {text!r}"


def _span(text: str, target: Target) -> Span | None:
    if target.unit != "number":
        return read_span(text, target.unit)
    number = read_number(text)
    return None if number is None else Span(number, number)
