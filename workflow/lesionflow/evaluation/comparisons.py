"""Paired comparisons of two models, or of a model and readers, on the same cases."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy.special import ndtr

from lesionflow.evaluation.estimates import values_of
from lesionflow.evaluation.intervals import Z, delong_variance, placements
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.resampling import mean_of_resampled_members, percentile_interval
from lesionflow.evaluation.scored import Scored
from lesionflow.schema.results import Comparison

# Over all pairs, the tests of each of these families are corrected together.
FAMILIES: Sequence[tuple[str, ...]] = [("auc",), ("accuracy",)]
CLASS_OF = {"sensitivity": 1, "specificity": 0}


def _mcnemar_p(first: Scored, second: Scored) -> float:
    from statsmodels.stats.contingency_tables import mcnemar

    counts = np.bincount(2 * first.correct + second.correct, minlength=4).reshape(2, 2)
    return float(mcnemar(counts, exact=True).pvalue)


def _mcnemar_by_patient_p(first: Scored, second: Scored) -> float:
    """The exact test with a coin for each patient's net lead, in place of one for each case."""
    leads = np.bincount(first.units, first.correct.astype(int) - second.correct).astype(int)
    chances = np.ones(1)  # of each sum of the leads that fall to one side
    for lead in abs(leads[leads != 0]):
        chances = (np.pad(chances, (0, lead)) + np.pad(chances, (lead, 0))) / 2
    smaller_side = min(leads[leads > 0].sum(), -leads[leads < 0].sum())
    return min(1.0, 2 * float(chances[: smaller_side + 1].sum()))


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
    if metric in CLASS_OF:
        pair = [r.chosen.subset(r.chosen.labels == CLASS_OF[metric]) for r in (first, second)]
        if pair[0].is_clustered:
            return *limits, _mcnemar_by_patient_p(*pair), "McNemar by patient"
        return *limits, _mcnemar_p(*pair), "McNemar"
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
