"""The log chance of a count, given its log mean and the dispersion."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import betaln, gammaln, wrightomega

from pricezoo.arrays import Floats


def poisson(y: Floats, eta: Floats, _dispersion: Floats | float) -> Floats:
    """Return the Poisson's."""
    return y * eta - np.exp(eta) - gammaln(y + 1)


def negative_binomial(y: Floats, eta: Floats, dispersion: Floats | float) -> Floats:
    """Return the negative binomial's, whose alpha is `dispersion**-2`."""
    alpha = np.asarray(dispersion) ** -2
    values, which = np.unique(y, return_inverse=True)
    ways = -np.log(values[:, None] + alpha) - betaln(alpha, values[:, None] + 1)
    return (
        ways[which.ravel()]
        + y * (eta - np.log(alpha))
        - (y + alpha) * np.log1p(np.exp(eta) / alpha)
    )


def poisson_lognormal(y: Floats, eta: Floats, dispersion: Floats | float) -> Floats:
    """Integrate the row effect out, by Gauss-Hermite quadrature around its mode."""
    variance = np.asarray(dispersion) ** 2
    mean = wrightomega(np.log(variance) + eta + y * variance) / variance
    mode, width = variance * (y - mean), (mean + 1 / variance) ** -0.5
    # A wider row effect makes the integrand more skewed.
    nodes, weights = np.polynomial.hermite_e.hermegauss(min(7 + int(8 * variance.max()), 80))
    integral = np.zeros_like(mean)
    for node, weight in zip(nodes, weights, strict=True):
        step = width * node
        integral += weight * np.exp(mean * (step + step * step / 2 - np.expm1(step)))
    at_mode = y * (eta + mode) - mean - gammaln(y + 1) - mode**2 / (2 * variance)
    return at_mode + np.log(integral * width / np.sqrt(2 * math.pi * variance))


LOG_CHANCE: dict[str, Callable[[Floats, Floats, Floats | float], Floats]] = {
    "none": poisson,
    "negative_binomial": negative_binomial,
    "lognormal": poisson_lognormal,
}
