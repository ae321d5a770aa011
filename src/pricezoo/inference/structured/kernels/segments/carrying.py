"""Moves of a mixture that carry the units' effects along, for units whose own data say little.

Given its effect, such a unit would seldom leave its component, nor let that move.
"""

import math

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels import density
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.hamiltonian import quarter_turn
from pricezoo.inference.structured.kernels.lanes import WIDTH, total, where, wide
from pricezoo.inference.structured.kernels.layers import Layer
from pricezoo.inference.structured.kernels.racks import Rack, scratch, zero
from pricezoo.inference.structured.kernels.scales import (
    LINEAR,
    SQUARE,
    TAIL_RATE,
    scale_log_density,
    scale_slope,
)
from pricezoo.inference.structured.kernels.segments import components, labels
from pricezoo.inference.structured.kernels.segments.components import (
    SD,
    SEPARATION,
    Base,
    Components,
)
from pricezoo.inference.structured.kernels.state import Units
from pricezoo.inference.structured.kernels.unit_step import factor_mass, keep

SHIFT_STEP, STRETCH_STEP = range(2)


@kernel
def reallocate(
    layer: Layer, parts: Components, anchor: Rack, factors: Rack, rng: np.random.Generator
) -> None:
    """Draw each unit's label with its effect integrated out, and move the effect to match.

    The integral takes the unit's log likelihood as quadratic, with the gradient `anchor` less the
    stored curvature times the coefficients. The effect keeps its standardised place in the normal
    that this gives, and a Metropolis test corrects for the approximation.
    """
    family, now, trial, label = layer.family, layer.chain.now, layer.chain.trial, parts.label
    count, size, like = len(parts.weights), now.effect.shape[1], family.x
    chances, solved = scratch(label, count), scratch(like, (count, size))
    slope, apart, own = scratch(like, size), scratch(like, size), scratch(like, size)
    precision, level = scratch(like, (size, size)), scratch(label, 1)
    for block in range(label.shape[0]):
        curvature, effect, free = layer.tuning.curvature[block], now.effect[block], wide(0.0)
        la.apply(curvature, now.coef[block], slope)
        for i in range(size):
            slope[i], own[i] = anchor[block, i] - slope[i], 0.0
        for k in range(count):
            chances[k] = labels.IMPOSSIBLE
            if parts.weights[k] > parts.least_weight:
                la.broadcast(parts.precisions[k], precision)
                factor_mass(curvature, precision, family.quadratic, factors[k])
                for i in range(size):
                    apart[i] = effect[i] - parts.means[k, i]
                la.apply(precision, apart, solved[k])
                height = -0.5 * wide(la.dot(apart, solved[k]))
                for i in range(size):
                    solved[k, i] = slope[i] - solved[k, i]
                la.solve_lower(factors[k], solved[k])
                inside = labels.is_in(label[block], k)
                for i in range(size):
                    height += 0.5 * solved[k, i] * solved[k, i] + math.log(factors[k, i, i])
                    own[i] = where(inside > 0.5, solved[k, i], own[i])
                chances[k] = height + (math.log(parts.weights[k]) + parts.log_determinants[k])
                free += inside
        labels.normalise(chances)
        new = where(free > 0.5, labels.pick(chances, rng), label[block])
        moved = where((new - label[block]) * (new - label[block]) > 0.5, 1.0, 0.0)
        if not total(moved):
            continue
        la.copy(effect, trial.effect[block])
        for k in range(count):
            arriving = moved * labels.is_in(new, k)
            if total(arriving):
                for i in range(size):
                    apart[i] = solved[k, i] - own[i]
                la.solve_upper(factors[k], apart)
                for i in range(size):
                    trial.effect[block, i] += where(arriving > 0.5, apart[i], 0.0)
        height = density.evaluate(family, layer.model, block, layer.chain.beta, trial, True)
        for i in range(size):
            apart[i] = trial.effect[block, i] - effect[i]
        for i in range(size):
            height -= apart[i] * (slope[i] - 0.5 * la.dot(apart, curvature[i]))
        for lane in range(WIDTH):
            level[0, lane] = -rng.standard_exponential()
        accepted = height - now.height[block] > level[0]
        label[block] = where(accepted, new, label[block])
        keep(accepted, block, trial, now)


type _Context = tuple[Layer, Base, Floats, Floats]
"""With the point that the move starts from, and its prior's precision; for sds, that is empty."""


