"""A hospital that keeps its images gives the numbers that it would have given by sending them."""

import json
import shutil
import stat
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from lesionflow.errors import UserError
from lesionflow.evaluation.validation_file import _checksum
from lesionflow.files import read_json, write_json
from lesionflow.pipeline.graph.results import evaluate, report
from support import (
    STUDY,
    TINY_MODEL,
    built_once,
    changed,
    config_for,
    hospital,
    in_process,
    lesionflow,
    mlflow_runs,
    picture,
    save,
)

MODEL = STUDY / "models" / TINY_MODEL
PLANTED, HOSTILE = "Zebedea", "=1+1<script>"
REMOTE = {"name": "south", "validation": "far/validation.json"}


@pytest.fixture(scope="session")
def both_sides(tmp_path_factory):
    """An ensemble's study with `south` in it, and what `south` gets from the model by itself."""

    def build(folder):
        sheets = {"north": hospital("n", 48), "south": hospital(PLANTED, 44, 100)}
        for name, sheet in sheets.items():
            sheet["image"] = f"{folder}/" + sheet["image"]
            sheet["age"] = np.random.default_rng(0).integers(30, 80, len(sheet))
            sheet["device"] = np.where(sheet.index % 4 < 2, "A", HOSTILE)
            sheet["site"] = np.where(sheet.index < 2, f"{PLANTED} clinic", "main")
            sheet.loc[5, "diagnosis"] = f"{PLANTED}'s {name}"
        config = config_for(
            sheets,
            seeds=[1, 2],
            final_model="ensemble",
            subgroups=["device", "site"],
            covariates=["age"],
            evaluation={"youden": True, "resamples": 100},
            training={"epochs": 2, "image_size": 32, "batch_size": 4, "pretrained": False},
        )
        write_json(Path("config.json"), config)
        in_process(config, report, "study")
        local = ["--recalibrate", "local", "--site", "South General"]
        assert lesionflow("validate", MODEL, "south.csv", "--output", "far", *local) == 0

    folder = built_once(tmp_path_factory, "validated study", build)
    return SimpleNamespace(folder=folder, model=folder / MODEL, study=folder / STUDY)


@pytest.fixture
def at_home(both_sides):
    """The config of the same study, in which `south` only sent its file."""
    for name in ("results", "far"):
        shutil.copytree(both_sides.folder / name, name)
    shutil.copy(both_sides.folder / "north.csv", ".")
    config = changed(read_json(both_sides.folder / "config.json"), external=[REMOTE])
    del config["hospitals"]["south"]
    return config


def south_rows(study):
    return pd.read_csv(study / "metrics.csv").query("cohort == 'south'").reset_index(drop=True)


def test_the_file_gives_the_numbers_that_the_images_gave(both_sides, at_home):
    assert "train" not in in_process(at_home)
    remote, local = south_rows(STUDY), south_rows(both_sides.study)
    assert set(remote["subgroup"]) == {"all", "device=A", f"device={HOSTILE}"}
    local = local[local["subgroup"].isin(remote["subgroup"])].reset_index(drop=True)
    pd.testing.assert_frame_equal(remote, local, atol=1e-6)
    for table in ("calibration", "recalibration", "derived_metrics"):
        sent, own = (
            pd.DataFrame(read_json(study / "evaluation.json")["tables"][table])
            .query("cohort == 'south'")
            .reset_index(drop=True)
            for study in (STUDY, both_sides.study)
        )
        is_shown = ~sent["note"].str.startswith("withheld")
        assert is_shown.mean() > 0.5
        pd.testing.assert_frame_equal(sent[is_shown], own[is_shown], atol=1e-3, check_like=True)
    page = (STUDY / "report.html").read_text()
    assert "From South, a few cases whose number is withheld for privacy were excluded" in page
    assert "the check for duplicates of development pictures" in page
    assert "&lt;script&gt;" in page and HOSTILE not in page
    assert mlflow_runs()[TINY_MODEL].data.metrics["south_auc"] == pytest.approx(remote["value"][0])


