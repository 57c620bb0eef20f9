"""A finished result is never lost, unless the user deletes it."""

import re
import tarfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import yaml

from lesionflow import cli
from lesionflow.archive import kept_versions
from lesionflow.files import read_json
from lesionflow.tracking.store import local_uri
from lesionflow.tracking.sync import sync
from support import (
    ROOT,
    STUDY,
    TINY_MODEL,
    WEIGHTS,
    artifact,
    changed,
    contents,
    hospital,
    in_process,
    mlflow_models,
    mlflow_runs,
    planned,
    run,
    snakemake,
    started,
)

VERSIONS = STUDY / "versions"
EXPORTED = f"models/{TINY_MODEL}/weights.safetensors"
PROMISED = ["config.yaml", "report.html", "metrics.csv", "cohorts.parquet", "predictions.parquet"]


def listing(capsys, *arguments):
    capsys.readouterr()
    assert cli.main(["versions", *arguments]) == 0
    return capsys.readouterr().out


def test_more_external_patients_make_a_new_version_beside_the_submitted_one(config, capsys):
    first, report = contents(VERSIONS / "1"), (STUDY / "report.html").read_bytes()
    assert {*PROMISED, EXPORTED} <= set(first)
    assert yaml.safe_load((VERSIONS / "1/config.yaml").read_text()) == config
    (STUDY / "metrics.csv").write_text("saved over in a spreadsheet")
    pd.concat([pd.read_csv("south.csv"), hospital("new", 20, 200)]).to_csv("south.csv", index=False)

    jobs = in_process(config)
    assert "train" not in jobs and jobs["predict"] == 1
    assert contents(VERSIONS / "1") == first
    assert (VERSIONS / "2/report.html").read_bytes() == (STUDY / "report.html").read_bytes()
    runs = mlflow_runs()
    submitted = runs[f"{TINY_MODEL} (version 1, superseded)"]
    assert artifact(submitted, "report.html").read_bytes() == report
    assert artifact(runs[TINY_MODEL], "report.html").read_bytes() != report
    for name in (EXPORTED, "selection.csv", "figures/training.png"):
        assert (VERSIONS / "1" / name).samefile(VERSIONS / "2" / name)
    logged = artifact(runs[f"seed 1 {TINY_MODEL}"], "model/data/weights.safetensors")
    [stored] = STUDY.glob("store/finished/*/weights.safetensors")
    assert logged.samefile(stored)
    listed = list(Path("results/mlartifacts/study/models").rglob("*.safetensors"))
    assert [weights.samefile(stored) for weights in listed] == [True, True]

    second = kept_versions(STUDY)[1]
    assert second["times_scored"] == {"south": 1}
    for fact in (second["fingerprints"]["data"], second["fingerprints"]["weights"]):
        assert fact in (STUDY / "report.html").read_text()
    assert re.search(
        r"1 .* on south, 8 cases\n +2 .* on south, 28 cases\n"
        r" +changed: data \(cases of external.south\); numbers\n",
        listing(capsys),
    )


def test_a_patient_who_withdraws_can_be_purged_as_the_manual_says(config, tmp_path, capsys):
    old_weights = read_json(WEIGHTS.with_name("run.json"))["weights"]
    pd.read_csv("north.csv").query("patient_id != 'n13'").to_csv("north.csv", index=False)
    pd.read_csv("south.csv").query("patient_id != 's7'").to_csv("south.csv", index=False)
    in_process(config)
    assert re.search(r"1 .* deleted\n +2 ", listing(capsys, "study", "--delete", "1"))
    manual = (ROOT / "docs/versions.md").read_text()
    run("bash", "-c", re.search(r"^rm -r.*$", manual, re.MULTILINE)[0])

    assert old_weights not in contents("results").values()
    for path in filter(Path.is_file, Path("results").rglob("*")):
        if path.suffix == ".parquet":
            assert not {"n13", "s7"} & set(pd.read_parquet(path).astype(str).to_numpy().flat), path
        elif path.suffix in (".json", ".csv", ".log", ".yaml"):
            assert not re.search(r"\b(n13|s7)\b|n/13\.png", path.read_text()), path
    # The cohort was scored all the same.
    assert kept_versions(STUDY)[0]["times_scored"] == {"south": 2}
    assert not {"train", "predict"} & set(started(snakemake(tmp_path, config)))
    assert [version["number"] for version in kept_versions(STUDY)] == [2]
    assert set(mlflow_runs()) == {TINY_MODEL, f"seed 1 {TINY_MODEL}"}


