"""What a report is made of. One list of these blocks gives the page and the manuscript."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Literal

from lesionflow.report.wrapping import columns_of

MOST_VALUES = 5  # columns of numbers that fit across A4 beside their labels
PAGE_COLUMNS = 108  # characters of a table that do
LIMITS = re.compile(r" \((?=\S+ to )")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    """A `finding` cites the tables and figures that follow it directly."""

    text: str
    style: Literal["plain", "finding", "lead", "note", "warning"] = "plain"


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    url: str
    png: Path
    label: str = ""


@dataclass(frozen=True)
class Table:
    caption: str
    columns: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    first_value: int | None = None  # the columns before it say what each row is
    group: int = 1  # values are parted only between groups of this many
    label: str = ""

    def parts(self) -> Iterator["Table"]:
        """Tables that fit the page, to be set one below the other. Each repeats the labels."""
        first = self.first_value
        if first is None:
            yield self
            return
        groups = (len(self.columns) - first) // self.group
        step = self.group * math.ceil(groups / math.ceil(groups / (MOST_VALUES // self.group)))
        bracket = "\n(" if first + step > 4 else " ("
        for start in range(first, len(self.columns), step):
            shown = slice(start, start + step)
            yield replace(
                self,
                columns=self.columns[:first] + self.columns[shown],
                rows=[
                    row[:first] + [LIMITS.sub(bracket, cell) for cell in row[shown]]
                    for row in self.rows
                ],
            )

    def widths(self) -> list[float]:
        """Each column's share of the page's width. Words break only as a last resort."""
        needed, wanted = [], []
        for index, (header, *cells) in enumerate(zip(self.columns, *self.rows, strict=True)):
            is_value = self.first_value is not None and index >= self.first_value
            unbroken = header.split() + (cells if is_value else " ".join(cells).split())
            needed.append(min(columns_of("\n".join(unbroken)), 24) + 3)
            wanted.append(max(needed[-1], min(columns_of("\n".join([header, *cells])), 60) + 3))
        spare = (PAGE_COLUMNS - sum(needed)) / max(1, sum(wanted) - sum(needed))
        widths = [n + min(max(spare, 0), 1) * (w - n) for n, w in zip(needed, wanted, strict=True)]
        return [width / max(sum(widths), PAGE_COLUMNS) for width in widths]


Block = Heading | Paragraph | Picture | Table


def _citation(labels: Iterable[str]) -> str:
    """Labels of one kind are consecutive."""
    cited: dict[str, list[str]] = {}
    for kind, number in map(str.split, labels):
        cited.setdefault(kind, []).append(number)
    return "; ".join(
        f"{kind}s {first} {'to' if len(more) > 1 else 'and'} {more[-1]}"
        if more
        else f"{kind} {first}"
        for kind, (first, *more) in cited.items()
    )


def numbered(blocks: Iterable[Block]) -> list[Block]:
    """Drop what is empty, number the tables and figures, and have each finding cite its own."""
    counts, kept = Counter[str](), list[Block]()
    for block in blocks:
        if isinstance(block, Heading | Paragraph):
            kept += [block] if block.text else []
        elif isinstance(block, Picture) or block.rows:
            kind = "Figure" if isinstance(block, Picture) else "Table"
            counts[kind] += 1
            kept.append(replace(block, label=f"{kind} {counts[kind]}"))
    labels = [block.label if isinstance(block, Picture | Table) else "" for block in kept]
    for index, block in enumerate(kept):
        cited = _citation(takewhile(bool, labels[index + 1 :]))
        if isinstance(block, Paragraph) and block.style == "finding" and cited:
            kept[index] = replace(block, text=f"{block.text.removesuffix('.')} ({cited}).")
    return kept
