import copy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lesionflow.cache import WHITE
from lesionflow.cohorts.normalisation import build_cache, compute_statistics
from lesionflow.errors import UserError
from lesionflow.files import read_json
from lesionflow.images.decode import DecodedImages
from support import CLASSES, Cohorts, config_for, hospital, picture, save


@pytest.fixture
def north():
    return hospital("n", 40)


def sizes(cohorts):
    return cohorts.cases.groupby(["cohort", "label"]).size().to_dict()


def test_the_split_is_stratified_and_ignores_row_order_and_training_seeds(north):
    first = Cohorts(config_for({"north": north}))
    assert sizes(first) == {
        (c, k): n for c, n in [("train", 15), ("validation", 5)] for k in CLASSES
    }
    shuffled = Cohorts(config_for({"north": north.sample(frac=1, random_state=0)}, seeds=[9]))
    assert shuffled.members[["image", "cohort"]].equals(first.members[["image", "cohort"]])
    assert not first.audit["inclusion_criteria"]
    assert Cohorts(config_for({"north": north}, split={"seed": 1})).cohort != first.cohort


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.lists(st.tuples(st.integers(0, 45), st.sampled_from([*CLASSES, "normal", ""])), max_size=15),
    st.integers(0, 9),
)
def test_no_patient_is_in_two_cohorts_and_every_row_is_accounted_for(extra, seed):
    sheet = hospital("n", 40 + len(extra)).assign(case_id=lambda t: t["image"])
    for row, (patient, label) in enumerate(extra, 40):
        sheet.loc[row, ["patient_id", "diagnosis"]] = f"n{patient}", label
    cohorts = Cohorts(config_for({"north": sheet}, split={"test": 0.25, "seed": seed}))
    assert cohorts.cases.groupby("patient_id")["cohort"].nunique().max() == 1
    assert sorted([*cohorts.cases["case_id"], *cohorts.exclusions["case_id"]]) == sorted(
        sheet["case_id"]
    )
    assert sum(row["rows"] for row in cohorts.audit["flow"]) == len(sheet)


def test_two_images_of_a_patient_form_one_case_unless_they_disagree(north):
    north.loc[2, "patient_id"] = "n0"
    cohorts = Cohorts(config_for({"north": north}))
    assert (len(cohorts.cases), len(cohorts.members)) == (39, 40)
    north.loc[1, "patient_id"] = "n0"
    with pytest.raises(UserError, match="patient n0: 'benign' in row 2, 'malignant' in row 3"):
        Cohorts(config_for({"north": north}))
    sided = Cohorts(config_for({"north": north.assign(side=["L", "right"] * 20)}))
    assert sided.cases.query("patient_id == 'n0'")["case_id"].tolist() == ["n0-L", "n0-R"]


def test_ids_that_differ_only_in_case_are_refused(north):
    north.loc[2, "patient_id"] = "N0"
    with pytest.raises(UserError, match="differ only in case or spacing"):
        Cohorts(config_for({"north": north}))


def test_a_split_column_is_obeyed_and_may_not_divide_a_patient(north):
    north["split"] = ["Train"] * 30 + ["val"] * 6 + ["test"] * 4
    cohorts = Cohorts(config_for({"north": north}))
    assert [cohorts.cohort[f"n{k}"] for k in (29, 30, 36)] == ["train", "validation", "test"]
    north.loc[30, "patient_id"] = "n0"
    with pytest.raises(UserError, match="divides patients"):
        Cohorts(config_for({"north": north}))


def test_a_split_column_without_validation_gives_up_some_training_cases(north):
    cohorts = Cohorts(config_for({"north": north.assign(split=["train"] * 32 + ["test"] * 8)}))
    assert cohorts.cases["cohort"].value_counts().to_dict() == {
        "train": 24,
        "validation": 8,
        "test": 8,
    }


def test_criteria_apply_before_files_are_checked(north):
    north["Type"] = ["Doppler", "Elasto", *["b-mode "] * 38]
    north.loc[:1, "image"] = "absent.png"
    config = config_for(
        {"north": north}, {"where": {"Type": ["B-mode", "elasto"]}}, where={"type": "B-mode"}
    )
    cohorts = Cohorts(config)
    assert cohorts.audit["inclusion_criteria"]
    assert cohorts.reason == {
        "n0": "inclusion criteria not met: `Type` is 'Doppler' [absent.png]",
        "n1": "inclusion criteria not met: `type` is 'Elasto' [absent.png]",
    }


