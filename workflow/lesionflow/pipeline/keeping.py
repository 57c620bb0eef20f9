"""Copies a study's finished result into `versions/<n>/`, where nothing overwrites it."""

import filecmp
import shutil
from pathlib import Path

from lesionflow.archive import FINISHED, SIBLINGS, VERSIONS, kept_versions, version_folder
from lesionflow.files import copy, file_hash, link, read_json, write_json, write_text
from lesionflow.folders import walk
from lesionflow.schema.versions import Version

OF_THE_FINDER = ("finder", "private/lesions.parquet", "private/drawn-predictions.parquet")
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
    *OF_THE_FINDER,
)


def _files(folder: Path, names: tuple[str, ...]) -> list[Path]:
    found = []
    for path in (folder / name for name in names):
        found += [path / file for file in walk(str(path))] if path.is_dir() else [path]
    return [path.relative_to(folder) for path in found if path.exists()]


def _stored_weights(folders: list[Path]) -> dict[str, Path]:
    records = [record for folder in folders for record in folder.glob(f"{FINISHED}/*/run.json")]
    return {read_json(r)["weights"]: r.with_name("weights.safetensors") for r in records}


def _put(source: Path, target: Path, earlier: list[Path], known: dict[str, Path]) -> None:
    """Share a file that is kept already. Never share the current one: someone may save over it."""
    content = file_hash(source)
    candidates = [*earlier, *([known[content]] if content in known else [])]
    same = (old for old in candidates if old.exists() and filecmp.cmp(source, old, shallow=False))
    if shared := next(same, None):
        link(shared, target)
    else:
        copy(source, target)
    known[content] = target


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
    known = _stored_weights(list(places))
    for folder, place in places.items():
        for file in _files(folder, names):
            olds = [old / place / file for old in earlier]
            _put(folder / file, partial / place / file, olds, known)
    write_text(partial / "config.yaml", config)
    write_json(partial / "version.json", version)
    partial.rename(version_folder(study, version))
