"""How wide a study's intervals will be, from the size of its cohorts alone."""

from itertools import groupby

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri, owens_t

from lesionflow.schema.audit import ExpectedInterval

ASSUMED = {"auc": 0.85, "sensitivity": 0.8, "specificity": 0.8}


def _independent_cases(units: pd.Series) -> float:
    """Nothing shows yet how alike one patient's cases are, so take them as identical."""
    return float(len(units) ** 2 / (units.value_counts() ** 2).sum())


def _auc_limits(area: float, positives: float, negatives: float) -> tuple[float, float]:
    """For scores that are normal in each class, with one spread."""
    # The covariance of two pairs that share a case, in their being ranked correctly.
    shared = area * (1 - area) - 2 * owens_t(ndtri(area), 3**-0.5)
    variance = (area * (1 - area) + (positives + negatives - 2) * shared) / (positives * negatives)
    half = ndtri(0.975) * np.sqrt(variance) / (area * (1 - area))
    return float(expit(logit(area) - half)), float(expit(logit(area) + half))


def expected_intervals(cases: pd.DataFrame, classes: list[str]) -> list[ExpectedInterval]:
    """For each scored cohort that has every class."""
    from statsmodels.stats.proportion import proportion_confint

    rows: list[ExpectedInterval] = []
    for cohort, members in cases[cases["cohort"] != "train"].groupby("cohort"):
        counts = members["label"].value_counts().reindex(classes)
        if counts.hasnans:
            continue
        positive = classes[1] if len(classes) == 2 else counts.idxmin()
        is_positive = members["label"] == positive
        sizes = [_independent_cases(members["unit"][m]) for m in (is_positive, ~is_positive)]
        limits = {"auc": _auc_limits(ASSUMED["auc"], *sizes)} | {
            metric: proportion_confint(ASSUMED[metric] * size, size, method="wilson")
            for metric, size in zip(("sensitivity", "specificity"), sizes, strict=True)
        }
        rows += [
            {
                "cohort": str(cohort),
                "metric": metric,
                "positive_class": positive,
                "assumed": ASSUMED[metric],
                "ci_low": float(low),
                "ci_high": float(high),
            }
            for metric, (low, high) in limits.items()
        ]
    return rows


def precision_lines(study: str, expected: list[ExpectedInterval]) -> list[str]:
    return [
        f"Precision: {study}, {cohort}, for {positive}: expect 95% intervals of about "
        + "; ".join(
            f"{row['ci_low']:.2f} to {row['ci_high']:.2f} "
            f"if {row['metric'].replace('auc', 'AUC')} is {row['assumed']:.2f}"
            for row in rows
        )
        + "."
        for (cohort, positive), rows in groupby(
            expected, lambda row: (row["cohort"], row["positive_class"])
        )
    ]
