"""What is fitted on development cohorts after training: `tuning.json`."""

from typing_extensions import TypedDict

from lesionflow.schema.results import Tuned


class Logistic(TypedDict):
    """Each class has an intercept, and a coefficient per input."""

    intercepts: list[float]
    coefficients: list[list[float]]


class Covariates(TypedDict):
    """A number gives two inputs, its value and whether it is missing. Then each level gives one."""

    medians: dict[str, float]  # these fill missing numbers
    levels: dict[str, list[str]]


class ClinicalModels(TypedDict):
    covariates: Covariates
    alone: Logistic
    combined: Logistic  # of the clinical log-odds, then the headline model's


class Fitted(TypedDict):
    """`tuning.json`."""

    headline: str
    tuned: dict[str, Tuned]  # by model
    clinical: ClinicalModels | None
