"""How two groups of cases differ in one variable: a standardised difference and a test."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lesionflow.cohorts.privacy import FEWEST_PATIENTS
from lesionflow.evaluation.resampling import SEED
from lesionflow.schema.analyses import Contrast

UNDEFINED: Contrast = {"smd": np.nan, "p": np.nan, "test": ""}
LEAST_EXPECTED = 5  # Cochran's rule for the chi-squared approximation
TABLES_DRAWN = 9999


def design_effect(values: np.ndarray, is_second: np.ndarray, units: pd.Series) -> float:
    """By how much the likeness of one patient's cases widens a difference's variance (Donner)."""
    patients = pd.factorize(units)[0]

    def within_patients(column: np.ndarray) -> float:
        """The sum of products over the pairs of one patient's cases."""
        return float((np.bincount(patients, column) ** 2).sum() - (column**2).sum())

    if not (pairs := within_patients(np.ones(len(patients)))):
        return 1
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    likeness = np.clip(np.mean(list(map(within_patients, standard.T))) / pairs, 0, 1)
    group = is_second - is_second.mean()
    return float(max(1, 1 + likeness * within_patients(group) / (group**2).sum()))


def _named(test: str, units: pd.Series) -> str:
    return test + ", adjusted for patients" * (not units.is_unique)


def of_numbers(numbers: pd.Series, is_second: np.ndarray, units: pd.Series) -> Contrast:
    from scipy.stats import kruskal

    fewest = min(units[members].nunique() for members in (is_second, ~is_second))
    if fewest < FEWEST_PATIENTS or numbers.nunique() < 2:
        return UNDEFINED
    first, second = numbers[~is_second], numbers[is_second]
    spread = np.sqrt((first.var() + second.var()) / 2)
    # Of two groups, this statistic is the square of Mann and Whitney's z.
    statistic = kruskal(first, second).statistic
    effect = design_effect(numbers.rank().to_numpy()[:, None], is_second, units)
    return {
        "smd": float((second.mean() - first.mean()) / spread) if spread else np.nan,
        "p": float(chdtrc(1, statistic / effect)),
        "test": _named("Mann-Whitney", units),
    }


def _distance(counts: np.ndarray) -> float:
    """Yang and Dalton's (2012) standardised difference. Groups that share no level have none."""
    if not counts.all(axis=0).any():
        return np.nan
    first, second = (counts / counts.sum(axis=1, keepdims=True))[:, 1:]
    covariance = sum(np.diag(shares) - np.outer(shares, shares) for shares in (first, second)) / 2
    return float(np.sqrt((second - first) @ np.linalg.solve(covariance, second - first)))


def _fisher_p(counts: np.ndarray) -> float:
    """Exact for two levels, and else from tables drawn at random with the same totals."""
    from scipy.stats import fisher_exact, random_table

    if counts.shape[1] == 2:
        return float(fisher_exact(counts).pvalue)
    # Not `fisher_exact`'s own drawing, which fails on very small and on very large tables.
    tables = random_table(counts.sum(axis=1), counts.sum(axis=0), seed=SEED)
    as_rare = tables.logpmf(tables.rvs(TABLES_DRAWN)) <= tables.logpmf(counts) + 1e-7
    return float((as_rare.sum() + 1) / (TABLES_DRAWN + 1))


def _permutation_p(indicators: np.ndarray, is_second: np.ndarray, units: pd.Series) -> float:
    """Pearson's statistic, against that of patients dealt to the two groups at random.

    A patient with cases in both groups stays in both, and has those cases dealt instead.
    """
    random, totals = np.random.default_rng(SEED), indicators.sum(axis=0)
    counts = pd.DataFrame(indicators).groupby(units.to_numpy()).sum().to_numpy(int)
    seconds = pd.Series(is_second).groupby(units.to_numpy()).sum().to_numpy(int)
    in_both = (seconds > 0) & (seconds < counts.sum(axis=1))
    kinds, patients = np.unique(counts[~in_both], axis=0, return_counts=True)
    dealt = int(np.count_nonzero(seconds[~in_both]))
    drawn = random.multivariate_hypergeometric(patients, dealt, TABLES_DRAWN) @ kinds
    for own, dealt in zip(counts[in_both], seconds[in_both], strict=True):
        drawn += random.multivariate_hypergeometric(own, dealt, TABLES_DRAWN)
    tables = np.vstack([indicators[is_second].sum(axis=0), drawn])  # the observed one first
    share = tables.sum(axis=1, keepdims=True) / totals.sum()
    statistics = ((tables - share * totals) ** 2 / (totals * share * (1 - share))).sum(axis=1)
    return float(np.mean(statistics >= statistics[0] - 1e-7))


def of_levels(levels: pd.Series, is_second: np.ndarray, units: pd.Series) -> Contrast:
    from scipy.stats import chi2_contingency

    indicators = pd.get_dummies(levels.astype(str)).to_numpy(float)
    if indicators.shape[1] < 2 or is_second.all() or not is_second.any():
        return UNDEFINED
    counts = np.stack([indicators[members].sum(axis=0) for members in (~is_second, is_second)])
    effective = counts / design_effect(indicators, is_second, units)
    result = chi2_contingency(effective, correction=False)
    if result.expected_freq.min() >= LEAST_EXPECTED:
        p, test = float(result.pvalue), _named("chi-squared", units)
    elif units.is_unique:
        p, test = _fisher_p(counts.astype(int)), "Fisher"
    else:
        p, test = _permutation_p(indicators, is_second, units), "permutation by patient"
    return {"smd": _distance(counts), "p": p, "test": test}
