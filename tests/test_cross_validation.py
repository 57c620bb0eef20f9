from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from lesionflow.config.root import load
from lesionflow.errors import UserError
from lesionflow.evaluation.contenders import out_of_fold
from lesionflow.pipeline.plan import Plan
from lesionflow.pipeline.survey import last_survey, take_survey
from support import (
    CLASSES,
    TINY_MODEL,
    Cohorts,
    config_for,
    hospital,
    picture,
    snakemake,
    write_dicom,
)

BY_DEVICE = {"hold_out": "device"}


def test_folds_score_each_patient_once_and_tune_on_others():
    north = hospital("n", 40)
    config = config_for({"north": north}, cross_validation={"folds": 4})
    folds = [Cohorts(config, f"study.fold{k}") for k in (1, 2, 3, 4)]
    scored = [p for fold in folds for p, cohort in fold.cohort.items() if cohort == "test"]
    assert sorted(scored) == sorted(north["patient_id"])
    for fold in folds:
        benign = fold.cases.query("label == 'benign'")["cohort"].value_counts()
        assert benign["test"] == 5 and benign["validation"]


def test_each_hospital_or_device_can_be_held_out_in_turn():
    north = hospital("n", 40)
    sheets = {
        "north": north.assign(device=["a"] * 20 + ["b"] * 20),
        "south": hospital("s", 20, 100),
    }
    config = config_for(
        sheets,
        development=["north", "south"],
        external=[],
        cross_validation={"hold_out": "hospital"},
    )
    assert set(Cohorts(config, "study.fold2").cases.query("cohort == 'held-out'")["hospital"]) == {
        "south"
    }
    config = config_for(sheets, cross_validation={"hold_out": ["a", "b"]})
    assert set(Cohorts(config, "study.fold2").members.query("cohort == 'held-out'")["device"]) == {
        "b"
    }


def held_out_devices(raw, survey=take_survey):
    config = load(raw)
    studies = Plan(config, survey(config)).studies
    return [study.external[-1].device for name, study in studies.items() if name != "study"]


def test_devices_come_from_the_sheet_less_sealed_and_unknown_ones():
    devices = ["Beta"] * 12 + ["alpha"] * 8 + ["Alpha "] * 4 + ["sealed"] * 6 + [""] * 2
    raw = config_for(
        {"north": hospital("n", 32).assign(device=devices)},
        external=[{"name": "apart", "hospital": "north", "device": "sealed"}],
        cross_validation=BY_DEVICE,
    )
    assert held_out_devices(raw) == ["Beta", "alpha"]
    assert held_out_devices(raw) == ["Beta", "alpha"]  # from the saved survey
    assert held_out_devices(raw, lambda _: last_survey()) == ["Beta", "alpha"]  # in a cluster job


def test_devices_come_from_dicom_headers_and_follow_the_export():
    def export(count):
        for k in range(count):
            write_dicom(f"export/{k}", picture(k), PatientID=str(k), Manufacturer="ABC"[k // 8])
        sheet = pd.DataFrame({"patient_id": range(24), "diagnosis": CLASSES * 12})
        return config_for({"north": sheet}, {"folder": "export"}, cross_validation=BY_DEVICE)

    with pytest.raises(UserError, match=r"two or more devices, and north has \['A'\]"):
        held_out_devices(export(8))
    assert held_out_devices(export(16)) == ["A", "B"]
    assert held_out_devices(export(24)) == ["A", "B", "C"]


def test_pooled_cases_name_what_was_held_out_unless_it_is_rare():
    sheet = hospital("n", 12).assign(device=["common"] * 8 + ["rare"] * 4)
    cases = sheet.assign(hospital="north", case_id="", label=sheet["diagnosis"], unit=sheet.index)
    run = {"model": TINY_MODEL, "seed": 1}
    for device, rows in cases.groupby("device"):
        Path(device).mkdir()
        scores = rows.assign(**run, cohort="held-out", p_benign=0.5, p_malignant=0.5)
        scores.to_parquet(f"{device}/predictions.parquet")
        pd.DataFrame([run | {"selected": True}]).to_csv(f"{device}/selection.csv")
    config = load(config_for({"north": sheet}, cross_validation={"hold_out": ["common", "rare"]}))
    [model] = out_of_fold([Path("common"), Path("rare")], cases, config.studies["study"])
    assert model.chosen.cases["fold"].value_counts().to_dict() == {"common": 8, "other (pooled)": 4}


def test_cross_validation_pools_folds_and_studies_are_compared(tmp_path):
    config = config_for(
        {"north": hospital("n", 32)}, cross_validation={"folds": 2}, compare_with=["other"]
    )
    config["studies"]["other"] = config["studies"]["study"] | {
        "recipe": "robust",
        "cross_validation": None,
        "compare_with": [],
    }
    snakemake(
        tmp_path, config, "results/studies/study/report.html", "results/studies/other/report.html"
    )
    folds = [pd.read_parquet(f"results/studies/study.fold{k}/predictions.parquet") for k in (1, 2)]
    pooled = pd.concat(folds).query("cohort == 'test'")
    row = (
        pd.read_csv("results/studies/study/metrics.csv")
        .query("cohort == 'cross-validation'")
        .iloc[0]
    )
    assert (row["n"], row["value"]) == (
        32,
        pytest.approx(roc_auc_score(pooled["label"] == "malignant", pooled["p_malignant"])),
    )
    assert f"other/{TINY_MODEL}" in Path("results/studies/study/report.html").read_text()
    assert (
        '"lead">There is no independent estimate'
        in Path("results/studies/other/report.html").read_text()
    )
    assert Cohorts(config).cohort == Cohorts(config, "other").cohort
