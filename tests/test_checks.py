"""Ids, joins, criteria and words are matched as meant, or the check names the cause."""

from pathlib import Path

import pandas as pd
import pytest

from lesionflow.config.root import load
from lesionflow.errors import UserError
from lesionflow.pipeline.preflight import rehearse
from lesionflow.sources import Sources
from support import CLASSES, Cohorts, config_for, hospital, picture, write_dicom

LUMINAL = {
    "column": "Subtype",
    "classes": {
        "other": ["HER2-enriched", "Triple-negative"],
        "Luminal": ["Luminal A", "Luminal B"],
    },
}


@pytest.fixture
def north():
    return hospital("n", 16)


def problems(config):
    try:
        rehearse(load(config), Sources())
    except UserError as error:
        return str(error)
    return ""


def export(ids):
    for number in range(16):
        write_dicom(f"export/{number}.dcm", picture(number), PatientID=f"{992 + number:04}")
    sheet = pd.DataFrame({"patient_id": ids, "diagnosis": CLASSES * 8})
    return config_for({"north": sheet}, {"folder": "export"})


def test_an_export_join_that_misses_shows_an_id_from_each_side():
    with pytest.raises(UserError, match=r"such as 'P0', and the second '0992'"):
        Cohorts(export([f"P{number}" for number in range(16)]))
    with pytest.raises(UserError, match=r"leading zeros.*\n  - '992' and '0992'"):
        Cohorts(export([992.0 + number for number in range(16)]))


def test_a_joined_sheet_joins_after_repair_or_names_both_ids(north):
    north["patient_id"] = range(1001, 1017)
    config = config_for({"north": north.drop(columns="diagnosis")}, {"join": [{"sheet": "p.csv"}]})
    labels = north[["patient_id", "diagnosis"]]
    labels.astype({"patient_id": float}).to_csv("p.csv")
    assert set(Cohorts(config).cohort) == set(map(str, range(1001, 1017)))
    labels.assign(patient_id=range(16)).to_csv("p.csv")
    assert "such as '0', and the second '1001'" in problems(config)


def test_a_frozen_split_of_other_patients_is_an_error(north):
    row = {"hospital": ["old"], "patient_id": "n0", "cohort": "test"}
    pd.DataFrame(row).to_parquet("frozen.parquet")
    config = config_for({"north": north}, split={"frozen": "frozen.parquet"})
    assert "'old/n0', and the second 'north/n0'" in problems(config)


def test_a_where_value_must_match_a_row_of_some_hospital(north):
    sheets = {"north": north.assign(site="010"), "south": hospital("s", 4, 50).assign(site="011")}
    assert problems(config_for(sheets, where={"site": ["010", "011"]})) == ""
    text = problems(config_for(sheets, where={"site": ["010", "011", "8"]}))
    assert "match no row:\n  - '8'\nCorrect or remove them. The column holds '010', '011'" in text
    text = problems(config_for(sheets, {"where": {"site": ["010", "011"]}}))
    assert "hospitals.north: `where` lists values of `site` that match no row:\n  - '011'" in text


def test_a_where_value_is_also_sought_in_headers(north):
    north["image"] = [write_dicom(f"IM{k}", picture(k), Manufacturer="GE") for k in range(16)]
    text = problems(config_for({"north": north}, where={"device": ["GE", "Simens"]}))
    assert "match no row:\n  - 'Simens'\n" in text


def test_words_are_mapped_and_an_unknown_view_is_not_guessed(north):
    sheets = {"north": north.assign(Seite=["links", "Rechts"] * 8, view="sagittal")}
    options = {"columns": {"side": "Seite"}, "words": {"side": {"links": "L", "rechts": "R"}}}
    text = problems(config_for(sheets, options))
    assert "north has no usable case" in text and "sagittal (16)" in text and "`words" in text
    options["words"]["view"] = {"Sagittal": "US"}
    assert {"n0-L", "n1-R"} < set(Cohorts(config_for(sheets, options)).cases["case_id"])
    options["words"] = {"Seite": {"links": "L"}}
    assert "is called `side` here" in problems(config_for(sheets, options))


@pytest.mark.parametrize("others", [{}, {"her2": "+", "ki67": "0.2"}])
def test_markers_that_do_not_decide_the_class_are_not_needed(north, others):
    sheets = {"north": north.assign(er=["neg", "pos"] * 8, pr="neg", **others)}
    labels = Cohorts(config_for(sheets, target=LUMINAL)).cases.set_index("patient_id")["label"]
    assert labels[north["patient_id"]].tolist() == ["other", "Luminal"] * 8


def test_markers_that_decide_are_needed(north):
    sheets = {"north": north.assign(er=["pos"] * 14 + ["neg"] * 2, pr="neg")}
    text = problems(config_for(sheets, target={"column": "SUBTYPE"}))
    assert "lacks columns:\n  - 'her2'\n  - 'ki67'" in text
    luminal = config_for(sheets, where={"Subtype": ["Luminal A", "Luminal B"]})
    assert problems(luminal) == ""
    assert set(Cohorts(luminal).reason) == {"n14", "n15"}


def test_one_check_reports_every_problem_with_a_few_examples(north):
    north["age"], north["size"] = [*range(15), "?"], [*range(15), "big"]
    for number in range(9):
        Path(f"n/{number}.png").unlink()
    Path("n/12.png").write_bytes(b"damaged")
    text = problems(config_for({"north": north}, subgroups=["age", "size"]))
    assert text.count("does not exist") == 5 and "and 4 more" in text and "n/12.png" in text
    assert "`age` also holds text" in text and "`size` also holds text" in text


def test_a_class_without_lesions_names_the_cause(north):
    config = config_for(
        {"north": north.assign(box=["1 1 9 9", ""] * 8)}, {"box_format": "xywh"}, crop="lesion"
    )
    assert "'malignant', as its rows were left out: no lesion mask or box" in problems(config)
    config["hospitals"]["north"]["columns"] = {"box": None}
    assert "gives no lesion mask" in problems(config) and "lacks a class" not in problems(config)
