"""Subgroup levels."""

from itertools import pairwise

import numpy as np
import pandas as pd

from lesionflow.cohorts.attributes import ATTRIBUTE
from lesionflow.cohorts.privacy import pool_rare
from lesionflow.config.evaluation import Subgroup
from lesionflow.config.study import Study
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
