"""ROC curves, and operating points that are fixed on internal validation."""

import numpy as np

from lesionflow.config.evaluation import Evaluation
from lesionflow.evaluation.scored import Scored
from lesionflow.files import Json


def roc(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False- and true-positive rates when calling positive from each score, highest first."""
    # scikit-learn has this too, but is slow to import.
    levels, position = np.unique(-scores, return_inverse=True)
    false, true = (
        np.bincount(position, members).cumsum() / members.sum() for members in (~truth, truth)
    )
    return false, true, -levels


def roc_curves(scored: Scored) -> list[Json]:
    curves = []
    for name, (truth, scores) in scored.against_rest().items():
        if 0 < truth.sum() < len(truth):
            false, true, _ = roc(truth, scores)
            curves.append(
                {
                    "class": name,
                    "fpr": [0, *false.round(4).tolist()],
                    "tpr": [0, *true.round(4).tolist()],
                }
            )
    return curves


def operating_points(validation: Scored, settings: Evaluation) -> dict[str, float]:
    points = {"default": settings.threshold}
    if settings.youden or settings.sensitivity:
        false, true, levels = roc(validation.labels == 1, validation.probabilities[:, 1])
        # Midway to the next score, so that rounding cannot move the case on the threshold.
        cuts = (levels + np.append(levels[1:], 0)) / 2
        if settings.youden:
            points["youden"] = float(cuts[np.argmax((true - false).round(12))])
        if settings.sensitivity:
            reached = np.argmax(true >= settings.sensitivity - 1e-12)
            points[f"sensitivity_{settings.sensitivity:g}"] = float(cuts[reached])
    return points
