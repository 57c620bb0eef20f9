"""What MLflow should show for a study. This is the allow-list: nothing else is logged."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from lesionflow.files import Json, digest, file_hash, read_json

STUDY_ARTIFACTS = (
    "report.html",
    "tables.xlsx",
    "metrics.csv",
    "selection.csv",
    "equipment.csv",
    "figures",
)
CURVE = "curve/"


@dataclass
class Entry:
    key: str
    name: str
    status: str
    started: float
    finished: float | None
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)
    history: list[Json] = field(default_factory=list)
    documents: Json = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    model: Path | None = None
    cohort: str = ""
    children: list["Entry"] = field(default_factory=list)

    def state(self) -> str:
        """Changes when anything that would be logged does."""
        files = [*self.files, *([self.model / "model.json"] if self.model else [])]
        contents = [file_hash(path) for path in files if path.is_file()]
        return digest(self.status, self.tags, self.metrics, self.history, contents)


def _flatten(settings: Json) -> dict[str, str]:
    [flat] = pd.json_normalize(settings).to_dict("records")
    return {key: ", ".join(v) if isinstance(v, list) else str(v) for key, v in flat.items()}


def _metric_name(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text)


def _final_metrics(rows: list[Json]) -> dict[str, float]:
    suffixes = {"value": "", "ci_low": "_low", "ci_high": "_high"}
    return {
        _metric_name(f"{row['cohort']}_{row['metric']}{suffix}"): row[column]
        for row in rows
        for column, suffix in suffixes.items()
        if not math.isnan(row[column])
    }


def _seed_entry(record: Json) -> Entry:
    settings = record["settings"]
    return Entry(
        key=record["key"],
        name=f"{settings['model']} seed {settings['seed']}",
        status=record["status"],
        started=record["started"],
        finished=record.get("finished"),
        params=_flatten(
            settings | {name: record[name] for name in ("versions", "fingerprints", "statistics")}
        ),
        tags={"selected": "false"}
        | {k: record[k] for k in ("hardware", "precision") if k in record},
        history=record["history"],
        documents={"settings.json": settings, "statistics.json": record["statistics"]},
    )


def _add_results(parent: Entry, child: Entry, run: Json, results: Json, folder: Path) -> None:
    tables, model = results["tables"], run["model"]
    rows = [
        row for row in tables["seed_metrics"] if (row["model"], row["seed"]) == (model, run["seed"])
    ]
    child.metrics = _final_metrics(rows) | {"kept_epoch": run["epoch"]}
    child.tags |= {
        "selected": str(run["selected"]).lower(),
        "data": "synthetic" if results["synthetic"] else "real",
    }
    if not run["selected"]:
        return
    exported = folder / "models" / model
    description = exported / "model.json"
    if description.exists() and read_json(description)["weights_sha256"] == run["weights"]:
        child.model = exported
    rows = [
        r
        for r in tables["metrics"]
        if (r["model"], r["subgroup"], r["operating_point"]) == (model, "all", "default")
    ]
    parent.metrics = _final_metrics(rows)
    parent.tags |= {"selected_seed": str(run["seed"]), "data": child.tags["data"]}
    parent.tags["headline"] = str(model == results["headline"]).lower()
    parent.cohort = _metric_name(results["cohorts"][0])
    parent.files = [folder / name for name in STUDY_ARTIFACTS if (folder / name).exists()]


def study_entries(folder: Path) -> list[Entry]:
    """A parent per model and set of settings, each with a child per seed."""
    evaluation = folder / "evaluation.json"
    results = read_json(evaluation) if evaluation.exists() else None
    evaluated = {(run["model"], run["seed"]): run for run in results["runs"]} if results else {}
    parents: dict[str, Entry] = {}
    for record in map(read_json, sorted(folder.glob("runs/*/seed*/progress.json"))):
        model, child = record["settings"]["model"], _seed_entry(record)
        run = evaluated.get((model, record["settings"]["seed"]))
        params = {
            key: value
            for key, value in child.params.items()
            if key != "seed" and not key.startswith("versions.")
        }
        parent = parents.setdefault(
            record["family"],
            Entry(record["family"], model, "FINISHED", child.started, None, params, {}),
        )
        # A run that was there before the evaluation, yet is not in it, has left the config.
        dropped = results is not None and run is None and child.started < evaluation.stat().st_mtime
        child.tags["superseded"] = str(dropped).lower()
        parent.children.append(child)
        if results and run and run["weights"] == record.get("weights"):
            _add_results(parent, child, run, results, folder)
    for parent in parents.values():
        current = [child for child in parent.children if child.tags["superseded"] == "false"]
        statuses = [child.status for child in current]
        parent.status = next((s for s in ("RUNNING", "FAILED") if s in statuses), "FINISHED")
        parent.tags["superseded"] = str(not current).lower()
        parent.started = min(child.started for child in parent.children)
        parent.finished = max(child.finished or child.started for child in parent.children)
    return list(parents.values())
