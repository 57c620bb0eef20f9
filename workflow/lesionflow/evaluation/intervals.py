"""Analytic 95% intervals that allow for several cases per patient."""

import numpy as np
from scipy.special import expit, logit, ndtri

Z = float(ndtri(0.975))


def wilson(share: float, size: float) -> tuple[float, float]:
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(share * size, size, method="wilson")
    return min(low, share), max(high, share)  # rounding can leave a share of 0 or 1 outside


def effective_size(successes: np.ndarray, units: np.ndarray) -> float:
    """The number of independent cases that would give the same variance (Rao and Scott)."""
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    share, cases, patients = successes.mean(), len(successes), len(sizes)
    if patients == cases:
        return cases
    if share in (0, 1) or patients == 1:
        # The data cannot show how alike a patient's cases are, so take them as identical.
        return float(cases**2 / (sizes**2).sum())
    variance = (
        (np.bincount(units, successes - share) ** 2).sum() / cases**2 * patients / (patients - 1)
    )
    return float(share * (1 - share) / max(variance, share * (1 - share) / cases))


def proportion_interval(successes: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    return wilson(float(successes.mean()), effective_size(successes, units))


def placements(positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each case, the share of the other class that it is ranked correctly against."""

    def share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
        ordered = np.sort(others)
        ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
        return np.asarray(ranks / (2 * len(others)))

    result = np.empty(len(scores))
    result[positive] = share_below(scores[positive], scores[~positive])
    result[~positive] = 1 - share_below(scores[~positive], scores[positive])
    return result


def delong_variance(placed: np.ndarray, positive: np.ndarray, units: np.ndarray) -> float:
    """The variance of an AUC, or of a difference of two, from its placements.

    This is Obuchowski's (1997) form for clusters, which is DeLong's when each has one case.
    """
    count = units.max() + 1
    sums, variance = [], 0.0
    for members in (positive, ~positive):
        patients = len(np.unique(units[members]))
        if patients < 2:
            return np.nan
        deviations = placed[members] - placed[members].mean()
        sums.append(np.bincount(units[members], deviations, count) / members.sum())
        variance += (sums[-1] ** 2).sum() * patients / (patients - 1)
    return float(variance + 2 * (sums[0] * sums[1]).sum() * count / (count - 1))


def auc_interval(
    positive: np.ndarray, scores: np.ndarray, units: np.ndarray
) -> tuple[float, float, str]:
    """The limits, and the method that gave them."""
    placed = placements(positive, scores)
    area, variance = placed[positive].mean(), delong_variance(placed, positive, units)
    if not variance > 1e-15:
        # An AUC varies at most as a proportion of the smaller class does.
        fewest = min(len(np.unique(units[members])) for members in (positive, ~positive))
        return *wilson(area, fewest), "Wilson on the smaller class"
    half = Z * np.sqrt(variance) / (area * (1 - area))
    return float(expit(logit(area) - half)), float(expit(logit(area) + half)), "logit DeLong"
