"""The rows below a header. Only the columns that are asked for are kept in memory."""

from dataclasses import dataclass
from itertools import compress, islice
from typing import TypeVar

import pandas as pd

from lesionflow.errors import Problems, UserError, refuse
from lesionflow.sheets.pages import UNCOMPUTED, Page, Row, cell_at

ROWS_AT_ONCE = 20_000
Kind = TypeVar("Kind", bound=str)


@dataclass(frozen=True)
class Header:
    page: Page
    number: int
    names: Row
    id_position: int

    def is_above(self, number: int, row: Row) -> bool:
        """Whether this is a row of the table: not a title, a gap or the header again."""
        if number <= self.number:
            return False
        if not (patient := cell_at(row, self.id_position)):
            return bool("".join(row).replace(UNCOMPUTED, "").strip())
        return patient != self.names[self.id_position] or self.names != [c.strip() for c in row]

    def ids(self) -> set[str]:
        rows = (row for number, row in self.page.rows() if self.is_above(number, row))
        return {cell_at(row, self.id_position) for row in rows} - {""}


class Body:
    """Indexed by a list of positions, as a DataFrame is, it gives those columns by row number."""

    def __init__(self, name: str, header: Header, hidden_rows: str) -> None:
        self._page, self._is_used = header.page, bytearray()
        self._id_position = header.id_position
        self._columns: dict[int, pd.Series] = {}
        self.hidden: dict[int, str] = {}  # each hidden row's patient
        overlong, swallowing, width = [], [], len(header.names)
        for number, row in self._page.rows():
            is_used = header.is_above(number, row)
            if is_used and number in self._page.hidden:
                self.hidden[number] = cell_at(row, header.id_position)
                is_used = hidden_rows != "skip"
            self._is_used.append(is_used)
            if is_used and not self._page.title:
                if "".join(row[width:]).strip():
                    overlong.append(number)
                if _holds_rows(row, width):
                    swallowing.append(number)
        _refuse_rows(name, overlong, swallowing, [*self.hidden] if hidden_rows == "stop" else [])
        if not any(self._is_used):
            raise UserError(f"{name} has a header but no rows. Check `sheet` and `worksheet`.")

    def __getitem__(self, positions: list[int]) -> pd.DataFrame:
        positions = positions or [self._id_position]  # the rows are wanted all the same
        if new := [position for position in positions if position not in self._columns]:
            rows = compress(self._page.rows(), self._is_used)
            wanted = ((number, [cell_at(row, at) for at in new]) for number, row in rows)
            parts = []
            while part := dict(islice(wanted, ROWS_AT_ONCE)):
                parts.append(pd.DataFrame(list(part.values()), list(part), new, dtype=str))
            self._columns.update(pd.concat(parts).items())
        return pd.DataFrame({position: self._columns[position] for position in positions})

    def stored_as(self, kind: type[Kind], position: int) -> dict[int, Kind]:
        """The cells of a column that a workbook holds as numbers, or as dates, by row number."""
        rows = compress(self._page.rows(), self._is_used) if self._page.title else ()
        cells = ((number, row[position]) for number, row in rows if position < len(row))
        return {number: cell for number, cell in cells if isinstance(cell, kind)}


def _holds_rows(row: Row, width: int) -> bool:
    """Whether a cell's last line looks like a whole row, as after an unclosed quote."""
    if "\n" not in "".join(row):
        return False
    lines = [cell.strip().rpartition("\n")[2] for cell in row if "\n" in cell.strip()]
    return any(line.count(delimiter) == width - 1 > 1 for line in lines for delimiter in ",;\t")


def _refuse_rows(name: str, overlong: list[int], swallowing: list[int], hidden: list[int]) -> None:
    problems = Problems()
    for numbers, fault, remedy in [
        (
            overlong,
            "rows with more cells than its header",
            "Put quotes around cells that hold the delimiter, such as decimal commas and boxes.",
        ),
        (
            swallowing,
            "quotes that swallow the rows below them",
            "Close or remove the quotation mark.",
        ),
        (
            hidden,
            "rows that are hidden, by a filter or by hand",
            "Set `hidden_rows: use` or `hidden_rows: skip` beside `sheet`.",
        ),
    ]:
        with problems.gather():
            refuse(f"{name} has {fault}", (f"row {number}" for number in numbers), remedy)
    problems.raise_any()
