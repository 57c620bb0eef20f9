from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from lesionflow.errors import UserError
from lesionflow.pipeline.plan import Plan
from lesionflow.pipeline.snapshot import Snapshot
from support import (
    CLASSES,
    Cohorts,
    changed,
    config_for,
    hospital,
    in_process,
    picture,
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


def held_out_devices(raw):
    """As the call finds them, and as its cluster jobs do."""
    snapshot = Snapshot.take(changed(raw, models=["resnet50"]))
    snapshot.write()
    studies = Plan(snapshot).studies
    assert Plan(Snapshot.open(snapshot.name)).studies == studies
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


@pytest.mark.slow
def test_cross_validation_pools_folds_and_studies_are_compared():
    config = config_for(
        {"north": hospital("n", 32)}, cross_validation={"folds": 2}, compare_with=["other"]
    )
    config["studies"]["other"] = config["studies"]["study"] | {
        "recipe": "robust",
        "cross_validation": None,
        "compare_with": [],
    }
    in_process(config)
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
    assert "resnet of the study other" in Path("results/studies/study/report.html").read_text()
    assert (
        '"lead">There is no independent estimate'
        in Path("results/studies/other/report.html").read_text()
    )
    kept = Path("results/studies/study/versions/1/folds/study.fold2/predictions.parquet")
    assert pd.read_parquet(kept).equals(folds[1])
    assert Cohorts(config).cohort == Cohorts(config, "other").cohort
