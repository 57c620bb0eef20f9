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
from lesionflow.evaluation.clinical import clinical_hash
from lesionflow.evaluation.disclosure import coarse_curves, coarse_enrolment, publishable
from lesionflow.evaluation.heterogeneity import interactions, logit_auc
from lesionflow.evaluation.predictions import derived_models
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.rows import cohort_tables
from lesionflow.evaluation.scored import Scored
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


def _cohort(
    scored: Scored, audit: Audit, withheld: list[Level], protocol: Protocol
) -> RemoteCohort:
    [enrolment] = audit["enrolment"]
    sent = coarse_enrolment(enrolment)
    table = characteristics(scored.cases, protocol, [PARTNER])
    table["rows"] = [r for r in table["rows"] if (r["variable"], r["level"]) not in withheld]
    return {
        "has_patient_ids": not audit["hospitals_without_ids"],
        "enrolment": sent,
        "withholds_exclusions": sent["assessed"] != enrolment["assessed"],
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
    shown = publishable(groups, scored)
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
        "cohort": _cohort(scored, audit, [key for key in groups if key not in shown], protocol),
        "tables": tables,
        "curves": {rater.name: coarse_curves(rater.chosen) for rater in [network, *derived]},
        "added_value": added_value(PARTNER, derived) if clinical else [],
        "interactions": interactions(PARTNER, network, subgroups),
        "logit_auc": logit,
        "logit_auc_variance": variance,
    }, metrics
