"""Turns a target column into class names."""

import re

import pandas as pd

from lesionflow.cohorts.exclusions import used
from lesionflow.config.base import SUBTYPE
from lesionflow.config.recipes import SUBTYPES
from lesionflow.config.target import Markers, Target
from lesionflow.errors import UserError, refuse
from lesionflow.schema.reasons import Reason, mark
from lesionflow.sheets.hospital import HospitalSheets
from lesionflow.sheets.percentages import Span, read_span, refuse_fractions
from lesionflow.sheets.subtypes import first_alternative
from lesionflow.sheets.text import MONTH, plain, read_number
from lesionflow.sheets.variables import refuse_thousands_points

LABELS = ["raw_label", "label", "excluded", "excluded_detail"]
DATE = re.compile(rf"\d+([-./])\d\d?\1\d+|\d\d?-{MONTH}|{MONTH}-\d\d")


def class_lookup(target: Target) -> dict[str, str]:
    """The class of each plain value. A class's own name always means that class."""
    lookup: dict[str, str] = {}
    for name, values in target.classes.items():
        for value in [name, *values]:
            if lookup.setdefault(plain(value), name) != name:
                raise UserError(f"`target.classes` puts {value!r} in two classes. Remove one.")
    return lookup


def label_rows(
    images: pd.DataFrame, sheets: HospitalSheets, target: Target, markers: Markers
) -> pd.DataFrame:
    """`LABELS` for each row, from a hospital's sheets. They are empty for excluded rows."""
    rows = used(images)
    undecided = pd.Series("", rows.index, str)
    if target.column == SUBTYPE and sheets.derives_subtype:
        lookup = class_lookup(target)
        classes = {name: lookup.get(plain(name)) for name in SUBTYPES}
        raw, undecided = sheets.subtypes(rows, markers, classes)
        values = first_alternative(raw)
    else:
        in_folders = not sheets.hospital.sheet and not sheets.provides(target.column)
        raw = values = sheets.column(rows, "folder" if in_folders else target.column, markers)
    try:
        labels = read_labels(pd.DataFrame({target.column: values, "row": rows["row"]}), target)
    except UserError as error:
        raise UserError(f"{sheets.name}: {error}") from None
    undecided = undecided.mask((values != raw) & (labels["label"] == ""), raw)
    labels = mark(labels, "excluded", undecided != "", Reason.SUBTYPE_UNDECIDED, undecided)
    return labels.assign(raw_label=raw).reindex(images.index, fill_value="")


def read_labels(table: pd.DataFrame, target: Target) -> pd.DataFrame:
    """Each row's class, or why it has none, as `LABELS`."""
    if target.cutoff is not None and target.unit is None:
        refuse_fractions(table, target.column, "target.unit")
    lookup = class_lookup(target)
    values = table[target.column]
    if target.unit == "number":
        refuse_thousands_points(values, f"`{target.column}`")
    readings = {text: (text, *_read_label(text, target, lookup)) for text in values.unique()}
    labels = pd.DataFrame([readings[text] for text in values], values.index, LABELS, str)
    if target.cutoff is not None:
        _refuse_unread_numbers(table[labels["excluded"] == Reason.NOT_A_CLASS], target)
    return labels


def _refuse_unread_numbers(unread: pd.DataFrame, target: Target) -> None:
    """To leave out the numbers that are written oddly, often the largest, would bias a study."""
    kind = "plain number" if target.unit == "number" else "percentage from 0 to 100"
    refuse(
        f"`{target.column}` holds values that cannot be compared with the cutoff",
        [
            f"row {row}: {text!r} is "
            + ("a date, perhaps once a range such as 5-10" if DATE.match(text) else f"no {kind}")
            for row, text in zip(unread["row"], unread[target.column], strict=True)
            if re.search(r"\d", text)
        ],
        "Correct them, or list them under `target.classes` or the hospital's `missing`."
        + " If the column holds no percentages, set `target.unit: number`." * (not target.unit),
    )


def _read_label(text: str, target: Target, lookup: dict[str, str]) -> tuple[str, str, str]:
    if not text:
        return "", Reason.NO_LABEL, f"`{target.column}` is empty"
    if target.cutoff is not None and (span := _span(text, target)):
        high = span.exceeds(target.cutoff)
        if high is None:
            return "", Reason.STRADDLES_CUTOFF, repr(text)
        return target.names[high], "", ""
    if plain(text) in lookup:
        return lookup[plain(text)], "", ""
    return "", Reason.NOT_A_CLASS, repr(text)


def _span(text: str, target: Target) -> Span | None:
    if target.unit != "number":
        return read_span(text, target.unit)
    number = read_number(text)
    return None if number is None else Span(number, number)
