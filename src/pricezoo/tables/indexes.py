"""Arithmetic on indexes, which give each row a level numbered from 0."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricezoo.arrays import Ints


def combine(indexes: Sequence[Ints]) -> Ints:
    """Give each combination of some indexes that occurs a number, from 0 and in sorted order."""
    combined = np.zeros(len(indexes[0]), np.int64)
    for index in indexes:
        combined = pd.factorize(combined * (int(index.max()) + 1) + index, sort=True)[0]
    return combined


def first_rows(index: Ints) -> Ints:
    """Return one row for each value of an index that runs from 0 without gaps."""
    first = np.empty(int(index.max()) + 1, np.int64)
    first[index[::-1]] = np.arange(len(index))[::-1]
    return first
