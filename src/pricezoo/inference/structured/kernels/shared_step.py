"""Update `beta` with the effects moving to offset it.

Coefficients that no unit varies can only be updated through the likelihood. Letting each effect
follow its conditional mean makes this the update of `beta` with the effects integrated out:
exactly so for a normal outcome, and nearly so otherwise.
"""

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels import density
from pricezoo.inference.structured.kernels.coef_priors import drift_within
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.families.protocol import Family
from pricezoo.inference.structured.kernels.hamiltonian import quarter_turn
from pricezoo.inference.structured.kernels.lanes import total
from pricezoo.inference.structured.kernels.racks import scratch
from pricezoo.inference.structured.kernels.state import SHARED_STEP, Chain, Hierarchy, Tuning, Units
from pricezoo.inference.structured.kernels.unit_step import conditional, factor_mass, precision_of


@kernel
def draw_shared(
    family: Family,
    model: Hierarchy,
    chain: Chain,
    tuning: Tuning,
    population: Floats,
    learning_rate: float,
    rng: np.random.Generator,
) -> None:
    """Follow a Hamiltonian trajectory. `population` is the precision that any tie refers to."""
    mass = _marginal_curvature(model, chain, tuning, population, family.quadratic)
    change, force = la.vector_of(len(mass)), la.vector_of(len(mass))
    start = mass, change, force, _density(model, chain, chain.beta, chain.now, population, force)
    pace = tuning.steps, SHARED_STEP, learning_rate, family.quadratic and not len(model.shaped.rows)
    if _follow(start, pace, (family, model, chain, population), rng):
        for c in range(len(change)):
            chain.beta[c] += change[c]
        density.adopt(chain.trial, chain.now)


@kernel
def _moved(
    change: Floats, gradient: Floats, context: tuple[Family, Hierarchy, Chain, Floats]
) -> float:
    """Set the trial point from a change in `beta`, and do as `_density` does."""
    family, model, chain, population = context
    beta, shift, trial = (
        la.vector_of(len(change)),
        scratch(family.x, family.x.shape[1]),
        chain.trial,
    )
    for c in range(len(change)):
        beta[c] = chain.beta[c] + change[c]
    for block in range(trial.effect.shape[0]):
        la.clear(shift)
        density.add_centre(model, block, change, shift)
        for k in range(len(population)):
            offset = la.dot(chain.shear[block, k], shift)
            trial.effect[block, k] = chain.now.effect[block, k] - offset
        density.evaluate(family, model, block, beta, trial, True)
    return _density(model, chain, beta, trial, population, gradient)


@kernel
def _drift(
    factor: Floats,
    change: Floats,
    momentum: Floats,
    work: Floats,
    time: float,
    context: tuple[Family, Hierarchy, Chain, Floats],
) -> None:
    beta = context[2].beta
    for c in range(len(change)):
        change[c] += beta[c]
    drift_within(context[1].shaped, factor, change, momentum, work, time)
    for c in range(len(change)):
        change[c] -= beta[c]


_follow = quarter_turn(_moved, _drift)


@kernel
def _density(
    model: Hierarchy,
    chain: Chain,
    beta: Floats,
    units: Units,
    population: Floats,
    gradient: Floats,
) -> float:
    """Return the log density, and set its gradient along the moves that this step makes."""
    size, columns = len(population), units.coef.shape[1]
    force, along = scratch(units.coef, size), scratch(units.coef, columns)
    value = density.beta_prior(model, beta, population, gradient)
    for block in range(units.effect.shape[0]):
        value += total(conditional(chain, units, block, force))
        la.copy(units.gradient[block], along)
        for k in range(size):
            for d in range(columns):
                along[d] -= chain.shear[block, k, d] * force[k]
        density.pull_centre(model, block, along, chain.sums[0])
    density.drain(chain.sums[0], gradient)
    return value


@kernel
def _marginal_curvature(
    model: Hierarchy,
    chain: Chain,
    tuning: Tuning,
    population: Floats,
    exact: bool,
) -> Floats:
    """Set the shear, and return the lower half of the curvature of `beta` along it."""
    column, predictor, sums = model.column, model.predictor, chain.sums
    size, columns = len(population), chain.now.coef.shape[1]
    factor, line = scratch(sums, (size, size)), scratch(sums, size)
    solved, left = scratch(sums, (columns, size)), scratch(sums, (columns, size))
    for block in range(chain.shear.shape[0] if size else 0):
        own, predictors = tuning.curvature[block], model.predictors[block]
        precision = precision_of(chain, block)
        factor_mass(own, precision, exact, factor)
        for d in range(columns):
            for k in range(size):
                line[k] = own[k, d]
            la.solve_lower(factor, line)
            la.copy(line, solved[d])
            la.solve_upper(factor, line)
            for k in range(size):
                chain.shear[block, k, d] = line[k]
            # F - F (F + P)^-1 F equals P (F + P)^-1 F, which has no cancellation.
            la.apply(precision, line, left[d])
        for c in range(len(column)):
            for other in range(c + 1):
                low, high = min(column[c], column[other]), max(column[c], column[other])
                entry = left[high, low] if low < size else -la.dot(solved[low], solved[high])
                sums[c, other] += entry * predictors[predictor[c]] * predictors[predictor[other]]
    curvature = density.beta_prior_curvature(model, population)
    for c in range(len(column)):
        if size:
            density.drain(sums[c], curvature[c])
        for other in range(c + 1):
            i, j, last = column[c] - size, column[other] - size, max(predictor[c], predictor[other])
            if min(i, j) >= 0 and (min(predictor[c], predictor[other]) in (0, last)):
                curvature[c, other] += tuning.shared_curvature[last, i, j]
    return curvature
