"""Every metric of one set of scores, with its interval, method and note."""

from functools import partial

import numpy as np

from lesionflow.config.evaluation import Evaluation
from lesionflow.evaluation.intervals import auc_interval, proportion_interval
from lesionflow.evaluation.resampling import bootstrap, percentile_interval, point
from lesionflow.evaluation.scored import Scored
from lesionflow.metrics import call_metrics, class_aucs, confusion
from lesionflow.schema.rows import Confusion, Estimate, Interval

BOOTSTRAP = "patient bootstrap"
MOST_RESAMPLES_LOST = 0.1  # beyond this, the resamples that remain are a biased lot


def all_metrics(scored: Scored, weights: np.ndarray) -> dict[str, np.ndarray]:
    from_calls = call_metrics(confusion(scored.labels, scored.calls, len(scored.classes), weights))
    if scored.scores is None:
        return from_calls
    areas = class_aucs(scored.labels, scored.scores, weights)
    names = scored.classes if len(scored.classes) > 2 else []
    per_class = {f"auc_{name}": areas[:, k] for k, name in enumerate(names)}
    return {"auc": areas.mean(axis=1), **from_calls, **per_class}


def values_of(scored: Scored) -> dict[str, float]:
    return point(partial(all_metrics, scored), len(scored.labels))


def replicates_of(scored: Scored, resamples: int) -> dict[str, np.ndarray]:
    return bootstrap(partial(all_metrics, scored), scored.units, resamples)


def _denominators(scored: Scored) -> dict[str, np.ndarray]:
    """For each metric that is a share of correct calls, the cases that it is a share of."""
    everyone = {"accuracy": np.ones(len(scored.labels), bool)}
    if len(scored.classes) > 2:
        return everyone
    return everyone | {
        "sensitivity": scored.labels == 1,
        "specificity": scored.labels == 0,
        "ppv": scored.calls == 1,
        "npv": scored.calls == 0,
    }


def _analytic_interval(scored: Scored, metric: str) -> tuple[float, float, str] | None:
    if (among := _denominators(scored).get(metric)) is not None:
        return *proportion_interval(scored.correct[among], scored.units[among]), "Wilson"
    if metric.startswith("auc_") or (metric == "auc" and len(scored.classes) == 2):
        name = metric.removeprefix("auc_") if metric != "auc" else scored.classes[1]
        return auc_interval(*scored.against_rest()[name], scored.units)
    return None


def _f1_interval(scored: Scored) -> tuple[float, float]:
    """F1 is 2J / (1 + J), where J = TP / (TP + FP + FN) is a proportion."""
    among = (scored.labels == 1) | (scored.calls == 1)
    low, high = proportion_interval(scored.correct[among], scored.units[among])
    return 2 * low / (1 + low), 2 * high / (1 + high)


def _why_undefined(scored: Scored, metric: str) -> str:
    absent = [name for k, name in enumerate(scored.classes) if k not in scored.labels]
    uncalled = [name for k, name in enumerate(scored.classes) if k not in scored.calls]
    if absent and metric not in ("ppv", "npv", "precision"):
        return f"undefined: no case of {', '.join(absent)}"
    return f"undefined: no case was called {', '.join(uncalled)}"


def estimate(scored: Scored, settings: Evaluation) -> list[Estimate]:
    replicates = replicates_of(scored, settings.resamples)
    rows: list[Estimate] = []
    for metric, value in values_of(scored).items():
        if np.isnan(value):
            low, high, method, note = np.nan, np.nan, "", _why_undefined(scored, metric)
        else:
            (low, high), method, note = percentile_interval(replicates[metric]), BOOTSTRAP, ""
            analytic = _analytic_interval(scored, metric)
            if analytic and (settings.intervals == "analytic" or np.isnan(low)):
                low, high, method = analytic
                method += ", adjusted for patients" * scored.is_clustered
            elif np.isnan(low) and metric == "f1" and len(scored.classes) == 2:
                (low, high), method = _f1_interval(scored), "Wilson, transformed"
            elif np.isnan(low):
                method, note = "", "no interval: every resample gives this value"
            elif (lost := np.isnan(replicates[metric]).mean()) > MOST_RESAMPLES_LOST:
                low, high, method = np.nan, np.nan, ""
                note = f"no interval: undefined in {lost:.0%} of resamples"
        limits: Interval = {"value": value, "ci_low": low, "ci_high": high}
        rows.append(
            {"metric": metric, **limits, "n": len(scored.labels), "note": note, "method": method}
        )
    return rows


def confusion_counts(scored: Scored) -> Confusion:
    once = np.ones((1, len(scored.labels)))
    counts: Confusion = (
        confusion(scored.labels, scored.calls, len(scored.classes), once)[0].astype(int).tolist()
    )
    return counts
