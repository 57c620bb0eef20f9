"""One way to see a file as rows of text: a worksheet, or a CSV file with one delimiter."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import islice

Row = list[str]
UNCOMPUTED = "\0="  # in place of a formula that was saved without its value
HEADER_SEARCH_ROWS = 50


class Number(str):
    """A workbook's number, in full. `shown` has the zeros that its format adds: 1.10 for 1.1."""

    __slots__ = ("shown",)
    shown: str


class Date(str):
    """A workbook's date or time."""

    __slots__ = ()


@dataclass(frozen=True)
class Page:
    """`rows` starts afresh at each call, and gives each row with the number that a user sees."""

    rows: Callable[[], Iterable[tuple[int, Row]]]
    title: str = ""  # only a worksheet has one
    hidden: Collection[int] = ()

    def top(self) -> list[tuple[int, Row]]:
        """The rows that may be the header."""
        first = islice(self.rows(), HEADER_SEARCH_ROWS)
        return [(number, [cell.strip() for cell in row]) for number, row in first]


def cell_at(row: Row, position: int) -> str:
    """Fixed-width exports pad with NUL."""
    return row[position].rstrip("\0").strip() if position < len(row) else ""
