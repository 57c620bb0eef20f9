"""The record of one training run: `progress.json` while it trains, and `run.json` once done."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from lesionflow.files import Json

Status = Literal["RUNNING", "FAILED", "FINISHED"]
Epoch = dict[str, float]


class RunSettings(TypedDict):
    """`training` holds the config's keys as plain data, as a GPU machine may lack pydantic."""

    model: str
    seed: int
    views: list[str]
    classes: list[str]
    training: Json


class PartFingerprint(TypedDict):
    """All that a network sees of some cohorts."""

    members: str
    cache: str
    statistics: str


class Identity(TypedDict):
    key: str
    family: str  # the same for every seed
    fingerprints: dict[str, str]


class RunStart(Identity):
    settings: RunSettings
    versions: dict[str, str]
    statistics: dict[str, dict[str, float]]
    started: float
    first_kept_epoch: int
    history: list[Epoch]
    hardware: str
    precision: str


class Run(RunStart):
    epoch: int
    score: float
    weights: str
    finished: float


class Progress(RunStart):
    status: Status
    weights: NotRequired[str]
    finished: NotRequired[float]
    abandoned: NotRequired[bool]  # the study has since finished without this run


class FinderRun(TypedDict):
    """`finder.json`."""

    settings: RunSettings
    pictures: int  # that it was trained on
    history: list[Epoch]
    hardware: str
    precision: str
    weights: str
