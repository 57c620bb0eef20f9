"""Paired comparisons of two models, or of a model and readers, on the same cases."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy.special import ndtr

from lesionflow.evaluation.estimates import values_of
from lesionflow.evaluation.intervals import Z, delong_variance, placements
from lesionflow.evaluation.paired import mcnemar
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.resampling import (
    mean_of_resampled_members,
    percentile_interval,
    percentile_test,
)
from lesionflow.evaluation.scored import Scored
from lesionflow.schema.rows import Comparison

# Over all pairs, the tests of each of these families are corrected together.
FAMILIES: Sequence[tuple[str, ...]] = [("auc",), ("accuracy",)]
CLASS_OF = {"sensitivity": 1, "specificity": 0}


def delong_error(first: Scored, second: Scored) -> float:
    """The standard error of the difference of two AUCs."""
    positive = first.labels == 1
    placed = [placements(positive, scored.probabilities[:, 1]) for scored in (first, second)]
    return float(np.sqrt(delong_variance(placed[0] - placed[1], positive, first.units)))


def _test(
    first: Rater, second: Rater, metric: str, difference: float
) -> tuple[float, float, float, str]:
    """The difference's limits, its p value, and the name of the test."""
    one, other = first.chosen, second.chosen
    if metric in CLASS_OF:
        one, other = (s.subset(s.labels == CLASS_OF[metric]) for s in (one, other))
    if metric != "auc":
        name = "McNemar by patient" if one.is_clustered else "McNemar"
        return *mcnemar(one.correct, other.correct, one.units), name
    if not one.is_clustered and len(one.classes) == 2 and (error := delong_error(one, other)) > 0:
        p = 2 * float(ndtr(-abs(difference) / error))
        return difference - Z * error, difference + Z * error, p, "DeLong"
    differences = first.replicates[metric] - second.replicates[metric]
    return *percentile_test(differences), "paired patient bootstrap"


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
    if len(first.members) == len(second.members) == 1:  # one difference has one interval
        mean_low, mean_high = low, high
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


def holm(p_values: list[float]) -> list[float]:
    """A test that could not be made is no part of the family."""
    from statsmodels.stats.multitest import multipletests

    adjusted = np.array(p_values)
    if (is_made := ~np.isnan(adjusted)).sum() > 1:
        adjusted[is_made] = multipletests(adjusted[is_made], method="holm")[1]
    return list(map(float, adjusted))


def compare(
    pairs: list[tuple[Rater, Rater]], families: Sequence[tuple[str, ...]] = FAMILIES
) -> list[Comparison]:
    """First minus second, in each metric that both have."""
    rows = []
    for first, second in pairs:
        values = [values_of(rater.chosen) for rater in (first, second)]
        for metric in chain(*families):
            difference = values[0].get(metric, np.nan) - values[1].get(metric, np.nan)
            if not np.isnan(difference):
                rows.append(_comparison(first, second, metric, difference))
    for metrics in families:
        family = [row for row in rows if row["metric"] in metrics]
        for row, p in zip(family, holm([row["p"] for row in family]), strict=True):
            row["p_holm"] = p
    return rows
