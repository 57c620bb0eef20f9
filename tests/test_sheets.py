import csv
import io
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesionflow.config.hospital import Hospital
from lesionflow.config.sheet import Sheet
from lesionflow.errors import UserError
from lesionflow.files import csv_text
from lesionflow.images.listing import listed_images
from lesionflow.sheets.tables import open_table
from lesionflow.sheets.text import plain, read_number
from lesionflow.sources import Sources


def read(text, names=("patient_id", "grade"), **options):
    Path("sheet.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return open_table(Sheet(sheet="sheet.csv", **options), Sources()).read(names)


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet(f"year{len(book.worksheets) + 1}")
        for row in rows:
            sheet.append(row)
    return book


def read_workbook(book, **options):
    book.save("sheet.xlsx")
    return open_table(Sheet(sheet="sheet.xlsx", **options), Sources()).read(["patient_id", "grade"])


cells = st.text('aN A07é,;."-', min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    rows=st.lists(st.tuples(cells, cells), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
    header=st.sampled_from(
        [("patient_id", "grade"), (" Patient ID", "GRADE "), ("PatientID", "Grade")]
    ),
    above=st.sampled_from([[], [["Export, 2024; final"]], [["Title", "", ""], []]]),
    gap=st.sampled_from([[], [[]], [["", ""]]]),
    ending=st.sampled_from(["\n", "\r\n"]),
    mark=st.sampled_from(["", "\ufeff"]),
)
def test_however_a_sheet_is_saved_it_reads_the_same(
    rows, delimiter, header, above, gap, ending, mark
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending)
    writer.writerows([*above, header, rows[0], *gap, *rows[1:], *gap])
    table = read(mark + text.getvalue())
    assert list(zip(table["patient_id"], table["grade"], strict=True)) == rows
    assert table["row"][0] == len(above) + 2


def test_ids_stay_text_as_typed():
    table = read("patient_id,grade\n007,NA\n7,1\n,2\nNA,3\n", missing=["na"])
    assert table["patient_id"].tolist() == ["007", "7", "", "NA"]
    assert table["grade"].tolist() == ["", "1", "2", "3"]


def test_workbook_cells_read_as_they_are_shown():
    book = workbook([["patient_id", "grade"], [7, 0.2], [12.0, 0.07], [None, 20], [13, "#N/A"]])
    sheet = book.active
    sheet["A2"].number_format = "000"
    sheet["B2"].number_format = sheet["B3"].number_format = "0%"
    sheet.merge_cells("A3:A4")
    table = read_workbook(book)
    assert table["patient_id"].tolist() == ["007", "12", "12", "13"]
    assert table["grade"].tolist() == ["20%", "7%", "20", ""]


def test_the_worksheet_with_the_table_is_found_unless_there_are_two():
    table = [["patient_id", "grade"], ["a", 1]]
    assert read_workbook(workbook([["Notes"]], table))["patient_id"][0] == "a"
    two = workbook(table, [[*table[0], "note"], ["b", 2]])
    with pytest.raises(UserError, match="Choose one with `worksheet`"):
        read_workbook(two)
    assert read_workbook(two, worksheet="Year2")["patient_id"][0] == "b"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "patient_id,grade\na,1\nJosé,2\n".encode("cp1252"),
            "row 3: this is not utf-8.*`encoding`",
        ),
        ("patient_id,grade\na,1\n".encode("utf-16"), "`encoding`"),
        ("patient_id,grade\na,12,5\n", "more cells than its header:\n  - row 2"),
        ("patient_id,grade,grade\na,1,2\n", "two different columns 'grade'"),
        ('patient_id,grade,note\na,1,"big\nb,2,small\n', "swallow the rows below them:\n  - row 2"),
        ("MRN,grade\na,1\n", r"no column 'patient_id'.*\['MRN', 'grade'\]"),
        ("patient_id,grade\n", "no rows"),
        ("", "no column 'patient_id'"),
    ],
)
def test_an_ambiguous_sheet_names_the_cause(text, expected):
    with pytest.raises(UserError, match=expected):
        read(text)


def test_another_encoding_is_a_setting():
    assert (
        read("patient_id,grade\nJosé,2\n".encode("cp1252"), encoding="cp1252")["patient_id"][0]
        == "José"
    )


def test_patterns_windows_paths_and_several_masks():
    Path("in").mkdir()
    Path("in/s.csv").write_text("MRN,File,Mask\n1,us\\a.png,m1.png&m2.png\n2,b.png,\n")
    columns = {"patient_id": "mrn", "image": "scans/{File}", "mask": "masks/{Mask}"}
    hospital = Hospital(sheet="in/s.csv", columns=columns)
    images = listed_images(hospital, open_table(hospital, Sources()))
    assert images["path"].tolist() == ["in/scans/us/a.png", "in/scans/b.png"]
    assert images["masks"].tolist() == [["in/masks/m1.png", "in/masks/m2.png"], []]


