"""Builds synthetic inputs, and runs the workflow or its data stages on them."""

import contextlib
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock
from urllib.request import url2pathname

import numpy as np
import pandas as pd
import pydicom
import pytest
import yaml
from filelock import FileLock
from PIL import Image
from scipy.ndimage import gaussian_filter

from lesionflow import cli
from lesionflow.config.recipes import RECIPES, overlay
from lesionflow.config.training import Training
from lesionflow.files import file_hash, read_json, remove
from lesionflow.pipeline.call import Call
from lesionflow.pipeline.graph.cohorts import cohorts
from lesionflow.pipeline.graph.results import track
from lesionflow.pipeline.plan import Plan
from lesionflow.pipeline.runner import execute, run_job
from lesionflow.pipeline.snapshot import Snapshot
from lesionflow.tracking.store import local_uri

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
PUBLIC_DATA = Path(os.environ.get("LESIONFLOW_PUBLIC_DATA", ROOT.parent / "shared" / "data"))
needs_public_data = pytest.mark.skipif(
    not PUBLIC_DATA.is_dir(), reason="set LESIONFLOW_PUBLIC_DATA to the public data sets"
)
CLASSES = ["benign", "malignant"]
TINY_MODEL = "timm:test_resnet"
STUDY = Path("results/studies/study")
WEIGHTS = STUDY / f"runs/{TINY_MODEL}/seed1/weights.safetensors"


