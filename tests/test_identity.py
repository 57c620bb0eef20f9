"""What counts as a change of code or of a run, and what the graph seals."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from lesionflow.pipeline import code
from lesionflow.pipeline.graph.cohorts import admit, cohorts, split
from lesionflow.pipeline.graph.pixels import statistics
from lesionflow.pipeline.graph.results import evaluate
from lesionflow.pipeline.graph.runs import link, select, train, tune
from lesionflow.pipeline.identity import TRAINING
from lesionflow.pipeline.runner import execute
from support import (
    CLASSES,
    STUDY,
    TINY_MODEL,
    changed,
    config_for,
    hospital,
    picture,
    save,
    unchecked_plan,
)

DECODING = "lesionflow.images.decode:decode_hospital"
INDEXING = "lesionflow.images.index:index_hospital"


@pytest.fixture
def edited(monkeypatch):
    """Whether an edit to a copy of the package changes a function's hash."""

    def forget():
        for cached in (code.behaviour, code._read, code._module):
            cached.cache_clear()

    def differs(function, file, old, new):
        before, path = code.behaviour(function), Path("lesionflow", file)
        shutil.copytree(code.PACKAGE, "lesionflow", ignore=shutil.ignore_patterns("__pycache__"))
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        monkeypatch.setattr(code, "PACKAGE", Path("lesionflow").resolve())
        forget()
        return code.behaviour(function) != before

    yield differs
    forget()


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("training/loop.py", "# batch normalisation cannot", "# BatchNorm cannot"),
        ("training/loop.py", "The first epoch, counted", "The earliest epoch, counted"),
        ("training/loop.py", "stopped being finite", "diverged"),
        ("training/run.py", "Stopped by a time limit", "Ended by a time limit"),
        ("training/run.py", "resuming after", "continuing from"),
        ("training/cases.py", "\n\nclass Cases:", "\n\ndef unused():\n    pass\n\n\nclass Cases:"),
        ("catalog.py", "MODELS = {", 'MODELS = {\n    "new": Architecture("resnet18"),'),
        ("files.py", '("=", "+", "-",', '(\n"=",\n"+", "-",'),
        ("metrics.py", '"sensitivity": recall', '"recall": recall'),
    ],
)
def test_what_is_no_part_of_a_run(edited, file, old, new):
    assert not edited(TRAINING, file, old, new)


@pytest.mark.parametrize(
    ("function", "file", "old", "new"),
    [
        (TRAINING, "training/loop.py", "% batch_size == 1", "% batch_size == 2"),
        (TRAINING, "training/optimiser.py", '== "step"', '== "steps"'),
        (TRAINING, "catalog.py", '"CC": "MG"', '"CC": "US"'),
        (TRAINING, "metrics.py", "TINY = 1e-12", "TINY = 1e-9"),
        (TRAINING, "models/fusion.py", "import torch\n", "import torch\n\ntorch.seed()\n"),
        (INDEXING, "config/base.py", ".casefold()", ".lower()"),
        (INDEXING, "config/hospital.py", "self.sheet and self.folder", "self.folder"),
        (DECODING, "images/display.py", '"MONOCHROME1"', '"MONOCHROME2"'),  # imported late
    ],
)
def test_what_changes_behaviour(edited, function, file, old, new):
    assert edited(function, file, old, new)


@pytest.fixture
def raw():
    sheets = {"north": hospital("n", 16), "south": hospital("s", 8, 100)}
    aged = {name: sheet.assign(age=sheet.index + 40) for name, sheet in sheets.items()}
    return config_for(aged, covariates=["age"], evaluation={"youden": True})


def test_no_path_leads_from_an_external_hospital_to_anything_that_is_fitted(raw):
    plan = unchecked_plan(raw)

    def mentions_south(job):
        return "south" in str([earlier.file for earlier in job.ancestry().values()])

    fitted = [stage(plan, "study") for stage in (statistics, select, tune)]
    assert not any(map(mentions_south, [*fitted, train(plan, "study", TINY_MODEL, 1)]))
    assert mentions_south(evaluate(plan, "study"))


def test_the_order_of_the_classes_is_a_change(raw):
    turned = changed(raw, target={"classes": CLASSES[::-1]})
    for stage, more in [(split, []), (admit, ["south"]), (link, [TINY_MODEL, 1])]:
        first, second = (stage(unchecked_plan(c), "study", *more).file for c in (raw, turned))
        assert first["digest"] != second["digest"]


def test_other_starting_weights_are_a_change(raw):
    Path("offline").mkdir()
    file = Path("offline/test_resnet.safetensors")
    file.write_text("first")
    raw = changed(raw, training={"pretrained": True}) | {"weights_folder": "offline"}

    def job():
        return link(unchecked_plan(raw), "study", TINY_MODEL, 1)

    execute(job().file | {"function": "support:nothing"})
    file.touch()
    assert not job().is_outdated()
    file.write_text("other")
    assert job().is_outdated()


@pytest.mark.parametrize("layout", ["sheet", "class folders"])
def test_jobs_see_the_data_as_they_were_at_the_start(raw, layout):
    sheet = pd.read_csv("north.csv")
    if layout == "class folders":
        sheet["patient_id"] = [f"{label}/{k}.png" for k, label in enumerate(sheet["diagnosis"])]
        for k, name in enumerate(sheet["patient_id"]):
            save(picture(k), f"set/{name}")
        raw["hospitals"]["north"] = {"folder": "set"}
    plan = unchecked_plan(changed(raw, covariates=[]))
    plan.snapshot.write()
    for job in cohorts(plan, "study").ancestry().values():
        execute(job.file)
        if job.stage.rule == "index":
            sheet.sort_values("diagnosis").to_csv("north.csv", index=False)
            save(picture(99), "set/benign/00.png")
    cases = pd.read_parquet(STUDY / "cohorts.parquet").query("hospital == 'north'")
    assert set(zip(cases["patient_id"], cases["label"], strict=True)) == set(
        zip(sheet["patient_id"], sheet["diagnosis"], strict=True)
    )


def test_a_snapshot_outlives_other_calls_but_not_its_own(raw):
    killed, running, latest = (unchecked_plan(raw).snapshot for _ in range(3))
    killed.write()
    running.write()
    killed._in_use.release()
    latest.write()
    assert [s.folder.exists() for s in (killed, running, latest)] == [False, True, True]
