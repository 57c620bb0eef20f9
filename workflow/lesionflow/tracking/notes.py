"""The descriptions of runs and experiments. They state the result, and spare what a user typed."""

import math
from collections.abc import Mapping

from lesionflow.config.study import CROSS_VALIDATION
from lesionflow.files import digest
from lesionflow.schema.results import Results
from lesionflow.schema.rows import MetricRow, SeedRow
from lesionflow.schema.versions import Version

NOTE = "mlflow.note.content"
SIGNATURE = "mlflow.note.lesionflow"  # the prefix hides it from MLflow's lists of tags
INTERNAL = {"validation": "internal, used for tuning", CROSS_VALIDATION: "internal, pooled"}


def describe(results: Results, version: Version, row: MetricRow | SeedRow, seed: int) -> str:
    """A row's AUC in words. The number comes first, as lists show only a description's start."""
    model, cohort = row["model"], row["cohort"]
    value = "undefined" if math.isnan(row["value"]) else f"{row['value']:.3f}"
    if not math.isnan(row["ci_low"]):
        value += f" ({row['ci_low']:.3f} to {row['ci_high']:.3f})"
    kind = "external" if cohort in version["external"] else INTERNAL.get(cohort, "internal")
    seeds = {run["seed"]: run["selected"] for run in results["runs"] if run["model"] == model}
    which = f"seed {seed}"
    if sum(seeds.values()) > 1:
        which = which if "seed" in row else f"the ensemble of {len(seeds)} seeds"
    elif cohort == CROSS_VALIDATION:
        which = "each fold's selected seed"
    elif seeds[seed] and len(seeds) > 1:
        which += f", the median of {len(seeds)} seeds on validation"
    data = " Synthetic data." if results["synthetic"] else ""
    return (
        f"AUC {value} on {cohort} ({kind}, {row['n']} cases): {model}, {which}. "
        f"Version {version['number']}.{data}"
    )


def note_tags(tags: Mapping[str, str], note: str, author: str = "") -> dict[str, str]:
    """The tags that set a description: none if someone else wrote the present one."""
    present = tags.get(NOTE, "")
    if present == note or (present and tags.get(SIGNATURE) != digest(author, present)):
        return {}
    return {NOTE: note, SIGNATURE: digest(author, note)}
