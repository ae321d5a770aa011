"""A fit of `Clusters`."""

import numpy as np
import pandas as pd
import xarray as xr

from pricezoo.arrays import Floats, spaced
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.distributions import Distribution, components_in
from pricezoo.inference.fit import Fit
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.models.clusters import Clusters
from pricezoo.priors.clusters import ClusterPriors
from pricezoo.tables.columns import require_table
from pricezoo.tables.matrix import expand
from pricezoo.tables.points import Points

_MOST_CELLS, _FEWEST_DRAWS = 100_000_000, 200


class ClusterFit(Fit[Clusters, Points, ClusterPriors]):
    """A fit of `Clusters`."""

    def points(self, table: pd.DataFrame | None = None) -> Floats:
        """Code any table, or else the fitted one, by row and column."""
        if table is None:
            return self.design.outcome
        return expand(self.spec.terms, self.record.coding, require_table(table)).values

    def distribution(self, rows: int = 1) -> Distribution:
        """Return the mixture, in as many draws as can be afforded for that many rows."""
        count = self.draws.sizes["chain"] * self.draws.sizes["draw"]
        most = _MOST_CELLS // (rows * len(self.design.names) * self.design.mixture.size)
        return components_in(self.draws, spaced(count, max(most, _FEWEST_DRAWS)))

    @mark_unconverged
    def predict(self, new: pd.DataFrame | None = None, *, prob: float = PROB) -> pd.DataFrame:
        """Return the density at each row of `new`, or else at the fitted rows."""
        points = self.points(new)
        pieces = self.distribution(len(points)).log_densities(points)
        table = pd.concat(estimates(np.exp(own), None, prob) for own in pieces)
        return table.set_axis((self.data if new is None else new).index)

    def log_likelihood(self) -> xr.DataArray:
        """Return the log density of each row, in each draw."""
        pieces = components_in(self.draws).log_densities(self.points())
        return self._by_draw(np.concatenate(list(pieces)).T)
