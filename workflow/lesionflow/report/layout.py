"""Lays rows of results out as a table of text."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lesionflow.files import Json
from lesionflow.report.wording import PERCENTAGES, Row, estimate_text, metric_name
from lesionflow.schema.results import Measure


@dataclass(frozen=True)
class Table:
    caption: str
    columns: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    first_estimate: int | None = None  # from this column on, a cell may hold an interval


def grouped(rows: Iterable[Row], keys: list[str]) -> dict[tuple[str, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(str(row[key]) for key in keys)].append(row)
    return groups


def methods_used(rows: Iterable[Mapping[str, Any]], key: str) -> str:
    used = grouped([row for row in rows if row.get(key)], [key])
    return "; ".join(
        f"{method} ({', '.join(dict.fromkeys(metric_name(row['metric']) for row in members))})"
        for (method,), members in used.items()
    )


def estimates(
    caption: str, rows: Sequence[Measure], keys: dict[str, str], notes: list[str]
) -> Table:
    """A line per value of `keys` and a column per metric. Each row's own note is a footnote."""
    metrics = list(dict.fromkeys(row["metric"] for row in rows))
    footnotes = list(dict.fromkeys(row["note"] for row in rows if row["note"]))

    def cell(row: Measure | None) -> str:
        if row is None:
            return ""
        return estimate_text(row) + (
            f" [{footnotes.index(row['note']) + 1}]" if row["note"] else ""
        )

    lines = []
    for names, members in grouped(rows, list(keys)).items():
        by_metric = {row["metric"]: row for row in members}
        lines.append([*names, *(cell(by_metric.get(metric)) for metric in metrics)])
    headers = [metric_name(metric) + ", %" * (metric in PERCENTAGES) for metric in metrics]
    methods = methods_used(rows, "method")
    notes = [*notes, *([f"95% intervals: {methods}."] if methods else [])]
    return Table(
        caption,
        [*keys.values(), *headers],
        lines,
        notes + [f"[{i}] {n}." for i, n in enumerate(footnotes, 1)],
        first_estimate=len(keys),
    )


def records(caption: str, rows: list[Json], notes: list[str]) -> Table:
    columns = [str(key) for key in rows[0]] if rows else []
    return Table(
        caption,
        [c[:1].upper() + c[1:] for c in columns],
        [[str(v) for v in row.values()] for row in rows],
        notes,
    )
