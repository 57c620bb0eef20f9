import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request
from contextlib import chdir, closing, contextmanager
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from lesionflow.archive import UNFINISHED, progress_files
from lesionflow.files import read_json, write_json
from lesionflow.tracking.entries import study_entries
from lesionflow.tracking.notes import NOTE, note_tags
from lesionflow.tracking.store import folder_id, local_uri
from lesionflow.tracking.sync import sync, track_failure
from support import BIN, STUDY, TINY_MODEL, changed, mlflow_models, planned, run, snakemake
from support import mlflow_runs as runs

RUN = f"seed 1 {TINY_MODEL}"
PENDING = f"{RUN} (in no version yet)"


def losses(run):
    return [
        m.value
        for m in mlflow.MlflowClient(local_uri()).get_metric_history(
            run.info.run_id, "curve/train_loss"
        )
    ]


def note_attempt(key="new", seed=1, epochs=1, **changes):
    """Write the progress of a run that is under way."""
    record = read_json(progress_files(STUDY)[0])
    record["settings"]["seed"] = seed
    history = [record["history"][0] | {"epoch": k + 1} for k in range(epochs)]
    record |= {"key": key, "family": "new", "status": "RUNNING", "history": history} | changes
    write_json(STUDY / UNFINISHED / key / "progress.json", record)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(port):
    store = ["--backend-store-uri", f"sqlite:///{Path.cwd()}/server.db", "--workers", "1"]
    command = [BIN / "mlflow", "server", *store, "--host", "127.0.0.1", "--port", str(port)]
    quiet = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, env=quiet) as server:
        try:
            for _ in range(240):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def test_a_parent_per_model_and_a_child_per_seed_without_duplicates(moved):
    sync()
    found, study = runs(), moved / "studies/study"
    parent = found[TINY_MODEL]
    assert len(found) == 8
    assert found[RUN].data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert found[RUN].data.params["training.learning_rate"] == "0.0001"
    assert "versions.python" in found[RUN].data.tags.keys() - found[RUN].data.params.keys()
    assert losses(found[RUN]) == pytest.approx(
        pd.read_csv(study / f"runs/{TINY_MODEL}/seed1/history.csv")["train_loss"].tolist()
    )
    chosen = pd.read_csv(study / "selection.csv").query("selected")
    assert {name for name, run in found.items() if run.data.tags.get("selected") == "true"} == set(
        "seed " + chosen["seed"].astype(str) + " " + chosen["model"]
    )
    row = (
        pd.read_csv(study / "metrics.csv")
        .query("model == @TINY_MODEL and cohort == 'south'")
        .iloc[0]
    )
    assert [parent.data.metrics[f"south_auc{end}"] for end in ("", "_low")] == pytest.approx(
        [row["value"], row["ci_low"]]
    )


def test_the_result_is_stated_and_its_model_is_listed(moved):
    table = sync()["study"]
    headline = read_json(STUDY / "evaluation.json")["headline"]
    seed = pd.read_csv(STUDY / "selection.csv").query("selected and model == @headline")["seed"]
    row = pd.read_csv(STUDY / "metrics.csv").query("model == @headline and cohort == 'south'")
    auc, low, high = row.iloc[0][["value", "ci_low", "ci_high"]]
    parent, child = runs()[headline], runs()[f"seed {seed.item()} {headline}"]
    experiment = mlflow.MlflowClient(local_uri()).get_experiment(table.experiment_id)
    assert {tags[NOTE] for tags in (experiment.tags, parent.data.tags, child.data.tags)} == {
        f"AUC {auc:.3f} ({low:.3f} to {high:.3f}) on south (external, 23 cases): {headline}, "
        f"seed {seed.item()}, the median of 3 seeds on validation. Version 1."
    }
    assert losses(parent) == losses(child) != []

    columns = [column.split("`")[1] for column in table.view["selectedColumns"]]
    assert set(columns) <= {*parent.data.metrics, *parent.data.tags, *child.data.tags}
    assert parent.data.metrics[columns[1]] == pytest.approx(auc)

    assert len(mlflow_models()) == 2
    model = mlflow_models()[f"v1-{headline.replace(':', '_')}"]
    assert model.source_run_id == child.info.run_id
    assert {m.key: m.value for m in model.metrics}["auc_on_south"] == pytest.approx(auc)

    with closing(sqlite3.connect("results/mlflow.db")) as database:
        before = list(database.iterdump())
        sync()
        assert list(database.iterdump()) == before


