"""An exported model. New images go through the same code as the study's own."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from lesionflow.cache import read_rows
from lesionflow.catalog import CASE, MODEL_FORMAT, probability_columns
from lesionflow.cohorts.cases import CaseRules, build_cases
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.normalisation import write_normalised
from lesionflow.config.hospital import KINDS
from lesionflow.config.jobs import Geometry
from lesionflow.errors import UserError, refuse
from lesionflow.files import file_hash, read_json
from lesionflow.images.decode import PIXELS, decode_as_drawn
from lesionflow.metrics import decide, scale_temperature
from lesionflow.schema.reasons import Reason, in_words, why_excluded
from lesionflow.sheets.hospital import HospitalSheets
from lesionflow.training.cases import Cases, Pixels
from lesionflow.training.scoring import load_network, score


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
        self.settings["training"].setdefault("backbone_scaling", False)
        self.geometry = Geometry(**self.settings["geometry"])
        self.network = load_network(self.settings, weights, torch.device("cpu"))

    def predict(
        self, index: pd.DataFrame, sheets: HospitalSheets, threads: int = 1
    ) -> pd.DataFrame:
        """A row per case of an index. A case that cannot be scored has a `note` and no scores."""
        rules = CaseRules(self.settings["views"], needs_lesion=self.geometry.margin is not None)
        with tempfile.TemporaryDirectory() as scratch:  # the pixels may not fit in memory
            images, _ = decode_as_drawn(index, self.geometry, threads, Path(scratch))
            images = build_cases(images, sheets, rules)
            self._refuse_unscorable(images)
            scored = self._score(used(images).reset_index(drop=True), Path(scratch))
        table = images[CASE].drop_duplicates().merge(scored, how="left")
        return table.join(self._notes(images), on=CASE).drop(columns="hospital")

    def _refuse_unscorable(self, images: pd.DataFrame) -> None:
        refuse(
            "This model was trained on lesion crops, and these images have no mask or box",
            images["image"][images["excluded"] == Reason.NO_LESION],
            "Give --mask or --box, or a sheet with a `mask` or `box` column.",
        )
        if used(images).empty:
            kinds = sorted(set(images["excluded"]).intersection(KINDS))
            refuse(
                f"No case can be scored; the model needs {', '.join(self.settings['views'])}",
                why_excluded(images),
                f"To score such pictures anyway, add --reading '{json.dumps({'keep': kinds})}'."
                if kinds
                else "Give a sheet with the columns patient_id, view and image.",
            )

    def _notes(self, images: pd.DataFrame) -> pd.Series:
        uncropped = (images["region"].map(len) == 0) & bool(self.settings["device_crops"])
        notes = in_words(images["doubt"]).mask(
            uncropped, "not cropped, as the model knows no crop for its device"
        )
        notes = notes.mask(images["excluded"] != "", "left out, " + why_excluded(images))
        noted = images.assign(note=images["image"] + ": " + notes)[notes != ""]
        return noted.groupby(CASE)["note"].agg("; ".join)

    def _score(self, images: pd.DataFrame, scratch: Path) -> pd.DataFrame:
        training, cache = self.settings["training"], scratch / "cache.npy"
        write_normalised(
            images,
            lambda rows: read_rows(scratch / PIXELS, rows["slot"].to_numpy()),
            self.settings["statistics"],
            training["normalisation"],
            cache,
        )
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
