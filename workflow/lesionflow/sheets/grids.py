"""Reads CSV and xlsx files as grids of the text that their cells show."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from lesionflow.errors import UserError

Grid = list[list[str]]


def readings(
    path: Path, contents: bytes, worksheet: str | None, encoding: str
) -> Iterator[tuple[str, Grid]]:
    """Each way to see the file as a table: by worksheet, named, or by delimiter, unnamed."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise UserError(f"{path} is not in a supported format. Save it as .xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _worksheets(path, contents, worksheet)
    return _delimited(path, contents, encoding)


def _delimited(path: Path, contents: bytes, encoding: str) -> Iterator[tuple[str, Grid]]:
    try:
        text = contents.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        row = error.object[: error.start].count(b"\n") + 1
        raise UserError(
            f"{path}, row {row}: this is not {encoding} text. Save the file as UTF-8, "
            "or set `encoding` (such as cp1252, utf-16 or gb18030) beside `sheet`."
        ) from error
    for delimiter in ",;\t":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            grid = [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise UserError(f"{path}, row {reader.line_num}: {error}. Check its quotes.") from error
        yield "", grid


def _worksheets(path: Path, contents: bytes, wanted: str | None) -> Iterator[tuple[str, Grid]]:
    import openpyxl  # a fifth of a second that CSV users need not wait

    try:
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(io.BytesIO(contents), data_only=True)
    except (BadZipFile, KeyError, OSError) as error:
        raise UserError(
            f"{path} cannot be opened as a workbook. Save it as .xlsx, without a password."
        ) from error
    sheets: list[Any] = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    if wanted is not None:
        sheets = [
            s for s in workbook.worksheets if s.title.strip().lower() == wanted.strip().lower()
        ]
        if not sheets:
            raise UserError(
                f"{path} has no worksheet {wanted!r}. "
                f"Set `worksheet` to one of {workbook.sheetnames}."
            )
    for sheet in sheets:
        grid = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
        for merged in sheet.merged_cells.ranges:
            for row in grid[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        yield sheet.title, grid


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).strip()
    style = re.sub(r'"[^"]*"|\\.', "", cell.number_format)
    if "%" in style:
        return f"{value * 100:.12g}%"
    number = str(value) if isinstance(value, int) else f"{value:.15g}"
    if "%" in cell.number_format:
        return f"{number}%"
    return number.zfill(len(style)) if re.fullmatch("0+", style) else number