def test_what_is_sent_names_no_one_and_the_rest_is_closed(both_sides):
    far = both_sides.folder / "far"
    for name in ("validation.json", "metrics.csv", "report.html"):
        text = (far / name).read_text()
        assert PLANTED not in text and str(both_sides.folder) not in text
    assert PLANTED not in (both_sides.model / "model.json").read_text()
    assert PLANTED in (far / "private/exclusions.csv").read_text()
    assert not any(stat.S_IMODE(p.stat().st_mode) & 0o077 for p in far.glob("private*/**/*"))
    sent = read_json(far / "validation.json")
    assert sent["cohort"]["enrolment"]["assessed"]["patients"] == 43  # not the one left out
    assert sent["cohort"]["withheld_columns"] == ["site"]
    assert sent["curves"][TINY_MODEL]["roc"][0]["fpr"] == [k / 100 for k in range(101)]


def test_an_ensemble_is_the_mean_of_its_seeds_wherever_it_is_scored(both_sides):
    runs = pd.read_parquet(both_sides.study / "predictions.parquet")
    runs = runs.query("cohort == 'south' and seed >= 0")
    mean = runs.groupby(["patient_id", "label"], as_index=False)["p_malignant"].mean()
    assert south_rows(both_sides.study)["value"][0] == pytest.approx(
        roc_auc_score(mean["label"], mean["p_malignant"])
    )
    sheet = both_sides.folder / "south.csv"
    assert lesionflow("predict", both_sides.model, sheet, "--output", "out.csv") == 0
    scores = pd.read_csv("out.csv").set_index("patient_id").loc[mean["patient_id"]]
    np.testing.assert_allclose(scores["p_malignant"], mean["p_malignant"], atol=1e-5)
    combined = pd.read_parquet(both_sides.study / "predictions.parquet").set_index("patient_id")
    combined = combined.query("model == 'clinical + image'").loc[scores.index]
    np.testing.assert_allclose(scores["combined_p_malignant"], combined["p_malignant"], atol=1e-5)
    assert stat.S_IMODE(Path("out.csv").stat().st_mode) == 0o600


def test_a_recalibrated_model_says_where_and_keeps_the_order_of_cases(both_sides):
    local, sheet = both_sides.folder / "local", both_sides.folder / "south.csv"
    assert "South General" in (local / "README.md").read_text()
    assert lesionflow("predict", local, sheet, "--output", "local.csv") == 0
    frozen = pd.read_csv(both_sides.folder / "far/private/predictions.csv")
    both = frozen.merge(pd.read_csv("local.csv"), on="patient_id")
    assert both["p_malignant_x"].corr(both["p_malignant_y"], "spearman") == pytest.approx(1)
    prevalence = (both["label"] == "malignant").mean()
    assert both["p_malignant_y"].mean() == pytest.approx(prevalence, abs=0.01)