def picture(seed, shape=(80, 96), lesion=0):
    """Synthetic tissue as uint8, with a central patch made brighter or darker by `lesion`."""
    random = np.random.default_rng(seed)
    grain = sum(gaussian_filter(random.normal(size=shape), s) * s * 30 for s in (1, 4))
    grain[shape[0] // 3 : -shape[0] // 3, shape[1] // 3 : -shape[1] // 3] += lesion
    return (110 + grain).clip(0, 255).astype(np.uint8)


def save(pixels, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return str(path)


def hospital(name, count, first_seed=0, folder=Path()):
    """Write images of alternating classes, and return their sheet for the caller to save."""
    rows = []
    for number in range(count):
        image = f"{name}/{number}.png"
        save(picture(first_seed + number, lesion=(-14, 14)[number % 2]), folder / image)
        rows.append(
            {"patient_id": f"{name}{number}", "image": image, "diagnosis": CLASSES[number % 2]}
        )
    return pd.DataFrame(rows)


def write_dicom(path, pixels, bits=8, photometric="MONOCHROME2", **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.update({"Modality": "US"} | tags)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return str(path)


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return dataset


def region(left, top, right, bottom, kind=1):
    return item(
        RegionSpatialFormat=1,
        RegionDataType=kind,
        RegionLocationMinX0=left,
        RegionLocationMinY0=top,
        RegionLocationMaxX1=right,
        RegionLocationMaxY1=bottom,
    )


def config_for(sheets, options=None, **study):
    """Save the sheets, and make a one-study config: the first develops, the rest are external."""
    hospitals = {}
    for name, sheet in sheets.items():
        sheet.to_csv(f"{name}.csv", index=False)
        hospitals[name] = {"sheet": f"{name}.csv"} | (options or {})
    first, *others = sheets
    defaults = {
        "recipe": "til",
        "target": {"column": "diagnosis", "classes": CLASSES},
        "development": [first],
        "external": others,
        "models": [TINY_MODEL],
        "seeds": [1],
        "training": {"epochs": 1, "image_size": 32, "pretrained": False},
    }
    return {"hospitals": hospitals, "studies": {"study": defaults | study}}


def training(recipe="til", **changes):
    return Training.model_validate(overlay(RECIPES[recipe]["training"], changes)).model_dump()


def unchecked_plan(raw):
    """A plan without the checks before any job, so that the jobs' own checks can be tested."""
    with (
        mock.patch("lesionflow.pipeline.preflight.rehearse") as rehearse,
        mock.patch("lesionflow.pipeline.survey._check_backbones"),
    ):
        rehearse.return_value = {"listed": {}, "devices": {}, "cases": {}}
        return Plan(Snapshot.take(raw))


class Cohorts:
    """Runs one study's data jobs in this process and the working directory."""

    def __init__(self, raw, name="study"):
        plan, self.folder = unchecked_plan(raw), Path("results/studies", name)
        plan.snapshot.write()
        jobs = cohorts(plan, name).ancestry().values()
        for job in jobs:
            execute(job.file)
        plan.snapshot.remove()
        self.decoded = [Path(job.outputs["folder"]) for job in jobs if job.stage.rule == "decode"]
        self.members = pd.concat(
            pd.read_parquet(self.folder / "parts" / part / "members.parquet")
            for part in plan.parts(name)
        )
        self.cases = pd.read_parquet(self.folder / "cohorts.parquet")
        self.cohort = dict(zip(self.cases["patient_id"], self.cases["cohort"], strict=True))
        self.exclusions = pd.read_csv(self.folder / "exclusions.csv", dtype=str, na_filter=False)
        self.reason = dict(
            zip(self.exclusions["patient_id"], self.exclusions["reason"], strict=True)
        )
        self.audit = read_json(self.folder / "audit.json")


def in_process(raw, last=track, *wildcards, forced=()):
    """Run what a call would run for one job, without Snakemake and its many starts of Python.

    Returns how many jobs of each rule ran.
    """
    with mock.patch("lesionflow.pipeline.survey._check_backbones"):
        plan = Plan(Snapshot.take(raw))
    call, seen, ran = Call(plan, id, lambda job: job.stage.rule in forced), set(), Counter()

    def visit(job):
        if job.name in seen:
            return
        seen.add(job.name)
        for earlier in job.upstream.values():
            visit(earlier)
        missing = call.missing_from_store(job)
        for earlier in missing:
            visit(earlier)
        outputs = list(map(Path, job.outputs.values()))
        is_whole = outputs and all(map(Path.exists, outputs))
        if call.enrol(job) or missing or call.is_forced(job) or not is_whole:
            for output in outputs:
                remove(output)
            run_job(Path(call.job_file(job.name)))
            ran[job.stage.rule] += 1

    call.start()
    try:
        visit(last(plan, *wildcards))
    finally:
        call.finish()
    return ran


def run(*command, succeeds=True, **options):
    result = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    assert (result.returncode == 0) == succeeds, result.stdout[-6000:]
    return result.stdout


def snakemake_command(folder, config, *arguments, name="config.yaml"):
    (folder / name).write_text(yaml.safe_dump(config, sort_keys=False))
    # One core, as other tests run beside this one.
    common = ["--configfile", folder / name, "--directory", folder, "--cores", 1]
    return list(map(str, [BIN / "snakemake", *arguments, *common]))


def snakemake(folder, config, *arguments, cwd=ROOT, **options):
    return run(*snakemake_command(folder, config, *arguments), cwd=cwd, **options)


def started(output):
    """How many jobs of each rule a call started, or would start."""
    rules = re.findall(r"^(?:local)?(?:rule|checkpoint) (\w+):$", output, re.MULTILINE)
    assert rules or "Nothing to be done" in output, output
    return dict(Counter(rule for rule in rules if rule not in ("all", "everything")))


def planned(folder, config, *arguments, **options):
    return started(snakemake(folder, config, *arguments, "--dry-run", **options))


def changed(config, **change):
    """The config with some of its study's keys replaced."""
    return overlay(config, {"studies": {"study": change}})


def contents(folder):
    """Each file's hash, by its path within the folder."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): file_hash(path) for path in files}


def mlflow_runs(uri=None):
    import mlflow

    client = mlflow.MlflowClient(uri or local_uri())
    found = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    named = {run.info.run_name: run for run in found}
    assert len(named) == len(found)
    return named


def mlflow_models(uri=None):
    import mlflow

    client = mlflow.MlflowClient(uri or local_uri())
    found = client.search_logged_models([client.get_experiment_by_name("study").experiment_id])
    named = {model.name: model for model in found}
    assert len(named) == len(found)
    return named


def artifact(run, name):
    return Path(url2pathname(run.info.artifact_uri.removeprefix("file://")), name)


def nothing():
    """Stands in for a job's function, where only its receipt matters."""


def built_once(factory, name, build):
    """A folder that `build` fills, as its working directory, for all test processes to read."""
    base = factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            folder.mkdir()
            with contextlib.chdir(folder):
                build(folder)
            Path(f"{folder}.built").touch()
    assert Path(f"{folder}.built").exists(), f"the {name} failed in an earlier test"
    return folder


def lesionflow(*arguments):
    return cli.main(list(map(str, arguments)))