def test_a_pooled_result_is_not_credited_to_one_seed(moved):
    path = STUDY / "versions/1/evaluation.json"
    results = read_json(path)
    rows = results["tables"]["metrics"]
    rows += [r | {"cohort": "cross-validation", "value": 0.25} for r in rows if r["n"] == 23]
    write_json(path, results | {"cohorts": ["cross-validation", *results["cohorts"]]})
    parent = study_entries(STUDY)[0]
    assert re.match(r"AUC 0.250 .* on cross-validation .* each fold's selected seed", parent.note)
    assert all(" on south " in child.note for child in parent.children)


def test_a_description_is_replaced_only_by_its_author():
    ours = note_tags({}, "first", "us")
    assert note_tags(ours, "second", "us")[NOTE] == "second"
    assert note_tags(ours, "second", "a colleague") == {}
    assert note_tags(ours | {NOTE: "first, and a typed remark"}, "second", "us") == {}
    assert note_tags({NOTE: "typed"}, "first", "us") == {}


@pytest.mark.parametrize("database_deleted", [False, True])
def test_the_selected_model_loads_as_a_pyfunc_after_a_move_or_a_rebuild(
    finished, moved, database_deleted
):
    if database_deleted:
        (moved / "mlflow.db").unlink()
    sync()
    seed = runs()[TINY_MODEL].data.tags["selected_seed"]
    chosen = runs()[f"seed {seed} {TINY_MODEL}"]
    assert chosen.info.artifact_uri.startswith(moved.as_uri())
    mlflow.set_tracking_uri(local_uri())
    sheet = pd.read_csv(finished.folder / "south.csv")
    sheet["image"] = [str(finished.folder / image) for image in sheet["image"]]
    listed = mlflow_models()["v1-timm_test_resnet"]
    assert listed.artifact_location.startswith(moved.as_uri())
    scores, same = (
        mlflow.pyfunc.load_model(uri).predict(sheet[["patient_id", "image"]])
        for uri in (f"runs:/{chosen.info.run_id}/model", listed.model_uri)
    )
    pd.testing.assert_frame_equal(scores, same)
    expected = pd.read_parquet(finished.study / "predictions.parquet").query(
        f"model == @TINY_MODEL and seed == {seed}"
    )
    both = scores.merge(expected, on="patient_id")
    assert len(both) == 23
    np.testing.assert_allclose(both["p_malignant_x"], both["p_malignant_y"], atol=1e-5)


def test_a_run_under_way_leaves_the_result_current_and_fails_if_it_is_killed(config):
    note_attempt()
    sync()
    assert runs()[RUN].data.tags["superseded"] == "false"
    assert (runs()[PENDING].info.status, len(losses(runs()[PENDING]))) == ("RUNNING", 1)
    assert "south_auc" not in runs()[PENDING].data.metrics
    note_attempt(epochs=2, versions={"python": "3.99"})  # resumed in another environment
    track_failure(None, ["study"])
    assert (runs()[PENDING].info.status, len(losses(runs()[PENDING]))) == ("FAILED", 2)
    assert runs()[PENDING].data.tags["versions.python"] == "3.99"


