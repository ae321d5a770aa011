"""Pareto-smoothed importance sampling, from ArviZ, on batches of log likelihoods."""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from pricezoo.arrays import Floats, Ints
from pricezoo.errors import ApproximationWarning, InputError
from pricezoo.inference.likelihood import pointwise
from pricezoo.inference.membership import by_class
from pricezoo.inference.prediction import Posterior
from pricezoo.models.formula_spec import FormulaSpec

_FEWEST_DRAWS = 100
_MANY = 10_000
_EVEN = 10.0
"""Among `_MANY` units, one whose ratios stay under this many times their mean is not smoothed."""


def k_limit(draws: int) -> float:
    """Return the Pareto k above which that many draws do not give a reliable average."""
    return min(1 - 1 / math.log10(draws), 0.7)


def smoothed(log_ratios: Floats, units: int) -> tuple[Floats, Floats]:
    """Return normalised log weights by unit and draw, and Pareto k; NaN where there is no tail."""
    from arviz_stats.base import array_stats

    draws = log_ratios.shape[1]
    if draws < _FEWEST_DRAWS:
        raise InputError(
            f"Leaving data out needs at least {_FEWEST_DRAWS} draws, and the fit has {draws}. "
            "Fit again without draws=."
        )
    weights = log_ratios - log_ratios.max(axis=1, keepdims=True)
    total = np.exp(weights).sum(axis=1)
    weights -= np.log(total)[:, None]
    k = np.full(len(weights), np.nan)
    for unit in np.flatnonzero(draws / total > (_EVEN if units > _MANY else 1)):
        with suppress(ValueError), np.errstate(all="ignore"):  # ArviZ refuses a flat tail.
            weights[unit], k[unit] = array_stats.psislw(-log_ratios[unit])
    # A tail so steep that it underflows has no fit either.
    return weights, np.where(np.isnan(k) & (draws / total > 5 * _EVEN), np.inf, k)


def without_each_row(
    spec: FormulaSpec, posterior: Posterior
) -> Iterator[tuple[Ints, Floats, Floats, Floats]]:
    """Yield some observations' numbers, log likelihoods, leave-one-out log weights and Pareto k.

    A weighted row stands for several, of which one is left out; a row of weight under 1 goes whole.
    With latent classes, the draws come once for each class, weighted by its chance given the unit's
    other rows. The drawn classes will not do, since they hardly ever leave what the row suggests.
    """
    design = posterior.design
    parts = design.observation_weights[:, None].clip(max=1)
    units = len(parts)
    if not design.classes:
        for which, values in pointwise(spec, posterior, given_later=True):
            yield which, values, *smoothed(-parts[which] * values, units)
        return
    for which, values, joint in by_class(spec, posterior):
        rest = joint - parts[which] * values
        total = np.logaddexp.reduce(rest)
        log_weights, k = smoothed(total - np.logaddexp.reduce(joint), units)
        yield which, np.hstack([*values]), np.hstack([*(log_weights + rest - total)]), k


def log_average(values: Floats, log_weights: Floats | None = None) -> Floats:
    """Return the log of each row's average of `exp(values)`."""
    terms = values + (-math.log(values.shape[1]) if log_weights is None else log_weights)
    # SciPy's `logsumexp` takes five times as long, which would be most of a holdout's time.
    top = np.nan_to_num(terms.max(axis=1), posinf=0, neginf=0)
    terms -= top[:, None]
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(terms, out=terms).sum(axis=1))


def bridged(seen: Floats, unseen: Floats) -> tuple[float, float]:
    """Return a log predictive density from its log likelihood in draws with and without the data.

    This is Meng and Wong's bridge, whose weights are bounded. The second value counts the draws in
    which the posteriors overlap: the estimate's variance is about its reciprocal.
    """
    odds = np.r_[seen, unseen] + math.log(len(seen) / len(unseen))
    odds = np.maximum(odds, seen.min() - 1000)
    root = brentq(lambda c: expit(odds - c).sum() - len(seen), odds.min() - 50, odds.max() + 50)
    return root, float(expit(odds - root) @ expit(root - odds))


def warn_unreliable(what: str, remedy: str) -> None:
    """Tell the caller of a public check that some Pareto k are too high."""
    warnings.warn(
        f"Pareto k is too high for {what}, so importance sampling is unreliable there. {remedy}",
        ApproximationWarning,
        stacklevel=3,
    )
