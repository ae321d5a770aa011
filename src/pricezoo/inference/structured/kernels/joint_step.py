"""Update the population together with the standardised effects, by one Hamiltonian trajectory.

This is the move that mixes where units say little, or a variance is near zero. It runs over a
full square root of the covariance, whose rows are stretched near the origin: a prior that lets an
sd reach zero is otherwise a spike there, which no step size could cross.
"""

import math

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels import density
from pricezoo.inference.structured.kernels.coef_priors import drift_within
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.families.protocol import Family
from pricezoo.inference.structured.kernels.hamiltonian import adapted, drift, push
from pricezoo.inference.structured.kernels.lanes import total, wide
from pricezoo.inference.structured.kernels.racks import scratch
from pricezoo.inference.structured.kernels.randoms import fill_normal
from pricezoo.inference.structured.kernels.state import (
    JOINT_LEAPS,
    JOINT_STEP,
    Chain,
    Hierarchy,
    Tuning,
)


@kernel
def draw_jointly(
    family: Family,
    model: Hierarchy,
    chain: Chain,
    tuning: Tuning,
    learning_rate: float,
    rng: np.random.Generator,
) -> bool:
    """Propose new `beta`, `root` and effects, and say whether they are accepted.

    `position` holds the root's columns as rows.
    """
    count, size = len(chain.beta), len(chain.root)
    beta, beta_momentum, beta_force = la.vector_of(count), la.vector_of(count), la.vector_of(count)
    momentum, force, root = (
        la.matrix_of(size, size),
        la.matrix_of(size, size),
        la.matrix_of(size, size),
    )
    la.copy(chain.beta, beta)
    position = la.transposed(stretched(chain.root, tuning.cushion))
    density.standardise(model, chain)
    for c in range(count):
        beta_momentum[c] = rng.standard_normal()
    for i in range(size):
        for j in range(size):
            momentum[i, j] = rng.standard_normal()
    for block in range(0 if family.quadratic else chain.momentum.shape[0]):
        fill_normal(chain.momentum[block], model.predictors[block, 0], rng)
    step = tuning.steps[JOINT_STEP] * (0.6 + 0.6 * rng.random())
    leaps = int(0.5 + tuning.counts[JOINT_LEAPS] * (0.5 + rng.random()))
    before = value = -_kinetic(chain, beta_momentum, momentum)
    for leap in range(leaps + 1):
        at_end = leap == 0 or leap == leaps
        kick = step / 2 if at_end else step
        moves = (step if leap else 0.0, kick, at_end)
        point, forces = (beta, position, root), (beta_force, force)
        value = log_density(family, model, chain, tuning, point, forces, moves)
        if leap == 0:
            before += value
        if not abs(value) < np.inf:
            value = -np.inf
            break
        time = step if leap < leaps else 0.0
        push(tuning.beta_mass, beta_momentum, beta_force, kick)
        drift_within(model.shaped, tuning.beta_mass, beta, beta_momentum, beta_force, time)
        for i in range(size):
            push(tuning.root_mass, momentum[i], force[i], kick)
            drift(tuning.root_mass, position[i], momentum[i], force[i], time)
    log_ratio = value - _kinetic(chain, beta_momentum, momentum) - before
    accepted = log_ratio > -rng.standard_exponential()
    if accepted:
        la.copy(beta, chain.beta)
        la.assign(la.cholesky(la.square(root)), chain.root)
        density.adopt(chain.trial, chain.now)
    tuning.steps[JOINT_STEP] = min(adapted(tuning.steps[JOINT_STEP], log_ratio, learning_rate), 1.0)
    return accepted


@kernel
def _kinetic(chain: Chain, beta_momentum: Floats, momentum: Floats) -> float:
    energy = la.dot(beta_momentum, beta_momentum)
    for i in range(len(momentum)):
        energy += la.dot(momentum[i], momentum[i])
    for block in range(chain.momentum.shape[0]):
        energy += total(la.dot(chain.momentum[block], chain.momentum[block]))
    return energy / 2


@kernel
def stretched(root: Floats, cushion: Floats) -> Floats:
    """Return the position that `log_density` shrinks to `root`, by Newton's method on each row.

    A row of length r shrinks by (1 - t)**n, where t = cushion² / (r² + cushion²) and n is half of
    one less than the number of terms. Near zero the sd then goes as the volume within r.
    """
    position, order = la.copied(root), (len(root) - 1) / 2
    for i in range(len(root)):
        sd = length = math.sqrt(la.dot(root[i], root[i]))
        for _ in range(100):
            ratio = (cushion[i] / length) ** 2
            gap = math.log(sd / length) + order * math.log1p(ratio)
            length *= math.exp(gap / (1 + 2 * order * ratio / (1 + ratio)))
            if abs(gap) < 1e-13:
                break
        for j in range(len(root)):
            position[i, j] *= length / sd
    return position


