"""A normal outcome with a floor, below which rows are missing or pile up."""

import math
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from pricezoo.arrays import Floats
from pricezoo.models.formula_spec import Predictor
from pricezoo.tables.design import Floor


class FlooredNormal:
    """Stands in for `pm.Normal`.

    `pm.Censored` has no density of its own that weights could scale, so that one is written out.
    """

    def __init__(self, floor: Floor) -> None:
        import pymc as pm

        self.floor, self.kind = floor, pm.CustomDist if floor.censored else pm.TruncatedNormal
        censored = {"dist": self._forward, "logp": self._log_density}
        self.options: dict[str, Any] = censored if floor.censored else {"lower": floor.value}

    def __call__(self, name: str, *, mu: Any, sigma: Any, **options: Any) -> Any:
        """Add the variable to the PyMC model in context."""
        return self.kind(name, mu, sigma, **self.options, **options)

    def dist(self, *, mu: Any, sigma: Any) -> Any:
        """Return the distribution without adding it."""
        return self.kind.dist(mu, sigma, **self.options)

    def _forward(self, mu: Any, sigma: Any, size: Any) -> Any:
        import pymc as pm

        return pm.math.maximum(pm.Normal.dist(mu, sigma, size=size), self.floor.value)

    def _log_density(self, value: Any, mu: Any, sigma: Any) -> Any:
        import pymc as pm

        normal = pm.Normal.dist(mu, sigma)
        above = value > self.floor.value
        return pm.math.switch(above, pm.logp(normal, value), pm.logcdf(normal, value))


def log_likelihood(floor: Floor, predictor: Predictor, outcome: Floats, normal: Floats) -> Floats:
    """Correct the `normal` log density, by row and draw."""
    height = _height(floor, predictor)
    if floor.censored:
        return np.where(outcome[:, None] <= floor.value, log_ndtr(-height), normal)
    return np.asarray(normal - log_ndtr(height))


def replicate(floor: Floor, predictor: Predictor, rng: np.random.Generator) -> Floats:
    """Simulate outcomes as they are recorded."""
    if floor.censored:
        return np.maximum(rng.normal(predictor.eta, predictor.sigma), floor.value)
    tail = log_ndtr(_height(floor, predictor)) - rng.standard_exponential(predictor.eta.shape)
    return np.asarray(predictor.eta - predictor.sigma * ndtri_exp(tail))


def moments(floor: Floor, predictor: Predictor) -> tuple[Floats, Floats]:
    """Return the recorded outcome's mean and variance, on the formula's scale."""
    height, sigma = _height(floor, predictor), predictor.sigma
    hazard = np.exp(-(height**2 + math.log(2 * math.pi)) / 2 - log_ndtr(height))
    excess, variance = height + hazard, 1 - hazard * (height + hazard)
    if floor.censored:
        above = ndtr(height)
        excess, variance = above * excess, above * (variance + (1 - above) * excess**2)
    return floor.value + sigma * excess, np.square(sigma) * variance


def censored_mean(floor: Floor, predictor: Predictor, *, logged: bool) -> Floats:
    """Return the expected quantity, where any below the floor counts as the floor."""
    if not logged:
        return moments(floor, predictor)[0]
    at_floor = math.exp(floor.value) * ndtr(-_height(floor, predictor))
    return np.asarray(at_floor + censored_slope(floor, predictor, logged=True))


def censored_slope(floor: Floor, predictor: Predictor, *, logged: bool) -> Floats:
    """Return the derivative of `censored_mean` in the linear predictor."""
    height, sigma = _height(floor, predictor), predictor.sigma
    if not logged:
        return np.asarray(ndtr(height))
    return np.asarray(np.exp(predictor.eta + np.square(sigma) / 2) * ndtr(height + sigma))


def _height(floor: Floor, predictor: Predictor) -> Floats:
    """Return how many residual sds the linear predictor lies above the floor."""
    return (predictor.eta - floor.value) / predictor.sigma