def test_bad_images_stop_the_run_together_unless_excluded(north):
    Path("n/0.png").unlink()
    Path("n/1.png").write_bytes(Path("n/1.png").read_bytes()[:300])
    with pytest.raises(UserError, match=r"n/0.png does not exist\n.*n/1.png cannot be read"):
        Cohorts(config_for({"north": north}))
    assert set(Cohorts(config_for({"north": north}, {"bad_images": "exclude"})).reason) == {
        "n0",
        "n1",
    }


def test_class_folders_need_no_sheet(north):
    for row in north.itertuples():
        save(picture(row.Index), f"set/{row.diagnosis}/scan ({row.Index}).png")
        save(picture(0) > 150, f"set/{row.diagnosis}/scan ({row.Index})_mask.png")
    cohorts = Cohorts(
        config_for({"north": north}, crop="lesion") | {"hospitals": {"north": {"folder": "set"}}}
    )
    assert cohorts.cases["label"].value_counts().tolist() == [20, 20]
    assert "by image" in cohorts.audit["warnings"][0]


def test_views_join_by_case_from_either_layout_and_never_across_sides(north):
    long = north.assign(
        patient_id=[f"p{k // 2}" for k in range(40)], view=["MLO", "CC"] * 20, side="L"
    )
    long["diagnosis"] = [CLASSES[k // 2 % 2] for k in range(40)]
    long.loc[1, "side"] = "R"
    by_row = Cohorts(config_for({"north": long}, views=["MLO", "CC"]))
    assert [reason.split(" [")[0] for reason in by_row.exclusions["reason"]] == [
        "case lacks a view: CC",
        "case lacks a view: MLO",
    ]
    wide = long.pivot(
        index=["patient_id", "side", "diagnosis"], columns="view", values="image"
    ).reset_index()
    options = {"views": {"MLO": {"image": "MLO"}, "CC": {"image": "CC"}}}
    by_column = Cohorts(config_for({"north": wide}, options, views=["MLO", "CC"]))
    assert by_column.members[["image", "view", "cohort"]].equals(
        by_row.members[["image", "view", "cohort"]]
    )


def test_a_study_can_share_anothers_cases_and_split(north):
    north["grade"] = ["1", "1", "2", "2"] * 10
    north.loc[0, "diagnosis"] = "normal"
    config = config_for({"north": north}, split={"test": 0.2})
    config["studies"]["other"] = {
        "target": {"column": "grade", "classes": [1, 2]},
        "split": {"like": "study"},
    }
    assert Cohorts(config).cohort == Cohorts(config, "other").cohort


def test_a_held_out_device_takes_its_patients_with_it(north):
    north["device"] = ["old"] * 32 + ["New"] * 8
    north.loc[32, "patient_id"] = "n0"
    cohorts = Cohorts(
        config_for(
            {"north": north}, external=[{"name": "new", "hospital": "north", "device": "new"}]
        )
    )
    assert {p for p, cohort in cohorts.cohort.items() if cohort == "new"} == {
        "n0",
        *north["patient_id"][33:],
    }
    assert len(cohorts.members) == 40


def test_ids_belong_to_their_hospital_unless_declared_shared(north):
    south = hospital("s", 8, 100)
    south.loc[0, "patient_id"] = "n0"
    assert not Cohorts(config_for({"north": north, "south": south})).reason
    shared = Cohorts(config_for({"north": north, "south": south}, {"shared_ids": "region"}))
    assert shared.reason["n0"].startswith("patient is in another cohort")


def test_read_patients_go_to_test(north):
    north[:6].assign(reader="A", call="benign").to_csv("reads.csv")
    readers = {"sheet": "reads.csv", "hospital": "north"}
    cohorts = Cohorts(config_for({"north": north}, readers=readers))
    assert {p for p, cohort in cohorts.cohort.items() if cohort == "test"} == set(
        north["patient_id"][:6]
    )
    with pytest.raises(UserError, match="patient n0 is in train"):
        Cohorts(config_for({"north": north.assign(split="train")}, readers=readers))


def test_a_frozen_split_moves_no_one_as_patients_are_added():
    sheet = hospital("n", 60)
    before = Cohorts(config_for({"north": sheet[:30]}))
    shutil.copy(before.folder / "cohorts.parquet", "frozen.parquet")
    more, most = (
        Cohorts(config_for({"north": sheet[:n]}, split={"frozen": "frozen.parquet"}))
        for n in (45, 60)
    )
    assert before.cohort.items() < more.cohort.items() < most.cohort.items()


def test_a_device_that_predicts_the_label_is_warned_of(north):
    assert not Cohorts(config_for({"north": north.assign(device=["a", "a", "b", "b"] * 10)})).audit[
        "warnings"
    ]
    cohorts = Cohorts(config_for({"north": north.assign(device=["a", "b"] * 20)}))
    # Chi-square is 40 here. Yates's correction would give V 0.95 and p = 2e-09.
    assert (
        "device alone predicts the label (Cramér's V 1.00, p = 3e-10)"
        in cohorts.audit["warnings"][0]
    )
    assert cohorts.audit["equipment"][1] == {
        "hospital": "north",
        "device": "b",
        "benign": 0,
        "malignant": 20,
        "cases": 20,
    }


def test_the_subtype_is_derived_from_a_joined_pathology_sheet(north):
    markers = {"ER": ["+", "-"] * 20, "PR": "-", "HER2": ["2+", *["0"] * 39], "Ki-67": "5%"}
    pathology = pd.DataFrame({"MRN": [*north["patient_id"][:39], "stranger"], **markers})
    pathology.to_excel("pathology.xlsx", index=False)
    options = {"join": [{"sheet": "pathology.xlsx", "columns": {"patient_id": "MRN"}}]}
    target = {"column": "subtype", "classes": ["Luminal A", "Triple-negative"]}
    cohorts = Cohorts(config_for({"north": north}, options, target=target))
    assert cohorts.cases["label"].value_counts().tolist() == [19, 19]
    reasons = {patient: reason.partition(":")[0] for patient, reason in cohorts.reason.items()}
    assert reasons == {
        "n0": "subtype undecided",
        "n39": "subtype undecided",
        "stranger": "row has no file",
    }


def test_statistics_come_from_each_modalitys_training_images_alone(north):
    sheet = north.assign(patient_id=[f"p{k // 2}" for k in range(40)], view=["US", "CC"] * 20)
    sheet["diagnosis"] = [CLASSES[k // 2 % 2] for k in range(40)]
    config = config_for({"north": sheet}, views=["CC", "US"])
    for k, image in enumerate(
        Cohorts(copy.deepcopy(config)).members.query("cohort == 'validation'")["image"]
    ):
        save((picture(900 + k) * 3.0 - 220).clip(0, 255).astype(np.uint8), image)
    cohorts = Cohorts(config)
    members, statistics = (
        cohorts.folder / "parts/development/members.parquet",
        Path("statistics.json"),
    )
    compute_statistics(members, cohorts.decoded, statistics)
    pixels = DecodedImages(cohorts.decoded).read(cohorts.members) / WHITE
    for view, modality in [("US", "US"), ("CC", "MG")]:
        of_view = (cohorts.members["view"] == view).to_numpy()
        train = pixels[of_view & (cohorts.members["cohort"] == "train")]
        expected = {
            "images": 15,
            "min": train.min(),
            "max": train.max(),
            "mean": train.mean(),
            "std": train.std(),
        }
        assert read_json(statistics)[modality] == pytest.approx(expected)
        for method, scaled in [
            ("zscore", (pixels - train.mean()) / train.std()),
            ("minmax", ((pixels - train.min()) / np.ptp(train)).clip(0, 1)),
        ]:
            build_cache(method, members, cohorts.decoded, statistics, Path("cache.npy"))
            np.testing.assert_allclose(
                np.load("cache.npy")[of_view], scaled[of_view], rtol=1e-3, atol=1e-4
            )
