"""The clinical baseline: logistic models of the covariates, alone and with the image score."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from lesionflow.cohorts.attributes import ATTRIBUTE
from lesionflow.cohorts.privacy import POOLED, pool_rare
from lesionflow.errors import UserError
from lesionflow.evaluation.scored import Scored
from lesionflow.files import digest
from lesionflow.metrics import log_probabilities
from lesionflow.schema.tuning import ClinicalModels, Covariates, Logistic
from lesionflow.sheets.text import plain
from lesionflow.sheets.variables import as_numbers

ALONE, COMBINED = "clinical only", "clinical + image"


def _describe(train: pd.DataFrame, names: list[str]) -> Covariates:
    """Training cases alone decide which covariates are numbers, and which levels exist."""
    covariates: Covariates = {"medians": {}, "levels": {}}
    for name in names:
        values = train[ATTRIBUTE + name]
        if not values.any():
            raise UserError(
                f"The covariate `{name}` is empty in training. Remove it from `covariates`."
            )
        if (numbers := as_numbers(values, name)) is None:
            # The model is exported, so text that few patients share must be no part of it.
            levels = set(pool_rare(values.map(plain), train["unit"])) - {POOLED}
            covariates["levels"][name] = sorted(levels) or [""]
        else:
            covariates["medians"][name] = float(numbers.median())
    return covariates


def _inputs(cases: pd.DataFrame, covariates: Covariates) -> np.ndarray:
    columns = []
    for name, median in covariates["medians"].items():
        numbers = as_numbers(cases[ATTRIBUTE + name], name, required=True)
        assert numbers is not None
        columns += [numbers.fillna(median), numbers.isna()]
    for name, levels in covariates["levels"].items():
        values = cases[ATTRIBUTE + name].map(plain)  # hospitals spell one level differently
        columns += [values == level for level in levels]
    return np.column_stack(columns).astype(float)


def _fit(inputs: np.ndarray, labels: np.ndarray, standardised: int = 0) -> Logistic:
    """A ridge regression that standardises the first inputs, given back in their own units."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(inputs)
    is_scaled = np.arange(inputs.shape[1]) < standardised
    centre, scale = np.where(is_scaled, scaler.mean_, 0), np.where(is_scaled, scaler.scale_, 1)
    fit = LogisticRegression(max_iter=1000).fit((inputs - centre) / scale, labels)
    coefficients = fit.coef_ / scale
    intercepts = fit.intercept_ - coefficients @ centre
    if len(fit.classes_) == 2:  # scikit-learn leaves out the first class, whose terms are zero
        intercepts, coefficients = np.r_[0, intercepts], np.r_[0 * coefficients, coefficients]
    return {"intercepts": intercepts.tolist(), "coefficients": coefficients.tolist()}


def _predict(model: Logistic, inputs: np.ndarray) -> np.ndarray:
    # Not a matrix product, whose rounding may depend on the row and so break ties between cases.
    logits = (inputs[:, None] * model["coefficients"]).sum(axis=2) + model["intercepts"]
    return np.asarray(softmax(logits, axis=1))


def _log_odds(*probabilities: np.ndarray) -> np.ndarray:
    return np.hstack([log[:, 1:] - log[:, :1] for log in map(log_probabilities, probabilities)])


def fit_clinical(train: pd.DataFrame, validation: Scored, names: list[str]) -> ClinicalModels:
    """Fit the covariates on training cases, and their combination with the image on validation.

    A network's scores on its own training cases are far too good to weigh the covariates against.
    """
    covariates = _describe(train, names)
    labels = train["label"].map(validation.classes.index).to_numpy()
    alone = _fit(_inputs(train, covariates), labels, 2 * len(covariates["medians"]))
    clinical = _predict(alone, _inputs(validation.cases, covariates))
    combined = _fit(_log_odds(clinical, validation.probabilities), validation.labels)
    return {"covariates": covariates, "alone": alone, "combined": combined}


def clinical_hash(models: ClinicalModels | None) -> str:
    return digest(models["covariates"], models["alone"], models["combined"]) if models else ""


def clinical_scores(
    models: ClinicalModels, cases: pd.DataFrame, image: np.ndarray
) -> dict[str, np.ndarray]:
    """Each clinical model's probabilities, given the network's for the same cases."""
    alone = _predict(models["alone"], _inputs(cases, models["covariates"]))
    combined = _predict(models["combined"], _log_odds(alone, image))
    return {ALONE: alone, COMBINED: combined}
