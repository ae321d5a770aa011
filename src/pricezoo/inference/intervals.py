"""Draws to the table of estimates that every result uses."""

from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.errors import InputError

PROB = 0.9
"""The probability of an interval, unless a call says otherwise. Intervals are equal-tailed."""


def require_probability(prob: float) -> float:
    """Check an interval's probability."""
    if not (isinstance(prob, float | np.floating) and 0 < prob < 1):
        raise InputError(f"prob must be between 0 and 1, such as 0.9, not {prob!r}.")
    return float(prob)


def interval_width(prob: float) -> float:
    """Return how many standard errors a normal interval reaches on each side."""
    return NormalDist().inv_cdf((1 + require_probability(prob)) / 2)


def estimates(draws: Floats, index: Any, prob: float) -> pd.DataFrame:
    """Return `mean`, `lower` and `upper` for each row of draws."""
    require_probability(prob)
    # Sorting is vectorised, and several times faster than the selection that `quantile` does.
    ordered = np.sort(draws, axis=1)
    position = np.array([1 - prob, 1 + prob]) / 2 * (ordered.shape[1] - 1)
    below, above = (
        ordered[:, np.floor(position).astype(int)],
        ordered[:, np.ceil(position).astype(int)],
    )
    lower, upper = (below + (above - below) * (position % 1)).T
    return pd.DataFrame(
        {"mean": draws.mean(axis=1, dtype=float), "lower": lower, "upper": upper}, index
    )


def labelled(name: str, draws: Floats, index: Any, prob: float) -> pd.DataFrame:
    """Return `estimates` as the columns `name`, `name_lower` and `name_upper`."""
    return estimates(draws, index, prob).set_axis([name, f"{name}_lower", f"{name}_upper"], axis=1)


def crossed(*indexes: pd.Index) -> pd.MultiIndex:
    """Return every combination of some indexes' rows, with the last changing fastest."""
    places = np.indices([len(index) for index in indexes]).reshape(len(indexes), -1)
    pairs = zip(indexes, places, strict=True)
    return stacked([i.get_level_values(k)[own] for i, own in pairs for k in range(i.nlevels)])


def with_level(index: pd.Index, name: str, values: Floats) -> pd.MultiIndex:
    """Return an index with one more level."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    return stacked([*levels, pd.Index(values, name=name)])


def stacked(levels: list[pd.Index]) -> pd.MultiIndex:
    """Join labels into an index whose levels keep their order, so that `loc` does not warn."""
    codes, distinct = zip(*(own.factorize() for own in levels), strict=True)
    return pd.MultiIndex(distinct, codes, names=[own.name for own in levels])
