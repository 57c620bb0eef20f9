"""Users copy old files back, and save over current ones."""

from datetime import datetime
from pathlib import Path

from lesionflow import cli
from lesionflow.archive import kept_versions
from lesionflow.files import read_json, write_json, write_text
from lesionflow.pipeline.graph.results import report
from lesionflow.pipeline.versions import next_version
from support import STUDY, TINY_MODEL, WEIGHTS, contents, in_process, planned, unchecked_plan


def test_saving_over_the_current_files_harms_nothing_kept_and_is_noticed(config, tmp_path):
    kept = {name: contents(STUDY / name) for name in ("versions", "store")}
    for path in [WEIGHTS, STUDY / f"models/{TINY_MODEL}/weights.safetensors"]:
        path.write_bytes(path.read_bytes()[:-4] + b"else")
    assert {name: contents(STUDY / name) for name in kept} == kept
    jobs = planned(tmp_path, config)
    assert {"link", "export"} <= set(jobs) and "train" not in jobs


def test_an_edited_number_is_not_up_to_date(config, tmp_path):
    metrics = STUDY / "metrics.csv"
    metrics.write_text(metrics.read_text().replace(",auc,0.", ",auc,1.", 1) + " ")
    assert "evaluate" in planned(tmp_path, config)


def test_a_version_that_is_in_use_is_not_deleted(config, capsys):
    Path("config").mkdir()
    Path("config/config.yaml").write_text(f"frozen: {STUDY}/versions/1/cohorts.parquet")
    assert cli.main(["versions", "study", "--delete", "1"]) == 1
    assert "Copy that file" in capsys.readouterr().err
    running = unchecked_plan(config).snapshot
    running.write()
    assert cli.main(["versions", "study", "--delete", "1"]) == 1
    assert "is running" in capsys.readouterr().err
    assert len(kept_versions(STUDY)) == 1


def test_a_renamed_study_remembers_how_often_its_cohort_was_scored(config):
    [first], results = kept_versions(STUDY), read_json(STUDY / "evaluation.json")
    retrained = first["fingerprints"] | {"weights": "other"}
    write_json(STUDY / "deleted-versions/2.json", first | {"number": 2, "fingerprints": retrained})

    def times_scored():
        folder, now = STUDY.with_name("renamed"), datetime.now()
        return next_version(folder, results, "", first["external"], [], {}, {}, now)["times_scored"]

    assert times_scored() == {"south": 2}
    results["runs"][0]["weights"] = "those of an unrelated study"
    assert times_scored() == {"south": 1}


def test_a_fold_that_left_the_config_keeps_no_patient_outside_its_store(config):
    fold = STUDY.with_name("study.fold1")
    for name in ("cohorts.parquet", "private/cases.parquet", "store/finished/key/scores"):
        write_text(fold / name, "a patient")
    in_process(config, report, "study", forced=["report"])
    assert list(contents(fold)) == ["store/finished/key/scores"]