def edited(path, value, is_stamped=True):
    def edit(text):
        place = file = json.loads(text)
        for key in path[:-1]:
            place = place[key]
        place[path[-1]] = value
        stamp = {"checksum": _checksum(json.dumps(file))} if is_stamped else {}
        return json.dumps(file | stamp)

    return edit


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (edited(["weights_sha256"], "0" * 64), "from other weights"),
        (edited(["tables", "metrics", 0, "value"], 0.3, False), "changed after it was written"),
        (edited(["is_recalibrated"], True), "recalibrated model"),
        (edited(["target_hash"], "other"), "labelled by other rules"),
        (edited(["format_version"], 2), "Upgrade lesionflow"),
        (edited(["patients"], ["Zebedea"]), "patients: Extra inputs"),
        (edited(["tables", "metrics", 0, "value"], 1.2), "auc of all is impossible"),
        (edited(["tables", "metrics", 0, "value"], "0.9"), "metrics.0.value"),
        (edited(["tables", "metrics"], []), "not whole"),
        (lambda text: text[:2000], "not whole JSON"),
        (lambda _: "[]", "is no validation.json"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(at_home, edit, cause):
    file = Path(REMOTE["validation"])
    file.write_text(edit(file.read_text()))
    with pytest.raises(UserError, match=cause):
        in_process(at_home, evaluate, "study")


def test_a_clinical_threshold_that_singles_out_a_few_is_withheld(both_sides):
    sheet = pd.read_csv(both_sides.folder / "south.csv").assign(age=[-1000] * 2 + [1000] * 42)
    sheet.to_csv("ages.csv")
    assert lesionflow("validate", both_sides.model, "ages.csv", "--output", "far") == 0
    sent = read_json(Path("far/validation.json"))
    rows = pd.DataFrame(sent["tables"]["derived_metrics"]).query("model == 'clinical only'")
    assert set(rows.dropna(subset="value")["metric"]) == {"auc"}
    assert sent["curves"]["clinical only"]["confusion"] == []


def test_partners_subgroups_and_unfamiliar_pictures_reach_home(both_sides, at_home, capsys):
    before = changed(at_home, external=[], partner_subgroups=["probe"])
    assert "train" not in in_process(before, report, "study")
    sheet = pd.read_csv(both_sides.folder / "south.csv")[6:].drop(columns="site")
    sheet["image"] = [save(np.repeat(picture(k)[::8], 8, axis=0), f"{k}.png") for k in sheet.index]
    sheet.assign(probe=sheet.index % 4 < 2, age=sheet["age"].where(sheet.index < 9)).to_csv("s.csv")
    shutil.rmtree("far")
    assert lesionflow("validate", MODEL, "s.csv", "--output", "far") == 0
    in_process(changed(before, external=[REMOTE]), report, "study")
    columns = south_rows(STUDY)["subgroup"].str.partition("=")[0]
    assert set(columns) == {"all", "device", "probe"}
    page = (STUDY / "report.html").read_text()
    assert "Over a tenth of the pictures of South" in page and "the clinical models;" in page

    with pytest.raises(UserError, match="those of version"):
        in_process(changed(at_home, training={"epochs": 1}), evaluate, "study")
    assert "will no longer fit its model" in capsys.readouterr().err


def test_too_few_patients_give_no_results(both_sides, capsys):
    pd.read_csv(both_sides.folder / "south.csv")[:10].to_csv("few.csv")
    assert lesionflow("validate", both_sides.model, "few.csv", "--output", "far") == 1
    assert "'malignant' has 4" in capsys.readouterr().err
    assert not Path("far/validation.json").exists()


def test_a_model_of_format_1_is_validated_once_its_target_is_given(both_sides, capsys):
    file = read_json(both_sides.model / "model.json")
    name, own_hash = next(iter(file["members"].items()))
    old = read_json(Path(__file__).parent / "data/format1/densenet121_cbam.json")
    keys = {key: file[key] for key in old} | {"format_version": 1, "weights_sha256": own_hash}
    write_json(Path("old/model.json"), keys)
    shutil.copy(both_sides.model / name, "old/weights.safetensors")
    command = ["validate", "old", both_sides.folder / "south.csv", "--output", "far"]
    assert lesionflow(*command) == 1
    assert "Add --target" in capsys.readouterr().err
    assert lesionflow(*command, "--target", "diagnosis") == 0
    seeds = read_json(both_sides.study / "evaluation.json")["tables"]["seed_metrics"]
    expected = next(row["value"] for row in seeds if row["cohort"] == "south")
    assert pd.read_csv("far/metrics.csv")["value"][0] == pytest.approx(expected)


def test_an_unfamiliar_picture_gets_a_note_and_no_call_and_others_a_heat_map(both_sides):
    save(picture(900), "new/usual.png")
    save(np.repeat(picture(901)[::8], 8, axis=0), "new/striped.png")
    assert lesionflow("predict", both_sides.model, "new", "--output", "a.csv", "--explain") == 0
    scores = pd.read_csv("a.csv")
    assert scores["call"].isna().tolist() == scores["p_benign"].isna().tolist() == [True, False]
    assert "unlike the pictures" in scores["note"][0]
    page = Path("a-heat-maps.html")
    assert "usual.png" in page.read_text() and "striped.png" not in page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    anyway = ["--output", "b.csv", "--score-unfamiliar"]
    assert lesionflow("predict", both_sides.model, "new", *anyway) == 0
    assert pd.read_csv("b.csv")["call"].notna().all()
