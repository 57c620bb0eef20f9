"""A model against a reader: at the reader's sensitivity, and who did better."""

import numpy as np

from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.resampling import SEED, bootstrap, percentile_interval, point
from lesionflow.evaluation.scored import Scored
from lesionflow.metrics import ratio
from lesionflow.schema.analyses import Leader, Outcome, Verdict
from lesionflow.schema.results import MatchedSpecificity
from lesionflow.schema.rows import Comparison, Interval

SIGNIFICANT = 0.05


def _at_readers_sensitivity(
    model: Scored, reader: Scored, weights: np.ndarray, surplus: np.ndarray | int = 0
) -> dict[str, np.ndarray]:
    """Cut the scores as high as finds as many positive cases as the reader, and `surplus` more."""
    risk, negative = model.probabilities[:, 1], model.labels == 0
    positives = np.flatnonzero(~negative)[np.argsort(-risk[~negative])]
    found = weights[:, positives] @ reader.calls[positives]
    running = np.cumsum(np.pad(weights[:, positives], [(0, 0), (1, 0)]), axis=1)
    cuts = np.r_[np.inf, risk[positives], -np.inf]
    cut = cuts[(running < (found + surplus)[:, None]).sum(axis=1)]
    negatives = weights[:, negative]
    specificity = ratio((negatives * (risk[negative] < cut[:, None])).sum(1), negatives.sum(1))
    readers = ratio(negatives @ reader.correct[negative], negatives.sum(1))
    return {
        "sensitivity": ratio(found, running[:, -1]),
        "specificity": specificity,
        "difference": specificity - readers,
    }


def matched_specificity(model: Rater, reader: Rater) -> MatchedSpecificity:
    """Each resample of patients finds the reader's sensitivity, and so the cut, anew."""
    pair, random = (model.chosen, reader.chosen), np.random.default_rng([SEED, 1])

    def resampled(weights: np.ndarray) -> dict[str, np.ndarray]:
        # No resample holds a case harder than the hardest seen, which flatters the model against a
        # reader who missed few. So add half a case that only the reader finds, and half a case
        # that only the model finds, as Agresti and Min do for paired proportions.
        readers_only, models_only = random.poisson(0.5, (2, len(weights)))
        return _at_readers_sensitivity(*pair, weights, readers_only - models_only)

    values = point(lambda once: _at_readers_sensitivity(*pair, once), len(model.chosen.labels))
    replicates = bootstrap(resampled, model.chosen.units, model.resamples)

    def interval(name: str) -> Interval:
        low, high = percentile_interval(replicates[name])
        return {"value": values[name], "ci_low": low, "ci_high": high}

    return {
        "model": model.name,
        "reader": reader.name,
        "sensitivity": values["sensitivity"],
        "specificity": interval("specificity"),
        "difference": interval("difference"),
    }


def _leader(row: Comparison) -> Leader:
    if row["p_holm"] >= SIGNIFICANT:
        return "unclear"
    return "model" if row["difference"] > 0 else "reader"


def verdict(
    model: str, reader: str, comparisons: list[Comparison], metrics: tuple[str, ...]
) -> Verdict:
    rows = [
        row
        for row in comparisons
        if (row["first"], row["second"]) == (model, reader) and row["metric"] in metrics
    ]
    leaders = {row["metric"]: _leader(row) for row in rows}
    differences = [row["difference"] for row in rows]
    outcome: Outcome
    if len(rows) < len(metrics) or set(leaders.values()) == {"unclear"}:
        outcome = "cannot_tell"
    elif min(differences) < 0 < max(differences):
        outcome = "mixed"
    else:
        outcome = "model_better" if "model" in leaders.values() else "reader_better"
    return {"model": model, "reader": reader, "outcome": outcome, "leaders": leaders}
