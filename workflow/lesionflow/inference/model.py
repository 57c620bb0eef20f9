"""An exported model. New images go through the same code as the study's own."""

from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from lesionflow.cohorts.normalisation import write_normalised
from lesionflow.config.base import Crop
from lesionflow.config.jobs import Geometry
from lesionflow.errors import UserError
from lesionflow.files import Json, file_hash, read_json
from lesionflow.finding.crops import found_outlines, write_crops
from lesionflow.images.decode import DecodedImages
from lesionflow.images.lesions import box_around
from lesionflow.metrics import recalibrate
from lesionflow.models.factory import build_finder
from lesionflow.schema.model import (
    FINDER_WEIGHTS,
    MODEL_FORMAT,
    WEIGHTS,
    ModelFile,
    model_hash,
    weight_files,
)
from lesionflow.training.cases import Cases, Pixels
from lesionflow.training.hardware import CPU
from lesionflow.training.scoring import load_network, score

CACHE = "cache.npy"


def _from_format_1(file: Json) -> Json:
    return file | {
        "training": {"backbone_scaling": False} | file["training"],
        "members": {WEIGHTS: file["weights_sha256"]},
        "grain": {},
        "missing_views": "exclude",
        **dict.fromkeys(["finder", "protocol", "clinical", "recalibrated"]),
    }


def read_model(folder: Path) -> ModelFile:
    """A folder's `model.json` in today's format, once its weights are known to be whole."""
    try:
        file = read_json(folder / "model.json")
        if (version := file["format_version"]) > MODEL_FORMAT:
            raise UserError(f"{folder} has model format {version}. Upgrade lesionflow to open it.")
        model = cast(ModelFile, _from_format_1(file) if version == 1 else file)
        members, named = weight_files(model["members"], model["finder"]), model["weights_sha256"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{folder} is not an exported model. "
            "Name a folder under results/studies/<study>/models."
        ) from error
    for name, expected in members.items():
        weights = folder / name
        if weights.name != name or not weights.is_file() or file_hash(weights) != expected:
            raise UserError(
                f"{weights} is missing, damaged or from another model. Copy the folder again."
            )
    if model_hash(list(members.values())) != named:
        raise UserError(f"{folder} lacks some of its weights. Copy the folder again.")
    return model


class ExportedModel:
    """`decoding` is how files are first read: for the classifier, or else for its finder."""

    def __init__(self, folder: Path) -> None:
        self.file = read_model(folder)
        self.geometry = self.decoding = Geometry(**self.file["geometry"])
        self.crop: Crop = "none" if self.geometry.margin is None else "lesion"
        self.networks = [
            load_network(self.file, folder / name, CPU) for name in self.file["members"]
        ]
        if finder := self.file["finder"]:
            size, self.crop = finder["training"]["image_size"], "found"
            self.decoding = Geometry(size=size, margin=None, orient=False)
            self.finder = load_network(finder, folder / FINDER_WEIGHTS, CPU, build_finder)

    def prepare(
        self,
        images: pd.DataFrame,
        decoded: Path,
        scratch: Path,
        threads: int,
        outlines: Path | None = None,
    ) -> pd.DataFrame:
        """Cache what the network sees of these images, and return a row for each picture.

        Given a folder for `outlines`, it writes there what the finder drew.
        """
        if finder := self.file["finder"]:
            found = found_outlines(
                self.finder, finder["training"], images, DecodedImages([decoded])
            )
            if outlines:
                from lesionflow.images.annotations.labelme_export import written_in_passing

                found = written_in_passing(found, images["path"], outlines)
            boxes = np.array([box_around(each.outline) for each in found])
            decoded, windows = scratch / "crops", finder["windows"]
            images = write_crops(images, boxes, self.geometry, windows, threads, decoded)
        method, read = self.file["training"]["normalisation"], DecodedImages([decoded]).read
        write_normalised(images, read, self.file["statistics"], method, scratch / CACHE)
        return images.reset_index(drop=True)

    def score(self, seen: pd.DataFrame, scratch: Path) -> tuple[pd.DataFrame, np.ndarray]:
        """The cases of prepared pictures, and their class probabilities."""
        cases, pixels = Cases(seen, self.file["views"]), Pixels(scratch / CACHE, CPU)
        each = [score(network, pixels, cases, self.file["training"]) for network in self.networks]
        probabilities, local = np.mean(each, axis=0), self.file["recalibrated"]
        if local:
            probabilities = recalibrate(probabilities, local["slope"], local["offsets"])
        return cases.table.reset_index(drop=True), probabilities
