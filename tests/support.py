"""Builds synthetic inputs, and runs the workflow or its data stages on them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
import yaml
from PIL import Image
from scipy.ndimage import gaussian_filter

from lesionflow.cohorts.parts import admit_external, split_development
from lesionflow.cohorts.summary import summarise_cohorts
from lesionflow.config.jobs import Cataloguing, Eligibility, Geometry, Splitting
from lesionflow.config.recipes import RECIPES, overlay
from lesionflow.config.root import load
from lesionflow.config.training import Training
from lesionflow.files import read_json
from lesionflow.images.decode import decode_hospital
from lesionflow.images.index import index_hospital
from lesionflow.sources import Sources

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
PUBLIC_DATA = Path(os.environ.get("LESIONFLOW_PUBLIC_DATA", ROOT.parent / "shared" / "data"))
needs_public_data = pytest.mark.skipif(
    not PUBLIC_DATA.is_dir(), reason="set LESIONFLOW_PUBLIC_DATA to the public data sets"
)
CLASSES = ["benign", "malignant"]
TINY_MODEL = "timm:test_resnet"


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


class Cohorts:
    """Runs one study's data stages in this process and the working directory."""

    def __init__(self, raw, name="study"):
        config = load(raw)
        study, self.folder = config.all_studies()[name], Path("out", name)
        geometry = Geometry.of(study)
        self.decoded = [Path("out", h, "decoded", geometry.key) for h in study.hospitals]
        for key, folder in zip(study.hospitals, self.decoded, strict=True):
            index_hospital(
                key, config.hospitals[key].reading([]), Sources(), 1, Path("out/images.parquet")
            )
            decode_hospital(geometry, 1, Path("out/images.parquet"), folder)
        parts = [self.folder / "development"]
        like = (
            Path("out", study.split.like, "development/members.parquet")
            if study.split.like
            else None
        )
        split_development(Splitting.of(config, study), Sources(), self.decoded, like, parts[0])
        for entry in study.external:
            earlier = [part / "members.parquet" for part in parts]
            parts.append(self.folder / entry.name)
            settings = Eligibility.of(config, study, [entry.hospital])
            admit_external(settings, Sources(), entry.name, self.decoded, earlier, None, parts[-1])
        rows, pairs = ([p / f"{file}.parquet" for p in parts] for file in ("rows", "duplicates"))
        summarise_cohorts(Cataloguing.of(config, study), Sources(), rows, pairs, self.folder)
        self.members = pd.concat(pd.read_parquet(part / "members.parquet") for part in parts)
        self.cases = pd.read_parquet(self.folder / "cohorts.parquet")
        self.cohort = dict(zip(self.cases["patient_id"], self.cases["cohort"], strict=True))
        self.exclusions = pd.read_csv(self.folder / "exclusions.csv", dtype=str, na_filter=False)
        self.reason = dict(
            zip(self.exclusions["patient_id"], self.exclusions["reason"], strict=True)
        )
        self.audit = read_json(self.folder / "audit.json")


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


def snakemake(folder, config, *arguments, cwd=ROOT, **options):
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    common = ["--configfile", folder / "config.yaml", "--directory", folder, "--cores", 2]
    return run(BIN / "snakemake", *arguments, *common, cwd=cwd, **options)


def planned(folder, config, *arguments, **options):
    """How many jobs of each rule a dry run would start."""
    output = snakemake(folder, config, *arguments, "--dry-run", **options)
    counts = {
        rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", output, re.MULTILINE)
    }
    assert counts or "Nothing to be done" in output, output
    return {rule: count for rule, count in counts.items() if rule not in ("all", "total")}
