"""Subgroup levels, and the table of cohort characteristics."""

from itertools import pairwise

import numpy as np
import pandas as pd

from lesionflow.cohorts.attributes import ATTRIBUTE
from lesionflow.cohorts.privacy import FEWEST_PATIENTS, pool_rare
from lesionflow.config.evaluation import Subgroup
from lesionflow.config.study import Study
from lesionflow.schema.analyses import Characteristic, Characteristics
from lesionflow.sheets.variables import as_numbers

MISSING = "missing"


def levels(cases: pd.DataFrame, group: Subgroup) -> pd.Series:
    """Each case's level. Numbers without cut-points are cut at the training median."""
    values = cases[ATTRIBUTE + group.column]
    numbers = as_numbers(values, group.column, required=bool(group.cuts))
    if numbers is None:
        named = pool_rare(values, cases["unit"]).replace("", MISSING)
        return named.astype(
            pd.CategoricalDtype(sorted(set(named), key=lambda x: (x == MISSING, x)))
        )
    train = numbers[cases["cohort"] == "train"].dropna()
    cuts = sorted(group.cuts) or [(train if len(train) else numbers).median()]
    names = [
        f"under {cuts[0]:g}",
        *(f"{a:g} to under {b:g}" for a, b in pairwise(cuts)),
        f"{cuts[-1]:g} or more",
    ]
    banded = pd.cut(numbers, [-np.inf, *cuts, np.inf], right=False, labels=names)
    return banded.cat.add_categories(MISSING).fillna(MISSING)


def with_levels(cases: pd.DataFrame, study: Study) -> tuple[pd.DataFrame, dict[str, str]]:
    """The cases with a column of levels per subgroup, and each such column's subgroup name."""
    columns = {f"level:{number}": group for number, group in enumerate(study.subgroups)}
    cases = cases.assign(**{column: levels(cases, group) for column, group in columns.items()})
    return cases, {column: group.column for column, group in columns.items()}


def characteristics(cases: pd.DataFrame, study: Study, cohorts: list[str]) -> Characteristics:
    members = {cohort: cases["cohort"] == cohort for cohort in cohorts}

    def row(variable: str, level: str, cells: list[str]) -> Characteristic:
        return {"variable": variable, "level": level, "cells": cells}

    def shares(variable: str, named: pd.Series, order: list[str]) -> list[Characteristic]:
        return [
            row(
                variable,
                level,
                [
                    f"{(named[m] == level).sum()} ({(named[m] == level).mean():.0%})"
                    for m in members.values()
                ],
            )
            for level in order
            if (named == level).any()
        ]

    patients = cases[["hospital", "patient_id"]]
    rows = [
        row("Patients", "", [str(len(patients[m].drop_duplicates())) for m in members.values()]),
        row("Cases", "", [str(m.sum()) for m in members.values()]),
        *shares("Class", cases["label"], study.target.names),
    ]
    groups = {name: Subgroup(column=name) for name in study.covariates}
    for group in (groups | {group.column: group for group in study.subgroups}).values():
        numbers = as_numbers(cases[ATTRIBUTE + group.column], group.column, bool(group.cuts))
        if numbers is not None:
            rows.append(
                row(
                    group.column,
                    "median (quartiles)",
                    [_quartiles(numbers[m].dropna()) for m in members.values()],
                )
            )
        named = levels(cases, group)
        rows += shares(group.column, named, list(named.cat.categories))
    return {"cohorts": cohorts, "rows": rows}


def _quartiles(numbers: pd.Series) -> str:
    if len(numbers) < FEWEST_PATIENTS:
        return "too few"
    low, median, high = numbers.quantile([0.25, 0.5, 0.75])
    return f"{median:.4g} ({low:.4g} to {high:.4g})"
