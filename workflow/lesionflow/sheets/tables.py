"""Finds the table in a sheet, and reads named columns from it as text."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lesionflow.config.base import plain_header
from lesionflow.config.sheet import Sheet
from lesionflow.errors import UserError, refuse
from lesionflow.sheets.grids import Grid, readings
from lesionflow.sheets.text import is_among
from lesionflow.sources import Sources

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
HEADER_SEARCH_ROWS = 50


class SheetTable:
    """A sheet's cells under their headers. The index is the row number that a user sees."""

    def __init__(self, source: Sheet, name: str, headers: list[str], cells: pd.DataFrame) -> None:
        self.source, self.name, self.headers, self.cells = source, name, headers, cells

    def has(self, column: str) -> bool:
        """A mapped column counts as present, so that a wrong mapping is reported."""
        if self.source.maps(column):
            return self.source.source_of(column) is not None
        return plain_header(column) in map(plain_header, self.headers)

    def mapped(self, columns: dict[str, str | None]) -> "SheetTable":
        return SheetTable(self.source.mapping(columns), self.name, self.headers, self.cells)

    def read(self, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
        """These columns and `row`. A missing value or absent optional column is empty text."""
        present = [*required, *filter(self.has, optional)]
        refuse(
            f"{self.name} lacks columns",
            [
                f"{header!r}" + (f" (for `{column}`)" if header != column else "")
                for column in present
                for header in _headers_behind(self.source, column)
                if not self._positions(header)
            ],
            f"Its columns are {list(filter(None, self.headers))}. "
            "Map the right one under `columns`.",
        )
        table = pd.DataFrame({column: self._column(column) for column in present}, self.cells.index)
        return (
            table.reindex(columns=[*dict.fromkeys([*required, *optional])], fill_value="")
            .assign(row=self.cells.index)
            .reset_index(drop=True)
        )

    def _positions(self, header: str) -> list[int]:
        exact = [i for i, name in enumerate(self.headers) if name == header]
        spelling = plain_header(header)
        return exact or [i for i, name in enumerate(self.headers) if plain_header(name) == spelling]

    def _cells(self, header: str, keep_missing_words: bool) -> pd.Series:
        positions = self._positions(header)
        values = self.cells[positions[0]]
        if not all(self.cells[position].equals(values) for position in positions):
            raise UserError(f"{self.name} has two different columns {header!r}. Rename one.")
        return (
            values if keep_missing_words else values.mask(is_among(values, self.source.missing), "")
        )

    def _column(self, column: str) -> pd.Series:
        is_id = column == "patient_id"  # a patient may well be called NA
        pattern = self.source.source_of(column) or column
        if not PLACEHOLDER.search(pattern):
            return self._cells(pattern, is_id)
        text = pd.Series("", self.cells.index, dtype=str)
        incomplete = pd.Series(False, self.cells.index)
        for position, piece in enumerate(PLACEHOLDER.split(pattern)):
            if position % 2:
                cells = self._cells(piece, is_id)
                text, incomplete = text + cells, incomplete | (cells == "")
            else:
                text += piece
        return text.mask(incomplete, "")


def _headers_behind(source: Sheet, column: str) -> list[str]:
    pattern = source.source_of(column) or column
    return PLACEHOLDER.findall(pattern) or [pattern]


def open_table(source: Sheet, sources: Sources) -> SheetTable:
    """The header is the first row that names the patient id's column; rows above it are titles."""
    path, contents = Path(str(source.sheet)), sources.sheet(str(source.sheet))
    id_headers = _headers_behind(source, "patient_id")
    wanted = {plain_header(header) for header in id_headers}
    found: list[tuple[str, Grid, int]] = []
    widest: list[str] = []
    for title, grid in readings(path, contents, source.worksheet, source.encoding):
        for number, row in enumerate(grid[:HEADER_SEARCH_ROWS]):
            if wanted <= set(map(plain_header, row)):
                found.append((title, grid, number))
                break
            widest = max(widest, list(filter(None, row)), key=len)
        if found and not title:
            break
    if not found:
        raise UserError(
            f"{path} has no column {' or '.join(map(repr, id_headers))}; its columns "
            f"seem to be {widest}. Name the right one: `columns: {{patient_id: ...}}`."
        )
    title, grid, number = found[0]
    ids = _ids(grid, number, wanted)
    rivals = [
        name
        for name, other, at in found[1:]
        if other[at] == grid[number]
        or (len(set(other[at]) & set(grid[number]) - {""}) > 1 and _ids(other, at, wanted) - ids)
    ]
    if rivals:
        raise UserError(
            f"{path} has patients in each of {[title, *rivals]}. Choose one with `worksheet`, "
            "or put all rows in one."
        )
    return SheetTable(source, str(path), grid[number], _body(path, grid, number, bool(title)))


def _ids(grid: Grid, header_at: int, headers: set[str]) -> set[str]:
    column = next(i for i, name in enumerate(grid[header_at]) if plain_header(name) in headers)
    return {cell for row in grid[header_at + 1 :] for cell in row[column : column + 1] if cell}


def _body(path: Path, grid: Grid, header_at: int, is_workbook: bool) -> pd.DataFrame:
    header = grid[header_at]
    width = len(header)
    rows = {
        number: row
        for number, row in enumerate(grid[header_at + 1 :], header_at + 2)
        if any(row) and row != header
    }
    if not rows:
        raise UserError(f"{path} has a header but no rows. Check `sheet` and `worksheet`.")
    refuse(
        f"{path} has rows with more cells than its header",
        [f"row {number}" for number, row in rows.items() if any(row[width:])],
        "Put quotes around cells that hold the delimiter, such as decimal commas and boxes.",
    )
    if not is_workbook:
        refuse(
            f"{path} has quotes that swallow the rows below them",
            [f"row {number}" for number, row in rows.items() if _holds_rows(row, width)],
            "Close or remove the quotation mark.",
        )
    padded = [(row + [""] * width)[:width] for row in rows.values()]
    return pd.DataFrame(padded, index=list(rows), dtype=str)


def _holds_rows(row: list[str], width: int) -> bool:
    """Whether a cell's last line looks like a whole row, as after an unclosed quote."""
    lines = [cell.rpartition("\n")[2] for cell in row if "\n" in cell]
    return any(line.count(delimiter) == width - 1 > 1 for line in lines for delimiter in ",;\t")
