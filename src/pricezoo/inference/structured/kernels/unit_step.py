"""Update every unit's effect, given the population."""

import numpy as np

from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import inlined, kernel
from pricezoo.inference.structured.kernels.density import evaluate
from pricezoo.inference.structured.kernels.families.protocol import Family
from pricezoo.inference.structured.kernels.hamiltonian import adapted
from pricezoo.inference.structured.kernels.lanes import WIDTH, Lanes, where
from pricezoo.inference.structured.kernels.racks import Rack, scratch
from pricezoo.inference.structured.kernels.randoms import fill_normal
from pricezoo.inference.structured.kernels.state import Chain, Hierarchy, Tuning, Units

LEAPS = 2
LONGEST_STEP = 0.75


@kernel
def factor_mass(curvature: Rack, precision: Rack, exact: bool, factor: Rack) -> None:
    """Factorise a block's curvature plus the population's precision."""
    for i in range(factor.shape[0]):
        for j in range(i + 1):
            factor[i, j] = curvature[i, j] + precision[i, j]
    la.factorise(factor, 1e-15 if exact else 1e-6)


@inlined
def precision_of(chain: Chain, block: int) -> Rack:
    """Return the precision of a block's effects."""
    return chain.precision[min(block, chain.precision.shape[0] - 1)]


@kernel
def conditional(chain: Chain, units: Units, block: int, force: Rack) -> Lanes:
    """Return each unit's log density given the population, and set its gradient in `force`."""
    apart, gradient = scratch(force, force.shape[0]), units.gradient[block]
    mean = chain.mean[min(block, chain.mean.shape[0] - 1)]
    for k in range(force.shape[0]):
        apart[k] = units.effect[block, k] - mean[k]
    la.apply(precision_of(chain, block), apart, force)
    value = units.height[block] - 0.5 * la.dot(apart, force)
    for k in range(force.shape[0]):
        force[k] = gradient[k] - force[k]
    return value


@kernel
def draw_effects(
    family: Family,
    model: Hierarchy,
    chain: Chain,
    tuning: Tuning,
    learning_rate: float,
    rng: np.random.Generator,
) -> None:
    """Take a short Hamiltonian trajectory for each unit, or an exact draw where there is one.

    The mass is the unit's curvature plus its effect's precision. Each leap kicks by tan(a/2)
    and drifts by sin(a), which follows a normal target exactly through the angle a.
    """
    now, trial, size, like = chain.now, chain.trial, len(chain.root), family.x
    factor = scratch(like, (size, size))
    momentum, force, outcome = scratch(like, size), scratch(like, size), scratch(like, 2)
    for block in range(now.effect.shape[0]):
        factor_mass(tuning.curvature[block], precision_of(chain, block), family.quadratic, factor)
        fill_normal(momentum, model.predictors[block, 0], rng)
        before = conditional(chain, now, block, force) - 0.5 * la.dot(momentum, momentum)
        la.solve_lower(factor, force)
        if family.quadratic:
            for k in range(size):
                force[k] += momentum[k]
            la.solve_upper(factor, force)
            for k in range(size):
                now.effect[block, k] += force[k]
                now.coef[block, k] += force[k]
            continue
        kick = tuning.unit_step[block] * (0.7 + 0.5 * rng.random())
        drift, after = 2.0 * kick / (1.0 + kick * kick), before
        la.copy(now.effect[block], trial.effect[block])
        for leap in range(LEAPS):
            for k in range(size):
                momentum[k] += kick * force[k]
                force[k] = momentum[k]
            la.solve_upper(factor, force)
            for k in range(size):
                trial.effect[block, k] += drift * force[k]
            evaluate(family, model, block, chain.beta, trial, leap == LEAPS - 1)
            after = conditional(chain, trial, block, force)
            la.solve_lower(factor, force)
            for k in range(size):
                momentum[k] += kick * force[k]
        outcome[0] = after - 0.5 * la.dot(momentum, momentum) - before
        for lane in range(WIDTH):
            outcome[1, lane] = -rng.standard_exponential()
        keep(outcome[0] > outcome[1], block, trial, now)
        if learning_rate > 0:
            for lane in range(WIDTH):
                step = adapted(tuning.unit_step[block, lane], outcome[0, lane], learning_rate)
                tuning.unit_step[block, lane] = min(step, LONGEST_STEP)


@kernel
def keep(accepted: Lanes, block: int, trial: Units, now: Units) -> None:
    """Make the accepted units' trial points their current ones."""
    for new, old in (
        (trial.effect, now.effect),
        (trial.coef, now.coef),
        (trial.gradient, now.gradient),
    ):
        for k in range(old.shape[1]):
            old[block, k] = where(accepted, new[block, k], old[block, k])
    now.height[block] = where(accepted, trial.height[block], now.height[block])
