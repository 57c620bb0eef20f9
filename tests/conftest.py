import copy
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from hypothesis import settings

import lesionflow.tracking  # noqa: F401  (turns MLflow's telemetry off before any test imports it)
from support import (
    STUDY,
    TINY_MODEL,
    built_once,
    config_for,
    hospital,
    picture,
    run,
    snakemake,
    write_dicom,
)

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

SLOW_FILES = {"cuda", "doctor", "duplicates", "public_data", "report", "review", "tuning"}
PLANTED = "Zebedea"
HOSTILE = "=1+1<script>$x^$"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _sheets():
    """Two hospitals, with a name planted in ids, paths, a label, a level and DICOM tags."""
    north, south = hospital(PLANTED, 48), hospital(f"{PLANTED}_south", 24, first_seed=100)
    for sheet in (north, south):
        sheet["age"] = np.random.default_rng(0).integers(30, 80, len(sheet))
        sheet["device"] = np.where(sheet.index % 4 < 2, "A", HOSTILE)
        sheet["site"] = np.where(sheet.index == 3, f"{PLANTED} clinic", "main")
        sheet["unused"] = "surname"
    north.loc[0, "diagnosis"] = PLANTED
    tags = {"PatientName": PLANTED, "PatientID": PLANTED, "Manufacturer": PLANTED}
    south.loc[0, ["image", "device"]] = write_dicom(f"{PLANTED}.dcm", picture(500), **tags), ""
    south.loc[2, "patient_id"] = south.loc[4, "patient_id"]
    south[["patient_id", "diagnosis"]].drop_duplicates().assign(
        first=lambda t: t["diagnosis"], second="benign"
    ).to_csv("reads.csv", index=False)
    return {"north": north, "south": south}


def pytest_collection_modifyitems(items):
    for test in items:
        is_slow = test.path.stem.removeprefix("test_") in SLOW_FILES
        if is_slow or {"finished", "small", "cluster", "both_sides", "found"} & set(
            test.fixturenames
        ):
            test.add_marker(pytest.mark.slow)
    # These mostly wait, which costs nothing while other tests have work to do.
    items.sort(key=lambda test: "cluster" not in test.fixturenames)


def _run_once(factory, name, make_config):
    """A study that has run to its end, shared by all test processes."""

    def build(folder):
        (folder / "terminal.txt").write_text(snakemake(folder, make_config(folder)))

    folder = built_once(factory, name, build)
    config = yaml.safe_load((folder / "config.yaml").read_text())
    return SimpleNamespace(folder=folder, config=config, study=folder / STUDY)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A study with every analysis. Tests may read it, but not change it."""

    def make_config(_):
        return config_for(
            _sheets(),
            models=[TINY_MODEL, "timm:test_efficientnet"],
            seeds=[1, 2, 3],
            subgroups=["device", "site", {"column": "age", "cuts": [50]}],
            covariates=["age"],
            evaluation={"youden": True, "sensitivity": 0.9, "resamples": 200},
            readers={"sheet": "reads.csv", "hospital": "south", "calls": ["first", "second"]},
            training={"epochs": 3, "image_size": 32, "batch_size": 4, "pretrained": False},
        )

    return _run_once(tmp_path_factory, "finished study", make_config)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A study of one run. Its sheets name images by absolute path, so that copies share them."""

    def make_config(folder):
        sheets = {"north": hospital("n", 16), "south": hospital("s", 8, 100)}
        sheets = {k: s.assign(image=f"{folder}/" + s["image"], age=50) for k, s in sheets.items()}
        return config_for(sheets, evaluation={"resamples": 100})

    return _run_once(tmp_path_factory, "small study", make_config)


@pytest.fixture
def config(small, tmp_path):
    """The small study's config, with its results and sheets moved here, less `.snakemake/`."""
    run("cp", "-a", small.folder / "results", *small.folder.glob("*.csv"), tmp_path)
    return copy.deepcopy(small.config)


@pytest.fixture
def moved(finished, tmp_path):
    """A copy of the finished study's results, in the working directory."""
    shutil.copytree(finished.folder / "results", tmp_path / "results")
    return tmp_path / "results"
