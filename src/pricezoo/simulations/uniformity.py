"""An exact test that ranks are uniform, by simultaneous bands on their distribution function.

The statistic is the smallest pointwise binomial tail along the empirical distribution function
(Säilynoja, Bürkner and Vehtari 2022). The chance of staying within a band is found by stepping
Poisson counts through it, and conditioning on their total.
"""

from functools import lru_cache

import numpy as np
from scipy import optimize, stats

from pricezoo.arrays import Flags, Floats, Ints

POWER = 0.8


def counts_below(ranks: Ints, possible: int) -> Ints:
    """Count the ranks that are at most 0, at most 1, and so on to the last but one."""
    return np.cumsum(np.bincount(ranks, minlength=possible))[:-1]


def uniformity_p_value(ranks: Ints, possible: int) -> float:
    """Return the chance that uniform ranks on `range(possible)` would stray this far somewhere."""
    tails = _tails(len(ranks), possible)
    least = tails[np.arange(possible - 1), counts_below(ranks, possible)].min()
    return _chance_of_leaving(tails > least * (1 + 1e-9), np.full(possible, 1 / possible))


@lru_cache(maxsize=8)
def band(total: int, possible: int, rate: float) -> Flags:
    """Mark, by rank and count, where `counts_below` keeps the p-value above a rate."""
    tails, uniform = _tails(total, possible), np.full(possible, 1 / possible)
    levels = np.unique(tails[(tails > rate / possible / 4) & (tails <= rate)]) * (1 + 1e-9)
    passing, failing = len(levels), -1
    while passing - failing > 1:
        middle = (passing + failing) // 2
        if _chance_of_leaving(tails > levels[middle], uniform) > rate:
            passing = middle
        else:
            failing = middle
    return tails > (levels[failing] if failing >= 0 else rate / possible / 4)


def detectable(total: int, possible: int, rate: float) -> tuple[float, float]:
    """Return the bias, in posterior sds, and the share of width lost, that are found at `POWER`.

    Both are for a normal posterior.
    """
    inside, truth = band(total, possible, rate), stats.norm.ppf(np.linspace(0, 1, 2001)[1::2])

    def shortfall(bias: float, width: float) -> float:
        below = stats.norm.cdf(truth, bias, width).clip(1e-12, 1 - 1e-12)[:, None]
        chances = stats.binom.pmf(np.arange(possible), possible - 1, below).mean(axis=0)
        return _chance_of_leaving(inside, chances) - POWER

    bias = optimize.brentq(lambda bias: shortfall(bias, 1), 0, 6, xtol=0.002)
    return bias, 1 - optimize.brentq(lambda width: shortfall(0, width), 0.01, 1, xtol=0.002)


@lru_cache(maxsize=4)
def _tails(total: int, possible: int) -> Floats:
    counts, shares = np.arange(total + 1), np.arange(1, possible)[:, None] / possible
    below, above = stats.binom.cdf(counts, total, shares), stats.binom.sf(counts - 1, total, shares)
    return np.minimum(below, above)


def _chance_of_leaving(inside: Flags, chances: Floats) -> float:
    """Return the chance that ranks with those chances leave a band."""
    total = inside.shape[1] - 1
    most = total * chances.max()
    jumps = np.arange(min(total, int(most + 15 * most**0.5 + 15)) + 1)
    steps = stats.poisson.pmf(jumps, total * chances[:, None])
    reached = (np.arange(total + 1) == 0).astype(float)
    for allowed, step in zip(inside, steps, strict=False):
        reached = np.convolve(reached, step)[: total + 1] * allowed
    stayed = np.convolve(reached, steps[-1])[total] / stats.poisson.pmf(total, total)
    return float(np.clip(1 - stayed, 0, 1))
