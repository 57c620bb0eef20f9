"""What a call learns of the user's files before any job: `results/survey.json`."""

from typing_extensions import TypedDict


class Files(TypedDict):
    state: str
    count: int
    size: int  # in bytes


class Findings(TypedDict):
    listed: dict[str, list[str]]  # the files that each hospital's sheet names
    devices: dict[str, list[str]]  # for `hold_out: device`
    cases: dict[str, dict[str, int]]  # by study and hospital; a guess where headers decide


class Survey(Findings):
    checked: str  # a hash of the config, the sheets and the checks
    sources: dict[str, str]  # a hash of each sheet and folder listing
    files: dict[str, Files]
    backbones: dict[str, bool]
