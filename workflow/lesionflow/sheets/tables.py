"""Finds the table in a sheet, and reads named columns from it as text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pandas as pd

from lesionflow.config.base import plain_header
from lesionflow.config.sheet import Sheet
from lesionflow.errors import Problems, UserError, refuse
from lesionflow.sheets.body import Body, Header, Kind
from lesionflow.sheets.formats import open_pages
from lesionflow.sheets.ids import refuse_dates, refuse_lost_zeros, refuse_rounded, repaired
from lesionflow.sheets.pages import UNCOMPUTED, Date, Number, Page
from lesionflow.sheets.paths import below_windows_folder
from lesionflow.sheets.text import SPREADSHEET_ERROR, is_among, translated
from lesionflow.sources import Sources

ID_COLUMNS = ("patient_id", "case_id")


@dataclass(frozen=True, eq=False)
class SheetTable:
    """A sheet's cells under their headers. The index is the row number that a user sees."""

    source: Sheet
    name: str
    headers: list[str]
    cells: pd.DataFrame | Body
    skipped: Mapping[int, str] = field(default_factory=dict)  # hidden rows, and their patients
    sought: Sequence[str] = ()

    def has(self, column: str) -> bool:
        """A mapped column counts as present, so that a wrong mapping is reported."""
        if self.source.maps(column):
            return self.source.source_of(column) is not None
        return bool(_positions(column, self.headers))

    def mapped(self, columns: dict[str, str | None]) -> Self:
        return replace(self, source=self.source.mapping(columns))

    def seeking(self, values: Sequence[str]) -> Self:
        """Reads a number as it is shown if that is one of these values, as 1.10 may be."""
        return replace(self, sought=values)

    def read(self, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
        """These columns and `row`. A missing value or absent optional column is empty text."""
        present = [*required, *filter(self.has, optional)]
        needed = [(column, header) for column in present for header in self._behind(column)]
        refuse(
            f"{self.name} lacks columns",
            [
                f"{header!r}" + (f" (for `{column}`)" if header != column else "")
                for column, header in needed
                if not _positions(header, self.headers)
            ],
            f"Its columns are {list(filter(None, self.headers))}. "
            "Map the right one under `columns`.",
            most=None,
        )
        positions = {at for _, header in needed for at in _positions(header, self.headers)}
        cells, problems, columns = self.cells[sorted(positions)], Problems(), {}
        for column in present:
            with problems.gather():
                columns[column] = self._column(cells, column)
        problems.raise_any()
        return (
            pd.DataFrame(columns, cells.index)
            .reindex(columns=[*dict.fromkeys([*required, *optional])], fill_value="")
            .assign(row=cells.index)
            .reset_index(drop=True)
        )

    def _behind(self, column: str) -> list[str]:
        return _pieces(self.source, column, self.headers)[1::2]

    def _under(self, cells: pd.DataFrame, header: str) -> pd.Series:
        values, *twins = (cells[position] for position in _positions(header, self.headers))
        if not all(twin.equals(values) for twin in twins):
            raise UserError(f"{self.name} has two different columns {header!r}. Rename one.")
        refuse(
            f"{self.name} has formulas under {header!r} that were saved without their values",
            (f"row {row}" for row in values.index[values == UNCOMPUTED]),
            "Open it in Excel or LibreOffice, recalculate it, and save it again.",
        )
        values = values.mask(values.str.fullmatch(SPREADSHEET_ERROR), "")
        if self.sought:
            numbers = self._stored_as(Number, header)
            shown = pd.Series({row: cell.shown for row, cell in numbers.items()}, dtype=str)
            values.update(shown[is_among(shown, list(self.sought))])
        return values

    def _stored_as(self, kind: type[Kind], header: str) -> dict[int, Kind]:
        position = _positions(header, self.headers)[0]
        return self.cells.stored_as(kind, position) if isinstance(self.cells, Body) else {}

    def _holds_ids(self, header: str) -> bool:
        return any(header in self._behind(column) for column in filter(self.has, ID_COLUMNS))

    def _as_ids(self, values: pd.Series, header: str) -> pd.Series:
        ids, place, problems = repaired(values), f"{self.name}, under {header!r},", Problems()
        with problems.gather():
            refuse_rounded(ids, place)
        if self._behind("patient_id") == [header]:  # a date may well name a case, or end an id
            with problems.gather():
                refuse_dates(ids, self._stored_as(Date, header), place)
            with problems.gather():
                refuse_lost_zeros(ids, self._stored_as(Number, header), place)
        problems.raise_any()
        return ids

    def _column(self, cells: pd.DataFrame, column: str) -> pd.Series:
        missing = [] if column == "patient_id" else self.source.missing  # a patient may be NA
        pieces = _pieces(self.source, column, self.headers)
        text, is_absent = pieces[0], False
        for before, header, after in zip(pieces[:-1:2], pieces[1::2], pieces[2::2], strict=True):
            values = self._under(cells, header)
            is_whole_path = column == "image" and not any(pieces[::2])  # to be opened as it is
            if self._holds_ids(header) and not is_whole_path:
                values = self._as_ids(values, header)
            if before.endswith("/"):  # the pattern's folder stands in for a Windows one
                values = below_windows_folder(values)
            text, is_absent = text + values + after, is_absent | is_among(values, ["", *missing])
        return translated(pd.Series(text).mask(is_absent, ""), self.source.words_of(column))


def _positions(header: str, headers: list[str]) -> list[int]:
    exact = [i for i, name in enumerate(headers) if name == header]
    spelling = plain_header(header)
    return exact or [i for i, name in enumerate(headers) if name and plain_header(name) == spelling]


def _pieces(source: Sheet, column: str, headers: list[str]) -> list[str]:
    """A column's pattern as fixed text and headers in turn. A header's own braces are its name."""
    pattern = source.source_of(column) or column
    braced = [header for header in headers if "{" in header or "}" in header]
    pieces = re.split(r"\{(" + "|".join([*map(re.escape, braced), "[^{}]+"]) + r")\}", pattern)
    return ["", pattern, ""] if len(pieces) == 1 or _positions(pattern, braced) else pieces


def _header(page: Page, source: Sheet) -> Header | None:
    """The first row that names the patient id's column; rows above it are titles."""
    for number, row in page.top():
        found = [_positions(name, row) for name in _pieces(source, "patient_id", row)[1::2]]
        if all(found):
            return Header(page, number, row, min(map(min, found)))
    return None


def _is_rival(other: Header, first: Header) -> bool:
    shared = set(other.names) & set(first.names) - {""}
    return other.names == first.names or (len(shared) > 1 and bool(other.ids() - first.ids()))


def _only_header(path: Path, pages: list[Page], source: Sheet) -> Header:
    found = (header for page in pages if (header := _header(page, source)))
    if not (first := next(found, None)):
        rows = (list(filter(None, row)) for page in pages for _, row in page.top())
        wanted = _pieces(source, "patient_id", [])[1::2]
        raise UserError(
            f"{path} has no column {' or '.join(map(repr, wanted))}; its columns seem to be "
            f"{max(rows, key=len, default=[])}. Name the right one: `columns: {{patient_id: ...}}`."
        )
    if first.page.title and (rivals := [h.page.title for h in found if _is_rival(h, first)]):
        raise UserError(
            f"{path} has patients in each of {[first.page.title, *rivals]}. "
            "Choose one with `worksheet`, or put all rows in one."
        )
    return first


def open_table(source: Sheet, sources: Sources) -> SheetTable:
    path, contents = Path(str(source.sheet)), sources.sheet(str(source.sheet))
    pages = open_pages(path, contents, source.worksheet, source.encoding)
    header = _only_header(path, pages, source)
    body = Body(str(path), header, source.hidden_rows)
    skipped = body.hidden if source.hidden_rows == "skip" else {}
    return SheetTable(source, str(path), header.names, body, skipped)
