"""`init --sheet` drafts a config that passes the checks unedited."""

from pathlib import Path

import pandas as pd
import pytest

from lesionflow.config.root import load
from lesionflow.config.typed import read_config
from lesionflow.pipeline.preflight import rehearse
from lesionflow.pipeline.scaffold import init
from lesionflow.sources import Sources
from support import CLASSES, PUBLIC_DATA, needs_public_data, picture, save, write_dicom


def drafted(sheet, check=True, **options):
    init(Path("study"), sheet=Path(sheet), **options)
    config = load(read_config(Path("study/config/config.yaml")))
    if check:
        rehearse(config, Sources())
    return config.hospitals["first_hospital"], config.studies["first_study"]


@pytest.fixture
def cases():
    Path("data/sheets").mkdir(parents=True)
    names = [f"scan{number}" for number in range(12)]
    return pd.DataFrame({"MRN": range(12), "Name": names, "Pathology": CLASSES * 6})


def test_it_finds_the_worksheet_the_folders_and_the_words_for_missing(cases):
    for row in cases.itertuples():
        save(picture(row.Index), f"data/images/{row.Pathology}/{row.Name}.png")
        save(picture(0), f"data/masks/{row.Name}.png")
    cases = cases.assign(Mask=cases["Name"], Age=["N/A", *range(11)], ER=["+", "-"] * 6)
    with pd.ExcelWriter("data/cases.xlsx") as book:
        pd.DataFrame([["what it means"] * 6], columns=cases.columns).to_excel(
            book, sheet_name="Legend"
        )
        cases.to_excel(book, sheet_name="Cases")
    hospital, study = drafted("data/cases.xlsx")
    assert (hospital.worksheet, hospital.missing) == ("Cases", ["N/A"])
    assert hospital.source_of("image") == "images/{Pathology}/{Name}.png"
    assert hospital.source_of("mask") == "masks/{Mask}.png"
    assert (study.target.names, study.crop, study.subgroups) == (CLASSES, "lesion", [])


@pytest.mark.parametrize(("box", "box_format"), [("30,30,9,9", "xywh"), ("3,3,9,9", None)])
def test_it_looks_beside_the_sheets_folder_and_guesses_no_box_format(cases, box, box_format):
    for row in cases[1:].itertuples():
        save(picture(row.Index), f"data/images/{row.Name}.png")
    cases.assign(BBOX=box).to_csv("data/sheets/cases.csv")
    hospital, _ = drafted("data/sheets/cases.csv")
    assert hospital.source_of("image") == "../images/{Name}.png"
    assert (hospital.bad_images, hospital.box_format) == ("exclude", box_format)


def test_it_finds_an_export(cases):
    for row in cases.itertuples():
        write_dicom(f"data/export/{row.Index}/IM1", picture(0), PatientID=str(row.MRN))
    cases.to_csv("data/cases.csv")
    assert drafted("data/cases.csv")[0].folder == str(Path("data/export").absolute())


@needs_public_data
@pytest.mark.parametrize(
    ("folder", "column", "views", "crop"),
    [
        ("breast-usg", "Classification", ["US"], "lesion"),
        ("cdd-cesm", "Breast density (ACR)", ["MLO", "CC"], "none"),
    ],
)
def test_published_workbooks(folder, column, views, crop):
    _, study = drafted(next((PUBLIC_DATA / folder).glob("*.xlsx")))
    assert (study.target.column, study.views, study.crop) == (column, views, crop)


@pytest.mark.parametrize(("name", "is_guess"), [("Hospital number", False), ("Fall-Nr", True)])
def test_an_unknown_id_column_is_guessed_and_marked(cases, name, is_guess):
    cases[["Name", "Pathology", "MRN"]].rename(columns={"MRN": name}).to_csv("data/a.csv", sep=";")
    assert drafted("data/a.csv", check=False)[0].source_of("patient_id") == name
    assert ("A GUESS" in Path("study/config/config.yaml").read_text()) == is_guess


def test_windows_paths_lead_to_the_folders_of_the_same_name(cases):
    for row in cases.itertuples():
        for folder in ("MG", "US images", "ROI"):
            save(picture(row.Index), f"data/{folder}/{row.Name}.png")
    cases.assign(
        Image="D:\\Study\\US images\\" + cases["Name"] + ".png",
        Segmentation="\\\\server\\ROI\\" + cases["Name"] + ".png",
    ).to_csv("data/cases.csv")
    hospital, study = drafted("data/cases.csv")
    assert hospital.source_of("image") == "US images/{Image}"
    assert (hospital.source_of("mask"), study.crop) == ("ROI/{Segmentation}", "lesion")


def test_a_two_class_diagnosis_is_the_likeliest_target(cases):
    finer = {
        "Family history of cancer": ["no", "yes"] * 6,
        "Pathology": ["IDC", "DCIS", "cyst"] * 4,
    }
    cases.assign(**finer, Cancer=["yes", "no"] * 6).to_csv("data/cases.csv")
    target = drafted("data/cases.csv", check=False)[1].target
    assert (target.column, target.names) == ("Cancer", ["no", "yes"])
