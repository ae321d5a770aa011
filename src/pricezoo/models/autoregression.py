"""Normal outcomes whose residuals follow an AR(1) process, as a PyMC distribution."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pricezoo.models.spec import Tensor
from pricezoo.tables.series import Series


class AutoregressiveNormal:
    """Residuals have the sd `sigma`, and the correlation `rho**gap`. Rows are the last axis."""

    def __init__(self, series: Series) -> None:
        self.series, self.follows = series, series.gap > 0

    def __call__(self, name: str, mu: Tensor, sigma: Tensor, rho: Tensor, **options: Any) -> Tensor:
        """Add a variable to the model in context."""
        return pm.CustomDist(name, mu, sigma, rho, dist=self._draw, logp=self._density, **options)

    def dist(self, mu: Tensor, sigma: Tensor, rho: Tensor) -> Tensor:
        """Return the distribution, outside any model."""
        return pm.CustomDist.dist(mu, sigma, rho, dist=self._draw, logp=self._density)

    def _innovation(self, sigma: Tensor, rho: Tensor) -> tuple[Tensor, Tensor]:
        carried = self.follows * rho ** np.maximum(self.series.gap, 1).astype(float)
        return carried, sigma * pt.sqrt(1 - carried**2)

    def _density(self, value: Tensor, mu: Tensor, sigma: Tensor, rho: Tensor) -> Tensor:
        carried, scale = self._innovation(sigma, rho)
        given_previous = mu + carried * (value - mu)[..., self.series.previous]
        return pm.logp(pm.Normal.dist(given_previous, scale), value)

    def _draw(self, mu: Tensor, sigma: Tensor, rho: Tensor, _size: Tensor) -> Tensor:
        (carried, scale), previous = self._innovation(sigma, rho), self.series.previous
        starts = np.flatnonzero(~self.follows[self.series.order])
        residual = pm.Normal.dist(0, scale, shape=mu.shape)
        # Each pass doubles how far back a row's sum of carried innovations reaches.
        for _ in range(int(np.diff(starts, append=len(previous)).max()).bit_length()):
            residual = residual + carried * residual[..., previous]
            carried, previous = carried * carried[..., previous], previous[previous]
        return mu + residual
