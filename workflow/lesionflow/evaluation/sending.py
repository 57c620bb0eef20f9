"""Evaluates one model at a partner hospital, and keeps of that what may be sent back."""

import numpy as np
import pandas as pd

from lesionflow import __version__
from lesionflow.catalog import CASE
from lesionflow.cohorts.privacy import FEWEST_PATIENTS
from lesionflow.config.protocol import Protocol
from lesionflow.errors import refuse
from lesionflow.evaluation.added_value import added_value
from lesionflow.evaluation.characteristics import characteristics, variables_of
from lesionflow.evaluation.clinical import ALONE, clinical_hash
from lesionflow.evaluation.disclosure import coarse_curves, coarse_enrolment, publishable
from lesionflow.evaluation.heterogeneity import interactions, logit_auc
from lesionflow.evaluation.predictions import derived_models, named
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.rows import cohort_tables
from lesionflow.evaluation.scored import Scored
from lesionflow.metrics import decide
from lesionflow.schema.audit import Audit
from lesionflow.schema.model import ModelFile
from lesionflow.schema.rows import MetricRow
from lesionflow.schema.validation import PARTNER, VALIDATION_FORMAT, RemoteCohort, Validation

Level = tuple[str, str]  # a column, and one of its levels
EQUIPMENT = "equipment table"  # in place of a column, as `device` may be one too


def _groups(scored: Scored, devices: pd.DataFrame, protocol: Protocol) -> dict[Level, np.ndarray]:
    """Every group that the results describe: subgroups first, and large levels before small."""
    cases, order = scored.cases, protocol.descriptive_columns
    variables = sorted(variables_of(cases, protocol), key=lambda v: order.index(v.name))
    groups = {
        (variable.name, str(level)): np.asarray(variable.levels == level)
        for variable in variables
        for level, count in variable.levels.value_counts().items()
        if count
    }
    everyone = pd.MultiIndex.from_frame(cases[CASE])
    for device in devices["device"].value_counts().index:
        own = devices.loc[devices["device"] == device, CASE]
        groups[EQUIPMENT, device] = everyone.isin(pd.MultiIndex.from_frame(own))
    return groups


def _clinical_calls(derived: list[Rater], model: ModelFile) -> dict[Level, np.ndarray]:
    """The clinical model's calls follow from the covariates, and so are subgroups too."""
    if not (clinical := model["clinical"]):
        return {}
    scores = named(derived, ALONE).chosen.probabilities
    return {
        (f"{ALONE}/{point}", name): decide(scores, threshold) == k
        for point, threshold in clinical["tuned"][ALONE]["thresholds"].items()
        for k, name in enumerate(model["classes"])
    }


def _withhold_calls(rows: list[MetricRow], withheld: set[str]) -> None:
    for row in rows:
        if f"{row['model']}/{row['operating_point']}" in withheld and row["metric"][:3] != "auc":
            row["value"] = row["ci_low"] = row["ci_high"] = np.nan
            row["method"], row["note"] = "", "withheld: it could show fewer than five patients"


def _cohort(
    scored: Scored, audit: Audit, withheld: list[Level], is_unfamiliar: bool, protocol: Protocol
) -> RemoteCohort:
    [enrolment] = audit["enrolment"]
    table = characteristics(scored.cases, protocol, [PARTNER])
    table["rows"] = [r for r in table["rows"] if (r["variable"], r["level"]) not in withheld]
    return {
        "has_patient_ids": not audit["hospitals_without_ids"],
        "enrolment": coarse_enrolment(enrolment),
        "is_unfamiliar": is_unfamiliar,
        "withheld_columns": sorted({"device" if c == EQUIPMENT else c for c, _ in withheld}),
        "equipment": [r for r in audit["equipment"] if (EQUIPMENT, r["device"]) not in withheld],
        "characteristics": table,
        "resamples": protocol.evaluation.resamples,
    }


def require_enough_patients(cases: pd.DataFrame, classes: list[str]) -> None:
    patients = cases.groupby("label")["unit"].nunique()
    refuse(
        f"Results of fewer than {FEWEST_PATIENTS} patients could identify them, so none are made",
        [f"{name!r} has {patients[name]}" for name in classes if patients[name] < FEWEST_PATIENTS],
        "Add patients of that class. `lesionflow predict` scores any number, for your own use.",
    )


def validation_of(
    scored: Scored,
    subgroups: dict[str, str],
    devices: pd.DataFrame,
    audit: Audit,
    is_unfamiliar: bool,
    model: ModelFile,
    protocol: Protocol,
) -> tuple[Validation, list[MetricRow]]:
    """What may be sent, and the metrics of every subgroup, however small."""
    name, settings, clinical = model["model"], protocol.evaluation, model["clinical"]
    network = Rater.single(name, scored, settings.resamples)
    derived = derived_models([network], name, clinical, settings)
    tuned = {name: model, **(clinical["tuned"] if clinical else {})}
    tables = cohort_tables(PARTNER, [network], derived, tuned, subgroups, settings)

    groups, metrics = _groups(scored, devices, protocol), tables["metrics"]
    calls = _clinical_calls(derived, model)
    shown = publishable(groups | calls, scored)
    withheld = [key for key in groups if key not in shown]
    _withhold_calls(tables["derived_metrics"], {key[0] for key in calls if key not in shown})
    tests = interactions(PARTNER, network, subgroups)
    allowed = {"all", *(f"{column}={level}" for column, level in shown)}
    tables["metrics"] = [row for row in metrics if row["subgroup"] in allowed]
    logit, variance, _ = logit_auc(scored)
    return {
        "format_version": VALIDATION_FORMAT,
        "lesionflow": __version__,
        "model": name,
        "weights_sha256": model["weights_sha256"],
        "is_recalibrated": model["recalibrated"] is not None,
        "target_hash": protocol.target_hash,
        "clinical_hash": clinical_hash(clinical),
        "cohort": _cohort(scored, audit, withheld, is_unfamiliar, protocol),
        "tables": tables,
        "curves": {r.name: coarse_curves(r.chosen, r.name == ALONE) for r in [network, *derived]},
        "added_value": added_value(PARTNER, derived) if clinical else [],
        "interactions": [test for test in tests if test["subgroup"] in dict(shown)],
        "logit_auc": logit,
        "logit_auc_variance": variance,
    }, metrics
