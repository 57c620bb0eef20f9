"""Subgroup levels."""

from itertools import pairwise

import numpy as np
import pandas as pd

from lesionflow.cohorts.attributes import ATTRIBUTE
from lesionflow.cohorts.privacy import pool_rare
from lesionflow.config.evaluation import Subgroup
from lesionflow.config.protocol import Protocol
from lesionflow.sheets.variables import as_numbers

MISSING = "missing"


def with_cuts(cases: pd.DataFrame, group: Subgroup) -> Subgroup:
    """Numbers without cut-points are cut at the training median."""
    if group.cuts or (numbers := as_numbers(cases[ATTRIBUTE + group.column], group.column)) is None:
        return group
    train = numbers[cases["cohort"] == "train"].dropna()
    return Subgroup(column=group.column, cuts=[(train if len(train) else numbers).median()])


def levels(cases: pd.DataFrame, group: Subgroup) -> pd.Series:
    values, cuts = cases[ATTRIBUTE + group.column], sorted(with_cuts(cases, group).cuts)
    if not cuts:
        named = pool_rare(values, cases["unit"]).replace("", MISSING)
        return named.astype(
            pd.CategoricalDtype(sorted(set(named), key=lambda x: (x == MISSING, x)))
        )
    numbers = as_numbers(values, group.column, required=True)
    names = [
        f"under {cuts[0]:g}",
        *(f"{a:g} to under {b:g}" for a, b in pairwise(cuts)),
        f"{cuts[-1]:g} or more",
    ]
    banded = pd.cut(numbers, [-np.inf, *cuts, np.inf], right=False, labels=names)
    return banded.cat.add_categories(MISSING).fillna(MISSING)


def with_levels(cases: pd.DataFrame, study: Protocol) -> tuple[pd.DataFrame, dict[str, str]]:
    """The cases with a column of levels per subgroup, and each such column's subgroup name."""
    columns = {f"level:{number}": group for number, group in enumerate(study.subgroups)}
    cases = cases.assign(**{column: levels(cases, group) for column, group in columns.items()})
    return cases, {column: group.column for column, group in columns.items()}
