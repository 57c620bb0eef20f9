"""Two shares of correct calls on the same cases: an exact test of their difference, and limits."""

import numpy as np
from scipy.special import betainc, betaincinv

TAIL = 0.025
GRID = (np.arange(400) + 0.5) / 400
NEAR_ZERO = 1e-9  # a beta distribution has no shape of 0


def _chance_of_leading(leads: np.ndarray) -> float:
    """McNemar's one-sided exact p, with a coin for each patient's net lead."""
    chances = np.ones(1)  # of each sum of the leads that fall to the other side
    for lead in abs(leads[leads != 0]):
        chances = (np.pad(chances, (0, lead)) + np.pad(chances, (lead, 0))) / 2
    return min(1.0, float(chances[: 1 - leads[leads < 0].sum()].sum()))


def _lower_limit(wins: float, losses: float, size: float, chance: float) -> float:
    """Fay and Lumbard's (2021) melded limit of discordant share * (2 * share of those won - 1).

    The confidence that they put below 0 is the one-sided p. Here that is `chance`, the p over
    patients, so the limit is above 0 exactly when the test is significant.
    """
    discordant, won = wins + losses, (max(wins, NEAR_ZERO), losses + 1)
    concordant, below_half = max(size - discordant, NEAR_ZERO), betainc(*won, 0.5)
    if chance >= TAIL:
        shares = betaincinv(discordant + 1, concordant, GRID)
        levels, tail = GRID * below_half, TAIL / chance
    else:
        shares = betaincinv(discordant, concordant + 1, GRID)
        levels, tail = below_half + GRID * (1 - below_half), (TAIL - chance) / (1 - chance)
    return float(np.quantile(np.outer(shares, 2 * betaincinv(*won, levels) - 1), tail))


def mcnemar(first: np.ndarray, second: np.ndarray, units: np.ndarray) -> tuple[float, float, float]:
    """The limits of first minus second, and p. Each says which cases were called correctly."""
    gains = first.astype(int) - second
    leads = np.bincount(units, gains).astype(int)
    # With no discordant case to show how alike a patient's cases are, take them as identical.
    counted = gains if gains.any() else np.ones(len(gains))
    design_effect = max(1, (np.bincount(units, counted) ** 2).sum() / abs(counted).sum())
    wins, losses, size = np.array([sum(gains > 0), sum(gains < 0), len(gains)]) / design_effect
    ahead, behind = _chance_of_leading(leads), _chance_of_leading(-leads)
    low, high = _lower_limit(wins, losses, size, ahead), -_lower_limit(losses, wins, size, behind)
    return low, high, min(1.0, 2 * ahead, 2 * behind)
