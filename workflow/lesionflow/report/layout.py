"""Lays rows of results out as a table of text."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lesionflow.files import Json
from lesionflow.report.blocks import Table
from lesionflow.report.names import Names
from lesionflow.report.wording import (
    PERCENTAGES,
    Row,
    capitalised,
    estimate_text,
    in_sentence,
    interval,
    metric_name,
    p_text,
    plainly,
)
from lesionflow.schema.rows import Comparison, Measure

HEADERS = {"n": "Cases", "operating_point": "Threshold"}


def grouped(rows: Iterable[Row], keys: list[str]) -> dict[tuple[str, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(str(row[key]) for key in keys)].append(row)
    return groups


def methods_used(rows: Iterable[Mapping[str, Any]], key: str) -> str:
    used = grouped([row for row in rows if row.get(key)], [key])
    methods = (
        f"{method} ({', '.join(dict.fromkeys(in_sentence(row['metric']) for row in members))})"
        for (method,), members in used.items()
    )
    return plainly("; ".join(methods))


def without_class_aucs(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if not str(row["metric"]).startswith("auc_")]


def estimates(
    caption: str, rows: Sequence[Measure], keys: list[str], names: Names, notes: list[str]
) -> Table:
    """A line per value of `keys` and a column per metric. Each row's own note is a footnote."""
    metrics = sorted(dict.fromkeys(row["metric"] for row in rows), key=lambda name: name != "auc")
    footnotes = list(dict.fromkeys(row["note"] for row in rows if row["note"]))
    naming = {"cohort": names.cohort, "model": names.model, "class": names.label}

    def cell(row: Measure | None) -> str:
        if row is None:
            return ""
        mark = f" [{footnotes.index(row['note']) + 1}]" if row["note"] else ""
        return estimate_text(row) + mark

    lines = []
    for values, members in grouped(rows, keys).items():
        by_metric = {row["metric"]: row for row in members}
        labels = [naming.get(key, str)(value) for key, value in zip(keys, values, strict=True)]
        lines.append([*labels, *(cell(by_metric.get(metric)) for metric in metrics)])
    columns = [HEADERS.get(key, capitalised(key)) for key in keys]
    columns += [metric_name(metric) + ", %" * (metric in PERCENTAGES) for metric in metrics]
    if methods := methods_used(rows, "method"):
        notes = [*notes, f"Brackets hold 95% confidence intervals: {methods}."]
    notes = notes + [f"[{i}] {capitalised(note)}." for i, note in enumerate(footnotes, 1)]
    return Table(caption, columns, lines, notes, first_value=len(keys))


def comparisons(
    caption: str, rows: Sequence[Comparison], names: Names, over: str, notes: list[str]
) -> Table:
    """With `over`, a last column compares the means over seeds or readers."""
    lines = [
        [
            f"{names.model(row['first'])} \N{MINUS SIGN} {names.model(row['second'])}",
            metric_name(row["metric"]) + ", points" * (row["metric"] in PERCENTAGES),
            str(row["n"]),
            interval(row["difference"], row["ci_low"], row["ci_high"], row["metric"]),
            p_text(row["p"]),
            p_text(row["p_holm"]),
            interval(
                row["mean_difference"], row["mean_ci_low"], row["mean_ci_high"], row["metric"]
            ),
        ]
        for row in rows
    ]
    columns = ["Comparison", "Measure", "Cases", "Difference", "p", "p (Holm)"]
    columns += [f"Mean difference, all {over}"] * bool(over)
    tests = (
        f"Tests: {methods_used(rows, 'test')}. Brackets hold uncorrected 95% confidence intervals, "
        "each by the method that matches its test."
    )
    return Table(caption, columns, [line[: len(columns)] for line in lines], [tests, *notes], 2)


def records(caption: str, rows: list[Json], notes: list[str]) -> Table:
    columns = [capitalised(str(key)) for key in rows[0]] if rows else []
    return Table(caption, columns, [[str(v) for v in row.values()] for row in rows], notes)
