"""Keeps every group of fewer than five patients out of what leaves a hospital."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.linalg import orth

from lesionflow.cohorts.privacy import FEWEST_PATIENTS
from lesionflow.evaluation.estimates import confusion_counts
from lesionflow.evaluation.rows import curves
from lesionflow.evaluation.scored import Scored
from lesionflow.schema.audit import Count, Enrolment, Excluded
from lesionflow.schema.rows import Curves

Key = TypeVar("Key", bound=Hashable)
ROC_GRID = np.arange(101) / 100
OTHER_REASONS = "other reasons"


def _hides_everyone(groups: np.ndarray, units: np.ndarray) -> bool:
    """Whether every sum and difference of these groups, a column each, has five patients or none.

    Such a combination is a vector in the groups' span. The leverages of the cases in it add up to
    1 or more, so it takes five patients if no patient's leverage is above a fifth.
    """
    weights = np.bincount(units)[units] ** -0.5  # so that a patient of many cases counts once
    leverages = (orth(groups * weights[:, None]) ** 2).sum(axis=1)
    return bool(np.bincount(units, leverages).max() <= 1 / FEWEST_PATIENTS + 1e-9)


def publishable(groups: Mapping[Key, np.ndarray], scored: Scored) -> list[Key]:
    """The groups that may be described together, class by class. Earlier ones have priority."""
    classes = [scored.labels == k for k in range(len(scored.classes))]
    shown, keys = np.ones((len(scored.labels), 1)), []
    for key, members in groups.items():
        tried = np.column_stack([shown, members])
        if all(_hides_everyone(tried[own], scored.units[own]) for own in classes):
            shown = tried
            keys.append(key)
    return keys


def _blurred(risk: np.ndarray, units: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Each risk as the mean of a run of neighbouring ones, with five patients of each kind."""
    runs, run = np.empty(len(risk), int), 0
    patients = {kind: set[int]() for kind in set(kinds)}
    for case in np.argsort(risk, kind="stable"):
        runs[case] = run
        patients[kinds[case]].add(units[case])
        if min(map(len, patients.values())) >= FEWEST_PATIENTS:
            run, patients = run + 1, {kind: set() for kind in patients}
    return np.asarray(pd.Series(risk).groupby(runs.clip(max=run - 1)).transform("mean"))


def coarse_curves(scored: Scored, is_clinical: bool = False) -> Curves:
    """An exact curve has a step for each patient, and so would give away her score and class.

    Anyone can work out a clinical score, so a range of them is a subgroup, such as an age band.
    """
    kinds = scored.labels * is_clinical
    blurred = [_blurred(risk, scored.units, kinds) for risk in scored.probabilities.T]
    drawn = curves(scored.rescored(np.column_stack(blurred), 0.5))
    for curve in drawn["roc"]:
        curve["tpr"] = np.interp(ROC_GRID, curve["fpr"], curve["tpr"]).round(4).tolist()
        curve["fpr"] = ROC_GRID.tolist()
    return {**drawn, "confusion": [] if is_clinical else confusion_counts(scored)}


def coarse_enrolment(enrolment: Enrolment) -> Enrolment:
    """Rare reasons are joined. If they are still too few, they count nowhere, not even in sums."""
    kept = [row for row in enrolment["excluded"] if row["patients"] >= FEWEST_PATIENTS]
    rare = [row for row in enrolment["excluded"] if row not in kept]
    others = Excluded(
        reason=OTHER_REASONS,
        patients=sum(row["patients"] for row in rare),
        cases=sum(row["cases"] for row in rare),
    )
    kept += [others] * (others["patients"] >= FEWEST_PATIENTS)
    counted = [*kept, *enrolment["cohorts"]]
    assessed = Count(
        patients=sum(row["patients"] for row in counted), cases=sum(row["cases"] for row in counted)
    )
    return {
        **enrolment,
        "assessed": assessed,
        "withholds_exclusions": assessed != enrolment["assessed"],
        "excluded": kept,
        "images_left_out": 0,
        "unattributed": 0,
    }
