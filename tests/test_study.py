"""The outputs of a finished study."""

import base64
import re
import stat
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from conftest import HOSTILE, PLANTED
from lesionflow import cli
from lesionflow.files import read_json
from support import TINY_MODEL

CASE = ["hospital", "patient_id", "case_id"]


def test_outputs_follow_the_interface(finished):
    study = finished.study
    index = pd.read_parquet(finished.folder / "results/hospitals/north/index.parquet")
    assert {"patient_id", "image", "device", "width", "content_hash", "diagnosis", "age"} <= set(
        index
    )
    assert "unused" not in index
    assert list(pd.read_parquet(study / "cohorts.parquet")) == [*CASE, "label", "cohort"]
    assert list(pd.read_csv(study / "exclusions.csv")) == [*CASE, "reason"]
    assert list(pd.read_csv(study / "selection.csv")) == [
        "model",
        "seed",
        "epoch",
        "score",
        "selected",
    ]
    assert len(pd.read_csv(study / f"runs/{TINY_MODEL}/seed2/history.csv")) == 3
    predictions = pd.read_parquet(study / "predictions.parquet")
    assert list(predictions) == [
        "model",
        "seed",
        "cohort",
        *CASE,
        "label",
        "p_benign",
        "p_malignant",
    ]
    # Six runs, and two clinical models.
    assert predictions["cohort"].value_counts().to_dict() == {"south": 8 * 23, "validation": 8 * 12}
    assert stat.S_IMODE((finished.folder / "results").stat().st_mode) == 0o700


def test_metrics_are_those_of_the_median_runs_predictions(finished):
    predictions = pd.read_parquet(finished.study / "predictions.parquet")
    metrics = pd.read_csv(finished.study / "metrics.csv").query("subgroup == 'all'")
    for model, runs in pd.read_csv(finished.study / "selection.csv").groupby("model"):
        [chosen] = runs[runs["selected"]].itertuples()
        assert runs["score"].nunique() == 3  # or another seed would pass too
        assert chosen.score == runs["score"].median()
        own = predictions[(predictions["model"] == model) & (predictions["seed"] == chosen.seed)]
        for (cohort, _), rows in metrics[metrics["model"] == model].groupby(
            ["cohort", "operating_point"]
        ):
            cases, values = own[own["cohort"] == cohort], rows.set_index("metric")["value"]
            truth, risk = cases["label"] == "malignant", cases["p_malignant"]
            assert values["auc"] == pytest.approx(roc_auc_score(truth, risk))
            assert values["sensitivity"] == pytest.approx(
                recall_score(truth, risk >= rows["threshold"].iloc[0])
            )
            assert cohort != "validation" or values["auc"] == pytest.approx(chosen.score)
    assert metrics.groupby(["model", "operating_point"])["threshold"].nunique().tolist() == [1] * 6


def searchable(path):
    if path.suffix == ".docx":
        with ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    if path.suffix == ".xlsx":
        return str([list(sheet.values) for sheet in openpyxl.load_workbook(path)]).encode()
    contents = path.read_bytes()
    return contents + b"".join(map(base64.b64decode, re.findall(rb'base64,([^"]+)', contents)))


def test_nothing_shared_names_a_patient_or_a_path(finished):
    study, results = finished.study, finished.folder / "results"
    shared = [
        study / name
        for name in (
            "report.html",
            "manuscript.docx",
            "tables.xlsx",
            "metrics.csv",
            "equipment.csv",
            "evaluation.json",
            "audit.json",
        )
    ]
    for pattern in ("studies/study/figures/*", "studies/study/models/*/*", "mlartifacts/**/*"):
        found = list(results.glob(pattern))
        assert len(found) > 5
        shared += found
    for path in filter(Path.is_file, shared):
        contents = searchable(path)
        assert PLANTED.encode() not in contents, path
        assert str(finished.folder).encode() not in contents, path
        assert b"image/jpeg" not in contents, path
    assert PLANTED.encode() not in searchable(results / "mlflow.db")
    for page in ("check.html", "gradcam.html"):
        assert PLANTED.encode() in searchable(study / "private" / page)


def test_text_from_a_sheet_stays_text(finished):
    for page in ("report.html", "private/check.html"):
        html = (finished.study / page).read_text()
        assert "<script>" not in html
        assert "=1+1&lt;script&gt;" in html
    cells = [
        c
        for row in openpyxl.load_workbook(finished.study / "tables.xlsx")["equipment"]
        for c in row
    ]
    assert {cell.data_type for cell in cells if cell.value == HOSTILE} == {"s"}
    assert f",'{HOSTILE}," in (finished.study / "equipment.csv").read_text()


def test_the_report_opens_with_the_headline_models_external_result(finished):
    html = (finished.study / "report.html").read_text()
    chosen = pd.read_csv(finished.study / "selection.csv").query("selected")
    best = chosen.loc[chosen["score"].idxmax(), "model"]
    metrics = pd.read_csv(finished.study / "metrics.csv").query(
        "cohort == 'south' and metric == 'auc'"
    )
    value = metrics[metrics["model"] == best]["value"].iloc[0]
    [lead] = re.findall('"lead">(.*)</p>', html)
    assert f"South (23 cases), {best.removeprefix('timm:')} had an AUC of {value:.3f} (" in lead
    for expected in (
        "tuning set",
        "Clinical + image",
        "ensemble",
        "other (pooled)",
        "Fleiss",
        "3 epochs in batches of 4",
    ):
        assert expected in html
    assert not re.search(r"\bnan\b|\bNone\b|(src|href)=\"http", re.sub(r'base64,[^"]+', "", html))


@pytest.mark.parametrize("kind", ["sheet", "folder", "image"])
def test_predict_matches_the_pipeline(finished, kind):
    model, sheet = (
        finished.study / "models" / TINY_MODEL,
        pd.read_csv(finished.folder / "south.csv"),
    )
    seed = read_json(model / "model.json")["seed"]
    expected = pd.read_parquet(finished.study / "predictions.parquet").query(
        f"model == @TINY_MODEL and seed == {seed}"
    )
    source = {"sheet": "south.csv", "folder": f"{PLANTED}_south", "image": f"{PLANTED}.dcm"}[kind]
    assert (
        cli.main(["predict", str(model), str(finished.folder / source), "--output", "scores.csv"])
        == 0
    )
    scores = pd.read_csv("scores.csv")
    if kind != "sheet":
        single = sheet.drop_duplicates("patient_id", keep=False)
        owners = dict(
            zip(single["image"].map(lambda p: Path(p).name), single["patient_id"], strict=True)
        )
        scores["patient_id"] = scores["patient_id"].map(lambda p: owners.get(Path(p).name))
    both = scores.merge(expected, on="patient_id")
    assert len(both) == {"sheet": 23, "folder": 21, "image": 1}[kind]
    np.testing.assert_allclose(both["p_malignant_x"], both["p_malignant_y"], atol=1e-5)