@kernel
def log_density(
    family: Family,
    model: Hierarchy,
    chain: Chain,
    tuning: Tuning,
    point: tuple[Floats, Floats, Floats],
    forces: tuple[Floats, Floats],
    moves: tuple[float, float, bool],
) -> float:
    """Return the log density at (beta, position), and set the root and the two forces.

    So that the data are read once a leap, the standardised effects drift before it and are kicked
    after it, here, by the first two `moves`. The third says whether the value is needed.
    """
    (beta, position, root), (beta_force, force) = point, forces
    size, order, trial = len(root), (len(root) - 1) / 2, chain.trial
    rows, shrink, nearness = la.transposed(position), la.vector_of(size), la.vector_of(size)
    for i in range(size):
        ratio = tuning.cushion[i] ** 2 / la.dot(rows[i], rows[i])
        shrink[i], nearness[i] = math.exp(-order * math.log1p(ratio)), ratio / (1 + ratio)
        for j in range(size):
            root[i, j] = shrink[i] * rows[i, j]
    gradient = la.matrix_of(size, size)
    value = density.population_prior(model, beta, root, beta_force, gradient)

    full, data_gradient = la.product(model.basis, root), la.matrix_of(size, size)
    if family.quadratic:
        value += _integrated(family, model, chain, tuning, beta, full, data_gradient)
    else:
        value += _moving(family, model, chain, tuning, beta, full, moves)
    for block in range(trial.gradient.shape[0]):
        density.pull_centre(model, block, trial.gradient[block], chain.sums[0])
    density.drain(chain.sums[0], beta_force)
    la.add(la.cross(trial.gradient, chain.standard, size), data_gradient)
    la.add(la.product(la.transposed(model.basis), data_gradient), gradient)

    for i in range(size):
        t, along = nearness[i], 0.0
        for j in range(size):
            along += gradient[i, j] * root[i, j]
        value += size * math.log(shrink[i]) + math.log1p(2 * order * t)
        radial = 2 * order * t * (along + size - 2 * (1 - t) / (1 + 2 * order * t))
        radial /= la.dot(rows[i], rows[i])
        for j in range(size):
            force[j, i] = shrink[i] * gradient[i, j] + radial * rows[i, j]
    return value


@kernel
def _moving(
    family: Family,
    model: Hierarchy,
    chain: Chain,
    tuning: Tuning,
    beta: Floats,
    root: Floats,
    moves: tuple[float, float, bool],
) -> float:
    """Return the units' log density, with their standardised effects taking their leap."""
    (time, kick, valued), size, trial, summed = moves, len(root), chain.trial, wide(0.0)
    forward, pull = scratch(family.x, (size, size)), scratch(family.x, size)
    la.broadcast(root, forward)
    for block in range(trial.effect.shape[0]):
        z, momentum = chain.standard[block], chain.momentum[block]
        mobility = tuning.effect_mobility[block]
        for k in range(size):
            z[k] += time * mobility * momentum[k]
            pull[k] = -z[k]
        la.apply(forward, z, trial.effect[block])
        summed += density.evaluate(family, model, block, beta, trial, valued) - 0.5 * la.dot(z, z)
        la.add_rows(forward, 0, size, trial.gradient[block], pull)
        for k in range(size):
            momentum[k] += kick * mobility * pull[k]
    return total(summed)


@kernel
def _integrated(
    family: Family,
    model: Hierarchy,
    chain: Chain,
    tuning: Tuning,
    beta: Floats,
    root: Floats,
    gradient: Floats,
) -> float:
    """Return the units' log density with the effects integrated out, for a quadratic family.

    That is the density at the effects' mode, where they are left, less half the log determinant of
    their precision there. `gradient` is set to that last term's gradient in the root.
    """
    size, trial, like = len(root), chain.trial, family.x
    forward, weighted = scratch(like, (size, size)), scratch(like, (size, size))
    factor, slopes = scratch(like, (size, size)), scratch(like, (size, size))
    la.broadcast(root, forward)
    la.broadcast(gradient, slopes)
    summed = wide(0.0)
    for block in range(trial.effect.shape[0]):
        z = chain.standard[block]
        for i in range(size):
            la.clear(weighted[i])
            la.add_rows(forward, 0, size, tuning.curvature[block, i], weighted[i])
        for i in range(size):
            for k in range(size):
                z[k] = forward[k, i]
                factor[i, k] = 1.0 if k == i else 0.0
            la.add_rows(weighted, 0, size, z, factor[i])
        la.factorise(factor, 1e-15)
        la.clear(trial.effect[block])
        density.evaluate(family, model, block, beta, trial, True)
        la.clear(z)
        la.add_rows(forward, 0, size, trial.gradient[block], z)
        la.solve(factor, z)
        la.apply(forward, z, trial.effect[block])
        summed += density.evaluate(family, model, block, beta, trial, True) - 0.5 * la.dot(z, z)
        for i in range(size):
            la.solve(factor, weighted[i])
            for k in range(size):
                slopes[i, k] -= weighted[i, k]
            summed += math.log(factor[i, i])
    for i in range(size):
        density.drain(slopes[i], gradient[i])
    return total(summed)
