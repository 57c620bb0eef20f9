"""How a study's runs table is laid out, and how a browser is led to it."""

import json

from lesionflow.files import Json
from lesionflow.tracking.entries import Entry

VIEW = "lesionflow"
NAME, SEED, VERSION = "attributes.`Run Name`", "tags.`selected_seed`", "tags.`version`"
# MLflow 3.19 ignores an experiment's kind. Whether a study opens on its runs or on an empty page
# of traces, and with which columns, is kept in the browser alone.
PREFERENCES = {
    "mlflow.workflowType_v1": "machine_learning",
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": True,
    "mlflow.assistant.panelOpen_v1": False,
}
# Columns that the user chose stay until the study's own change.
SCRIPT = """<script>
for (const [key, value] of Object.entries(%s)) localStorage[key] = JSON.stringify(value);
for (const [id, view] of Object.entries(%s)) {
  const key = `MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`;
  if (localStorage[`lesionflow.view.${id}`] === JSON.stringify(view)) continue;
  localStorage[`lesionflow.view.${id}`] = JSON.stringify(view);
  localStorage[key] = JSON.stringify({...JSON.parse(localStorage[key] ?? "{}"), ...view});
}
</script>"""


def table_view(entries: list[Entry], run_ids: list[str]) -> Json:
    """The runs table shows no metric by default, and hides a parent's children."""
    compared = next((entry.compared for entry in reversed(entries) if entry.compared), {})
    metrics = [f"metrics.`{name}`" for name in compared]
    widths = {NAME: 300, SEED: 120} | dict.fromkeys(metrics, 150) | {VERSION: 90}
    training = [run for run, e in zip(run_ids, entries, strict=True) if e.status == "RUNNING"]
    return {
        "selectedColumns": [SEED, *metrics, VERSION, "tags.`selected`"],
        "columnOrder": list(widths),
        "columnWidths": widths,
        "runsExpanded": dict.fromkeys(training, True),
        "searchFilter": "",
        "orderByKey": "attributes.start_time",
        "orderByAsc": False,
        "startTime": "ALL",
        "lifecycleFilter": "Active",
    }


def table_page(experiment_id: str) -> str:
    query = f"viewStateShareKey={VIEW}&workflowType=machine_learning"
    return f"#/experiments/{experiment_id}/runs?{query}"


def browser_setup(views: dict[str, Json]) -> str:
    """A script that makes these views, by experiment id, the browser's own."""
    return SCRIPT % (json.dumps(PREFERENCES), json.dumps(views))
