"""ROC curves, and operating points that are fixed on internal validation."""

import numpy as np

from lesionflow.config.evaluation import Evaluation
from lesionflow.evaluation.scored import Scored
from lesionflow.schema.rows import RocCurve


def _roc(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
    """False- and true-positive rates, and each score: first above all, then from the highest."""
    from sklearn.metrics import roc_curve

    return tuple(roc_curve(truth, scores, drop_intermediate=False))


def roc_curves(scored: Scored) -> list[RocCurve]:
    curves: list[RocCurve] = []
    for name, (truth, scores) in scored.against_rest().items():
        if 0 < truth.sum() < len(truth):
            false, true = (rates.round(4).tolist() for rates in _roc(truth, scores)[:2])
            curves.append({"class": name, "fpr": false, "tpr": true})
    return curves


def operating_points(validation: Scored, settings: Evaluation) -> dict[str, float]:
    points = {"default": settings.threshold}
    if settings.youden or settings.sensitivity:
        curve = _roc(validation.labels == 1, validation.probabilities[:, 1])
        false, true, levels = (values[1:] for values in curve)
        # Midway to the next score, so that rounding cannot move the case on the threshold.
        cuts = (levels + np.append(levels[1:], 0)) / 2
        if settings.youden:
            points["youden"] = float(cuts[np.argmax((true - false).round(12))])
        if settings.sensitivity:
            reached = np.argmax(true >= settings.sensitivity - 1e-12)
            points[f"sensitivity_{settings.sensitivity:g}"] = float(cuts[reached])
    return points
