"""Point metrics, vectorised over rows of case weights: each row is one resample.

An undefined metric is NaN, never 0. Of two classes, the last is positive.
"""

from typing import Literal

import numpy as np

DEFAULT_THRESHOLD = 0.5
TINY = 1e-12


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def decide(probabilities: np.ndarray, threshold: float = DEFAULT_THRESHOLD) -> np.ndarray:
    """The class called: by the threshold for two classes, else by the largest probability."""
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] >= threshold).astype(int)
    return np.asarray(probabilities.argmax(axis=1))


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(probabilities.clip(TINY)))


def recalibrate(probabilities: np.ndarray, slope: float, offsets: list[float]) -> np.ndarray:
    logits = slope * log_probabilities(probabilities) + offsets
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def scale_temperature(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    return recalibrate(probabilities, 1 / temperature, [0])


def auc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive case outscores a negative one, ties counting half."""
    order = np.argsort(scores)
    positives, negatives = order[positive[order]], order[~positive[order]]
    by_case = np.ascontiguousarray(weights.T)  # so that each look-up takes a whole row
    lighter = np.zeros((len(negatives) + 1, len(weights)))
    np.cumsum(by_case.take(negatives, axis=0), axis=0, out=lighter[1:])
    positive_weights = by_case.take(positives, axis=0)

    def wins(ties: Literal["left", "right"]) -> np.ndarray:
        beaten = np.searchsorted(scores[negatives], scores[positives], ties)
        return np.asarray(np.einsum("ij,ij->j", positive_weights, lighter.take(beaten, axis=0)))

    return ratio((wins("left") + wins("right")) / 2, positive_weights.sum(axis=0) * lighter[-1])


def class_aucs(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One-against-rest AUCs, a column per class. Two classes have one AUC, the positive's."""
    classes = [1] if scores.shape[1] == 2 else range(scores.shape[1])
    return np.stack([auc(labels == k, scores[:, k], weights) for k in classes], axis=1)


def confusion(
    labels: np.ndarray, calls: np.ndarray, class_count: int, weights: np.ndarray
) -> np.ndarray:
    """Confusion matrices, indexed [resample, truth, call]."""
    cells = np.eye(class_count**2)[labels * class_count + calls]
    return np.asarray(weights @ cells).reshape(-1, class_count, class_count)


def macro_f1(matrices: np.ndarray) -> np.ndarray:
    true, called = matrices.sum(axis=2), matrices.sum(axis=1)
    scores = ratio(2 * np.einsum("ikk->ik", matrices), true + called)
    return np.asarray(np.where(true > 0, scores, np.nan).mean(axis=1))


def call_metrics(matrices: np.ndarray) -> dict[str, np.ndarray]:
    """Every metric that follows from confusion matrices. Beyond two classes they are macro."""
    right = np.einsum("ikk->ik", matrices)
    true, called, total = matrices.sum(axis=2), matrices.sum(axis=1), matrices.sum(axis=(1, 2))
    recall, precision = ratio(right, true), ratio(right, called)
    if matrices.shape[1] == 2:
        f1 = ratio(2 * right[:, 1], true[:, 1] + called[:, 1])
        specific = {
            "sensitivity": recall[:, 1],
            "specificity": recall[:, 0],
            "ppv": precision[:, 1],
            "npv": precision[:, 0],
            "f1": np.where(true[:, 1] > 0, f1, np.nan),
        }
    else:
        specific = {
            "precision": precision.mean(axis=1),
            "recall": recall.mean(axis=1),
            "f1": macro_f1(matrices),
        }
    covariance = right.sum(axis=1) * total - (true * called).sum(axis=1)
    spread = (total**2 - (true**2).sum(axis=1)) * (total**2 - (called**2).sum(axis=1))
    return {
        "accuracy": ratio(right.sum(axis=1), total),
        **specific,
        "mcc": ratio(covariance, np.sqrt(spread)),
    }


def tuning_scores(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """The scores by which epochs and seeds are chosen, each over the whole cohort."""
    once = np.ones((1, len(labels)))
    matrices = confusion(labels, decide(probabilities), probabilities.shape[1], once)
    chance_of_truth = probabilities[np.arange(len(labels)), labels]
    return {
        "loss": float(-log_probabilities(chance_of_truth).mean()),
        "auc": float(class_aucs(labels, probabilities, once).mean()),
        "f1": float(macro_f1(matrices)[0]),
    }
