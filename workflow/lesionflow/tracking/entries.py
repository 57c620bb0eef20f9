"""What MLflow should show for a study. This is the allow-list: nothing else is logged."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lesionflow.archive import kept_versions, progress_files, version_folder
from lesionflow.files import Json, digest, flatten, read_json
from lesionflow.schema.results import Results
from lesionflow.schema.rows import MetricRow, SeedRow
from lesionflow.schema.runs import Epoch, Progress, RunStart
from lesionflow.schema.versions import Version
from lesionflow.tracking.artifacts import folder_files
from lesionflow.tracking.notes import describe

STUDY_ARTIFACTS = (
    "report.html",
    "manuscript.docx",
    "tables.xlsx",
    "metrics.csv",
    "selection.csv",
    "equipment.csv",
)
COMPARED = ("auc", "auc_low", "auc_high", "sensitivity", "specificity", "accuracy", "f1")
CURVE = "curve/"


@dataclass
class Entry:
    """One MLflow run. `version` is empty until a finished result includes it."""

    key: str
    name: str
    status: str
    started: float
    finished: float | None
    params: dict[str, str]
    tags: dict[str, str]
    version: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    history: list[Epoch] = field(default_factory=list)
    documents: Json = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)
    exported: Path | None = None
    cohort: str = ""  # the most independent one
    note: str = ""
    children: list["Entry"] = field(default_factory=list)

    @property
    def compared(self) -> dict[str, float]:
        """The main metrics again, under names that a narrow column still tells apart."""
        return {
            f"{metric}_on_{self.cohort}": self.metrics[name]
            for metric in COMPARED
            if (name := f"{self.cohort}_{metric}") in self.metrics
        }

    @property
    def timestamp(self) -> int:
        """Of its metrics. MLflow keeps one point of those that are logged with the same time."""
        return int(1000 * (self.finished or self.started))

    def state(self) -> str:
        """Changes when anything that would be logged does. A version's files never change."""
        return digest(self.name, self.status, self.tags, self.version, self.history, self.note)


def version_id(version: Version) -> str:
    """A number alone could be used again, after a study's folder was removed."""
    return digest(version["number"], version["date"], version["fingerprints"])


def _as_text(settings: Json) -> dict[str, str]:
    return {
        k: ", ".join(v) if isinstance(v, list) else str(v) for k, v in flatten(settings).items()
    }


def safe_name(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text)


def _final_metrics(rows: Sequence[Json]) -> dict[str, float]:
    suffixes = {"value": "", "ci_low": "_low", "ci_high": "_high"}
    return {
        safe_name(f"{row['cohort']}_{row['metric']}{suffix}"): row[column]
        for row in rows
        for column, suffix in suffixes.items()
        if not math.isnan(row[column])
    }


def _add_run(parents: dict[str, Entry], run: RunStart, status: str, end: float | None) -> Entry:
    """MLflow's parameters cannot change, so whatever is no part of a run's identity is a tag."""
    settings, statistics = run["settings"], run["statistics"]
    params = _as_text({**settings, "fingerprints": run["fingerprints"], "statistics": statistics})
    facts = {
        "versions": run["versions"],
        "hardware": run["hardware"],
        "precision": run["precision"],
    }
    child = Entry(
        key=run["key"],
        name=f"seed {settings['seed']} {settings['model']}",
        status=status,
        started=run["started"],
        finished=end,
        params=params,
        tags=_as_text(facts) | {"selected": "false"},
        history=run["history"],
        documents={"settings.json": settings, "statistics.json": statistics},
    )
    shared = {key: value for key, value in params.items() if key != "seed"}
    blank = Entry(run["family"], settings["model"], "FINISHED", child.started, None, shared, {})
    parent = parents.setdefault(run["family"], blank)
    parent.children.append(child)
    statuses = [other.status for other in parent.children]
    parent.status = next((s for s in ("RUNNING", "FAILED") if s in statuses), "FINISHED")
    parent.started = min(parent.started, child.started)
    parent.finished = max(other.finished or other.started for other in parent.children)
    return child


