"""A change reruns what depends on it, and nothing is trained twice."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from lesionflow.archive import kept_versions
from lesionflow.errors import UserError
from lesionflow.files import read_json
from lesionflow.pipeline.graph.results import evaluate
from lesionflow.pipeline.graph.runs import link, train, tune
from lesionflow.pipeline.jobs import STAGES
from lesionflow.pipeline.runner import execute
from support import (
    ROOT,
    STUDY,
    TINY_MODEL,
    WEIGHTS,
    changed,
    contents,
    hospital,
    in_process,
    mlflow_runs,
    picture,
    planned,
    run,
    save,
    snakemake,
    snakemake_command,
    started,
    unchecked_plan,
)

EVALUATION = {"evaluate": 1, "export": 1, "report": 1, "track": 1}
SUMMARIES = {"select": 1, "gather": 1, "tune": 1, "explain": 1, **EVALUATION}
ONE_RUN = {"train": 1, "link": 1, "predict": 1, **SUMMARIES}
UNKNOWN = "cannot know yet"
RUN = ("study", TINY_MODEL, 1)
SCORES = STUDY / "predictions.parquet"


def edit_sheet(name, edit):
    edit(pd.read_csv(f"{name}.csv")).to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, {}),
        ({"seeds": [1, 2]}, ONE_RUN),
        ({"models": [TINY_MODEL, "resnet50"]}, ONE_RUN),
        ({"training": {"epochs": 2}}, ONE_RUN),
        ({"subgroups": ["age"]}, {"describe": 2, "cohorts": 1, "check_page": 1, **EVALUATION}),
        ({"evaluation": {"threshold": 0.3}}, {"tune": 1, "explain": 1, **EVALUATION}),
    ],
)
def test_a_changed_setting_is_noticed_without_snakemakes_records(
    config, tmp_path, change, expected
):
    before = contents("results")
    output = snakemake(tmp_path, changed(config, **change), "--dry-run")
    assert started(output) == expected
    assert UNKNOWN not in output
    assert contents("results") == before


def test_other_hardware_reruns_nothing(config, tmp_path):
    assert planned(tmp_path, config | {"compute": {"device": "cpu", "gpus": 0}}) == {}


def test_the_documented_commands_rerun_one_rule_and_one_seed(config, tmp_path):
    assert planned(tmp_path, config, "--forcerun", "report") == {"report": 1, "track": 1}
    assert planned(tmp_path, config, "all", "--forcerun", WEIGHTS) == ONE_RUN
    assert planned(tmp_path, config, "--forcerun", "train") == ONE_RUN


def test_a_changed_label_trains_again_and_undoing_it_does_not(config, tmp_path):
    weights, sheet = WEIGHTS.read_bytes(), Path("north.csv").read_bytes()
    edit_sheet("north", lambda t: t.assign(diagnosis=["malignant", *t["diagnosis"][1:]]))
    output = snakemake(tmp_path, config, "--dry-run")
    assert "split" in started(output) and UNKNOWN in output
    # The call that reads the new labels is not the one that trains.
    snakemake(tmp_path, config, STUDY / "parts/development/members.parquet")
    run("find", "results", "-exec", "touch", "-d", "2020-01-01", "{}", "+")
    assert started(snakemake(tmp_path, config, WEIGHTS))["train"] == 1
    assert WEIGHTS.read_bytes() != weights

    Path("north.csv").write_bytes(sheet)
    assert not {"train", "predict"} & set(started(snakemake(tmp_path, config, SCORES)))
    assert WEIGHTS.read_bytes() == weights


def test_a_backup_with_a_sorted_sheet_and_an_unused_column_trains_nothing(small, tmp_path):
    run("cp", "-a", small.folder, "original")
    run("cp", "-al", "original", "copy")
    before = contents("original")
    sheet = pd.read_csv("copy/north.csv").assign(note="unused")[::-1]
    os.remove("copy/north.csv")
    os.remove("copy/config.yaml")
    sheet["image"] = sheet["image"].str.removeprefix(f"{small.folder}/")
    sheet.to_csv("copy/north.csv", index=False)
    jobs = started(snakemake(tmp_path / "copy", small.config))
    assert "decode" in jobs and not {"train", "predict"} & set(jobs)
    assert len(kept_versions("copy" / STUDY)) == 1
    assert planned(tmp_path / "copy", small.config) == {}
    after = contents("original")
    assert [f for f in before if before[f] != after.get(f) and f.startswith("results")] == []


def test_an_image_replaced_with_its_date_kept_trains_again(config, small):
    shutil.copytree(small.folder / "n", "n")
    edit_sheet("north", lambda t: t.assign(image=[f"n/{k}.png" for k in range(16)]))
    assert "train" not in in_process(config, link, *RUN)
    before = os.stat("n/0.png")
    Path("n/0.png").write_bytes(Path(save(picture(999), "other.png")).read_bytes())
    os.utime("n/0.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert in_process(config, link, *RUN)["train"] == 1


def test_external_data_never_reach_the_weights_or_the_thresholds(config, tmp_path):
    config = changed(config, evaluation={"youden": True})
    tuning = STUDY / "private/tuning.json"
    in_process(config, tune, "study")
    weights, tuned = WEIGHTS.read_bytes(), tuning.read_bytes()
    hospital("other", 12, 300).to_csv("south.csv", index=False)
    assert planned(tmp_path, config, tuning) == {}
    assert in_process(config, evaluate, "study", forced=STAGES)["train"] == 1
    assert (WEIGHTS.read_bytes(), tuning.read_bytes()) == (weights, tuned)
    metrics = pd.read_csv(STUDY / "metrics.csv").query("operating_point == 'youden'")
    assert metrics["cohort"].nunique() == 2 and metrics["threshold"].nunique() == 1


def test_a_renamed_study_takes_the_finished_run(config, tmp_path):
    config["studies"] = {"renamed": config["studies"]["study"]}
    scores = Path("results/studies/renamed/predictions.parquet")
    assert not {"train", "predict"} & set(started(snakemake(tmp_path, config, scores)))
    assert pd.read_parquet(scores).equals(pd.read_parquet(SCORES))


def test_a_typo_that_is_interrupted_and_undone_loses_nothing(config, tmp_path):
    before = contents(STUDY)
    command = snakemake_command(tmp_path, changed(config, training={"epochs": 2200}))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    # A test run in the background ignores Ctrl-C, and its children would too.
    command = ["env", "--default-signal=INT", *command]
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes) as call:
        assert any("epoch 2/2200" in line for line in call.stdout)
        os.killpg(call.pid, signal.SIGINT)
        call.communicate()
    assert before.items() <= contents(STUDY).items()

    output = snakemake(tmp_path, config, "--printshellcmds")
    assert started(output) == {"track": 1} and "jobid: " in output and "lesionflow job" in output
    assert output.endswith(f"{STUDY}/report.html\n")
    current = [r for r in mlflow_runs().values() if r.data.tags["superseded"] == "false"]
    assert [r.data.params["training.epochs"] for r in current] == ["1", "1"]
    assert mlflow_runs()[f"seed 1 {TINY_MODEL} (superseded)"].info.status == "FAILED"
    assert not list(Path("results/snapshots").iterdir())


def test_a_forced_run_that_fails_leaves_the_finished_one(config, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    record = read_json(WEIGHTS.with_name("run.json"))
    failing = config | {"compute": {"device": "cuda"}}
    snakemake(tmp_path, failing, WEIGHTS, "--forcerun", WEIGHTS, succeeds=False)
    assert read_json(WEIGHTS.with_name("run.json")) == record
    assert planned(tmp_path, config) == {"track": 1}


def test_an_upgrade_that_changes_only_words_reruns_nothing(config, tmp_path):
    for name in ("workflow", "envs"):
        shutil.copytree(ROOT / name, name)
    shutil.copy(ROOT / "Snakefile", ".")

    def edit(file, old, new):
        path = Path("workflow/lesionflow", file)
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    edit("training/loop.py", "stopped being finite", "is no longer finite")
    edit("__init__.py", '__version__ = "', '__version__ = "1')
    assert planned(tmp_path, config, cwd=tmp_path) == {}
    pages = dict.fromkeys(["check_page", "explain", "report", "track"], 1)
    edit("report/templates/base.html.jinja", "For research use", "For study use")
    assert planned(tmp_path, config, cwd=tmp_path) == pages
    edit("training/loop.py", "2**62", "2**61")
    assert planned(tmp_path, config, cwd=tmp_path) == ONE_RUN | pages


def test_one_job_scores_a_cohort_with_all_runs(config, tmp_path):
    jobs = planned(tmp_path, changed(config, seeds=[1, 2, 3, 4]))
    assert (jobs["train"], jobs["predict"]) == (3, 1)


def test_a_damaged_cache_is_built_anew_and_never_trained_on(config):
    cache, weights = STUDY / "cache/zscore/development.npy", WEIGHTS.read_bytes()
    whole = cache.read_bytes()
    cache.write_bytes(whole[:-9] + b"overwrite")
    with pytest.raises(UserError, match="is damaged"):  # as if it happened while the job waited
        execute(train(unchecked_plan(config), "study", TINY_MODEL, 1).file)
    assert in_process(config, link, *RUN, forced=["train"])["cache_zscore"] == 1
    assert (cache.read_bytes(), WEIGHTS.read_bytes()) == (whole, weights)
