"""Inputs that could be read in two ways are read in the right one, or refused."""

from pathlib import Path

import numpy as np
import pytest

from lesionflow.errors import UserError
from lesionflow.images.decode import DecodedImages
from lesionflow.inference.inputs import index_files
from support import CLASSES, Cohorts, config_for, hospital, picture, save, write_dicom


@pytest.fixture
def north():
    return hospital("n", 24)


def test_a_mapped_column_of_a_joined_sheet_wins_and_an_unmapped_clash_stops(north):
    north[["patient_id"]].assign(diagnosis=CLASSES[::-1] * 12).to_csv("pathology.csv")
    joined = {"sheet": "pathology.csv"}
    with pytest.raises(UserError, match="give different values of `diagnosis`"):
        Cohorts(config_for({"north": north}, {"join": [joined]}))
    cohorts = Cohorts(
        config_for({"north": north}, {"join": [joined | {"columns": {"Diagnosis": "diagnosis"}}]})
    )
    assert cohorts.cases.set_index("patient_id")["label"]["n0"] == "malignant"


def test_a_joined_label_without_a_side_is_warned_of(north):
    north[["patient_id", "diagnosis"]].to_csv("pathology.csv")
    north.loc[2, "patient_id"] = "n0"
    sheet = north.drop(columns="diagnosis").assign(side=["L"] + ["R"] * 23)
    cohorts = Cohorts(config_for({"north": sheet}, {"join": [{"sheet": "pathology.csv"}]}))
    assert "1 rows give their label to images of both breasts" in cohorts.audit["warnings"][0]


def test_mapping_keys_ignore_case(north):
    cohorts = Cohorts(
        config_for(
            {"north": north.assign(Set=["test"] * 4 + ["train"] * 20)},
            {"columns": {"Split": "Set"}},
        )
    )
    assert cohorts.cohort["n3"] == "test"


def test_dicom_class_folders_give_their_patients_and_other_files_are_listed(north):
    for k in range(24):
        write_dicom(f"set/{CLASSES[k % 2]}/{k}", picture(k), PatientID=f"p{k % 12}")
    Path("set/benign/scan.webp").touch()
    cohorts = Cohorts(config_for({"north": north}) | {"hospitals": {"north": {"folder": "set"}}})
    assert (len(cohorts.cases), len(cohorts.members)) == (12, 24)
    assert cohorts.exclusions["reason"].tolist() == [
        "file is not a supported image [benign/scan.webp]"
    ]
    for views, patients in [(["US"], 25), (["MLO", "CC"], 13)]:
        index, _ = index_files({"views": views, "device_crops": {}}, {"folder": "set"}, 1)
        assert index["patient_id"].nunique() == patients


def test_shared_ids_match_in_any_case(north):
    south = hospital("s", 8, 100)
    south.loc[0, "patient_id"] = "N 0"
    assert list(
        Cohorts(config_for({"north": north, "south": south}, {"shared_ids": "one"})).reason
    ) == ["N 0"]


def test_a_blank_side_makes_no_second_case_and_a_view_may_not_contradict_the_side(north):
    north.loc[2, "patient_id"] = "n0"
    sheet = north.assign(side=["L", "L", *[""] * 22])
    assert Cohorts(config_for({"north": sheet})).reason["n0"].startswith("side unknown")
    with pytest.raises(UserError, match="row 2: its side and its view name different breasts"):
        Cohorts(config_for({"north": sheet.assign(view="RCC")}, views=["CC"]))


def test_one_box_column_does_not_crop_every_view(north):
    options = {"views": {"CC": {"image": "image"}}, "box_format": "xywh"}
    with pytest.raises(UserError, match="no lesion mask or box"):
        Cohorts(
            config_for({"north": north.assign(box="1 1 9 9")}, options, views=["CC"], crop="lesion")
        )


def test_twelve_bits_in_a_sixteen_bit_file_need_declaring(north):
    south = hospital("s", 8, 100)
    config = config_for({"north": north, "south": south})
    cohorts = Cohorts(config)
    expected = DecodedImages(cohorts.decoded).read(cohorts.members).astype(float)
    for k, image in enumerate(south["image"]):
        save(
            np.rint(picture(100 + k, lesion=(-14, 14)[k % 2]) / 255 * 4095).astype(np.uint16), image
        )
    with pytest.raises(UserError, match="- south\nSet `bit_depth`"):
        Cohorts(config)
    config["hospitals"]["south"]["bit_depth"] = 12
    np.testing.assert_allclose(
        DecodedImages(cohorts.decoded).read(Cohorts(config).members), expected, atol=10
    )


def test_patients_listed_for_readers_but_not_read_stay_out_of_test(north):
    north.assign(first=["benign"] * 4 + [""] * 20, case_id=range(24)).to_csv("reads.csv")
    cohorts = Cohorts(
        config_for(
            {"north": north},
            readers={"sheet": "reads.csv", "hospital": "north", "calls": ["first"]},
        )
    )
    assert (cohorts.cases["cohort"] == "test").sum() == 4
