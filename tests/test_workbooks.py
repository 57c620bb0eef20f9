"""What a workbook hides, leaves uncomputed or stores far away."""

import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
import xlwt

from lesionflow.config.sheet import Sheet
from lesionflow.errors import UserError
from lesionflow.sheets.formats import open_pages
from lesionflow.sheets.tables import open_table
from lesionflow.sources import Sources
from support import Cohorts, config_for, hospital


def saved(rows, hidden=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    for number in hidden:
        book.active.row_dimensions[number].hidden = True
    book.save("sheet.xlsx")
    return book


def rewrite(old, new):
    with zipfile.ZipFile("sheet.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile("sheet.xlsx", "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))


def column(name, sheet="sheet.xlsx", **options):
    return open_table(Sheet(sheet=sheet, **options), Sources()).read([name])[name].tolist()


def test_xls_is_read_as_shown():
    book = xlwt.Workbook()
    sheet = book.add_sheet("cases")
    sheet.write(1, 0, "patient_id")
    sheet.write(1, 1, "x")
    sheet.write_merge(2, 3, 0, 0, 7, xlwt.easyxf(num_format_str="000"))
    sheet.write(2, 1, 0.2, xlwt.easyxf(num_format_str="0%"))
    sheet.write(3, 1, datetime(2020, 1, 2), xlwt.easyxf(num_format_str="D.M.YY"))
    sheet.write(4, 0, 1001)
    sheet.write(4, 1, "é ")
    sheet.row(4).hidden = True
    book.save("old.xls")
    assert column("patient_id", "old.xls", hidden_rows="use") == ["007", "007", "1001"]
    assert column("x", "old.xls", hidden_rows="use") == ["20%", "2020-01-02", "é"]
    with pytest.raises(UserError, match=r"hidden.*\n  - row 5"):
        column("x", "old.xls")


@pytest.mark.parametrize("contents", [b"", b"PK\3\4", b"<html><table>"])
def test_a_file_that_is_no_workbook_says_so(contents):
    Path("sheet.xls").write_bytes(contents)
    with pytest.raises(UserError, match="cannot be opened as a workbook"):
        column("x", "sheet.xls")


def test_hidden_rows_stop_the_run_until_used_or_skipped_and_listed():
    north = hospital("n", 16)
    saved([north.columns, *north.values], hidden=[2, 3, 40])

    def cohorts(**options):
        return Cohorts(config_for({"north": north}, {"sheet": "sheet.xlsx"} | options))

    with pytest.raises(UserError, match="row 2\n  - row 3\nSet `hidden_rows"):
        cohorts()
    assert len(cohorts(hidden_rows="use").cases) == 16
    skipping = cohorts(hidden_rows="skip")
    assert len(skipping.cases) == 14
    assert "sheet.xlsx, row 3 is hidden" in skipping.reason["n1"]


def test_a_formula_without_its_value_stops_only_a_column_that_is_read():
    saved([["patient_id", "x", "y"], ["a", "=1+1", 5], [None, "=2+2"]])
    assert column("y") == ["5"]
    with pytest.raises(UserError, match=r"formulas under 'x' .* values:\n  - row 2\nOpen"):
        column("x")


def test_computed_formulas_are_read_but_a_placeholder_zero_is_not():
    saved([["patient_id", "x", "y"], ["a", "=1-1", '=""']])
    rewrite(b"<f>1-1</f><v />", b"<f>1-1</f><v>0</v>")
    rewrite(b'<c r="C2">', b'<c r="C2" t="str">')
    with pytest.raises(UserError, match="without their values"):
        column("x")
    rewrite(b'fullCalcOnLoad="1"', b"")
    assert (column("x"), column("y")) == (["0"], [""])


def test_a_far_format_or_merge_makes_no_rows():
    book = saved([["patient_id", "x"], ["a", 1]])
    book.active["XFD1048576"].number_format = "0.00"
    book.active.merged_cells.add("C2:C1048576")
    book.save("sheet.xlsx")
    [page] = open_pages(Path("sheet.xlsx"), Path("sheet.xlsx").read_bytes(), None, "utf-8")
    assert list(page.rows()) == [(1, ["patient_id", "x"]), (2, ["a", "1"])]


def test_a_number_too_long_for_a_spreadsheet_is_no_id():
    saved([["patient_id"], [123456789012345]])
    assert column("patient_id") == ["123456789012345"]
    saved([["patient_id"], [1234567890123450]])
    with pytest.raises(UserError, match="rounded"):
        column("patient_id")
