"""Priors on a standard deviation as one formula, and its update under them."""

import math
from collections.abc import Callable

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.slicing import slice_sampler
from pricezoo.priors import Prior

# log p(s) = POWER log s - LINEAR s - SQUARE s² - INVERSE / s
#            - TAIL log(1 + TAIL_RATE s²) - LOG_SQUARE (log s)² + a constant
POWER, LINEAR, SQUARE, INVERSE, TAIL, TAIL_RATE, LOG_SQUARE = range(7)
WEIGHTS = 7

_FORMS: dict[str, Callable[..., dict[int, float]]] = {
    "HalfNormal": lambda sigma: {SQUARE: 0.5 / sigma**2},
    "HalfStudentT": lambda nu, sigma: {TAIL: (nu + 1) / 2, TAIL_RATE: 1 / (nu * sigma**2)},
    "HalfCauchy": lambda beta: {TAIL: 1, TAIL_RATE: beta**-2},
    "Exponential": lambda lam: {LINEAR: lam},
    "Gamma": lambda alpha, beta: {POWER: alpha - 1, LINEAR: beta},
    "InverseGamma": lambda alpha, beta: {POWER: -alpha - 1, INVERSE: beta},
    "LogNormal": lambda mu, sigma: {POWER: mu / sigma**2 - 1, LOG_SQUARE: 0.5 / sigma**2},
}


def covers(prior: Prior) -> bool:
    """Say whether the formula can express a prior."""
    return prior.is_builtin and prior.dist in _FORMS


def scale_weights(prior: Prior | None) -> Floats:
    """Return the weights that give a prior's log density; for no prior, a flat one."""
    weights = np.zeros(WEIGHTS)
    for place, weight in (_FORMS[prior.dist](**prior.params) if prior else {}).items():
        weights[place] = weight
    return weights


@kernel
def scale_log_density(weights: Floats, row: int, s: float) -> float:
    """Evaluate the formula with one row of weights."""
    log_s = math.log(s)
    value = (weights[row, POWER] - weights[row, LOG_SQUARE] * log_s) * log_s
    value -= (weights[row, LINEAR] + weights[row, SQUARE] * s) * s
    value -= weights[row, INVERSE] / s
    if weights[row, TAIL] != 0:
        value -= weights[row, TAIL] * math.log1p(weights[row, TAIL_RATE] * s * s)
    return value


@kernel
def scale_slope(weights: Floats, row: int, s: float) -> float:
    """Return the formula's derivative."""
    rate = weights[row, TAIL_RATE]
    value = (weights[row, POWER] - 2 * weights[row, LOG_SQUARE] * math.log(s)) / s
    value -= weights[row, LINEAR] + 2 * weights[row, SQUARE] * s
    value += weights[row, INVERSE] / (s * s)
    return value - 2 * weights[row, TAIL] * rate * s / (1 + rate * s * s)


@kernel
def _given_squares(s: float, context: tuple[Floats, int, float, float, float]) -> float:
    weights, row, power, square, inverse_square = context
    data = power * math.log(s) - square * s * s - inverse_square / (s * s)
    return scale_log_density(weights, row, s) + data


_slice_given_squares = slice_sampler(_given_squares)


@kernel
def draw_scale(
    s: float,
    weights: Floats,
    row: int,
    likelihood: tuple[float, float, float],
    rng: np.random.Generator,
) -> float:
    """Update a scale whose log likelihood is `a log s - b s² - c / s²`, for three such numbers."""
    power, square, inverse_square = likelihood
    width = 2.5 / math.sqrt(1 + abs(power))
    return _slice_given_squares(s, width, (weights, row, power, square, inverse_square), rng)
