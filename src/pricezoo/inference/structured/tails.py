"""Warm-up under priors with heavy tails, far out in which the posterior may lie.

Such a prior's peak can hold a chain although the data overrule it. So chains first find where the
data point, and only then meet the prior, with a stand-in as wide as their distance from its peak.
"""

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels.scales import SQUARE
from pricezoo.inference.structured.kernels.state import Hierarchy

_REACH = 2.5


class Tails:
    """Changes one layer's heavy-tailed priors in place, for every chain."""

    def __init__(self, model: Hierarchy) -> None:
        self.model, self.shaped = model, model.shaped
        self.weights, self.sd = model.shaped.weights.copy(), model.shaped.sd.copy()
        self.heavy = (self.weights[:, SQUARE] == 0) & np.isinf(self.shaped.upper)

    def loosen(self, scale: float) -> None:
        """Replace them by normal priors that allow linear predictors of that scale."""
        self._set_width(scale * np.linalg.norm(self.shaped.rows, axis=1))
        self.shaped.weights[self.heavy] = 0
        self.shaped.weights[self.heavy, SQUARE] = 0.5 / self.shaped.sd[self.heavy] ** 2

    def restore(self, coef: Floats) -> None:
        """Bring them back, with stand-ins that reach the user's coefficients in each chain."""
        apart = coef @ (self.shaped.rows @ self.model.from_user).T - self.shaped.mean
        self._set_width(np.sqrt((apart**2).mean(axis=0)))
        self.shaped.weights[:] = self.weights

    def _set_width(self, distance: Floats) -> None:
        own, precision = self.shaped, self.model.prior_precision
        sd = np.where(self.heavy, np.maximum(self.sd, _REACH * distance), self.sd)
        precision += own.rows.T * (sd**-2 - own.sd**-2) @ own.rows
        own.sd[:] = sd
