"""Chooses the cases for the page of heat maps."""

import numpy as np
import pandas as pd

from lesionflow.catalog import CASE, CASES_OF_EACH_KIND, MOST_EMBEDDED, probability_columns
from lesionflow.errors import refuse
from lesionflow.metrics import decide


def with_calls(scores: pd.DataFrame, classes: list[str], threshold: float) -> pd.DataFrame:
    probabilities = scores[probability_columns(classes)].to_numpy()
    calls = decide(probabilities, threshold)
    return scores.assign(
        call=calls,
        confidence=probabilities[np.arange(len(calls)), calls],
    )


def _in_turn(cases: pd.DataFrame, groups: list[str], most: int) -> pd.DataFrame:
    """The first of each group, then the second of each, so that no group fills the page."""
    turns = cases.groupby(groups).cumcount().to_numpy()
    return cases.iloc[np.argsort(turns, kind="stable")[:most]]


def most_confident(calls: pd.DataFrame) -> pd.DataFrame:
    ranked = calls.sort_values("confidence", ascending=False, kind="stable")
    return _in_turn(ranked, ["call"], CASES_OF_EACH_KIND)


def even_sample(cases: pd.DataFrame) -> pd.DataFrame:
    return _in_turn(cases.sample(frac=1, random_state=0), ["hospital", "label"], MOST_EMBEDDED)


def named_cases(ids: list[str], members: pd.DataFrame) -> pd.DataFrame:
    """The scored cases that each id names, as a patient's id or as a case's."""
    cases = members.drop_duplicates(CASE)
    # A case id that only counts a patient's lesions, such as 1, names no one.
    is_own = cases.groupby(["hospital", "case_id"])["patient_id"].transform("nunique") == 1
    chosen, problems = [], []
    for name in ids:
        is_case = cases["case_id"] == name
        found = cases[(cases["patient_id"] == name) | (is_case & is_own)]
        scored = found[found["cohort"] != "train"]
        chosen += scored.index.tolist()
        if found.empty and is_case.any():
            problems.append(f"{name!r} is a case id of several patients; give the patient's id")
        elif found.empty:
            problems.append(f"{name!r} is no patient or case in the study; see exclusions.csv")
        elif scored.empty:
            problems.append(f"{name!r} was trained on, and so has no call to explain")
    refuse(
        "The study's `explain` names cases that cannot be shown",
        problems,
        "Name validation, test or external cases. Changing `explain` trains nothing again.",
    )
    return cases.loc[list(dict.fromkeys(chosen)), CASE]
