"""What a workbook hides, leaves uncomputed or stores far away."""

import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
import xlwt

from lesionflow.config.sheet import Sheet
from lesionflow.errors import UserError
from lesionflow.pipeline.opening import open_plan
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
    rewrite(b"<f>1-1</f>", b"<f>1-1</f><v>0</v>")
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


def test_a_number_beside_its_id_with_zeros_is_refused_but_two_texts_are_two():
    saved([["patient_id"], ["007"], ["7"], [8]])
    assert column("patient_id") == ["007", "7", "8"]
    saved([["patient_id"], ["007"], [7]])
    with pytest.raises(UserError, match="zeros:\n  - row 3: the column has both 007 and 7"):
        column("patient_id")


def test_a_date_is_no_patient_id_but_may_be_part_of_one():
    saved([["patient_id", "case_id"], [datetime(2021, 3, 1), "a"], ["2021-03-02", "b"]])
    with pytest.raises(UserError, match="dates:\n  - row 2: '2021-03-01'\nExport"):
        column("patient_id")
    both = {"patient_id": "{case_id} {patient_id}"}
    assert column("patient_id", columns=both) == ["a 2021-03-01", "b 2021-03-02"]


def test_a_row_of_no_height_is_hidden():
    saved([["patient_id"], ["a"], ["b"]])
    rewrite(b'<row r="3"', b'<row r="3" ht="0" customHeight="1"')
    book = xlwt.Workbook()
    sheet = book.add_sheet("cases")
    for number, text in enumerate(["patient_id", "a", "b"]):
        sheet.write(number, 0, text)
    sheet.row(2).height, sheet.row(2).has_default_height = 0, False
    book.save("old.xls")
    for name in ("sheet.xlsx", "old.xls"):
        assert column("patient_id", name, hidden_rows="skip") == ["a"]


def test_where_finds_a_number_as_shown_and_nothing_is_rounded():
    north = hospital("n", 16).assign(version=[1.1] * 14 + ["1.1", 1.104])
    book = saved([north.columns, *north.values])
    for cell in book.active["D"]:
        cell.number_format = "0.00"
    book.save("sheet.xlsx")
    config = config_for({"north": north}, {"sheet": "sheet.xlsx"}, where={"version": ["1.10"]})
    assert set(Cohorts(config).reason) == {"n14", "n15"}
    assert column("version")[-3:] == ["1.1", "1.1", "1.104"]


def test_damaged_ids_hide_no_other_problem():
    sheets = {name: hospital(name, 2) for name in ("north", "south", "west")}
    sheets["north"]["patient_id"] = sheets["south"]["patient_id"] = "1.2E+11"
    sheets["west"]["image"] = r"D:\scans\1.png"
    with pytest.raises(SystemExit, match=r"(?s)north.*rounded.*south.*rounded.*Windows drive"):
        open_plan(config_for(sheets), is_main_process=True)
