"""Update the population given the units' coefficients, which needs no likelihood."""

import math

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels import density
from pricezoo.inference.structured.kernels.coef_priors import slice_ellipse
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.conjugate import inverse_wishart_root, overrelaxed_root
from pricezoo.inference.structured.kernels.racks import scratch
from pricezoo.inference.structured.kernels.scales import scale_log_density
from pricezoo.inference.structured.kernels.slicing import slice_sampler
from pricezoo.inference.structured.kernels.state import Chain, Hierarchy


@kernel
def draw_centres(
    model: Hierarchy, chain: Chain, population: Floats, rng: np.random.Generator
) -> None:
    """Draw the entries of `beta` that belong to varying columns. Effects absorb the change."""
    effect, beta, column, predictor = chain.now.effect, chain.beta, model.column, model.predictor
    size, count = len(population), len(beta)
    shift = scratch(effect, chain.now.coef.shape[1])
    change, noise = la.vector_of(count), la.vector_of(count)
    density.normal_prior(model, beta, population, change)
    summed = la.cross(model.predictors, effect, model.predictors.shape[1])
    for c in range(count):
        for k in range(size if column[c] < size else 0):
            change[c] += population[column[c], k] * summed[predictor[c], k]
    curvature = density.beta_prior_curvature(model, population)
    for c in range(count):
        for other in range(c + 1):
            if column[c] < size and column[other] < size:
                weight = model.gram[predictor[c], predictor[other]]
                curvature[c, other] += weight * population[column[c], column[other]]
            else:  # A shared coefficient is cut loose, and its change set to zero below.
                curvature[c, other] = 1.0 if c == other else 0.0
    la.factorise(curvature, 1e-15)
    for c in range(count):
        change[c], noise[c] = (change[c], rng.standard_normal()) if column[c] < size else (0.0, 0.0)
    la.solve(curvature, change)
    la.solve_upper(curvature, noise)
    if len(model.shaped.rows):
        slice_ellipse(model.shaped, beta, change, noise, rng)
    for c in range(count):
        change[c] += noise[c]
        beta[c] += change[c]
    for block in range(effect.shape[0]):
        la.clear(shift)
        density.add_centre(model, block, change, shift)
        for k in range(size):
            effect[block, k] -= shift[k]


@kernel
def draw_covariance(
    model: Hierarchy, chain: Chain, settled: bool, rng: np.random.Generator
) -> None:
    """Update `root`, given the effects. Only a chain that has `settled` may overshoot."""
    power = model.determinant_power - len(model.tied) - len(model.seat)
    # Whitened effects keep their smallest direction through a sum in single precision.
    density.standardise(model, chain)
    scatter = la.cross(chain.standard, chain.standard, len(chain.root))
    if model.conjugate:
        lent = density.scatter_of_prior(model, chain.beta)
        la.add(la.congruent(la.invert_lower(chain.root), lent), scatter)
        if settled:
            change = overrelaxed_root(-power - len(scatter), scatter, rng)
        else:
            change = inverse_wishart_root(-power - len(scatter), scatter, rng)
        la.assign(la.product(chain.root, change), chain.root)
    else:
        _sweep_root(power, scatter, model.sd_weights, chain.root, rng)


@kernel
def _stretch_density(
    factor: float, context: tuple[Floats, Floats, Floats, int, float, float]
) -> float:
    """Return the log density of multiplying one column of the root by `factor`."""
    root, rest, weights, k, power, squares = context
    value = power * math.log(factor) - squares / (2 * factor * factor)
    for i in range(k, len(root)):
        entry = root[i, k] * factor
        value += scale_log_density(weights, i, math.sqrt(rest[i] + entry * entry))
    return value


_draw_stretch = slice_sampler(_stretch_density)


@kernel
def _sweep_root(
    power: float, white: Floats, weights: Floats, root: Floats, rng: np.random.Generator
) -> None:
    """Update a Cholesky factor under any prior on its sds.

    Each move stretches a column, or adds a multiple of a later column to it. The whitened scatter
    is near a multiple of the identity, so these moves are close to independent however correlated
    the effects are. A shear is proposed from its normal likelihood and corrected for the prior.
    """
    size = len(root)
    rest, density_now, density_new = la.vector_of(size), la.vector_of(size), la.vector_of(size)
    for k in range(size):
        for i in range(k, size):
            rest[i] = 0.0
            for j in range(i + 1):
                rest[i] += root[i, j] * root[i, j] if j != k else 0.0
        # From full square roots to Cholesky factors, with the stretch's own Jacobian.
        context = (root, rest, weights, k, power + 2 * (size - k) - 2, white[k, k])
        factor = _draw_stretch(1.0, 2.5 / math.sqrt(1 + abs(power)), context, rng)
        for i in range(size):
            root[i, k] *= factor
            white[i, k] /= factor
            white[k, i] /= factor
        for i in range(k + 1, size):
            density_now[i] = scale_log_density(weights, i, math.sqrt(rest[i] + root[i, k] ** 2))
        for later in range(k + 1, size):
            amount = (white[later, k] + rng.standard_normal() * math.sqrt(white[k, k])) / white[
                k, k
            ]
            log_ratio = 0.0
            for i in range(later, size):
                entry = root[i, k] + amount * root[i, later]
                density_new[i] = scale_log_density(weights, i, math.sqrt(rest[i] + entry * entry))
                log_ratio += density_new[i] - density_now[i]
            if log_ratio > -rng.standard_exponential():
                for i in range(later, size):
                    root[i, k] += amount * root[i, later]
                    density_now[i] = density_new[i]
                for j in range(size):
                    white[later, j] -= amount * white[k, j]
                for j in range(size):
                    white[j, later] -= amount * white[j, k]
