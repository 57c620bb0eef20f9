"""Paired comparisons of two models, or of a model and readers, on the same cases."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import bdtr, ndtr

from lesionflow.evaluation.estimates import replicates_of, values_of
from lesionflow.evaluation.intervals import Z, delong_variance, placements
from lesionflow.evaluation.resampling import mean_of_resampled_members, percentile_interval
from lesionflow.evaluation.scored import Scored
from lesionflow.files import Json

COMPARED = ("auc", "accuracy")


@dataclass(frozen=True)
class Contender:
    """A selected run and all its seeds, or a panel and all its readers."""

    name: str
    chosen: Scored
    members: list[Scored]
    resamples: int

    @cached_property
    def replicates(self) -> dict[str, np.ndarray]:
        return replicates_of(self.chosen, self.resamples)

    @cached_property
    def member_replicates(self) -> list[dict[str, np.ndarray]]:
        return [replicates_of(member, self.resamples) for member in self.members]

    def among(self, cases: pd.MultiIndex) -> "Contender":
        members = [member.among(cases) for member in self.members]
        return Contender(self.name, self.chosen.among(cases), members, self.resamples)


def mcnemar(first_correct: np.ndarray, second_correct: np.ndarray) -> float:
    """The exact two-sided test on the cases where only one is right."""
    wins, losses = (first_correct & ~second_correct).sum(), (~first_correct & second_correct).sum()
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def delong_error(first: Scored, second: Scored) -> float:
    """The standard error of the difference of two AUCs."""
    positive = first.labels == 1
    placed = [placements(positive, scored.probabilities[:, 1]) for scored in (first, second)]
    return float(np.sqrt(delong_variance(placed[0] - placed[1], positive, first.units)))


def _bootstrap_p(differences: np.ndarray) -> float:
    defined = differences[np.isfinite(differences)]
    smaller_tail = min((defined <= 1e-12).sum(), (defined >= -1e-12).sum())
    return min(1.0, 2 * float(smaller_tail + 1) / (len(defined) + 1))


def holm(p_values: pd.Series) -> pd.Series:
    ordered = p_values.dropna().sort_values()
    adjusted = (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)
    return adjusted.reindex(p_values.index)


def _test(first: Contender, second: Contender, metric: str, difference: float) -> Json:
    differences = first.replicates[metric] - second.replicates[metric]
    low, high = percentile_interval(differences)
    p, test = _bootstrap_p(differences), "paired patient bootstrap"
    if not first.chosen.is_clustered:
        if metric == "accuracy":
            p, test = mcnemar(first.chosen.correct, second.chosen.correct), "McNemar"
        elif (
            len(first.chosen.classes) == 2
            and (error := delong_error(first.chosen, second.chosen)) > 0
        ):
            low, high = difference - Z * error, difference + Z * error
            p, test = 2 * float(ndtr(-abs(difference) / error)), "DeLong"
    return {"difference": difference, "ci_low": low, "ci_high": high, "p": p, "test": test}


def _mean_difference(first: Contender, second: Contender, metric: str) -> Json:
    """The difference of the members' means, resampling patients and members together."""
    means, draws = [], []
    for stream, contender in enumerate((first, second)):
        means.append(np.mean([values_of(member)[metric] for member in contender.members]))
        draws.append(
            mean_of_resampled_members([r[metric] for r in contender.member_replicates], stream)
        )
    low, high = percentile_interval(draws[0] - draws[1])
    return {"mean_difference": float(means[0] - means[1]), "mean_ci_low": low, "mean_ci_high": high}


def compare(pairs: list[tuple[Contender, Contender]]) -> list[Json]:
    """First minus second. The pairs of one call are one family for Holm's correction."""
    rows = []
    for first, second in pairs:
        values = [values_of(contender.chosen) for contender in (first, second)]
        for metric in COMPARED:
            difference = values[0].get(metric, np.nan) - values[1].get(metric, np.nan)
            if not np.isnan(difference):
                names = {"first": first.name, "second": second.name, "metric": metric}
                tested = _test(first, second, metric, difference)
                rows.append(
                    names
                    | {"n": len(first.chosen.labels)}
                    | tested
                    | _mean_difference(first, second, metric)
                )
    if not rows:
        return []
    table = pd.DataFrame(rows)
    table.insert(
        table.columns.get_loc("p") + 1, "p_holm", table.groupby("metric")["p"].transform(holm)
    )
    return list(table.to_dict("records"))
