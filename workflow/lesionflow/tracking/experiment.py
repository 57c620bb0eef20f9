"""Makes one MLflow experiment show a study's entries, and touches no other folder's runs."""

import json
import math
import time

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from lesionflow.files import Json
from lesionflow.tracking.artifacts import Artifacts
from lesionflow.tracking.entries import CURVE, Entry
from lesionflow.tracking.models import Models
from lesionflow.tracking.notes import note_tags
from lesionflow.tracking.store import artifact_location
from lesionflow.tracking.view import VIEW, table_view

KEY, STATE = "lesionflow.key", "lesionflow.state"
FOLDER, VERSION = "lesionflow.folder", "lesionflow.version"
CURVE_CHECKED = f"{CURVE}train_loss"


class Experiment:
    def __init__(self, client: MlflowClient, name: str, folder_id: str, is_local: bool) -> None:
        self.client, self.folder_id, self.is_local = client, folder_id, is_local
        found = client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        kind = {"mlflow.experimentKind": "custom_model_development"}
        location = artifact_location(name) if is_local else None
        self.id = found.experiment_id if found else client.create_experiment(name, location, kind)
        experiment = client.get_experiment(self.id)
        self.tags = experiment.tags
        self.artifacts = Artifacts(client.tracking_uri, is_local)
        self.models = Models(client, self.artifacts, experiment.artifact_location)
        runs = client.search_runs([self.id], run_view_type=ViewType.ALL, max_results=50_000)
        # A run from 0.1.0 names no folder. On a server it is ours only if an entry has its key.
        self.unclaimed = {
            run.info.run_id: run
            for run in runs
            if KEY in run.data.tags and (self._is_ours(run) or FOLDER not in run.data.tags)
        }

    def _is_ours(self, run: Run) -> bool:
        return self.is_local or run.data.tags.get(FOLDER) == self.folder_id

    def show(self, entries: list[Entry], deleted_versions: set[str]) -> Json:
        """Returns the view in which the runs are best compared."""
        parent_ids = []
        for parent in entries:
            parent_ids.append(self._update(parent, {}))
            for child in parent.children:
                self._update(child, {"mlflow.parentRunId": parent_ids[-1]})
        for run in filter(self._is_ours, self.unclaimed.values()):
            if run.data.tags.get(VERSION) in deleted_versions:
                self._delete(run)
            elif run.data.tags.get(STATE) != "superseded" and run.info.lifecycle_stage == "active":
                self._supersede(run)
        view = table_view(entries, parent_ids)
        self._present(entries, view)
        return view

    def _present(self, entries: list[Entry], view: Json) -> None:
        """On a shared server, the description is that of the folder that first wrote one."""
        headlines = [entry.note for entry in entries if entry.tags.get("headline") == "true"]
        author = "" if self.is_local else self.folder_id
        tags = note_tags(self.tags, headlines[-1] if headlines else "", author)
        tags[f"mlflow.sharedViewState.{VIEW}"] = json.dumps(view | {"runsExpanded": {}})
        for key, value in tags.items():
            if self.tags.get(key) != value:
                self.client.set_experiment_tag(self.id, key, value)

    def _supersede(self, run: Run) -> None:
        self.models.supersede(run)
        tags = {"superseded": "true", "selected": "false", STATE: "superseded"}
        self.client.log_batch(run.info.run_id, tags=[RunTag(*tag) for tag in tags.items()])
        status = "KILLED" if run.info.status == "RUNNING" else None
        name = f"{run.info.run_name.partition(' (')[0]} (superseded)"
        self.client.update_run(run.info.run_id, status, name)

    def _delete(self, run: Run) -> None:
        self.artifacts.clear(run.info.artifact_uri)
        self.models.delete(run)
        if run.info.lifecycle_stage == "active":
            self.client.delete_run(run.info.run_id)

    def _losses(self, run: Run) -> list[float]:
        points = self.client.get_metric_history(run.info.run_id, CURVE_CHECKED)
        return [point.value for point in sorted(points, key=lambda point: point.step)]

    def _find(self, entry: Entry, state: str) -> Run | None:
        """The entry's own run, else one of no version whose curve agrees. A GPU's rerun may not."""
        losses = [epoch["train_loss"] for epoch in entry.history]
        runs = [run for run in self.unclaimed.values() if run.data.tags[KEY] == entry.key]
        for run in sorted(runs, key=lambda run: VERSION not in run.data.tags):
            if VERSION in run.data.tags:
                fits = run.data.tags[VERSION] == entry.version
            else:
                is_same = run.data.tags.get(STATE) == state
                fits = is_same or all(map(math.isclose, self._losses(run), losses))
            if fits:
                return self.unclaimed.pop(run.info.run_id)
        return None

    def _update(self, entry: Entry, links: dict[str, str]) -> str:
        state, marks = entry.state(), {KEY: entry.key, FOLDER: self.folder_id} | links
        marks |= {VERSION: entry.version} if entry.version else {}
        run = self._find(entry, state) or self.client.create_run(
            self.id, int(entry.started * 1000), marks, entry.name
        )
        run_id: str = run.info.run_id
        if run.data.tags.get(STATE) == state or run.info.lifecycle_stage == "deleted":
            return run_id
        now = int(time.time() * 1000)
        metrics = [
            Metric(name, value, entry.timestamp, 0)
            for name, value in (entry.metrics | entry.compared).items()
            if run.data.metrics.get(name) != value
        ]
        metrics += [
            Metric(CURVE + name, value, now, int(epoch["epoch"]))
            for epoch in entry.history[len(self._losses(run)) :]
            for name, value in epoch.items()
            if name != "epoch"
        ]
        params = [Param(*item) for item in entry.params.items() if item[0] not in run.data.params]
        marks |= note_tags(run.data.tags, entry.note)
        tags = [RunTag(*tag) for tag in (entry.tags | marks).items()]
        self.client.log_batch(run_id, metrics, params, tags)
        self._upload(run, entry)
        if entry.status != "RUNNING":
            self.client.set_terminated(
                run_id, entry.status, int(1000 * (entry.finished or time.time()))
            )
        self.client.update_run(run_id, entry.status, entry.name)
        self.client.set_tag(run_id, STATE, state)  # last, so that an interrupted update is redone
        return run_id

    def _upload(self, run: Run, entry: Entry) -> None:
        uri = run.info.artifact_uri
        self.artifacts.put(uri, entry.files)
        self.artifacts.put_documents(uri, entry.documents)
        if entry.exported:
            self.artifacts.put_model(f"{uri}/model", entry.exported, run.info.run_id)
            self.models.show(run, entry, entry.exported)
