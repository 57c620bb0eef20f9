"""Makes MLflow match results/. Running it twice changes nothing."""

import sys
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from mlflow import MlflowClient, MlflowException

from lesionflow.archive import (
    STUDIES,
    deleted_versions,
    kept_versions,
    progress_files,
    with_siblings,
)
from lesionflow.files import Json, read_json, write_json, write_text
from lesionflow.folders import RESULTS
from lesionflow.tracking.entries import study_entries, version_id
from lesionflow.tracking.experiment import Experiment
from lesionflow.tracking.store import folder_id, follow_move, local_uri


class Table(NamedTuple):
    experiment_id: str
    view: Json


def sync(uri: str | None = None) -> dict[str, Table]:
    """Returns the table in which each study's models are compared."""
    tables = {}
    with FileLock(RESULTS / ".mlflow.lock"):
        if uri is None:
            follow_move()
        client = MlflowClient(uri or local_uri())
        client.search_experiments(max_results=1)  # creates the database even with nothing to log
        for study in sorted(STUDIES.glob("*")):
            entries, deleted = study_entries(study), set(map(version_id, deleted_versions(study)))
            if entries or deleted:
                experiment = Experiment(client, study.name, folder_id(), is_local=uri is None)
                tables[study.name] = Table(experiment.id, experiment.show(entries, deleted))
    return tables


def send(uri: str | None) -> str:
    """Sync, and return what to tell the user if a server could not be reached."""
    try:
        sync(uri)
    except (MlflowException, OSError) as error:
        if uri is None:
            raise
        return (
            f"The MLflow server did not take the results ({type(error).__name__}). They are safe "
            "under results/. Check `mlflow.tracking_uri`; the next run sends them."
        )
    return ""


def _close_records(study: Path, current: list[str] | None) -> None:
    """No job of the study is running, and `current` are the runs that it has finished with."""
    for path in (path for folder in with_siblings(study) for path in progress_files(folder)):
        record = read_json(path)
        # A job that was killed could not say so.
        changes = {"status": "FAILED"} if record["status"] == "RUNNING" else {}
        ended = {} if current is None else {"abandoned": record["key"] not in current}
        if record | changes | ended != record:
            write_json(path, record | changes | ended)


def track(uri: str | None, finished: list[str], marker: Path) -> None:
    """Copy results/ into MLflow, once these studies have finished."""
    for study in (STUDIES / name for name in finished):
        _close_records(study, [key for v in kept_versions(study)[-1:] for key in v["runs"]])
    failure = send(uri)
    print(failure or "MLflow is up to date.")
    write_text(marker, failure)


def track_failure(uri: str | None, studies: list[str]) -> None:
    for name in studies:
        _close_records(STUDIES / name, None)
    if failure := send(uri):
        print(f"Warning: {failure}", file=sys.stderr)
