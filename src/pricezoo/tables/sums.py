"""Reduce rows by group."""

import numpy as np
from scipy.sparse import csr_array

from pricezoo.arrays import Floats, Ints


def accumulate(totals: Floats, group: Ints, weights: Floats, values: Floats) -> None:
    """Add weighted rows of values to their groups' totals."""
    if len(totals) == 1:
        totals[0] += weights @ values
        return
    present, place = np.unique(group, return_inverse=True)
    totals[present] += csr_array((weights, (place, np.arange(len(group))))) @ values


def adder(index: Ints) -> csr_array:
    """Return the matrix that sums rows by their level of an index."""
    return csr_array((np.ones(len(index)), (index, np.arange(len(index)))))


def compute_group_means(
    x: Floats, index: Ints, weights: Floats | None = None, group_count: int = 0
) -> Floats:
    """Return the means of `x` by group, shape (group, column); 0 for a group without rows."""
    sizes = np.bincount(index, weights, group_count)
    means = np.empty((len(sizes), x.shape[1]))
    for target, column in zip(means.T, x.T, strict=True):
        target[:] = np.bincount(index, column if weights is None else column * weights, group_count)
    return means / np.where(sizes > 0, sizes, 1)[:, None]


def compress(table: Floats, cell: Ints) -> Ints:
    """Overwrite each cell's first rows with its QR triangle, and return those rows.

    The triangle has the cell's cross products, which are all that a normal likelihood sees.
    """
    order, size = np.argsort(cell, kind="stable"), np.bincount(cell)
    start, width = np.cumsum(size) - size, table.shape[1]
    kept = []
    for count in np.unique(size):
        members = order[start[size == count, None] + np.arange(count)]
        if count > width:
            table[members[:, :width]] = np.linalg.qr(table[members], "r")
        kept.append(members[:, :width].ravel())
    return np.concatenate(kept)
