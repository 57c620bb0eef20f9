"""Makes MLflow match results/. Running it twice changes nothing."""

import json
import math
import tempfile
import time
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from lesionflow import __version__
from lesionflow.files import read_json, write_json, write_text
from lesionflow.folders import RESULTS
from lesionflow.tracking.entries import CURVE, Entry, study_entries
from lesionflow.tracking.store import artifact_location, follow_move, local_uri

KEY, STATE = "lesionflow.key", "lesionflow.state"
VIEW = "lesionflow"
COMPARED = ("auc", "auc_low", "auc_high", "accuracy", "sensitivity", "specificity", "f1")
CURVE_CHECKED = f"{CURVE}train_loss"


class Experiment:
    def __init__(self, client: MlflowClient, name: str, location: str | None) -> None:
        self.client = client
        found = client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        kind = {"mlflow.experimentKind": "custom_model_development"}
        self.id = found.experiment_id if found else client.create_experiment(name, location, kind)
        runs = client.search_runs([self.id], run_view_type=ViewType.ALL, max_results=50_000)
        self.unclaimed = {run.info.run_id: run for run in runs if KEY in run.data.tags}

    def show(self, entries: list[Entry]) -> None:
        for parent in entries:
            parent_id = self._update(parent, {})
            for child in parent.children:
                self._update(child, {"mlflow.parentRunId": parent_id})
        for run_id, run in self.unclaimed.items():
            if run.data.tags.get(STATE) != "superseded" and run.info.lifecycle_stage == "active":
                tags = {"superseded": "true", "selected": "false", STATE: "superseded"}
                self.client.log_batch(run_id, tags=[RunTag(*tag) for tag in tags.items()])
                status = "KILLED" if run.info.status == "RUNNING" else None
                self.client.update_run(
                    run_id,
                    status,
                    f"{run.info.run_name.removesuffix(' (superseded)')} (superseded)",
                )

    def save_view(self, entries: list[Entry]) -> None:
        """The runs table shows no metric by default, so save a view that compares the models."""
        scored = next((entry for entry in entries if entry.cohort), None)
        names = [f"{scored.cohort}_{metric}" for metric in COMPARED] if scored else []
        columns = [f"metrics.`{name}`" for name in names if scored and name in scored.metrics]
        view = {
            "selectedColumns": [*columns, "tags.`selected`"],
            "searchFilter": "",
            "orderByKey": "attributes.start_time",
            "orderByAsc": False,
            "startTime": "ALL",
            "lifecycleFilter": "Active",
        }
        self.client.set_experiment_tag(self.id, f"mlflow.sharedViewState.{VIEW}", json.dumps(view))

    def _losses(self, run: Run) -> list[float]:
        points = self.client.get_metric_history(run.info.run_id, CURVE_CHECKED)
        return [point.value for point in sorted(points, key=lambda point: point.step)]

    def _find(self, entry: Entry, state: str) -> Run | None:
        """The run with this key whose curve agrees. On a GPU, a rerun's curve may not."""
        losses = [epoch["train_loss"] for epoch in entry.history]
        for run in self.unclaimed.values():
            if run.data.tags[KEY] == entry.key and (
                run.data.tags.get(STATE) == state
                or all(map(math.isclose, self._losses(run), losses))
            ):
                return self.unclaimed.pop(run.info.run_id)
        return None

    def _update(self, entry: Entry, links: dict[str, str]) -> str:
        state = entry.state()
        run = self._find(entry, state) or self.client.create_run(
            self.id, int(entry.started * 1000), {KEY: entry.key} | links, entry.name
        )
        run_id: str = run.info.run_id
        if run.data.tags.get(STATE) == state or run.info.lifecycle_stage == "deleted":
            return run_id
        now = int(time.time() * 1000)
        # MLflow cannot delete a metric, so one that no longer holds becomes NaN.
        final = {
            name: math.nan for name in run.data.metrics if not name.startswith(CURVE)
        } | entry.metrics
        metrics = [Metric(name, value, now, 0) for name, value in final.items()]
        metrics += [
            Metric(CURVE + name, value, now, epoch["epoch"])
            for epoch in entry.history[len(self._losses(run)) :]
            for name, value in epoch.items()
            if name != "epoch"
        ]
        params = [Param(*item) for item in entry.params.items()]
        self.client.log_batch(run_id, metrics, params, [RunTag(*tag) for tag in entry.tags.items()])
        self._upload(run_id, entry)
        if entry.status != "RUNNING":
            self.client.set_terminated(
                run_id, entry.status, int(1000 * (entry.finished or time.time()))
            )
        self.client.update_run(
            run_id,
            entry.status,
            entry.name + " (superseded)" * (entry.tags["superseded"] == "true"),
        )
        self.client.set_tag(run_id, STATE, state)  # last, so that an interrupted update is redone
        return run_id

    def _upload(self, run_id: str, entry: Entry) -> None:
        for name, document in entry.documents.items():
            self.client.log_dict(run_id, document, name)
        for path in entry.files:
            if path.is_dir():
                self.client.log_artifacts(run_id, str(path), path.name)
            else:
                self.client.log_artifact(run_id, str(path))
        if entry.model:
            self.client.log_artifacts(run_id, str(entry.model), "model/data")
            self._upload_pyfunc(run_id)

    def _upload_pyfunc(self, run_id: str) -> None:
        """Describe the exported folder as a pyfunc, which then loads without any pickle."""
        from mlflow.models import Model
        from mlflow.pyfunc import add_to_model

        model = add_to_model(Model(run_id=run_id), "lesionflow.inference.pyfunc", data="data")
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "MLmodel"))
            Path(folder, "requirements.txt").write_text(f"lesionflow>={__version__}\n")
            self.client.log_artifacts(run_id, folder, "model")


def sync(uri: str | None = None) -> dict[str, str]:
    """Returns the page on which each study's models are compared."""
    pages = {}
    with FileLock(RESULTS / ".mlflow.lock"):
        if uri is None:
            follow_move()
        client = MlflowClient(uri or local_uri())
        client.search_experiments(max_results=1)  # creates the database even with nothing to log
        for folder in sorted(RESULTS.glob("studies/*")):
            if entries := study_entries(folder):
                location = None if uri else artifact_location(folder.name)
                experiment = Experiment(client, folder.name, location)
                experiment.show(entries)
                experiment.save_view(entries)
                pages[folder.name] = f"#/experiments/{experiment.id}/runs?viewStateShareKey={VIEW}"
    return pages


def track(uri: str | None = None, marker: Path | None = None) -> None:
    """Copy results/ into MLflow, once no job is running."""
    for progress in RESULTS.glob("studies/*/runs/*/seed*/progress.json"):
        if (record := read_json(progress))["status"] == "RUNNING":  # killed before it could say so
            write_json(progress, record | {"status": "FAILED"})
    message = ""
    try:
        sync(uri)
    except (MlflowException, OSError) as error:
        if uri is None:
            raise
        message = (
            f"The MLflow server did not take the results ({type(error).__name__}). They are safe "
            "under results/. Check `mlflow.tracking_uri`; the next run sends them."
        )
    print(message or "MLflow is up to date.")
    if marker:
        write_text(marker, message)
