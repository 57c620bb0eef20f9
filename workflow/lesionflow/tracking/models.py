"""The Models tab: one of MLflow's logged models for each run that was exported."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from mlflow import MlflowClient, MlflowException
from mlflow.entities import LoggedModelOutput, LoggedModelStatus, Metric, Run

from lesionflow.tracking.artifacts import Artifacts
from lesionflow.tracking.entries import Entry, safe_name
from lesionflow.tracking.notes import note_tags

MODEL = "lesionflow.model"
SHOWN_TAGS = ("version", "superseded", "data")


@contextmanager
def _unless_missing() -> Iterator[None]:
    """A user may have deleted the model, and a server before MLflow 3 has none."""
    try:
        yield
    except MlflowException as error:
        if error.get_http_status_code() != HTTPStatus.NOT_FOUND:
            raise


@dataclass(frozen=True)
class Models:
    """A run names its model in a tag, so no model is touched but those of our own runs."""

    client: MlflowClient
    artifacts: Artifacts
    location: str  # of the experiment's artifacts

    def show(self, run: Run, entry: Entry, exported: Path) -> None:
        run_id = run.info.run_id
        with _unless_missing():
            model_id = run.data.tags.get(MODEL) or self._create(run, entry)
            model = self.client.get_logged_model(model_id)
            tags = {key: entry.tags[key] for key in SHOWN_TAGS} | note_tags(model.tags, entry.note)
            self.client.set_logged_model_tags(model_id, tags)
            if model.status == LoggedModelStatus.READY:
                return
            uri = model.artifact_location
            self.artifacts.put_model(uri, exported, run_id, model_id)
            metrics = [
                Metric(name, value, entry.timestamp, 0, model_id=model_id)
                for name, value in entry.compared.items()
            ]
            self.client.log_batch(run_id, metrics)
            self.client.finalize_logged_model(model_id, "READY")

    def _create(self, run: Run, entry: Entry) -> str:
        params = {key: value for key, value in entry.params.items() if key in ("model", "seed")}
        name = safe_name(f"v{entry.tags['version']}-{params['model']}")
        model_id: str = self.client.create_logged_model(
            run.info.experiment_id, name, run.info.run_id, params=params
        ).model_id
        self.client.set_tag(run.info.run_id, MODEL, model_id)
        self.client.log_outputs(run.info.run_id, [LoggedModelOutput(model_id, step=0)])
        return model_id

    def supersede(self, run: Run) -> None:
        if model_id := run.data.tags.get(MODEL):
            with _unless_missing():
                self.client.set_logged_model_tags(model_id, {"superseded": "true"})

    def delete(self, run: Run) -> None:
        if model_id := run.data.tags.get(MODEL):
            # A model that was deleted in the UI keeps its files, but no longer says where.
            self.artifacts.clear(f"{self.location}/models/{model_id}/artifacts")
            with _unless_missing():
                self.client.delete_logged_model(model_id)
