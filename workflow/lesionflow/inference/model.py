"""An exported model. New images go through the same stages as the study's own."""

import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from lesionflow.catalog import CASE, MODEL_FORMAT, probability_columns
from lesionflow.cohorts.exclusions import handle_bad_images, used
from lesionflow.cohorts.grouping import form_cases, keep_complete_cases, pick_exams, varies
from lesionflow.cohorts.normalisation import build_cache
from lesionflow.config.hospital import Hospital
from lesionflow.config.jobs import Geometry
from lesionflow.errors import UserError, refuse
from lesionflow.files import file_hash, read_json, write_json, write_parquet
from lesionflow.images.decode import decode_hospital, has_lesion
from lesionflow.metrics import decide, scale_temperature
from lesionflow.training.cases import Cases, Pixels
from lesionflow.training.scoring import load_network, score

INPUT = "The input"


class ExportedModel:
    def __init__(self, folder: Path) -> None:
        weights = folder / "weights.safetensors"
        try:
            self.settings = read_json(folder / "model.json")
            version, checksum = self.settings["format_version"], file_hash(weights)
        except (OSError, ValueError, KeyError) as error:
            raise UserError(
                f"{folder} is not an exported model. "
                "Name a folder under results/studies/<study>/models."
            ) from error
        if version > MODEL_FORMAT:
            raise UserError(f"{folder} has model format {version}. Upgrade lesionflow to open it.")
        if checksum != self.settings["weights_sha256"]:
            raise UserError(f"{weights} is damaged or from another model. Copy the folder again.")
        self.geometry = Geometry(**self.settings["geometry"])
        self.network = load_network(self.settings, weights, torch.device("cpu"))

    def predict(self, images: pd.DataFrame, hospital: Hospital, threads: int = 1) -> pd.DataFrame:
        """A row per case of an index. A case that cannot be scored has a `note` and no scores."""
        images, views = images.copy(), self.settings["views"]
        form_cases(images, views)
        refuse(
            "Some cases have images of both breasts",
            varies(used(images), CASE, "side"),
            "Give each breast its own `case_id`.",
        )
        pick_exams(images, hospital, INPUT)
        if self.geometry.margin is not None:
            refuse(
                "This model was trained on lesion crops, and these images have no mask or box",
                used(images[~has_lesion(images)])["image"],
                "Give --mask or --box, or a sheet with a `mask` or `box` column.",
            )
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
            decoded = Path(folder, images["hospital"].iloc[0], "decoded", self.geometry.key)
            write_parquet(Path(folder, "index"), images)
            decode_hospital(self.geometry, threads, Path(folder, "index"), decoded)
            images = pd.read_parquet(decoded / "images.parquet")
            handle_bad_images(images, hospital, INPUT)
            keep_complete_cases(images, views)
            if used(images).empty:
                refuse(
                    f"No case can be scored; the model needs {', '.join(views)}",
                    images["excluded"],
                    "Give a sheet with the columns patient_id, view and image.",
                )
            scored = self._score(used(images).reset_index(drop=True), decoded)
        table = images[CASE].drop_duplicates().merge(scored, how="left")
        return table.join(self._notes(images), on=CASE).drop(columns="hospital")

    def _notes(self, images: pd.DataFrame) -> pd.Series:
        uncropped = (images["region"].map(len) == 0) & bool(self.settings["device_crops"])
        notes = images["doubt"].mask(
            uncropped, "not cropped, as the model knows no crop for its device"
        )
        notes = notes.mask(images["excluded"] != "", "left out, " + images["excluded"])
        noted = images.assign(note=images["image"] + ": " + notes)[notes != ""]
        return noted.groupby(CASE)["note"].agg("; ".join)

    def _score(self, images: pd.DataFrame, decoded: Path) -> pd.DataFrame:
        training = self.settings["training"]
        members, statistics, cache = (decoded / name for name in ("members", "statistics", "cache"))
        write_parquet(members, images)
        write_json(statistics, self.settings["statistics"])
        build_cache(training["normalisation"], members, [decoded], statistics, cache)
        cases = Cases(images, self.settings["views"])
        probabilities = score(self.network, Pixels(cache, torch.device("cpu")), cases, training)
        return cases.table[CASE].assign(**self._columns(probabilities))

    def _columns(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        classes = self.settings["classes"]
        columns = dict(zip(probability_columns(classes), probabilities.T, strict=True))
        for point, threshold in self.settings["thresholds"].items():
            name = "call" if point == "default" else f"call_{point}"
            columns[name] = np.array(classes)[decide(probabilities, threshold)]
        if temperature := self.settings["temperature"]:
            scaled = scale_temperature(probabilities, temperature)
            columns |= {f"calibrated_{name}": scaled[:, k] for k, name in enumerate(classes)}
        return columns
