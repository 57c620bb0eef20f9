import copy
import re
from pathlib import Path

import pytest
import yaml

from epochs import settings_of
from lesionflow.config.root import load, schema_keys
from lesionflow.errors import UserError
from lesionflow.pipeline.opening import open_config, open_plan
from lesionflow.training.loop import first_kept_epoch
from support import BIN, ROOT, config_for, hospital, picture, run, snakemake, write_dicom


@pytest.fixture
def config():
    return config_for(
        {"north": hospital("n", 16), "south": hospital("s", 6, 50)}, models=["resnet50"]
    )


def message(config):
    with pytest.raises(SystemExit) as stop:
        open_plan(config, is_main_process=True)
    return str(stop.value)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"seed": [1]}, "studies.study.seed: this key belongs at another level"),
        ({"training": {"epoch": 3}}, "training.epoch: unknown key; did you mean `epochs`?"),
        ({"models": ["densenet12"]}, "unknown model 'densenet12'; use densenet121"),
        pytest.param(
            {"models": ["timm:resnet5O"]}, "timm has no model 'resnet5O'", marks=pytest.mark.slow
        ),
        ({"models": ["vit"], "training": {"image_size": 100}}, "divisible by 16"),
        ({"models": ["mg_resnet50"]}, "uses none of `views`"),
        ({"recipe": "tils"}, "unknown recipe 'tils'"),
        ({"seeds": [1, 1]}, "1 is listed twice"),
        ({"external": ["east"]}, "there is no hospital 'east'"),
        ({"external": ["north"]}, "both `development` and `external`"),
        ({"external": [{"name": "test", "hospital": "south"}]}, "'test' is taken"),
        ({"external": [{"hospital": "south", "device": "X"}]}, "no image from the device 'X'"),
        (
            {"target": {"column": "grade", "classes": [1, 2]}},
            "north.csv lacks columns:\n  - 'grade'",
        ),
        ({"target": {"column": "diagnosis", "classes": ["benign", "malign"]}}, "'malignant' (3)"),
        ({"split": {"validation": 0.02}}, "validation has no case of 'benign'"),
        ({"split": {"like": "other"}}, "there is no study 'other'"),
        ({"split": {"frozen": "absent.parquet"}}, "absent.parquet cannot be read"),
        ({"subgroups": ["age"]}, "No sheet has the column 'age'"),
        ({"crop": "lesion"}, "north.csv gives no lesion mask or box"),
        (
            {"target": {"column": "til", "classes": ["high", "low"], "cutoff": 10}},
            "low class first",
        ),
        ({"primary": "vit"}, "`primary` must be one of `models`"),
        ({"readers": {"sheet": "reads.csv", "hospital": "south"}}, "reads.csv does not exist"),
    ],
)
def test_a_wrong_study_gets_a_message_that_names_the_cause(config, change, expected):
    config["studies"]["study"] |= change
    assert expected in message(config)


def test_problems_of_every_hospital_come_in_one_message(config):
    Path("n/3.png").unlink()
    Path("n/4.png").write_bytes(Path("n/4.png").read_bytes()[:300])
    config["hospitals"]["south"]["sheet"] = "absent.xlsx"
    text = message(config)
    assert "row 5: n/3.png does not exist" in text
    assert "row 6: n/4.png cannot be read" in text
    assert "absent.xlsx does not exist" in text


def test_a_file_deleted_after_a_good_check_is_noticed(config):
    open_plan(config, is_main_process=True).snapshot.write()
    Path("s/1.png").unlink()
    assert "s/1.png does not exist" in message(config)


def test_a_weights_folder_without_the_weights_is_an_error(config):
    config["studies"]["study"]["training"]["pretrained"] = True
    assert "offline/resnet50.tv_in1k.safetensors" in message(config | {"weights_folder": "offline"})


def test_a_repeated_key_is_an_error():
    Path("twice.yaml").write_text("studies:\n  a: {}\n  a: {}\n")
    with pytest.raises(SystemExit, match="line 3: `a`"):
        open_config([Path("twice.yaml")], {})


def test_snakemake_shows_the_message_alone_and_starts_no_job(config, tmp_path):
    output = snakemake(tmp_path, config | {"comptue": {}}, succeeds=False)
    assert "did you mean `compute`?" in output
    assert "Traceback" not in output
    assert not Path("results").exists()


