"""Where a study keeps what must not be lost: its trained runs and its versions."""

from pathlib import Path

from lesionflow.files import read_json
from lesionflow.folders import RESULTS
from lesionflow.schema.versions import Version

STUDIES = RESULTS / "studies"
FINISHED, UNFINISHED = "store/finished", "store/unfinished"
FINDERS = "store/finders"
VERSIONS, DELETED = "versions", "deleted-versions"
# What follows a study's name in its siblings', and the folder in which a version keeps them.
SIBLINGS = {".fold": "folds", ".share": "learning-curve"}


def with_siblings(study: Path) -> list[Path]:
    """A study and all its siblings: cross-validation's folds, and the learning curve's subsets."""
    return [
        study,
        *sorted(p for kind in SIBLINGS for p in study.parent.glob(f"{study.name}{kind}*")),
    ]


def progress_files(study: Path) -> list[Path]:
    return sorted(study.glob("store/*/[!.]*/progress.json"))


def version_folder(study: Path, version: Version) -> Path:
    return study / VERSIONS / str(version["number"])


def _in_order(records: list[Path]) -> list[Version]:
    return sorted(map(read_json, records), key=lambda version: version["number"])


def kept_versions(study: Path) -> list[Version]:
    return _in_order(list(study.glob(f"{VERSIONS}/[0-9]*/version.json")))


def deleted_versions(study: Path) -> list[Version]:
    """Their records stay, as a cohort that was scored has been scored."""
    return _in_order(list(study.glob(f"{DELETED}/[0-9]*.json")))


def all_versions(study: Path) -> list[Version]:
    return sorted([*kept_versions(study), *deleted_versions(study)], key=lambda v: v["number"])
