"""How coefficients, or clustered columns, are distributed. These do not depend on labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, spaced
from pricezoo.errors import InputError
from pricezoo.inference.cluster_fit import ClusterFit
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.distributions import Distribution
from pricezoo.inference.fit import AnyFit
from pricezoo.inference.formula_fit import require_fit
from pricezoo.inference.intervals import PROB, crossed, estimates, with_level
from pricezoo.options import finite, listed, one_of

_POINTS, _PAIR_POINTS = 151, 41
_DRAWS, _PAIR_DRAWS, _MOST_UNITS = 500, 150, 24
_TAIL, _MARGIN = 0.002, 0.1


@mark_unconverged
def population_density(
    fit: AnyFit,
    terms: str | Sequence[str] | None = None,
    *,
    at: Sequence[float] | None = None,
    by: str | None = None,
    prob: float = PROB,
) -> pd.DataFrame:
    """Return the density of each varying coefficient over the population, by term and value.

    `below` is the share of the population under that value. With covariates, the population has
    those of the fitted units. For `Clusters`, the terms are its columns.

    Parameters
    ----------
    fit
        A fit with normal or mixed varying coefficients, or of `Clusters`.
    terms
        One term or several. By default, all that vary.
    at
        The values to evaluate. By default, they span the fitted units'.
    by
        The grouping factor, if there are several. By default, the first.
    prob
        The probability of the interval from `lower` to `upper`.
    """
    from scipy.special import ndtr

    found, tables = _Population.of(fit, "population_density", by, _DRAWS), []
    for name, given in {"terms": terms, "at": at}.items():
        if not listed(given):
            raise InputError(f"{name}= is empty. Give it a value, or leave it out.")
    for term in found.terms if terms is None else listed(terms):
        place = found.place(term)
        grid = (
            found.grid(place, _POINTS)
            if at is None
            else np.array([finite("at", v) for v in listed(at)])
        )
        own = found.marginal([place])
        sds, density, below = own.roots[..., 0, 0], [], []
        for value in grid:
            standard = (value - own.means[..., 0]) / sds
            density.append((own.weights * np.exp(-(standard**2) / 2) / sds).sum(axis=1))
            below.append((own.weights * ndtr(standard)).sum(axis=1).mean())
        index = with_level(pd.Index([term] * len(grid), name="term"), "value", grid)
        table = estimates(np.array(density) / np.sqrt(2 * np.pi), index, prob)
        tables.append(table.assign(below=below))
    return pd.concat(tables)


@mark_unconverged
def pair_density(
    fit: AnyFit, terms: Sequence[str], *, by: str | None = None, prob: float = PROB
) -> pd.DataFrame:
    """Return the joint density of two terms on a grid. The options are `population_density`'s.

    It is smoothed over half a step of the grid, so that no narrow ridge falls between the points.
    """
    found = _Population.of(fit, "pair_density", by, _PAIR_DRAWS)
    if len(places := [found.place(term) for term in listed(terms)]) != 2:
        raise InputError(f"terms= takes two different terms, not {terms!r}.")
    grids = [pd.Index(found.grid(place, _PAIR_POINTS), name=found.terms[place]) for place in places]
    blur = np.diag([(grid[1] - grid[0]) / 2 for grid in grids]) ** 2
    own, index = found.marginal(places, blur), crossed(*grids)
    lines = np.split(index.to_frame().to_numpy(), _PAIR_POINTS)
    return estimates(np.vstack([np.exp(own.log_joint(x)).sum(axis=0) for x in lines]), index, prob)


@dataclass(frozen=True)
class _Population:
    terms: list[str]
    distribution: Distribution
    centres: Floats
    """What it lies around, by draw and unit. If all units have the same, there is one."""
    seen: Floats
    """Values to span, by term."""

    @classmethod
    def of(cls, fit: AnyFit, function: str, by: str | None, draws: int) -> _Population:
        if isinstance(fit, ClusterFit):
            own = fit.distribution()
            some = spaced(len(own.weights), draws)
            own = Distribution(own.weights[some], own.means[some], own.roots[some])
            return cls(fit.design.names, own, 0 * own.means[:, :1], fit.points().T)
        design = (fit := require_fit(fit, function)).design
        if design.classes or not design.factors:
            raise InputError(
                f"{function}() needs coefficients that vary smoothly. For latent classes, see "
                "segments() and fit.summary('class_coef')."
            )
        if design.constraints:
            raise InputError(f"{function}() does not cover constraints. See plots.heterogeneity().")
        factors = {own.name: own for own in design.factors}
        factor = factors[one_of("by", by or design.factors[0].name, *factors)]
        posterior = fit.posterior.thinned(draws)
        alike = factor.predictors.shape[1] == 1 and not design.covariates
        centres = posterior.centres(factor, slice(1 if alike else None))
        seen = posterior.thinned(50)[factor.variable("coef")].reshape(-1, len(factor.terms)).T
        return cls(factor.terms, posterior.distribution(factor), centres, seen)

    def place(self, term: object) -> int:
        return self.terms.index(one_of("terms", term, *self.terms))

    def grid(self, place: int, count: int) -> Floats:
        low, high = np.quantile(self.seen[place].astype(float), [_TAIL, 1 - _TAIL])
        margin = _MARGIN * ((high - low) or 1)
        return np.linspace(low - margin, high + margin, count)

    def marginal(self, places: list[int], blur: Floats | float = 0.0) -> Distribution:
        """Return the mixture of some terms, with each component copied for each of some units."""
        own, centres = self.distribution, self.centres[..., places]
        # Units at the middles of equal shares stand for all of them, in each draw's own order.
        count = min(centres.shape[1], _MOST_UNITS)
        ranks = ((np.arange(count) + 0.5) * centres.shape[1] / count).astype(int)
        order = np.argsort(centres[..., 0], axis=1)[:, ranks, None]
        means = (
            np.take_along_axis(centres, order, axis=1)[:, :, None] + own.means[:, None][..., places]
        )
        roots = own.roots[:, :, places]
        return replace(
            own,
            weights=np.tile(own.weights / count, count),
            means=means.reshape(len(means), -1, len(places)),
            roots=np.tile(np.linalg.cholesky(roots @ roots.mT + blur), (1, count, 1, 1)),
        )
