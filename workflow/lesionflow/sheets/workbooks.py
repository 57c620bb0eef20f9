"""Reads worksheets as the text that their cells show. Only a cell that holds something costs."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, time, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl
import xlrd
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from lesionflow.errors import UserError
from lesionflow.sheets.pages import UNCOMPUTED, Date, Number, Page, Row

Merged = tuple[int, int, int]  # the first and last row, and the position of the first column


@dataclass(frozen=True)
class _Tab:
    title: str
    is_visible: bool
    read: Callable[[], Page]


def worksheets(path: Path, contents: bytes, wanted: str | None) -> list[Page]:
    """The wanted worksheet, or else all visible ones."""
    try:
        with warnings.catch_warnings(action="ignore"):
            # Exports often bear the other format's extension.
            tabs = _xlsx_tabs(contents) if contents.startswith(b"PK") else _xls_tabs(contents)
            if wanted is None:
                return [tab.read() for tab in tabs if tab.is_visible]
            named = [t.read() for t in tabs if t.title.strip().lower() == wanted.strip().lower()]
    except Exception as error:  # a damaged file can fail anywhere in either library
        raise UserError(
            f"{path} cannot be opened as a workbook. Save it as .xlsx, without a password."
        ) from error
    if not named:
        raise UserError(
            f"{path} has no worksheet {wanted!r}. "
            f"Set `worksheet` to one of {[tab.title for tab in tabs]}."
        )
    return named


def _shown(value: object, number_format: str) -> str:
    if isinstance(value, date | time | timedelta):
        return Date(str(value).removesuffix(" 00:00:00"))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).strip()
    style = re.sub(r'"[^"]*"|\\.', "", number_format)
    if "%" in style:
        return f"{value * 100:.12g}%"
    number = f"{value:.15g}"  # a spreadsheet keeps no more digits
    if "%" in number_format:
        return f"{number}%"
    cell = Number(number.zfill(len(style)) if re.fullmatch("0+", style) else number)
    decimals = re.search(r"\.(0+)", style)
    padded = f"{value:.{len(decimals[1])}f}" if decimals else ""
    cell.shown = max(number, padded, key=len)
    return cell


def _put(row: Row, position: int, text: str) -> None:
    row += [""] * (position + 1 - len(row))
    row[position] = text


def _filled_rows(cells: Iterable[tuple[int, int, str]]) -> dict[int, Row]:
    rows: dict[int, Row] = {}
    for number, position, text in cells:
        if text:
            _put(rows.setdefault(number, []), position, text)
    return rows


def _page(title: str, rows: dict[int, Row], merged: list[Merged], hidden: set[int]) -> Page:
    for first, last, position in merged:
        [text] = rows.get(first, [])[position : position + 1] or [""]
        for number in rows.keys() & range(first + 1, last + 1):
            _put(rows[number], position, text)
    return Page(rows.items, title, hidden)


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """openpyxl's public readers show a formula or its value, and visit every empty row."""

    def parse_cell(self, element: Any) -> Any:
        return super().parse_cell(element), element.find(FORMULA_TAG) is not None


def _xlsx_tabs(contents: bytes) -> list[_Tab]:
    book = openpyxl.load_workbook(io.BytesIO(contents), read_only=True, keep_links=False)
    # Programs that cannot compute formulas store nothing or 0, and ask Excel to do it on opening.
    parts = (name for name in book._archive.namelist() if name.endswith("workbook.xml"))
    is_pending = any(re.search(b'fullCalcOnLoad="(1|true)"', book._archive.read(n)) for n in parts)
    return [
        _Tab(sheet.title, sheet.sheet_state == "visible", partial(_xlsx_page, sheet, is_pending))
        for sheet in book.worksheets
    ]


def _xlsx_text(cell: Any, is_formula: bool, is_pending: bool) -> str:
    lacks_value = cell.value is None and cell.data_type == "n"  # a computed "" has a text type
    if is_formula and (lacks_value or (is_pending and cell.value == 0)):
        return UNCOMPUTED
    is_empty = cell.value is None or cell.data_type == "e"
    return "" if is_empty else _shown(cell.value, cell.number_format)


def _xlsx_page(sheet: Any, is_pending: bool) -> Page:
    book = sheet.parent
    with sheet._get_source() as source:
        parser = _Parser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        rows = _filled_rows(
            (number, cell["column"] - 1, _xlsx_text(ReadOnlyCell(sheet, **cell), has, is_pending))
            for number, cells in parser.parse()
            for cell, has in cells
        )
    ranges = parser.merged_cells.mergeCell if parser.merged_cells else []
    hidden = {
        int(number)
        for number, style in parser.row_dimensions.items()
        if style.get("hidden") in ("1", "true") or float(style.get("ht", 1)) == 0
    }
    return _page(sheet.title, rows, [(r.min_row, r.max_row, r.min_col - 1) for r in ranges], hidden)


def _xls_tabs(contents: bytes) -> list[_Tab]:
    book = xlrd.open_workbook(
        file_contents=contents, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    return [_Tab(s.name, not s.visibility, partial(_xls_page, s)) for s in book.sheets()]


def _xls_cells(sheet: Any) -> Iterator[tuple[int, int, str]]:
    book = sheet.book
    readers: dict[int, Callable[[Any], object]] = {
        xlrd.XL_CELL_TEXT: str,
        xlrd.XL_CELL_NUMBER: float,
        xlrd.XL_CELL_BOOLEAN: bool,
        xlrd.XL_CELL_DATE: partial(xlrd.xldate_as_datetime, datemode=book.datemode),
    }
    for number, row in enumerate(sheet.get_rows(), 1):
        for position, cell in enumerate(row):
            if cell.ctype in readers:
                style = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
                yield number, position, _shown(readers[cell.ctype](cell.value), style or "")


def _xls_page(sheet: Any) -> Page:
    merged = [(top + 1, bottom, left) for top, bottom, left, _ in sheet.merged_cells]
    hidden = {
        index + 1
        for index, style in sheet.rowinfo_map.items()
        if style.hidden or not (style.height or style.has_default_height)
    }
    return _page(sheet.name, _filled_rows(_xls_cells(sheet)), merged, hidden)
