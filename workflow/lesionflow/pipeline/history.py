"""`lesionflow versions`."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import yaml

from lesionflow.archive import (
    DELETED,
    FINDERS,
    FINISHED,
    STUDIES,
    all_versions,
    kept_versions,
    progress_files,
    version_folder,
    with_siblings,
)
from lesionflow.errors import UserError
from lesionflow.files import digest, read_json, remove, write_json
from lesionflow.folders import RESULTS
from lesionflow.pipeline.keeping import KEPT
from lesionflow.pipeline.runner import receipt_path
from lesionflow.pipeline.snapshot import calls_under_way
from lesionflow.pipeline.store import TRACK
from lesionflow.pipeline.upgrade import keep_unversioned_results
from lesionflow.schema.versions import Version

DEFAULT_CONFIG = Path("config/config.yaml")


def versions(
    study: Annotated[str | None, "the study (default: all)"] = None,
    /,
    delete: Annotated[int | None, "delete this version, its runs and its MLflow files"] = None,
) -> None:
    """List the finished results of the studies in the current folder."""
    if not RESULTS.is_dir():
        raise UserError("There is no results/ here. Run this where you run snakemake.")
    keep_unversioned_results()
    names = [folder.name for folder in sorted(STUDIES.glob("*")) if all_versions(folder)]
    if study is not None and study not in names:
        raise UserError(f"No study called {study!r} has finished here. These have: {names}.")
    if delete is not None:
        if study is None:
            raise UserError(f"Name the study: lesionflow versions STUDY --delete {delete}")
        _delete(STUDIES / study, delete)
    for name in [study] if study else names:
        _list(STUDIES / name)
    if not names:
        print("No study has finished here yet.")


def _list(study: Path) -> None:
    kept = [version["number"] for version in kept_versions(study)]
    print(study.name)
    for version in all_versions(study):
        number, date = version["number"], version["date"][:16].replace("T", " ")
        print(f"  {number:>2}  {date}  {version['headline'] if number in kept else 'deleted'}")
        if version["changed"] and number in kept:
            print(f"      changed: {'; '.join(version['changed'])}")


def _delete(study: Path, number: int) -> None:
    kept = {version["number"]: version for version in kept_versions(study)}
    if number not in kept:
        raise UserError(f"{study.name} has no version {number}. It has {list(kept)}.")
    if calls_under_way():
        raise UserError("`snakemake` is running in this folder. Let it finish, or stop it, first.")
    if DEFAULT_CONFIG.exists() and f"{study.name}/versions/{number}/" in DEFAULT_CONFIG.read_text():
        raise UserError(
            f"{DEFAULT_CONFIG} names a file of version {number}. Copy that file out of results/, "
            "and name the copy."
        )
    question = f"Delete version {number} ({kept[number]['headline']}) for good? Type yes: "
    if sys.stdin.isatty() and input(question).strip().lower() != "yes":
        raise UserError("Nothing was deleted.")
    configs = [(version_folder(study, v) / "config.yaml").read_bytes() for v in kept.values()]
    servers = {yaml.safe_load(text).get("mlflow", {}).get("tracking_uri") for text in configs}

    version = kept.pop(number)
    if number == all_versions(study)[-1]["number"]:  # the study's folder shows the same result
        for path in (folder / name for folder in with_siblings(study) for name in KEPT):
            remove(path)
    _clear_store(study, version, list(kept.values()))
    write_json(study / DELETED / f"{number}.json", version)
    shutil.rmtree(version_folder(study, version))
    _clear_finders(study)
    _tell_mlflow(servers - {None})


def _clear_store(study: Path, deleted: Version, kept: list[Version]) -> None:
    """Runs that other versions use stay, and so do those of a study that is still under way."""
    needed = {key for version in kept for key in version["runs"]}
    for folder in with_siblings(study):
        for progress in progress_files(folder):
            run = read_json(progress)
            if run["key"] not in needed and (run["key"] in deleted["runs"] or run.get("abandoned")):
                shutil.rmtree(progress.parent)
    scored = {digest(part) for version in kept for part in version["parts"].values()}
    for scores in list(study.glob(f"{FINISHED}/*/scores/*/*")):
        if scores.name not in scored:
            shutil.rmtree(scores)


def _clear_finders(study: Path) -> None:
    """A finder has learnt from patients too, so it goes with the last result that has it."""
    folders = with_siblings(study)
    needed = {read_json(r)["weights"] for f in folders for r in f.glob("**/finder/finder.json")}
    for record in [record for f in folders for record in f.glob(f"{FINDERS}/*/finder.json")]:
        if read_json(record)["weights"] not in needed:
            shutil.rmtree(record.parent)


def _tell_mlflow(servers: set[str]) -> None:
    from lesionflow.tracking.store import DATABASE
    from lesionflow.tracking.sync import send

    for uri in [*([None] if DATABASE.exists() else []), *servers]:
        if failure := send(uri):
            receipt_path(TRACK).unlink(missing_ok=True)
            print(f"Warning: {failure}", file=sys.stderr)