def test_deleting_a_version_spares_the_runs_that_another_uses(config, tmp_path, capsys):
    in_process(config := changed(config, evaluation={"threshold": 0.4}))
    assert "changed: settings (evaluation.threshold); numbers" in listing(capsys)
    first = mlflow_runs()[f"{TINY_MODEL} (version 1, superseded)"]
    listing(capsys, "study", "--delete", "1")
    assert not (VERSIONS / "1").exists() and not contents(artifact(first, ""))
    assert set(mlflow_runs()) == {TINY_MODEL, f"seed 1 {TINY_MODEL}"}
    assert not {"train", "predict"} & set(planned(tmp_path, config, "--forcerun", "gather"))
    assert list(mlflow_models()) == ["v2-timm_test_resnet"]

    # A model that was deleted in the UI still has its files.
    mlflow.MlflowClient(local_uri()).delete_logged_model(
        mlflow_models()["v2-timm_test_resnet"].model_id
    )
    listing(capsys, "study", "--delete", "2")
    assert not list(Path("results").rglob("*.safetensors")) and not mlflow_runs()
    assert planned(tmp_path, config)["train"] == 1


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["other"], "No study called 'other'"),
        (["../studies/study", "--delete", "1"], "No study called"),
        (["study", "--delete", "7"], "no version 7. It has [1]"),
        (["--delete", "1"], "Name the study"),
    ],
)
def test_a_wrong_request_deletes_nothing(config, capsys, arguments, expected):
    assert cli.main(["versions", *arguments]) == 1
    assert expected in capsys.readouterr().err
    assert len(kept_versions(STUDY)) == 1


def pyfunc_scores(run_id):
    mlflow.set_tracking_uri(local_uri())
    model = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
    return model.predict(pd.read_csv("south.csv")[["patient_id", "image"]])


@pytest.mark.slow
def test_a_folder_from_the_first_release_becomes_version_1(tmp_path, capsys):
    with tarfile.open(ROOT / "tests/data/results-format1.tar.xz") as archive:
        archive.extractall(filter="data")
    config, before = yaml.safe_load(Path("config.yaml").read_text()), contents(STUDY)
    sync()
    old = mlflow_runs()
    assert [r.data.tags["superseded"] for r in old.values()] == ["false"] * 3

    config = changed(config, seeds=[1], training={"epochs": 2})
    assert planned(tmp_path, config)["train"] == 1
    assert contents(STUDY) == before
    snakemake(tmp_path, config)

    kept = contents(VERSIONS / "1")
    working = re.compile(r"^(parts|cache)/|progress.json|snakemake_timestamp")
    assert {f: h for f, h in before.items() if not working.search(f)}.items() <= kept.items()
    recorded = yaml.safe_load((VERSIONS / "1/config.yaml").read_text())["studies"]["study"]
    assert (recorded["seeds"], recorded["training"]["epochs"]) == ([1, 2], 1)
    assert [v["times_scored"] for v in kept_versions(STUDY)] == [{"south": 1}, {"south": 2}]
    assert "on south, 8 cases" in listing(capsys)

    now = mlflow_runs()
    assert len(now) == 3 + 2
    names = {run.info.run_id: name for name, run in now.items()}
    for was in old.values():
        name = names[was.info.run_id]
        assert name.endswith(f"{TINY_MODEL} (version 1, superseded)")
        assert was.data.metrics.items() < now[name].data.metrics.items()
        assert now[name].data.tags["mlflow.note.content"].startswith("AUC ")
    assert {name: model.tags["superseded"] for name, model in mlflow_models().items()} == {
        "v1-timm_test_resnet": "true",
        "v2-timm_test_resnet": "false",
    }
    parent = now[f"{TINY_MODEL} (version 1, superseded)"]
    assert contents(artifact(parent, ""))["report.html"] == before["report.html"]
    seed = int(parent.data.tags["selected_seed"])
    both = pyfunc_scores(old[f"{TINY_MODEL} seed {seed}"].info.run_id).merge(
        pd.read_parquet(VERSIONS / "1/predictions.parquet").query(f"seed == {seed}"),
        on="patient_id",
    )
    assert len(both) == 8
    np.testing.assert_allclose(both["p_malignant_x"], both["p_malignant_y"], atol=1e-5)
