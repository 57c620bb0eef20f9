"""From fabricated predictions to the report, through `tune` and `evaluate`."""

import contextlib
import time
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.special import expit, logit

from lesionflow.config.jobs import Description, Eligibility, Tuning
from lesionflow.config.root import load
from lesionflow.evaluation.predictions import clinical_rows
from lesionflow.evaluation.selection import select_runs
from lesionflow.evaluation.study import evaluate_study
from lesionflow.evaluation.tuning import tune_models
from lesionflow.files import read_json, write_json
from lesionflow.report.export import export_models
from lesionflow.report.workbook import write_workbook
from lesionflow.sources import Sources
from support import CLASSES, TINY_MODEL, Cohorts, config_for, hospital, training

OTHER_MODEL = "timm:test_efficientnet"
# The risks given to benign and to malignant cases. Each cohort has its own best threshold.
RISKS = {"validation": (0.6, 0.8), "test": (0.2, 0.4), "south": (0.1, 0.3)}


def fabricate_run(folder, cases, model, seed):
    cases = cases[cases["cohort"] != "train"].assign(model=model, seed=seed)
    risk = np.array([RISKS[c.cohort][c.label == "malignant"] for c in cases.itertuples()])
    predictions = cases.assign(p_benign=1 - risk, p_malignant=risk)
    epoch = {f"{part}_{key}": 0.5 for part in ("train", "validation") for key in ("loss", "auc")}
    settings = {"views": ["US"], "classes": ["benign", "malignant"], "training": training()}
    record = {
        "settings": settings | {"model": model, "seed": seed},
        "score": 0.9 if model == OTHER_MODEL else 0.8,
        "history": [epoch | {"epoch": 1, "train_f1": 0.5, "validation_f1": 0.5}],
        "versions": dict.fromkeys(["torch", "timm", "lesionflow"], "1"),
        "statistics": {},
        **dict.fromkeys(["epoch", "first_kept_epoch"], 1),
        **dict.fromkeys(["weights", "hardware", "precision"], "fabricated"),
    }
    write_json(folder / "run.json", record)
    (folder / "weights.safetensors").write_text(f"{model} {seed}")
    return predictions


def tune(study, predictions):
    predictions.to_parquet("scores.parquet")
    scores, tuning = [Path("scores.parquet")], Path("tuning.json")
    tune_models(study.tuning, Sources(), study.rows, scores, study.selection, tuning)
    return read_json(tuning)


def evaluate(study, fitted):
    write_json(Path("tuning.json"), fitted)
    study.predictions.to_parquet("predictions.parquet")
    given = [study.cases, study.selection, Path("predictions.parquet"), Path("tuning.json")]
    written = [Path("metrics.csv"), Path("evaluation.json")]
    evaluate_study(study.description, Sources(), *given, study.runs, [], [], [], [], [], *written)
    return read_json(written[1])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    with contextlib.chdir(folder):
        sheets = {"north": hospital("n", 24), "south": hospital("s", 8, first_seed=100)}
        # The shape gives the class away, and south spells it otherwise and has it the wrong way.
        sheets["north"]["shape"] = ["Oval", "Not oval"] * 12
        sheets["south"]["shape"] = ["not_oval", "OVAL"] * 4
        raw = config_for(
            sheets,
            models=[TINY_MODEL, OTHER_MODEL],
            seeds=[1, 2],
            split={"test": 0.25, "validation": 0.34},
            covariates=["shape"],
            evaluation={"youden": True, "resamples": 100},
        )
        raw["hospitals"] = {name: {"sheet": str(folder / f"{name}.csv")} for name in sheets}
        cohorts, config = Cohorts(raw), load(raw)
        runs = {folder / f"{m}{s}": (m, s) for m in (TINY_MODEL, OTHER_MODEL) for s in (1, 2)}
        study = SimpleNamespace(
            tuning=Tuning.of(config, config.studies["study"]),
            description=Description.of(config, "study", config.studies["study"]),
            development=Eligibility.of(config, config.studies["study"], ["north"]),
            rows=folder / cohorts.folder / "parts/development/rows.parquet",
            cases=folder / cohorts.folder / "private/cases.parquet",
            predictions=pd.concat(fabricate_run(f, cohorts.cases, *run) for f, run in runs.items()),
            runs=[run / "run.json" for run in runs],
            selection=folder / "selection.csv",
            evaluation=folder / "evaluation.json",
        )
        select_runs(study.runs, study.selection)
        study.fitted = tune(study, study.predictions)
        study.results = evaluate(study, study.fitted)
    return study


def values(results, table, **wanted):
    rows = [row for row in results["tables"][table] if wanted.items() <= row.items()]
    return {row["metric"]: row["value"] for row in rows}


def test_tuning_is_told_of_no_external_hospital(study):
    assert "north.csv" in study.tuning.model_dump_json()
    assert "south" not in study.tuning.model_dump_json()


def test_thresholds_and_temperature_are_those_of_validation(study):
    # Half the cases are of each class, so the likelihood is that of one case of each.
    temperatures = np.linspace(0.1, 10, 99_001)
    benign, malignant = expit(logit(RISKS["validation"])[:, None] / temperatures)
    best = temperatures[np.argmax((1 - benign) * malignant)]
    assert study.results["headline"] == OTHER_MODEL
    for model in (TINY_MODEL, f"{OTHER_MODEL} ensemble"):
        tuned = study.results["tuned"][model]
        assert tuned["thresholds"] == pytest.approx({"default": 0.5, "youden": 0.7})
        assert tuned["temperature"] == pytest.approx(best, abs=1e-3)


