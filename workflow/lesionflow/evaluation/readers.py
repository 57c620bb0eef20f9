"""The reader study: each reader, their panel and the models, on the cases that were read."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from lesionflow.cohorts.reads import Reads
from lesionflow.config.evaluation import Evaluation
from lesionflow.evaluation.comparisons import CLASS_OF, FAMILIES, compare
from lesionflow.evaluation.estimates import confusion_counts, estimate
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.resampling import bootstrap, percentile_interval, point
from lesionflow.evaluation.scored import Scored
from lesionflow.evaluation.thresholds import roc_curves
from lesionflow.evaluation.verdicts import matched_specificity, verdict
from lesionflow.metrics import ratio
from lesionflow.schema.results import ReaderStudy
from lesionflow.schema.rows import Interval

PANEL = "panel"


def _votes(calls: np.ndarray, class_count: int) -> np.ndarray:
    return np.asarray(np.eye(class_count)[calls].sum(axis=1))


def majority_vote(
    calls: np.ndarray, experience: np.ndarray, class_count: int
) -> tuple[np.ndarray, int]:
    """The panel's calls and its number of ties.

    A tie goes to the most experienced reader who voted for a tied class, then to the first reader.
    """
    votes = _votes(calls, class_count)
    leading = votes == votes.max(axis=1, keepdims=True)
    by_seniority = calls[:, np.argsort(-np.nan_to_num(experience), kind="stable")]
    decider = np.take_along_axis(leading, by_seniority, axis=1).argmax(axis=1)
    return by_seniority[np.arange(len(calls)), decider], int((leading.sum(axis=1) > 1).sum())


def fleiss_kappa(calls: np.ndarray, class_count: int, weights: np.ndarray) -> dict[str, np.ndarray]:
    votes, readers, total = _votes(calls, class_count), calls.shape[1], weights.sum(axis=1)
    agreement = weights @ (votes * (votes - 1)).sum(axis=1) / (total * readers * (readers - 1))
    chance = ((weights @ votes / (total[:, None] * readers)) ** 2).sum(axis=1)
    return {"kappa": ratio(agreement - chance, 1 - chance)}


def _as_scores(grades: pd.Series) -> np.ndarray:
    return np.column_stack([-grades, grades]).astype(float)


def _agreement(calls: np.ndarray, cases: Scored, resamples: int) -> Interval:
    def kappa(weights: np.ndarray) -> dict[str, np.ndarray]:
        return fleiss_kappa(calls, len(cases.classes), weights)

    low, high = percentile_interval(bootstrap(kappa, cases.units, resamples)["kappa"])
    return {"value": point(kappa, len(calls))["kappa"], "ci_low": low, "ci_high": high}


def reader_study(reads: Reads, models: list[Rater], settings: Evaluation) -> ReaderStudy | None:
    """The study on one cohort, or None if none of its cases was read."""
    models = [model.among(reads.calls.index) for model in models]
    base = models[0].chosen
    if base.cases.empty:
        return None
    order = pd.MultiIndex.from_frame(base.cases[reads.calls.index.names])
    calls = reads.calls.loc[order]
    grades = None if reads.grades is None else reads.grades.loc[order]
    readers = {
        name: replace(
            base,
            calls=calls[name].to_numpy(),
            scores=None if grades is None else _as_scores(grades[name]),
        )
        for name in calls
    }
    humans = [Rater.single(name, scored, settings.resamples) for name, scored in readers.items()]
    ties, kappa = 0, None
    if len(readers) > 1:
        votes, ties = majority_vote(
            calls.to_numpy(), reads.experience.to_numpy(), len(base.classes)
        )
        panel = replace(
            base, calls=votes, scores=None if grades is None else _as_scores(grades.mean(axis=1))
        )
        humans.append(Rater(PANEL, panel, list(readers.values()), settings.resamples))
        kappa = _agreement(calls.to_numpy(), base, settings.resamples)

    # Against readers, a model is the one selected run; only readers and patients are resampled.
    fixed = [replace(model, members=[model.chosen]) for model in models]
    everyone, pairs = [*humans, *fixed], list(product(fixed, humans))
    families = [*FAMILIES, tuple(CLASS_OF)]
    comparisons = [row for m in fixed for row in compare([(m, h) for h in humans], families)]
    deciding = tuple(CLASS_OF) if len(base.classes) == 2 else ("accuracy",)
    can_match = len(base.classes) == len(set(base.labels)) == 2
    return {
        "cases": len(calls),
        "left_out": reads.left_out,
        "ties": ties,
        "kappa": kappa,
        "experience": reads.experience.dropna().to_dict(),
        "readers": [human.name for human in humans],
        "metrics": [
            {"model": c.name, **row} for c in everyone for row in estimate(c.chosen, settings)
        ],
        "confusion": {c.name: confusion_counts(c.chosen) for c in everyone},
        "roc": {c.name: roc_curves(c.chosen) for c in everyone if c.chosen.scores is not None},
        "comparisons": comparisons,
        "matched": [matched_specificity(*pair) for pair in pairs if can_match],
        "verdicts": [verdict(model.name, h.name, comparisons, deciding) for model, h in pairs],
    }
