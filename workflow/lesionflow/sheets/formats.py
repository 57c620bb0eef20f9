"""Opens a sheet's bytes as pages. A CSV file is streamed, and never held as cells."""

import csv
import io
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

from lesionflow.errors import UserError
from lesionflow.sheets.pages import Page, Row


def open_pages(path: Path, contents: bytes, worksheet: str | None, encoding: str) -> list[Page]:
    """Each way to see the file as a table: by worksheet, or by delimiter."""
    if path.suffix.lower() in (".ods", ".numbers", ".xlsb"):
        raise UserError(f"{path} is not in a supported format. Save it as .xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
        from lesionflow.sheets.workbooks import worksheets  # slow, and needless for CSV

        return worksheets(path, contents, worksheet)
    return [Page(partial(_delimited, path, contents, encoding, mark)) for mark in ",;\t"]


def _delimited(
    path: Path, contents: bytes, encoding: str, delimiter: str
) -> Iterator[tuple[int, Row]]:
    try:
        text = io.TextIOWrapper(io.BytesIO(contents), encoding, newline="")
    except LookupError:
        raise UserError(f"{encoding!r} is no text encoding. Try cp1252 or utf-16.") from None
    lines = chain((line.removeprefix("\ufeff") for line in islice(text, 1)), text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from enumerate(reader, 1)
    except csv.Error as error:
        raise UserError(f"{path}, row {reader.line_num}: {error}. Check its quotes.") from error
    except UnicodeError as error:
        unread = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        row = reader.line_num + unread.count(b"\n") + 1
        raise UserError(
            f"{path}, row {row}: this is not {encoding} text. Save the file as UTF-8, "
            "or set `encoding` (such as cp1252, utf-16 or gb18030) beside `sheet`."
        ) from error
