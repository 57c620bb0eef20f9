"""Writes and reads `validation.json`. It comes from another hospital, so nothing is trusted."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from pydantic import TypeAdapter, ValidationError

from lesionflow.errors import UserError, refuse
from lesionflow.evaluation.clinical import ALONE, COMBINED
from lesionflow.files import Json, digest
from lesionflow.metrics import call_metrics
from lesionflow.schema.rows import Curves, MetricRow
from lesionflow.schema.validation import VALIDATION_FORMAT, RemoteCohort, Validation

LARGEST_BYTES = 20 * 2**20
REMEDY = "Ask the hospital for the file exactly as `lesionflow validate` wrote it."


def _checksum(contents: bytes) -> str:
    """Of the values, however an editor lays them out. It shows slips, and is no signature."""
    keys = json.loads(contents, parse_int=float)
    return digest({key: value for key, value in keys.items() if key != "checksum"})


def as_text(file: Validation) -> str:
    """Plain JSON, in which an undefined number is null."""
    adapter = TypeAdapter(Validation)
    allowed = adapter.dump_json(adapter.validate_python(file, extra="forbid"))
    keys = json.loads(allowed) | {"checksum": _checksum(allowed)}
    return json.dumps(keys, indent=1, ensure_ascii=False) + "\n"


def _with_undefined(keys: Json) -> Json:
    return {k: math.nan if v is None and k != "threshold" else v for k, v in keys.items()}


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"it holds the number {text}")
    return number


def parse(name: str, contents: bytes) -> Validation:
    if len(contents) > LARGEST_BYTES:
        raise UserError(f"{name} is over the limit of 20 MB for a validation.json. {REMEDY}")
    try:
        keys = json.loads(
            contents, object_hook=_with_undefined, parse_float=_finite, parse_constant=_finite
        )
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not whole JSON: {error}. {REMEDY}") from None
    if not isinstance(keys, dict) or "logit_auc" not in keys:
        raise UserError(f"{name} is no validation.json. {REMEDY}")
    if isinstance(version := keys.get("format_version"), int) and version > VALIDATION_FORMAT:
        raise UserError(f"{name} has format {version}. Upgrade lesionflow to open it.")
    checksum = keys.pop("checksum", "")
    try:
        file = TypeAdapter(Validation).validate_python(keys, strict=True, extra="forbid")
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        refuse(f"{name} is malformed", faults, REMEDY)
    if checksum != _checksum(contents):
        raise UserError(f"{name} was changed after it was written. {REMEDY}")
    return file


def _metric_faults(
    rows: list[MetricRow], models: list[str], cases: int, classes: list[str]
) -> Iterator[str]:
    count = len(classes)
    per_class = [f"auc_{name}" for name in classes if count > 2]
    expected = ["auc", *call_metrics(np.ones((1, count, count))), *per_class]
    listed = defaultdict(list, {(model, "all", "default"): list[str]() for model in models})
    for row in rows:
        listed[row["model"], row["subgroup"], row["operating_point"]].append(row["metric"])
        lowest = -1 if row["metric"] == "mcc" else 0
        numbers = np.array([row["value"], row["ci_low"], row["ci_high"]])
        if (numbers < lowest - 1e-9).any() or (numbers > 1 + 1e-9).any() or numbers[1] > numbers[2]:
            yield f"the {row['metric']} of {row['subgroup']} is impossible"
        if not 0 < row["n"] <= cases or (row["subgroup"] == "all" and row["n"] != cases):
            yield f"{row['subgroup']} has {row['n']} cases in the metrics, of {cases} enrolled"
        if (row["threshold"] is None) != (count > 2):
            yield "a threshold is missing, or out of place"
    for (model, subgroup, point), metrics in listed.items():
        if model not in models or metrics != expected:
            yield f"the metrics of {model} for {subgroup} at the {point} threshold are not whole"


def _curve_faults(curves: Curves, counts: dict[str, int]) -> Iterator[str]:
    drawn = list(counts)[1:] if len(counts) == 2 else list(counts)
    for kind in ("roc", "calibration", "decision"):
        lengths = [{len(v) for v in c.values() if isinstance(v, list)} for c in curves[kind]]
        is_even = all(len(each) == 1 and 0 not in each for each in lengths)
        if [curve["class"] for curve in curves[kind]] != drawn or not is_even:
            yield f"a {kind} curve is not whole"


def _cohort_faults(cohort: RemoteCohort, classes: list[str]) -> Iterator[str]:
    if any(list(row) != ["hospital", "device", *classes, "cases"] for row in cohort["equipment"]):
        yield "the equipment table has other columns"
    table = cohort["characteristics"]
    if {
        len(table["columns"]),
        *(len(row["cells"]) + len(row["contrasts"]) for row in table["rows"]),
    } != {1}:
        yield "the characteristics are not of one cohort"


def contradictions(file: Validation, classes: list[str]) -> Iterator[str]:
    """What `lesionflow validate` could not have written, though each value has the right type."""
    enrolled, tables = file["cohort"]["enrolment"]["cohorts"], file["tables"]
    if len(enrolled) != 1 or list(counts := enrolled[0]["classes"]) != classes:
        yield f"its enrolment is not that of one cohort with the classes {', '.join(classes)}"
        return
    model, cases = file["model"], sum(counts.values())
    clinical = [ALONE, COMBINED] * bool(file["clinical_hash"])
    yield from _cohort_faults(file["cohort"], classes)
    yield from _metric_faults(tables["metrics"], [model], cases, classes)
    yield from _metric_faults(tables["derived_metrics"], clinical, cases, classes)
    if list(file["curves"]) != [model, *clinical]:
        yield "its curves are of other models"
    for curves in file["curves"].values():
        yield from _curve_faults(curves, counts)
    confusion = file["curves"][model]["confusion"] if model in file["curves"] else []
    if [(len(row), sum(row)) for row in confusion] != [(len(counts), n) for n in counts.values()]:
        yield "the confusion matrix does not add up to the cases enrolled"
    others = [*tables["calibration"], *tables["recalibration"], *file["interactions"]]
    if {row["model"] for row in others} != {model}:
        yield "its calibration is missing, or of another model"
    if any([row["second"], row["first"]] != clinical for row in file["added_value"]):
        yield "its added value is of other models"
    if not (math.isfinite(file["logit_auc"]) and file["logit_auc_variance"] > 0):
        yield "its AUC has no variance"
