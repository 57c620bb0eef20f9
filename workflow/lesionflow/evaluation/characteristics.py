"""The tables that describe cases, by cohort and by class."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lesionflow.cohorts.attributes import ATTRIBUTE
from lesionflow.cohorts.privacy import FEWEST_PATIENTS
from lesionflow.config.evaluation import Subgroup
from lesionflow.config.protocol import Protocol
from lesionflow.evaluation.contrasts import of_levels, of_numbers
from lesionflow.evaluation.subgroups import MISSING, levels
from lesionflow.schema.analyses import Characteristic, Characteristics, Contrast
from lesionflow.sheets.variables import as_numbers

Contrasting = Callable[[pd.Series, np.ndarray, pd.Series], Contrast]


@dataclass(frozen=True)
class Variable:
    name: str
    levels: pd.Series
    numbers: pd.Series | None = None


def variables_of(cases: pd.DataFrame, study: Protocol) -> Iterator[Variable]:
    subgroups = {group.column: group for group in study.subgroups}
    for name in dict.fromkeys([*study.characteristics, *study.covariates, *subgroups]):
        group = subgroups.get(name, Subgroup(column=name))
        numbers = as_numbers(cases[ATTRIBUTE + name], name, bool(group.cuts))
        named = levels(cases, group)
        if numbers is not None and name not in subgroups:  # no one asked for its bands
            named = named.cat.set_categories([MISSING])
        yield Variable(name, named, numbers)


def _row(variable: str, level: str, cells: list[str]) -> Characteristic:
    return {"variable": variable, "level": level, "cells": cells, "contrasts": []}


def _quartiles(numbers: pd.Series, units: pd.Series) -> str:
    if units[numbers.notna()].nunique() < FEWEST_PATIENTS:
        return "too few"
    low, median, high = numbers.quantile([0.25, 0.5, 0.75])
    return f"{median:.4g} ({low:.4g} to {high:.4g})"


def _share(has_level: pd.Series) -> str:
    return f"{has_level.sum()} ({has_level.mean():.0%})" if len(has_level) else "0"


def _contrasts(
    contrast: Contrasting, values: pd.Series, columns: list[pd.Series], units: pd.Series
) -> list[Contrast]:
    first, *others = columns
    both = [(first | other) & values.notna() for other in others]
    return [
        contrast(values[among], other[among].to_numpy(), units[among])
        for other, among in zip(others, both, strict=True)
    ]


def _rows(variable: Variable, columns: list[pd.Series], units: pd.Series) -> list[Characteristic]:
    name, named, numbers = variable.name, variable.levels, variable.numbers
    rows = [
        _row(name, level, [_share(named[members] == level) for members in columns])
        for level in named.cat.categories
        if any((named[members] == level).any() for members in columns)
    ]
    if numbers is None:
        rows[0]["contrasts"] = _contrasts(of_levels, named.mask(named == MISSING), columns, units)
        return rows
    middle = _row(name, "median (quartiles)", [_quartiles(numbers[m], units[m]) for m in columns])
    middle["contrasts"] = _contrasts(of_numbers, numbers, columns, units)
    return [middle, *rows]


def _table(
    cases: pd.DataFrame, columns: dict[str, pd.Series], variables: list[Variable]
) -> Characteristics:
    groups, patients = list(columns.values()), cases[["hospital", "patient_id"]]
    rows = [
        _row("Patients", "", [str(len(patients[m].drop_duplicates())) for m in groups]),
        _row("Cases", "", [str(m.sum()) for m in groups]),
        *(row for variable in variables for row in _rows(variable, groups, cases["unit"])),
    ]
    return {"columns": list(columns), "rows": rows}


def characteristics(cases: pd.DataFrame, study: Protocol, cohorts: list[str]) -> Characteristics:
    label = Variable("Class", cases["label"].astype(pd.CategoricalDtype(study.target.names)))
    columns = {cohort: cases["cohort"] == cohort for cohort in cohorts}
    return _table(cases, columns, [label, *variables_of(cases, study)])


def characteristics_by_class(
    cases: pd.DataFrame, study: Protocol, cohorts: list[str]
) -> dict[str, Characteristics]:
    variables = list(variables_of(cases, study))
    classes = {name: cases["label"] == name for name in study.target.names}
    return {
        cohort: _table(
            cases, {name: m & (cases["cohort"] == cohort) for name, m in classes.items()}, variables
        )
        for cohort in cohorts
    }
