"""An exported model's `model.json`."""

import hashlib

from typing_extensions import TypedDict

from lesionflow.files import Json
from lesionflow.schema.results import Tuned
from lesionflow.schema.runs import RunSettings
from lesionflow.schema.tuning import ClinicalModels

MODEL_FORMAT = 2
WEIGHTS, FINDER_WEIGHTS = "weights.safetensors", "finder.safetensors"


class Recalibration(TypedDict):
    """Each class's log probability is multiplied by `slope`, and gains its offset."""

    slope: float
    offsets: list[float]


class Recalibrated(Recalibration):
    site: str
    date: str
    cases: int


class TunedClinical(ClinicalModels):
    tuned: dict[str, Tuned]


class ExportedFinder(RunSettings):
    windows: int
    weights: str  # the hash of its file


class ModelFile(RunSettings, Tuned):
    """Of an ensemble, `seed` is the first member's."""

    format_version: int
    weights_sha256: str  # names the model; see `model_hash`
    members: dict[str, str]  # each file of weights, and its hash
    finder: ExportedFinder | None
    missing_views: str
    geometry: Json
    device_crops: Json
    statistics: dict[str, dict[str, float]]
    protocol: Json | None
    clinical: TunedClinical | None
    grain: dict[str, list[float]]  # by modality, the range that is like the training pictures
    recalibrated: Recalibrated | None


def weight_files(members: dict[str, str], finder: ExportedFinder | None) -> dict[str, str]:
    return members | ({FINDER_WEIGHTS: finder["weights"]} if finder else {})


def model_hash(hashes: list[str]) -> str:
    """That of its one file of weights, or one hash of all its files' hashes."""
    joined = " ".join(sorted(hashes))
    return joined if len(hashes) == 1 else hashlib.sha256(joined.encode()).hexdigest()
