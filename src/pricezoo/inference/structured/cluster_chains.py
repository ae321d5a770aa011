"""The engine for `Clusters`: each row is a unit, whose effects are seen but for their rounding."""

from dataclasses import replace

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.distributions import Distribution, covariance_root
from pricezoo.inference.relabelling import relabelled
from pricezoo.inference.structured.mixture_chains import MixtureChains
from pricezoo.inference.structured.outputs import Raw
from pricezoo.inference.structured.target import obstacle
from pricezoo.priors import ResolvedPriors
from pricezoo.priors.clusters import ClusterPriors
from pricezoo.priors.resolved import Noise
from pricezoo.tables.columns import Membership
from pricezoo.tables.design import Design, Factor, Rows
from pricezoo.tables.points import Points

_STARTS = 4
_KNOWN = 1e15
"""The degrees of freedom of a residual scale that is known."""


class ClusterChains(MixtureChains):
    """A regression with a row for each cell, and a factor named `column`."""

    def __init__(self, design: Points, priors: ClusterPriors, chains: int, seed: int) -> None:
        super().__init__(*_as_regression(design, priors), chains, seed)
        self.points, self.blur = design.outcome, np.diag(priors.rounding) ** 2

    @staticmethod
    def obstacle(design: Points, priors: ClusterPriors) -> str | None:  # type: ignore[override]
        """Say why the structured sampler cannot take a model, if it cannot."""
        return obstacle(*_as_regression(design, priors))

    def open(self) -> Raw:
        """Find the posterior of one component, and then try several ways to split the rows up."""
        raw = super().open()
        self.best_of(_STARTS if self.mixture.size > 1 and not self.mixture.process else 0)
        return raw

    def heights(self, raw: Raw, stride: int) -> Floats:
        """Return the log likelihood in each chain's later draws."""
        arrays = self.components(raw, stride).values()
        weights, means, sd, corr = (np.concatenate(own[:, own.shape[1] // 2 :]) for own in arrays)
        mixture = Distribution(weights, means, covariance_root(sd, corr))
        totals = np.sum([own.sum(axis=0) for own in mixture.log_densities(self.points)], axis=0)
        return totals.reshape(len(self.runners), -1)

    def room(self, draws: int, stride: int) -> Raw:
        """Return arrays for draws. The rows' own effects are not kept."""
        raw = super().room(draws, stride)
        return replace(raw, effects=[raw.effects[0][:, :, :0].copy()])

    def population(self, raw: Raw) -> dict[str, Floats]:
        """Return the population-level variables, and some that the model lacks."""
        arrays = super().population(raw)
        return arrays | {"column_mean": arrays["coef"]}

    def units(self, raw: Raw, stride: int) -> dict[str, Floats]:
        """Return the components."""
        return relabelled(self.components(raw, stride))[0]


def _as_regression(points: Points, priors: ClusterPriors) -> tuple[Design, ResolvedPriors]:
    (count, size), names = points.outcome.shape, points.names
    # Each cell is divided by its rounding, and then all by what gives the outcome an sd of 1.
    sigma = 1 / (points.outcome / priors.rounding).std()
    x = np.tile(np.diag(sigma / np.array(priors.rounding)), (count, 1))
    basis, alike = np.diag(points.outcome.std(axis=0)), np.zeros(size, np.int64)
    factor = Factor(
        "column", [*range(count)], names, basis, np.eye(size), np.ones((count, 1)), alike
    )
    rows = Rows(x, (x,), (Membership(np.arange(count).repeat(size)),))
    outcome = points.outcome.ravel() * x.sum(axis=1)
    design = Design("normal", points.coding, rows, outcome, names, names, basis, (factor,))
    noise = Noise(nu=_KNOWN, scales=[sigma])
    return (
        replace(design, mixture=points.mixture),
        ResolvedPriors(coef=priors.centre, noise=noise, components=priors.components),
    )