def test_many_runs_and_simultaneous_syncs_lose_nothing(config):
    os.remove("results/mlflow.db")
    for seed in range(2, 26):
        note_attempt(str(seed), seed)
    command = [sys.executable, "-c", "from lesionflow.tracking.sync import sync; sync()"]
    syncs = [subprocess.Popen(command) for _ in range(3)]
    assert [process.wait() for process in syncs] == [0] * 3
    assert len(runs()) == 25 + 2


def test_a_moved_folder_keeps_its_id_and_a_copy_gets_its_own():
    Path("first/results").mkdir(parents=True)

    def id_of(folder):
        with chdir(folder):
            return folder_id()

    original = id_of("first")
    os.rename("first", "moved")
    assert id_of("moved") == original
    run("cp", "-al", "moved", "copy")
    assert id_of("copy") != original == id_of("moved")


def test_the_ui_shows_artifacts_and_follows_a_running_job(config, monkeypatch):
    command = [BIN / "lesionflow", "ui", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            address, token = re.search(r"Open (\S+)/\?token=(\w+)", next(ui.stdout)).groups()
            monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", token)
            parent = runs(address)[TINY_MODEL].info.run_id
            query = f"path=report.html&run_uuid={parent}&token={token}"
            with urllib.request.urlopen(f"{address}/get-artifact?{query}") as page:
                assert page.read() == (STUDY / "report.html").read_bytes()
            opening = urllib.request.Request(
                f"{address}/?token={token}", headers={"Sec-Fetch-Mode": "navigate"}
            )
            with urllib.request.urlopen(opening) as page:
                assert re.search(rb"machine_learning.*auc_on_south", page.read(), re.DOTALL)
            note_attempt()
            deadline = time.time() + 60
            while PENDING not in runs(address):
                assert time.time() < deadline
                time.sleep(1)
        finally:
            ui.terminate()


def test_a_server_that_was_down_catches_up_and_colleagues_share_it(config, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    port = free_port()
    config |= {"mlflow": {"tracking_uri": f"http://127.0.0.1:{port}"}}
    os.remove("results/mlflow.db")
    assert "the next run sends them" in snakemake(tmp_path, config)
    with serving(port) as address:
        snakemake(tmp_path, config)
        mine = runs(address)
        client = mlflow.MlflowClient(address)
        assert "south_auc" in mine[TINY_MODEL].data.metrics
        assert client.list_artifacts(mine[RUN].info.run_id, "model/data")

        shutil.copytree("results", "colleague/results")
        with chdir("colleague"):
            note_attempt()
            sync(address)
            version = STUDY / "versions/1/config.yaml"
            version.write_text(Path("../config.yaml").read_text())
            assert len(client.search_runs([mine[RUN].info.experiment_id])) == 6
            run(BIN / "lesionflow", "versions", "study", "--delete", 1, stdin=subprocess.DEVNULL)
        sync(address)
        (model,) = mlflow_models(address).values()
        assert model.source_run_id == mine[RUN].info.run_id
        assert client.list_logged_model_artifacts(model.model_id, "data")
        everyone = client.search_runs([mine[RUN].info.experiment_id])
        assert [r.data.tags["superseded"] for r in everyone] == ["false"] * 4
        for was in mine.values():
            assert client.get_run(was.info.run_id).to_dictionary() == was.to_dictionary()
        assert client.list_artifacts(mine[RUN].info.run_id, "model/data")
    assert not Path("results/mlflow.db").exists()


def test_a_deleted_database_is_rebuilt_and_a_failure_shows(config, tmp_path):
    os.remove("results/mlflow.db")
    assert planned(tmp_path, config) == {"track": 1}
    output = snakemake(tmp_path, changed(config, training={"learning_rate": 1e30}), succeeds=False)
    assert runs()[PENDING].info.status == "FAILED"
    log = Path(f"results/logs/studies/study/runs/{TINY_MODEL}/seed1/train.log").read_text()
    assert "Lower `training.learning_rate`" in log.splitlines()[-1]
    assert output.splitlines()[-1] == log.splitlines()[-1]
