"""Paired comparisons of two models, or of a model and readers, on the same cases."""

import numpy as np
from scipy.special import ndtr

from lesionflow.evaluation.estimates import values_of
from lesionflow.evaluation.intervals import Z, delong_variance, placements
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.resampling import mean_of_resampled_members, percentile_interval
from lesionflow.evaluation.scored import Scored
from lesionflow.schema.results import Comparison

COMPARED = ("auc", "accuracy")


def _mcnemar_p(first: Scored, second: Scored) -> float:
    from statsmodels.stats.contingency_tables import mcnemar

    counts = np.bincount(2 * first.correct + second.correct, minlength=4).reshape(2, 2)
    return float(mcnemar(counts, exact=True).pvalue)


def delong_error(first: Scored, second: Scored) -> float:
    """The standard error of the difference of two AUCs."""
    positive = first.labels == 1
    placed = [placements(positive, scored.probabilities[:, 1]) for scored in (first, second)]
    return float(np.sqrt(delong_variance(placed[0] - placed[1], positive, first.units)))


def _bootstrap_p(differences: np.ndarray) -> float:
    defined = differences[np.isfinite(differences)]
    smaller_tail = min((defined <= 1e-12).sum(), (defined >= -1e-12).sum())
    return min(1.0, 2 * float(smaller_tail + 1) / (len(defined) + 1))


def _test(
    first: Rater, second: Rater, metric: str, difference: float
) -> tuple[float, float, float, str]:
    """The difference's limits, its p value, and the name of the test."""
    differences = first.replicates[metric] - second.replicates[metric]
    limits = percentile_interval(differences)
    if not first.chosen.is_clustered:
        if metric == "accuracy":
            return *limits, _mcnemar_p(first.chosen, second.chosen), "McNemar"
        is_binary = len(first.chosen.classes) == 2
        if is_binary and (error := delong_error(first.chosen, second.chosen)) > 0:
            p = 2 * float(ndtr(-abs(difference) / error))
            return difference - Z * error, difference + Z * error, p, "DeLong"
    return *limits, _bootstrap_p(differences), "paired patient bootstrap"


def _mean_difference(first: Rater, second: Rater, metric: str) -> tuple[float, float, float]:
    """The difference of the members' means, with limits that resample patients and members."""
    means, draws = [], []
    for stream, rater in enumerate((first, second)):
        means.append(np.mean([values_of(member)[metric] for member in rater.members]))
        draws.append(
            mean_of_resampled_members([r[metric] for r in rater.member_replicates], stream)
        )
    return float(means[0] - means[1]), *percentile_interval(draws[0] - draws[1])


def _comparison(first: Rater, second: Rater, metric: str, difference: float) -> Comparison:
    low, high, p, test = _test(first, second, metric, difference)
    mean, mean_low, mean_high = _mean_difference(first, second, metric)
    return {
        "first": first.name,
        "second": second.name,
        "metric": metric,
        "n": len(first.chosen.labels),
        "difference": difference,
        "ci_low": low,
        "ci_high": high,
        "p": p,
        "p_holm": p,  # until it joins a family
        "test": test,
        "mean_difference": mean,
        "mean_ci_low": mean_low,
        "mean_ci_high": mean_high,
    }


def compare(pairs: list[tuple[Rater, Rater]]) -> list[Comparison]:
    """First minus second. For each metric, these pairs are one family for Holm's correction."""
    from statsmodels.stats.multitest import multipletests

    rows = []
    for first, second in pairs:
        values = [values_of(rater.chosen) for rater in (first, second)]
        for metric in COMPARED:
            difference = values[0].get(metric, np.nan) - values[1].get(metric, np.nan)
            if not np.isnan(difference):
                rows.append(_comparison(first, second, metric, difference))
    for metric in COMPARED:
        family = [row for row in rows if row["metric"] == metric]
        if len(family) > 1:
            adjusted = multipletests([row["p"] for row in family], method="holm")[1]
            for row, p in zip(family, adjusted.tolist(), strict=True):
                row["p_holm"] = p
    return rows
