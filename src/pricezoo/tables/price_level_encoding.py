"""The stored definition of a grouping factor's price level columns."""

import numpy as np
from pydantic import BaseModel

from pricezoo.arrays import Floats, Ints


class PriceLevelEncoding(BaseModel, frozen=True):
    """The price levels of one grouping factor's groups, as learned from the fitted table.

    The weights apply to the formula's common columns, followed by the level columns of the
    factors that precede this one.
    """

    labels: list[str]
    """The names of the level columns. Empty if the formula's own terms already span them."""
    values: list[list[float]]
    """The levels of the fitted groups, shape (level column, group)."""
    weights: list[list[float]]
    """Maps a group's column means to its levels, shape (level column, design column)."""
    noise_ratios: list[float]
    """For each level column, the variance within groups over the variance between them."""
    center_weights: dict[int, list[float]] = {}
    """By varying price column: maps a group's column means, then its levels, to that column's
    center."""

    def compute_levels(self, column_means: Floats, row_counts: Ints, fitted_count: int) -> Floats:
        """Return the levels of the fitted groups, then of new ones, shape (group, level column).

        A new group's level is estimated from its rows. It shrinks toward the average level if
        these are few, and is limited to the fitted range so that it never extrapolates.
        """
        if not self.labels:
            return np.zeros((len(row_counts), 0))
        fitted, counts = np.transpose(self.values), row_counts[fitted_count:, None]
        observed = column_means[fitted_count:] @ np.transpose(self.weights)
        shrunk = observed * counts / (counts + np.array(self.noise_ratios))
        return np.r_[fitted, shrunk.clip(fitted.min(axis=0), fitted.max(axis=0))]

    def compute_centers(self, column_means: Floats, varying_count: int) -> Floats:
        """Return the centers of the varying columns, shape (group, varying column)."""
        centers = np.zeros((len(column_means), varying_count))
        for column, weights in self.center_weights.items():
            centers[:, column] = column_means @ weights
        return centers