def test_labels_ignore_case_and_spacing_but_not_signs():
    assert plain(" triple  Negative") == plain("Triple-negative") == plain("triple_negative")
    assert plain("1.0") == plain("1")
    assert len({plain(label) for label in ("HER2", "HER2+", "HER2-", "1-2", "12", "-1", "1")}) == 7


def test_decimal_commas():
    assert [read_number(text) for text in ("12,5", "0,125", "-3", "n/a")] == [12.5, 0.125, -3, None]
    with pytest.raises(UserError, match="thousands or decimals"):
        read_number("1,250")


def test_written_text_cannot_run_as_a_formula():
    assert csv_text(pd.DataFrame({"id": ["=1+1", "a"], "x": [-1, 2]})) == "id,x\n'=1+1,-1\na,2\n"


@pytest.mark.parametrize("text", ["2,000", "-12,000", "2,000%"])
def test_thousands_are_not_read_as_decimals(text):
    with pytest.raises(UserError, match="thousands or decimals"):
        read_number(text)
    assert plain("2,000") != plain("2") == plain("2,0")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["1001.0", "1002,00", "1003", "A1.0"], ["1001", "1002", "1003", "A1.0"]),
        (["1.23456789012E+11", "1.001e+03"], ["123456789012", "1001"]),
        (["12.0", "12.1", "12.10"], ["12.0", "12.1", "12.10"]),
        (["1,000", "007.0", "3E5", "12e45"], ["1,000", "007.0", "3E5", "12e45"]),
    ],
)
def test_ids_are_repaired_only_where_that_is_certain(typed, expected):
    text = "patient_id;grade\n" + "".join(f"{each};1\n" for each in typed)
    table = read(text, ["patient_id", "image"], columns={"image": "{patient_id}.png"})
    assert table["patient_id"].tolist() == expected
    assert table["image"].tolist() == [f"{each}.png" for each in expected]


@pytest.mark.parametrize("typed", ["1.2345E+11", "1,23E+11", "1E+11", "12345678901234568.0"])
def test_rounded_ids_are_refused(typed):
    with pytest.raises(UserError, match=r"rounded.*\n  - row 3"):
        read(f"patient_id;grade\n1;1\n{typed};1\n")


def test_an_absent_optional_column_is_empty_in_every_row():
    Path("sheet.csv").write_text("patient_id\na\nb\n")
    table = open_table(Sheet(sheet="sheet.csv"), Sources()).read([], ["experience"])
    assert table.values.tolist() == [["", 2], ["", 3]]


def test_a_header_may_hold_braces():
    columns = {"patient_id": "ID {new}", "image": "scans/{ID {new}}.png", "size": "size {MM}"}
    names = ["patient_id", "image", "size", "Grade {1-3}"]
    table = read("ID {new},Size {mm},Grade {1-3}\na,12,3\n", names, columns=columns)
    assert table[names].values.tolist() == [["a", "scans/a.png", "12", "3"]]


def test_a_long_sheet_keeps_its_row_numbers():
    text = "patient_id,grade\n" + "".join(f"p{row},x\n" for row in range(2, 25_000))
    table = read(text)
    assert (table["patient_id"] == "p" + table["row"].astype(str)).sum() == 24_998
    with pytest.raises(UserError, match="row 25000: this is not utf-8"):
        read(text.encode() + "José,x".encode("cp1252"))


def test_thousands_with_one_reading_are_read():
    typed = ["2'000", "2\u2019000.5", "2.000,5", "-1,200.5", "1,200,000", "1.200.000", "1,20,5"]
    assert list(map(read_number, typed)) == [2000, 2000.5, 2000.5, -1200.5, 1.2e6, 1.2e6, None]


def test_marks_and_invisible_characters_are_no_part_of_an_id():
    table = read("patient_id;grade\n'007;1\n007\u200b;1\n=\"007\";1\n\u200e7.0;1\nO'Neil;1\n")
    assert table["patient_id"].tolist() == ["007", "007", "007", "7", "O'Neil"]


def test_a_spreadsheet_error_is_empty_in_a_csv_too():
    table = read("patient_id,grade\n#N/A,1\n#REF!,2\n####,3\n#12,#DIV/0!\n")
    assert table["patient_id"].tolist() == ["", "", "", "#12"]
    assert table["grade"].tolist() == ["1", "2", "3", ""]


def test_a_date_is_no_patient_id_in_a_csv():
    with pytest.raises(UserError, match="dates:\n  - row 3: '01-Mar'\nExport"):
        read("patient_id,grade\nMAR-01,1\n01-Mar,2\n")


def test_a_path_that_serves_as_the_id_still_names_its_file():
    table = read("image,x\na\u200cb.png,1\n", ["image"], columns={"patient_id": "image"})
    assert table["image"].tolist() == ["a\u200cb.png"]
