"""Local recalibration: what a hospital would gain by refitting probabilities and thresholds."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax

from lesionflow.cohorts.privacy import FEWEST_PATIENTS
from lesionflow.config.evaluation import Evaluation
from lesionflow.evaluation.resampling import SEED
from lesionflow.evaluation.scored import Scored
from lesionflow.evaluation.thresholds import operating_points
from lesionflow.metrics import decide, log_probabilities, recalibrate
from lesionflow.schema.model import Recalibration

FOLDS = 10
LEAST_SLOPE = 1e-3  # so that cases keep their order, even where the model does worse than chance


def fit_recalibration(scored: Scored) -> Recalibration:
    """Platt's (1999) scaling, for any number of classes.

    His targets stop short of 0 and 1, so a fit exists even where the scores separate the classes.
    """
    logs, truth = (
        log_probabilities(scored.probabilities),
        np.eye(len(scored.classes))[scored.labels],
    )
    sizes = (truth @ truth.sum(axis=0))[:, None]
    targets = (truth * sizes + 1) / (sizes + len(scored.classes))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = log_softmax(values[0] * logs + np.r_[0, values[1:]], axis=1)
        errors = np.exp(fitted) - targets
        return -(targets * fitted).sum(), np.r_[(errors * logs).sum(), errors.sum(axis=0)[1:]]

    start = np.r_[1, np.zeros(len(scored.classes) - 1)]
    bounds = [(LEAST_SLOPE, None)] + [(None, None)] * (len(start) - 1)
    slope, *offsets = minimize(loss, start, jac=True, bounds=bounds, tol=1e-12).x.tolist()
    return {"slope": slope, "offsets": [0.0, *offsets]}


def refitted(scored: Scored, settings: Evaluation) -> tuple[Recalibration, dict[str, float]]:
    """The recalibration, and each operating point's threshold on its scale."""
    fit = fit_recalibration(scored)
    local = scored.rescored(recalibrate(scored.probabilities, **fit), settings.threshold)
    return fit, operating_points(local, settings)


def patient_folds(scored: Scored) -> np.ndarray:
    """Each case's fold. Patients are dealt in turn, class by class, from a shuffled pack."""
    labels = pd.Series(scored.labels).groupby(scored.units).max().to_numpy()
    shuffled = np.random.default_rng(SEED).permutation(len(labels))
    turns = np.argsort(np.lexsort((shuffled, labels)))
    return np.asarray(turns[scored.units] % FOLDS)


def cross_validated(scored: Scored, settings: Evaluation) -> dict[str, Scored]:
    """By operating point, the scores and calls that each case gets from other patients' fits.

    Empty if a class has too few patients.
    """
    folds = patient_folds(scored)
    spread = [len(set(folds[scored.labels == k])) for k in range(len(scored.classes))]
    if min(scored.patients_per_class) < FEWEST_PATIENTS or min(spread) < 2:
        return {}
    scores, calls = np.empty_like(scored.probabilities), dict[str, np.ndarray]()
    for held_out in (folds == fold for fold in np.unique(folds)):
        fit, thresholds = refitted(scored.subset(~held_out), settings)
        scores[held_out] = recalibrate(scored.probabilities[held_out], **fit)
        for point, threshold in thresholds.items():
            called = calls.setdefault(point, np.empty_like(scored.calls))
            called[held_out] = decide(scores[held_out], threshold)
    return {point: replace(scored, scores=scores, calls=called) for point, called in calls.items()}
