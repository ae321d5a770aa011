"""Draws from the multivariate distributions that conjugate updates need."""

import math

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import kernel

_KEPT = -0.8
"""An overrelaxed draw has this correlation with the one before it, given the same scatter."""
_FEWEST_DEGREES = 30
"""From here up, a chi-squared's cube root is so near normal that a proposal is seldom refused."""


@kernel
def inverse_wishart_root(degrees: float, scatter: Floats, rng: np.random.Generator) -> Floats:
    """Draw by Bartlett's decomposition, ordered so that the result is a Cholesky factor."""
    size = len(scatter)
    bartlett = la.matrix_of(size, size)
    for i in range(size):
        bartlett[i, i] = math.sqrt(2 * rng.standard_gamma((degrees - size + i + 1) / 2))
        for j in range(i):
            bartlett[i, j] = rng.standard_normal()
    return la.product(la.cholesky(scatter), la.invert_lower(bartlett))


@kernel
def overrelaxed_root(degrees: float, scatter: Floats, rng: np.random.Generator) -> Floats:
    """Move from the identity to the far side of the same distribution, leaving it invariant.

    A variance and its effects hold each other back. Overshooting halves the time that this costs.
    """
    size, lower = len(scatter), la.cholesky(scatter)
    if degrees - size < _FEWEST_DEGREES:
        return inverse_wishart_root(degrees, scatter, rng)
    bartlett = la.matrix_of(size, size)  # For the identity, it is `lower` itself.
    for i in range(size):
        bartlett[i, i] = math.sqrt(_across(lower[i, i] ** 2, degrees - size + i + 1, rng))
        for j in range(i):
            bartlett[i, j] = _reflected(lower[i, j], rng)
    return la.product(lower, la.invert_lower(bartlett))


@kernel
def _reflected(z: float, rng: np.random.Generator) -> float:
    return _KEPT * z + math.sqrt(1 - _KEPT * _KEPT) * rng.standard_normal()


@kernel
def _across(square: float, degrees: float, rng: np.random.Generator) -> float:
    """Overrelax a chi-squared as if its cube root were normal, with a Metropolis correction."""
    sd, old = math.sqrt(2 / (9 * degrees)), (square / degrees) ** (1 / 3)
    z = (old - 1 + sd * sd) / sd
    new_z = _reflected(z, rng)
    new = old + sd * (new_z - z)
    if new <= 0:
        return square
    log_ratio = (1.5 * degrees - 1) * math.log(new / old) - degrees * (new**3 - old**3) / 2
    log_ratio += (new_z * new_z - z * z) / 2
    return degrees * new**3 if log_ratio > -rng.standard_exponential() else square


@kernel
def draw_normal(precision: Floats, vector: Floats, rng: np.random.Generator) -> None:
    """Overwrite `vector`, the precision times the mean, with a draw. The precision is spoilt."""
    la.factorise(precision, 1e-15)
    la.solve_lower(precision, vector)
    for place in range(len(precision)):
        vector[place] += rng.standard_normal()
    la.solve_upper(precision, vector)