@pytest.mark.slow
def test_the_snakefile_parses_without_torch(config, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = re.findall(r"\| +([\w.]+)$", snakemake(tmp_path, config, "-n"), re.MULTILINE)
    assert "lesionflow.pipeline.preflight" in imported
    assert "torch" not in imported


@pytest.mark.parametrize("name", ["train", "a b", "../up", "x;y"])
def test_reserved_and_unsafe_hospital_names_are_refused(config, name):
    config["hospitals"][name] = copy.copy(config["hospitals"]["north"])
    with pytest.raises(UserError, match=r"reserved|folder name"):
        load(config)


def recipe(name):
    study = {"recipe": name, "target": {"column": "subtype"}, "development": ["h"]}
    return load({"hospitals": {"h": {"sheet": "h.csv"}}, "studies": {"s": study}}).studies["s"]


def test_the_til_recipe_is_the_papers():
    study = recipe("til")
    training = study.training
    assert (training.stored_size, training.image_size, training.normalisation) == (
        256,
        224,
        "zscore",
    )
    assert (training.epochs, training.learning_rate, training.schedule) == (60, 1e-4, "constant")
    assert (training.weight_decay, training.select_by, training.batch_size) == (0, "auc", 16)
    assert first_kept_epoch(training.model_dump()) == 41
    ranges = training.augmentation.model_dump(exclude_defaults=True)
    assert ranges == {"horizontal_flip": 0.5, "vertical_flip": 0.5, "rotation": 90}
    assert (len(study.models), len(study.seeds), study.split.validation) == (5, 5, 0.25)


def test_the_mdl_iia_recipe_is_the_papers():
    study = recipe("mdl_iia")
    training = study.training
    assert (training.stored_size, training.normalisation, study.crop) == (256, "minmax", "lesion")
    assert (training.epochs, training.batch_size, training.select_by) == (200, 32, "f1")
    assert not any(training.augmentation.model_dump().values())
    assert first_kept_epoch(training.model_dump()) == 1
    assert (study.split.test, study.split.validation, len(study.target.names)) == (0.2, 0.2, 4)


def test_the_config_is_frozen():
    with pytest.raises(ValueError, match="frozen"):
        recipe("til").training.epochs = 1


def test_the_config_page_lists_exactly_the_schemas_keys():
    rows = re.findall(r"^\| (`.+?`) \|", (ROOT / "config/README.md").read_text(), re.MULTILINE)
    documented = {
        part for row in rows for key in re.findall("`(.+?)`", row) for part in key.split(".")
    }
    assert documented == schema_keys()


@pytest.mark.slow
def test_init_drafts_a_config_that_checks_out(tmp_path):
    sheet = hospital("n", 16).rename(
        columns={"patient_id": "MRN", "image": "File name", "diagnosis": "Pathology"}
    )
    sheet.to_excel("cases.xlsx", index=False, startrow=2)
    run(BIN / "lesionflow", "init", "study", "--sheet", "cases.xlsx")
    assert "train: 12 cases" in run(BIN / "snakemake", "check", "--cores", 1, cwd="study")
    assert not list(Path("study/results").rglob("*.safetensors"))
    assert "already has Snakefile" in run(BIN / "lesionflow", "init", "study", succeeds=False)


@pytest.mark.parametrize(
    ("model", "name"), [("resnet50", "til"), ("mdl_iia", "mdl_iia"), ("dinov2_small", "robust")]
)
def test_the_benchmark_times_the_real_recipes(model, name):
    timed, real = settings_of(model)["training"], recipe(name).training.model_dump()
    assert timed == {key: real[key] for key in timed}


def test_an_export_is_checked_as_far_as_its_sheet_allows(config):
    config["hospitals"]["north"]["folder"] = "n"
    config["studies"]["study"] |= {"crop": "lesion", "subgroups": ["agee"], "external": []}
    assert "No sheet has the column 'agee'" in message(config)


def test_broken_yaml_names_its_line():
    Path("tabs.yaml").write_text("studies:\n\ta: 1\n")
    with pytest.raises(SystemExit, match="line 2"):
        open_config([Path("tabs.yaml")], {})


def test_a_misspelt_mapping_and_a_covariate_that_one_hospital_lacks_are_errors(config):
    config["hospitals"]["north"]["columns"] = {"age": "diagnosis"}
    config["studies"]["study"]["covariates"] = ["age"]
    assert "`age` in south" in message(config)
    config["hospitals"]["north"]["columns"] = {"case": "image"}
    assert "did you mean `case_id`?" in message(config)


def test_criteria_on_dicom_headers_pass_the_check_but_missing_files_do_not():
    sheet = hospital("n", 16).assign(
        image=[write_dicom(f"IM{k}", picture(k), Manufacturer="GE") for k in range(16)]
    )
    config = config_for({"north": sheet}, {"where": {"device": "GE"}}, models=["resnet50"])
    assert open_plan(config, is_main_process=True).file_count(["north"]) == 16
    Path("IM3").unlink()
    assert "IM3 does not exist" in message(config_for({"north": sheet}, models=["resnet50"]))


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/**/*.yaml")), ids=lambda path: path.name)
def test_the_demo_and_the_examples_fit_the_schema(path):
    assert load(open_config([path], {})) == load(yaml.safe_load(path.read_text()))
