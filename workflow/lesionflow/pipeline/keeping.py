"""Copies a study's finished result into `versions/<n>/`, where nothing overwrites it."""

import filecmp
import shutil
from pathlib import Path

from lesionflow.archive import SIBLINGS, VERSIONS, kept_versions, version_folder
from lesionflow.files import atomic, link, write_json, write_text
from lesionflow.folders import walk
from lesionflow.schema.versions import Version

KEPT = (
    "report.html",
    "manuscript.docx",
    "tables.xlsx",
    "figures",
    "metrics.csv",
    "selection.csv",
    "equipment.csv",
    "evaluation.json",
    "audit.json",
    "statistics.json",
    "models",
    "cohorts.parquet",
    "exclusions.csv",
    "predictions.parquet",
    "runs",
    "private/cases.parquet",
    "private/tuning.json",
)


def _files(folder: Path, names: tuple[str, ...]) -> list[Path]:
    found = []
    for path in (folder / name for name in names):
        found += [path / file for file in walk(str(path))] if path.is_dir() else [path]
    return [path.relative_to(folder) for path in found if path.exists()]


def _put(source: Path, target: Path, earlier: list[Path]) -> None:
    same = (old for old in earlier if old.exists() and filecmp.cmp(source, old, shallow=False))
    if source.suffix == ".safetensors":
        link(source, target)
    elif shared := next(same, None):
        link(shared, target)
    else:  # a copy, as someone may open the current file and save over it
        with atomic(target) as partial:
            shutil.copyfile(source, partial)


def keep(
    study: Path, siblings: list[Path], version: Version, config: str, names: tuple[str, ...] = KEPT
) -> None:
    """The version appears whole or not at all."""
    earlier = [version_folder(study, other) for other in reversed(kept_versions(study))]
    partial = study / VERSIONS / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    places = {study: Path()} | {
        sibling: Path(place, sibling.name)
        for kind, place in SIBLINGS.items()
        for sibling in siblings
        if sibling.name.startswith(study.name + kind)
    }
    for folder, place in places.items():
        for file in _files(folder, names):
            _put(folder / file, partial / place / file, [old / place / file for old in earlier])
    write_text(partial / "config.yaml", config)
    write_json(partial / "version.json", version)
    partial.rename(version_folder(study, version))