@kernel
def _measure(units: Units, change: Floats, gradient: Floats, context: _Context) -> float:
    layer, base, start, precision = context
    size, along, sums, value = len(start), layer.chain.standard, layer.chain.sums[0], 0.0
    for i in range(size):
        at, gradient[i] = start[i] + change[i], 0.0
        for j in range(len(precision)):
            gradient[i] -= precision[i, j] * (start[j] + change[j])
        if len(precision):
            value += 0.5 * at * gradient[i]
        else:
            value += scale_log_density(base.priors, SD + i, abs(at))
            gradient[i] = math.copysign(1.0, at) * scale_slope(base.priors, SD + i, abs(at))
    for block in range(along.shape[0]):
        value += total(units.height[block])
        for i in range(size):
            for a in range(size):
                if base.basis[a, i]:
                    sums[i] += base.basis[a, i] * along[block, i] * units.gradient[block, a]
    density.drain(sums, gradient)
    return value


@kernel
def _moved(change: Floats, gradient: Floats, context: _Context) -> float:
    layer, basis = context[0], context[1].basis
    chain, trial = layer.chain, layer.chain.trial
    for block in range(trial.effect.shape[0]):
        la.copy(chain.now.effect[block], trial.effect[block])
        for i in range(len(change)):
            for a in range(len(change)):
                if basis[a, i]:
                    trial.effect[block, a] += basis[a, i] * change[i] * chain.standard[block, i]
        density.evaluate(layer.family, layer.model, block, chain.beta, trial, True)
    return _measure(trial, change, gradient, context)


_follow = quarter_turn(_moved)


@kernel
def _carry(
    context: _Context, mass: Floats, pace: tuple[Floats, int, float, bool], rng: np.random.Generator
) -> Floats:
    """Draw a change, which moves each effect by `basis @ (change * standard)`, and return it."""
    layer, basis, size = context[0], context[1].basis, len(mass)
    chain, curvature = layer.chain, layer.tuning.curvature
    along, change, force = chain.standard, la.vector_of(size), la.vector_of(size)
    for i in range(size):
        for a in range(size):
            for j in range(i + 1 if basis[a, i] else 0):
                for b in range(size):
                    if basis[b, j]:
                        summed = zero(along)
                        for block in range(along.shape[0]):
                            summed += along[block, i] * along[block, j] * curvature[block, a, b]
                        mass[i, j] += basis[a, i] * basis[b, j] * total(summed)
    height = _measure(chain.now, change, force, context)
    if not _follow((mass, change, force, height), pace, context, rng):
        return la.vector_of(size)
    density.adopt(chain.trial, chain.now)
    return change


@kernel
def shift(
    layer: Layer,
    base: Base,
    parts: Components,
    k: int,
    pace: tuple[Floats, float],
    rng: np.random.Generator,
) -> None:
    """Move one component's mean together with its units."""
    size, along = len(base.basis), layer.chain.standard
    for block in range(along.shape[0]):
        for i in range(size):
            along[block, i] = labels.is_in(parts.label[block], k)
    precision = la.congruent(la.transposed(base.basis), parts.precisions[k])
    for i in range(size):
        for j in range(size):
            precision[i, j] /= base.scales[SEPARATION] ** 2
    start = la.vector_of(size)
    la.multiply(base.inverse_basis, parts.means[k], start)
    own = pace[0], SHIFT_STEP, pace[1], layer.family.quadratic
    change = _carry((layer, base, start, precision), la.transposed(precision), own, rng)
    for i in range(size):
        parts.means[k, i] += la.dot(base.basis[i], change)


@kernel
def stretch(
    layer: Layer,
    base: Base,
    parts: Components,
    pace: tuple[Floats, float],
    rng: np.random.Generator,
) -> None:
    """Scale the typical sds together with every component and unit, which frees them near zero.

    An sd may pass through zero, since the prior of all that it scales is symmetric.
    """
    size, chain, priors = len(base.basis), layer.chain, base.priors
    start, mass = la.vector_of(size), la.matrix_of(size, size)
    standardise = la.copied(base.inverse_basis)
    whitening = scratch(chain.standard, (size, size))
    for i in range(size):
        start[i] = base.scales[SD + i]
        mass[i, i] = 2 * priors[SD + i, SQUARE] + priors[SD + i, LINEAR] ** 2
        mass[i, i] += priors[SD + i, TAIL_RATE]
        for j in range(size):
            standardise[i, j] /= start[i]
    la.broadcast(standardise, whitening)
    for block in range(chain.standard.shape[0]):
        la.apply(whitening, chain.now.effect[block], chain.standard[block])
    own = pace[0], STRETCH_STEP, pace[1], False
    change = _carry((layer, base, start, la.matrix_of(0, 0)), mass, own, rng)
    for i in range(size):
        base.scales[SD + i] = abs(start[i] + change[i])
        for j in range(size):
            standardise[i, j] *= start[i] + change[i]
    stretching = la.product(base.basis, standardise)
    for k in range(len(parts.weights)):
        if components.is_live(parts, k):
            la.multiply(stretching, parts.means[k], start)
            la.copy(start, parts.means[k])
            root = la.cholesky(la.square(la.product(stretching, parts.roots[k])))
            components.set_root(parts, k, root)