def test_nothing_fitted_depends_on_test_or_external_scores(study):
    assert tune(study, study.predictions.query("cohort == 'validation'")) == study.fitted


@pytest.mark.parametrize(("cohort", "sensitivity"), [("validation", 1), ("test", 0), ("south", 0)])
def test_every_cohort_gets_validations_threshold_and_temperature(study, cohort, sensitivity):
    own = {"model": TINY_MODEL, "cohort": cohort}
    youden = values(study.results, "metrics", operating_point="youden", **own)
    assert (youden["sensitivity"], youden["specificity"]) == (sensitivity, 1)
    risks = expit(logit(RISKS[cohort]) / study.fitted["tuned"][TINY_MODEL]["temperature"])
    scaled = values(study.results, "calibration", scores="temperature-scaled", **own)
    assert scaled["brier"] == pytest.approx(np.mean((risks - [0, 1]) ** 2))


def test_evaluate_applies_what_it_is_given(study):
    given = {"thresholds": {"default": 0.5, "youden": 0.05}, "temperature": 1}
    tuned = study.fitted["tuned"] | {TINY_MODEL: given}
    results = evaluate(study, study.fitted | {"headline": TINY_MODEL, "tuned": tuned})
    own = {"model": TINY_MODEL, "cohort": "south"}
    youden = values(results, "metrics", operating_point="youden", **own)
    assert (results["headline"], youden["sensitivity"], youden["specificity"]) == (TINY_MODEL, 1, 0)
    scaled = values(results, "calibration", scores="temperature-scaled", **own)
    assert scaled["brier"] == pytest.approx((0.1**2 + 0.7**2) / 2)


def test_the_clinical_model_meets_another_hospital_unchanged(study):
    areas = [
        values(study.results, "derived_metrics", model="clinical only", cohort=cohort)["auc"]
        for cohort in ("test", "south")
    ]
    assert areas == [1, 0]


def test_added_value_is_tested_where_neither_clinical_model_was_fitted(study):
    rows = study.results["clinical"]["added_value"]
    assert [row["cohort"] for row in rows] == ["south", "test"]
    for row in rows:
        combined, alone = (
            values(study.results, "derived_metrics", model=model, cohort=row["cohort"])["auc"]
            for model in ("clinical + image", "clinical only")
        )
        assert (row["first"], row["difference"]) == ("clinical + image", combined - alone)


def test_clinical_predictions_follow_from_the_published_terms_and_change_no_result(study):
    write_json(Path("tuning.json"), study.fitted)
    rows = clinical_rows(
        study.predictions, CLASSES, study.selection, Path("tuning.json"), study.cases
    )
    terms = [term["coefficient"] for term in study.results["clinical"]["terms"]]
    assert [term["level"] for term in study.results["clinical"]["terms"][:3]] == [
        "",
        "Not oval",
        "Oval",
    ]
    # South's malignant cases are oval.
    alone = terms[0] + terms[2]
    combined = np.dot(terms[3:], [1, alone, logit(RISKS["south"][1])])
    risks = rows.query("cohort == 'south' and label == 'malignant'")["p_malignant"]
    assert list(risks) == pytest.approx(expit([alone] * 4 + [combined] * 4))
    both = SimpleNamespace(**vars(study) | {"predictions": pd.concat([study.predictions, rows])})
    assert str(evaluate(both, study.fitted)) == str(study.results)


def test_tied_seeds_are_recorded_beside_the_auc_of_the_tables(study):
    first, second = study.results["runs"][:2]
    assert (first["selected"], first["tied_with"], second["tied_with"]) == (True, [2], [1])
    assert (first["history"][0]["validation_auc"], first["validation_auc"]) == (0.5, 1)
    assert study.results["headline_tied_with"] == []


def test_the_headline_model_is_compared_with_no_other_models_ensemble(study):
    assert {(row["first"], row["second"]) for row in study.results["tables"]["comparisons"]} == {
        (OTHER_MODEL, other)
        for other in (TINY_MODEL, f"{OTHER_MODEL} ensemble", "clinical only", "clinical + image")
    }


def test_exported_weights_are_a_copy_of_the_runs(study):
    files = [study.rows, study.cases, study.evaluation.with_name("tuning.json"), study.evaluation]
    export_models(
        study.description,
        study.development,
        Sources(),
        {},
        None,
        *files,
        study.runs,
        Path("models"),
    )
    exported = Path("models", TINY_MODEL, "weights.safetensors")
    trained = study.runs[0].with_name("weights.safetensors")
    assert exported.read_bytes() == trained.read_bytes() and not exported.samefile(trained)
    assert read_json(exported.with_name("model.json"))["thresholds"]["youden"] == pytest.approx(0.7)


def test_a_workbook_does_not_record_when_it_was_written(monkeypatch):
    tables, later = {"metrics": [{"model": "=1+1", "value": 0.1}]}, time.localtime(2e9)
    write_workbook(Path("first.xlsx"), tables)
    monkeypatch.setattr(time, "localtime", lambda *_: later)
    write_workbook(Path("second.xlsx"), tables)
    assert Path("first.xlsx").read_bytes() == Path("second.xlsx").read_bytes()
    assert b"dcterms:" not in ZipFile("first.xlsx").read("docProps/core.xml")
    sheet = openpyxl.load_workbook("first.xlsx")["metrics"]
    assert list(sheet.values) == [("model", "value"), ("=1+1", 0.1)]
