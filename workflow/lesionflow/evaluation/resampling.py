"""The patient bootstrap. A resample is a row of case weights, so nothing is looped over."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

Statistic = Callable[[np.ndarray], dict[str, np.ndarray]]
SEED = 0
WEIGHTS_AT_ONCE = 500_000


@lru_cache(maxsize=1)  # each seed, model and metric of a cohort asks for the same ones
def _times_drawn(count: int, resamples: int) -> np.ndarray:
    """How often each unit is in each resample. A byte is enough: 256 draws of one never happen."""
    random, times = np.random.default_rng(SEED), np.empty((resamples, count), np.uint8)
    step = max(1, WEIGHTS_AT_ONCE // count)
    for rows in np.split(times, range(step, resamples, step)):
        drawn = random.integers(count, size=rows.shape) + count * np.arange(len(rows))[:, None]
        rows[:] = np.bincount(drawn.ravel(), minlength=rows.size).reshape(rows.shape)
    return times


def bootstrap(statistic: Statistic, units: np.ndarray, resamples: int) -> dict[str, np.ndarray]:
    """Replicates of a statistic. The same units give the same resamples, so models are paired."""
    times, step = _times_drawn(units.max() + 1, resamples), max(1, WEIGHTS_AT_ONCE // len(units))
    chunks = [
        statistic(times[start : start + step].T.take(units, axis=0).T.astype(float))
        for start in range(0, resamples, step)
    ]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def point(statistic: Statistic, cases: int) -> dict[str, float]:
    return {name: float(value[0]) for name, value in statistic(np.ones((1, cases))).items()}


def percentile_interval(replicates: np.ndarray) -> tuple[float, float]:
    """Resamples in which the statistic is undefined are left out. No spread, no interval."""
    defined = replicates[np.isfinite(replicates)]
    low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
    return (float(low), float(high)) if high - low > 1e-12 else (np.nan, np.nan)


def percentile_test(differences: np.ndarray) -> tuple[float, float, float]:
    """Limits and p from the same ranks, so that the limits exclude 0 exactly when p < 0.05."""
    ordered = np.sort(differences[np.isfinite(differences)].round(12))
    smaller_tail = min((ordered <= 0).sum(), (ordered >= 0).sum())
    p = min(1.0, 2 * float(smaller_tail + 1) / (len(ordered) + 1))
    rank = len(ordered) // 40  # a smaller tail than this has p < 0.05
    if not rank or ordered[rank - 1] == ordered[-rank]:
        return np.nan, np.nan, p
    return float(ordered[rank - 1]), float(ordered[-rank]), p


def mean_of_resampled_members(replicates: list[np.ndarray], stream: int) -> np.ndarray:
    """Resample seeds or readers too: for each patient resample, the mean of a draw of them."""
    stacked = np.stack(replicates, axis=1)
    drawn = np.random.default_rng([SEED, stream]).integers(len(replicates), size=stacked.shape)
    return np.asarray(np.take_along_axis(stacked, drawn, axis=1).mean(axis=1))