def _add_result(
    entry: Entry, rows: Sequence[MetricRow | SeedRow], seed: int, results: Results, version: Version
) -> None:
    aucs = [row for row in rows if row["metric"] == "auc"]
    leading = min(aucs, key=lambda row: results["cohorts"].index(row["cohort"]))
    entry.metrics |= _final_metrics(list(map(dict, rows)))
    entry.cohort = safe_name(leading["cohort"])
    entry.note = describe(results, version, leading, seed)


def _add_selection(parent: Entry, child: Entry, model: str, results: Results, folder: Path) -> None:
    seeds = [str(r["seed"]) for r in results["runs"] if r["model"] == model and r["selected"]]
    holder = child if len(seeds) == 1 else parent  # an ensemble is no one run's
    holder.exported = exported if (exported := folder / "models" / model).is_dir() else None
    parent.history = parent.history or child.history
    parent.tags["selected_seed"] = ", ".join(seeds)
    if holder is child and parent.cohort in map(safe_name, results.get("remote", {})):
        child.cohort, child.note = parent.cohort, parent.note
    remote = tuple(safe_name(f"{cohort}_") for cohort in results.get("remote", {}))
    holder.metrics |= {k: v for k, v in parent.metrics.items() if k.startswith(remote)}
    parent.tags["headline"] = str(model == results["headline"]).lower()
    parent.files = {name: folder / name for name in STUDY_ARTIFACTS if (folder / name).exists()}
    parent.files |= folder_files(folder / "figures", "figures")


def _version_entries(folder: Path, version: Version, is_current: bool) -> list[Entry]:
    results: Results = read_json(folder / "evaluation.json")
    evaluated = {(facts["model"], facts["seed"]): facts for facts in results["runs"]}
    parents: dict[str, Entry] = {}
    for run in map(read_json, sorted(folder.glob("runs/*/seed*/run.json"))):
        model, seed = which = (run["settings"]["model"], run["settings"]["seed"])
        if which not in evaluated or evaluated[which]["weights"] != run["weights"]:
            continue  # a folder from 0.1.0 may hold runs that its result did not use
        child = _add_run(parents, run, "FINISHED", run["finished"])
        child.metrics["kept_epoch"] = run["epoch"]
        rows = [r for r in results["tables"]["seed_metrics"] if (r["model"], r["seed"]) == which]
        _add_result(child, rows, seed, results, version)
        if evaluated[which]["selected"]:
            child.tags["selected"] = str(is_current).lower()
            overall = [
                row
                for row in results["tables"]["metrics"]
                if (row["model"], row["subgroup"], row["operating_point"])
                == (model, "all", "default")
            ]
            _add_result(parents[run["family"]], overall, seed, results, version)
            _add_selection(parents[run["family"]], child, model, results, folder)
    for parent in parents.values():
        for entry in [parent, *parent.children]:
            entry.version = version_id(version)
            entry.name += "" if is_current else f" (version {version['number']}, superseded)"
            entry.tags |= {
                "version": str(version["number"]),
                "superseded": str(not is_current).lower(),
                "data": "synthetic" if results["synthetic"] else "real",
            }
    return list(parents.values())


def _attempt_entries(attempts: list[Progress], pending_suffix: str) -> list[Entry]:
    parents: dict[str, Entry] = {}
    for run in attempts:
        child = _add_run(parents, run, run["status"], run.get("finished"))
        child.tags["superseded"] = str(run.get("abandoned", False)).lower()
    for parent in parents.values():
        parent.tags["superseded"] = min(child.tags["superseded"] for child in parent.children)
        for entry in [parent, *parent.children]:
            entry.name += " (superseded)" if entry.tags["superseded"] == "true" else pending_suffix
    return list(parents.values())


def study_entries(study: Path) -> list[Entry]:
    """For each version, a parent per model with a child per seed; then the runs of no version."""
    versions, entries, reported = kept_versions(study), [], set()
    for version in versions:
        folder = version_folder(study, version)
        entries += _version_entries(folder, version, is_current=version is versions[-1])
        runs = map(read_json, folder.glob("runs/*/seed*/run.json"))
        reported |= {(run["key"], run["weights"]) for run in runs}
    attempts = [
        run
        for run in map(read_json, progress_files(study))
        if (run["key"], run.get("weights")) not in reported
    ]
    return entries + _attempt_entries(attempts, " (in no version yet)" if versions else "")
