"""Calibration, temperature scaling and decision curves."""

import warnings
from collections.abc import Iterable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logit

from lesionflow.evaluation.intervals import Z
from lesionflow.evaluation.resampling import bootstrap, percentile_interval, point
from lesionflow.evaluation.scored import Scored
from lesionflow.metrics import TINY, log_probabilities
from lesionflow.schema.rows import CalibrationCurve, DecisionCurve, Measure

BINS = 10
CASES_PER_BIN = 10
TEMPERATURE_RANGE = (0.05, 20.0)
LEAST_SPREAD = 1e-6  # log-odds that vary less differ only by rounding
UNDEFINED = np.full(3, np.nan)
DECISION_THRESHOLDS = np.arange(1, 100) / 100


def fit_temperature(validation: Scored) -> float | None:
    """The most likely temperature. There is none if every call is right, or none is informative."""
    logs = log_probabilities(validation.probabilities)
    if (logs.argmax(axis=1) == validation.labels).all():
        return None

    def loss(log_temperature: float) -> float:
        scaled = log_softmax(logs / np.exp(log_temperature), axis=1)
        return float(-scaled[np.arange(len(logs)), validation.labels].mean())

    bounds = np.log(TEMPERATURE_RANGE)
    best = minimize_scalar(loss, bounds=tuple(bounds), method="bounded").x
    return None if np.isclose(best, bounds, atol=1e-3).any() else float(np.exp(best))


def _recalibrate(
    truth: np.ndarray, design: np.ndarray, offset: np.ndarray | None, units: np.ndarray
) -> np.ndarray:
    """A logistic fit's last coefficient, and its limits from a sandwich over patients."""
    from statsmodels.discrete.discrete_model import Logit

    patients = units.max() + 1
    if patients < 2 or truth.all() or not truth.any():
        return UNDEFINED
    model = Logit(truth, design, offset=offset)
    # Confident scores draw warnings of separation, even where an optimum exists.
    with warnings.catch_warnings(action="ignore"):
        # Newton's method overshoots on overconfident scores, so it only finishes the search.
        near = model.fit(method="minimize", min_method="trust-exact", gtol=1e-12, disp=False)
        by_patient = {"groups": units, "use_correction": False}
        fit = model.fit(
            near.params, ridge_factor=0, disp=False, cov_type="cluster", cov_kwds=by_patient
        )
    if not fit.mle_retvals["converged"]:
        return UNDEFINED
    half = Z * fit.bse[-1] * np.sqrt(patients / (patients - 1))
    return np.asarray(fit.params[-1] + np.array([0, -half, half]))


def _slope(truth: np.ndarray, odds: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A most likely slope exists only where each class reaches beyond the other's lowest score."""
    overlap = all(
        odds[members].max(initial=-np.inf) > odds[~members].min(initial=np.inf)
        for members in (truth, ~truth)
    )
    if not overlap or (spread := odds.std()) < LEAST_SPREAD:
        return UNDEFINED
    design = np.column_stack([np.ones(len(odds)), (odds - odds.mean()) / spread])
    return np.asarray(_recalibrate(truth, design, None, units) / spread)


def _bins(truth: np.ndarray, risk: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean risk, observed share and size of about equal bins. Equal risks share a bin."""
    count = int(np.clip(len(risk) // CASES_PER_BIN, 1, BINS))
    edges = np.quantile(risk, np.arange(1, count) / count)
    _, bins, sizes = np.unique(
        np.searchsorted(edges, risk), return_inverse=True, return_counts=True
    )
    predicted, observed = (np.bincount(bins, values) / sizes for values in (risk, truth))
    return predicted, observed, sizes


def calibration_curve(name: str, truth: np.ndarray, risk: np.ndarray) -> CalibrationCurve:
    predicted, observed, sizes = (values.tolist() for values in _bins(truth, risk))
    return {"class": name, "predicted": predicted, "observed": observed, "cases": sizes}


def calibration_metrics(
    truth: np.ndarray, risk: np.ndarray, units: np.ndarray, resamples: int
) -> list[Measure]:
    def brier(weights: np.ndarray) -> dict[str, np.ndarray]:
        return {"brier": weights @ (risk - truth) ** 2 / weights.sum(axis=1)}

    odds = logit(risk.clip(TINY, 1 - TINY))
    predicted, observed, sizes = _bins(truth, risk)
    error = np.average(np.abs(predicted - observed), weights=sizes)
    results: dict[str, Iterable[float]] = {
        "brier": (
            point(brier, len(risk))["brier"],
            *percentile_interval(bootstrap(brier, units, resamples)["brier"]),
        ),
        "slope": _slope(truth, odds, units),
        "intercept": _recalibrate(truth, np.ones((len(odds), 1)), odds, units),
        "calibration_error": (error, np.nan, np.nan),
    }
    return [
        {
            "metric": metric,
            "value": value,
            "ci_low": low,
            "ci_high": high,
            "note": "undefined: the scores separate the classes or do not vary"
            if np.isnan(value)
            else "",
        }
        for metric, (value, low, high) in results.items()
    ]


def decision_curve(name: str, truth: np.ndarray, risk: np.ndarray) -> DecisionCurve:
    """Net benefit (Vickers and Elkin 2006) of acting on the model, and of treating everyone."""
    odds = DECISION_THRESHOLDS / (1 - DECISION_THRESHOLDS)
    acted = risk >= DECISION_THRESHOLDS[:, None]
    benefit = (acted & truth).mean(axis=1) - (acted & ~truth).mean(axis=1) * odds
    return {
        "class": name,
        "threshold": DECISION_THRESHOLDS.tolist(),
        "net_benefit": benefit.tolist(),
        "treat_all": (truth.mean() - (1 - truth.mean()) * odds).tolist(),
    }
