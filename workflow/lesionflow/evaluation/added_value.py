"""What may be shared of the clinical models, and whether the image adds to the covariates."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from lesionflow.cohorts.attributes import ATTRIBUTE
from lesionflow.evaluation.clinical import ALONE, COMBINED
from lesionflow.evaluation.comparisons import compare
from lesionflow.evaluation.predictions import ModelsByCohort, named
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.rows import curves
from lesionflow.schema.analyses import Term
from lesionflow.schema.results import Clinical
from lesionflow.schema.rows import ComparisonRow
from lesionflow.schema.tuning import ClinicalModels, Covariates, Logistic
from lesionflow.sheets.text import plain

# An input's kind, variable and level. The level is None if the input is not to be shown.
Input = tuple[Literal["intercept", "number", "missing", "level", "score"], str, str | None]


def _clinical_inputs(covariates: Covariates, train: pd.DataFrame) -> Iterator[Input]:
    for name in covariates["medians"]:
        yield "number", name, ""
        yield "missing", name, "" if (train[ATTRIBUTE + name] == "").any() else None
    for name, levels in covariates["levels"].items():
        typed = train[ATTRIBUTE + name]
        spelling = typed.groupby(typed.map(plain)).first()
        yield from (("level", name, spelling.get(level)) for level in levels)


def _terms(
    name: str, model: Logistic, inputs: list[Input], classes: list[str], medians: dict[str, float]
) -> list[Term]:
    values = np.column_stack([model["intercepts"], model["coefficients"]])
    labelled: list[Input] = [("intercept", "", ""), *inputs]
    return [
        {
            "model": name,
            "outcome": outcome,
            "kind": kind,
            "variable": variable,
            "level": level,
            "coefficient": float(coefficient),
            "median": medians[variable] if kind in ("number", "missing") else None,
        }
        for outcome, against_first in zip(classes[1:], values[1:] - values[0], strict=True)
        for (kind, variable, level), coefficient in zip(labelled, against_first, strict=True)
        if level is not None
    ]


def added_value(cohort: str, derived: list[Rater]) -> list[ComparisonRow]:
    pair = named(derived, COMBINED), named(derived, ALONE)
    return [{"cohort": cohort, **row} for row in compare([pair], [("auc",)])]


def clinical_results(
    models: ClinicalModels, derived: ModelsByCohort, cases: pd.DataFrame, classes: list[str]
) -> Clinical:
    inputs = list(_clinical_inputs(models["covariates"], cases[cases["cohort"] == "train"]))
    scores: list[Input] = [
        ("score", v, name) for v in ("clinical", "image") for name in classes[1:]
    ]
    medians = models["covariates"]["medians"]
    return {
        "terms": _terms(ALONE, models["alone"], inputs, classes, medians)
        + _terms(COMBINED, models["combined"], scores, classes, medians),
        "curves": {
            cohort: {name: curves(named(each, name).chosen) for name in (ALONE, COMBINED)}
            for cohort, each in derived.items()
        },
        "added_value": [
            row for c, each in derived.items() if c != "validation" for row in added_value(c, each)
        ],
    }
