"""Priors that are not normal: heavy tails, a cusp, or bounds.

The steps are tuned to a normal stand-in, and `correction` is the log ratio of the real prior to it.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.scales import (
    WEIGHTS,
    scale_log_density,
    scale_slope,
    scale_weights,
)
from pricezoo.priors import Prior

_MOST_BOUNCES, _TINY = 100, 1e-100


class Shape(NamedTuple):
    """A prior as a scale prior on the distance from a centre, between bounds."""

    distance: Prior | None
    centre: float
    lower: float
    upper: float
    mean: float
    sd: float
    """Those of the stand-in, whose mean lies within the bounds."""


class Shaped(NamedTuple):
    """The priors that are not normal, each on the combination of `beta` in one of the `rows`."""

    rows: Floats
    weights: Floats
    centre: Floats
    lower: Floats
    upper: Floats
    mean: Floats
    sd: Floats

    @classmethod
    def of(cls, shapes: list[Shape], rows: Floats) -> Shaped:
        """Lay some priors out."""
        weights = np.reshape([scale_weights(own.distance) for own in shapes], (-1, WEIGHTS))
        numbers = np.reshape([own[1:] for own in shapes], (-1, 5)).T
        return cls(np.array(rows, order="C"), weights, *(np.array(own, float) for own in numbers))


def _bell(distance: Prior, centre: float, width: float) -> Shape:
    return Shape(distance, centre, -math.inf, math.inf, centre, 2 * width)


def _truncated(
    mu: float = 0, sigma: float = 1, lower: float = -math.inf, upper: float = math.inf
) -> Shape:
    from scipy.stats import truncnorm

    own = truncnorm((lower - mu) / sigma, (upper - mu) / sigma, mu, sigma)
    return Shape(Prior("HalfNormal", sigma=sigma), mu, lower, upper, own.median(), 2 * own.std())


def _positive(name: str, mean: float, sd: float, **params: float) -> Shape:
    return Shape(Prior(name, **params), 0, 0, math.inf, mean, 2 * sd)


_SHAPES: dict[str, Callable[..., Any]] = {
    "StudentT": lambda nu, mu=0, sigma=1: _bell(
        Prior("HalfStudentT", nu=nu, sigma=sigma), mu, sigma
    ),
    "Cauchy": lambda alpha, beta: _bell(Prior("HalfCauchy", beta=beta), alpha, beta),
    "Laplace": lambda mu, b: _bell(Prior("Exponential", lam=1 / b), mu, b),
    "TruncatedNormal": _truncated,
    "HalfNormal": lambda sigma: _truncated(0, sigma, 0),
    "Uniform": lambda lower, upper: Shape(
        None, lower, lower, upper, (lower + upper) / 2, upper - lower
    ),
    "Exponential": lambda lam: _positive("Exponential", 1 / lam, 1 / lam, lam=lam),
    "LogNormal": lambda mu, sigma: _positive(
        "LogNormal", math.exp(mu), sigma * math.exp(mu), mu=mu, sigma=sigma
    ),
    "Gamma": lambda alpha, beta: _positive(
        "Gamma", alpha / beta, math.sqrt(alpha) / beta, alpha=alpha, beta=beta
    ),
}


def shape_of(prior: Prior) -> Shape | None:
    """Return a prior's shape, if it is one of these and has their usual parameters."""
    try:
        inspect.signature(make := _SHAPES[prior.dist]).bind(**prior.params)
    except KeyError, TypeError:
        return None
    return make(**prior.params)


@kernel
def log_prior(shaped: Shaped, k: int, value: float) -> float:
    """Return one prior's log density, up to a constant."""
    if not shaped.lower[k] <= value <= shaped.upper[k]:
        return -np.inf
    return scale_log_density(shaped.weights, k, max(abs(value - shaped.centre[k]), _TINY))


@kernel
def correction(shaped: Shaped, beta: Floats, gradient: Floats) -> float:
    """Return the log ratio of the priors to their stand-ins, and add its gradient."""
    value = 0.0
    for k in range(len(shaped.rows)):
        own = la.dot(shaped.rows[k], beta)
        apart, z = own - shaped.centre[k], (own - shaped.mean[k]) / shaped.sd[k]
        value += log_prior(shaped, k, own) + z * z / 2
        slope = math.copysign(1.0, apart) * scale_slope(shaped.weights, k, max(abs(apart), _TINY))
        for c in range(len(beta)):
            gradient[c] += (slope + z / shaped.sd[k]) * shaped.rows[k, c]
    return value


@kernel
def drift_within(
    shaped: Shaped, factor: Floats, beta: Floats, momentum: Floats, velocity: Floats, time: float
) -> None:
    """Do as `hamiltonian.drift` does, bouncing off the bounds."""
    for _ in range(_MOST_BOUNCES):
        la.copy(momentum, velocity)
        la.solve_upper(factor, velocity)
        wall, until = -1, time
        for k in range(len(shaped.rows)):
            speed = la.dot(shaped.rows[k], velocity)
            bound = shaped.upper[k] if speed > 0 else shaped.lower[k]
            reached = (bound - la.dot(shaped.rows[k], beta)) / speed
            if speed != 0 and reached < until:
                wall, until = k, reached
        for c in range(len(beta)):
            beta[c] += until * velocity[c]
        if wall < 0:
            return
        time -= until
        la.copy(shaped.rows[wall], velocity)
        la.solve_lower(factor, velocity)
        along = 2 * la.dot(momentum, velocity) / la.dot(velocity, velocity)
        for c in range(len(beta)):
            momentum[c] -= along * velocity[c]
    beta[0] = np.nan  # A trajectory that is caught in a corner is rejected.


@kernel
def slice_ellipse(
    shaped: Shaped, beta: Floats, to_mean: Floats, noise: Floats, rng: np.random.Generator
) -> None:
    """Turn a draw under the stand-ins into one under the real priors, by an elliptical slice.

    `beta + to_mean + noise` is that draw. Afterwards, it is the new one.
    """
    trial, unused = la.vector_of(len(beta)), la.vector_of(len(beta))
    level = correction(shaped, beta, unused) - rng.standard_exponential()
    high = angle = 2 * math.pi * rng.random()
    low = high - 2 * math.pi
    while True:
        for c in range(len(beta)):
            trial[c] = beta[c] + to_mean[c] * (1 - math.cos(angle)) + noise[c] * math.sin(angle)
        if correction(shaped, trial, unused) > level or high - low < 1e-12:
            break
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * rng.random()
    for c in range(len(beta)):
        to_mean[c], noise[c] = trial[c] - beta[c], 0.0
