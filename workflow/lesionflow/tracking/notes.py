"""The descriptions of runs and experiments. They state the result, and spare what a user typed."""

import math
from collections.abc import Mapping

from lesionflow.files import digest
from lesionflow.schema.results import Results
from lesionflow.schema.versions import Version

NOTE = "mlflow.note.content"
SIGNATURE = "mlflow.note.lesionflow"  # the prefix hides it from MLflow's lists of tags


def describe(results: Results, version: Version, model: str, seed: int) -> str:
    """The number comes first, as lists show only a description's start."""
    cohort = results["cohorts"][0]
    wanted = (model, seed, cohort, "auc")
    row = next(
        r
        for r in results["tables"]["seed_metrics"]
        if (r["model"], r["seed"], r["cohort"], r["metric"]) == wanted
    )
    value = "undefined" if math.isnan(row["value"]) else f"{row['value']:.3f}"
    if not math.isnan(row["ci_low"]):
        value += f" ({row['ci_low']:.3f} to {row['ci_high']:.3f})"
    kind = "external" if cohort in version["external"] else "internal"
    seeds = sum(run["model"] == model for run in results["runs"])
    role = f", the median of {seeds} seeds on validation" if row["selected"] and seeds > 1 else ""
    data = " Synthetic data." if results["synthetic"] else ""
    return (
        f"AUC {value} on {cohort} ({kind}, {row['n']} cases): {model}, seed {seed}{role}. "
        f"Version {version['number']}.{data}"
    )


def note_tags(tags: Mapping[str, str], note: str, author: str = "") -> dict[str, str]:
    """The tags that set a description: none if someone else wrote the present one."""
    present = tags.get(NOTE, "")
    if present == note or (present and tags.get(SIGNATURE) != digest(author, present)):
        return {}
    return {NOTE: note, SIGNATURE: digest(author, note)}
