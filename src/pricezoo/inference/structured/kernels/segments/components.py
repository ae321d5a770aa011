"""A mixture's components, and their updates given the units' effects.

`ComponentPriors` states the priors. Given a partition, the components integrate out in closed form.
"""

import math
from typing import NamedTuple

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.conjugate import inverse_wishart_root
from pricezoo.inference.structured.kernels.lanes import WIDTH, total, where, wide
from pricezoo.inference.structured.kernels.racks import Rack, scratch, zero
from pricezoo.inference.structured.kernels.segments import labels

SEPARATION, CONCENTRATION, DEGREES, SD = range(4)
LOW, HIGH, TAPER = range(3)


class Base(NamedTuple):
    """What the components have in common."""

    scales: Floats
    """See the indices above. From `SD` on, there is one for each term."""
    priors: Floats
    bounds: Floats
    """For each scale: its weights as in `scales.py`, and its `Bounded`. Equal bounds fix it."""
    basis: Floats
    inverse_basis: Floats
    """Between the effects, and the coordinates that those sds belong to."""
    lent: float
    one_sd: bool
    process: bool


class Components(NamedTuple):
    """A partition of some units, and the arrays by component that go with it."""

    label: Rack
    counts: Floats
    sums: Floats
    squares: Floats
    """What `tally` found of the effects."""
    weights: Floats
    least_weight: float
    """Units move only between components that weigh more. Lighter, empty ones are left stale."""
    means: Floats
    roots: Floats
    whitenings: Floats
    precisions: Floats
    log_determinants: Floats
    """Of the whitenings, which are the inverses of the covariances' Cholesky roots."""


@kernel
def is_live(parts: Components, k: int) -> bool:
    """Say whether a component's parameters are up to date."""
    return parts.counts[k] > 0 or parts.weights[k] > parts.least_weight


@kernel
def tally(parts: Components, effect: Rack) -> None:
    """Count each component's units, and sum their effects and the lower half of their squares."""
    size, counts, sums, squares = effect.shape[1], parts.counts, parts.sums, parts.squares
    own = la.vector_of(size)
    for k in range(len(counts)):
        counts[k] = 0.0
        for i in range(size):
            sums[k, i] = 0.0
            for j in range(i + 1):
                squares[k, i, j] = 0.0
    for block in range(effect.shape[0]):
        for lane in range(WIDTH):
            k = int(parts.label[block, lane])
            if k >= 0:
                counts[k] += 1
                for i in range(size):
                    own[i] = effect[block, i, lane]
                    sums[k, i] += own[i]
                    for j in range(i + 1):
                        squares[k, i, j] += own[i] * own[j]


@kernel
def prior_scatter(base: Base) -> Floats:
    """Return the inverse Wishart's scale matrix."""
    root, weight = la.transposed(base.basis), math.sqrt(base.scales[DEGREES] + base.lent)
    for i in range(len(root)):
        for j in range(len(root)):
            root[i, j] *= weight * base.scales[SD + i]
    return la.square(la.transposed(root))


@kernel
def _scatter(base: Base, prior: Floats, parts: Components, k: int) -> Floats:
    scatter, weight = la.transposed(prior), parts.counts[k] + base.scales[SEPARATION] ** -2
    for i in range(len(prior)):
        for j in range(i + 1):
            scatter[i, j] += parts.squares[k, i, j] - parts.sums[k, i] * parts.sums[k, j] / weight
            scatter[j, i] = scatter[i, j]
    return scatter


@kernel
def log_evidence(base: Base, prior: Floats, parts: Components, k: int) -> float:
    """Return the log density of one component's effects, up to a constant for each unit."""
    count, degrees, size = parts.counts[k], base.scales[DEGREES], len(prior)
    before, after = la.cholesky(prior), la.cholesky(_scatter(base, prior, parts, k))
    value = -size / 2 * math.log1p(count * base.scales[SEPARATION] ** 2)
    for i in range(size):
        value += math.lgamma((degrees + i + count) / 2) - math.lgamma((degrees + i) / 2)
        value += (degrees + size - 1) * math.log(before[i, i] / after[i, i])
        value -= count * math.log(after[i, i])
    return value


@kernel
def set_root(parts: Components, k: int, root: Floats) -> None:
    """Give a component the covariance with that Cholesky root."""
    whitening = la.invert_lower(root)
    la.assign(root, parts.roots[k])
    la.assign(whitening, parts.whitenings[k])
    la.assign(la.square(la.transposed(whitening)), parts.precisions[k])
    parts.log_determinants[k] = 0.0
    for i in range(len(root)):
        parts.log_determinants[k] += math.log(whitening[i, i])


@kernel
def draw_component(
    base: Base, prior: Floats, parts: Components, k: int, rng: np.random.Generator
) -> None:
    """Draw a component's covariance and mean, given its tally."""
    size, count = len(prior), parts.counts[k]
    degrees, weight = base.scales[DEGREES] + size - 1, count + base.scales[SEPARATION] ** -2
    root = inverse_wishart_root(degrees + count, _scatter(base, prior, parts, k), rng)
    set_root(parts, k, root)
    noise = la.vector_of(size)
    for i in range(size):
        noise[i] = rng.standard_normal() / math.sqrt(weight)
        parts.means[k, i] = parts.sums[k, i] / weight + la.dot(noise, root[i])


@kernel
def allocate(parts: Components, effect: Rack, moving: bool, rng: np.random.Generator) -> float:
    """Draw the labels given the effects, if `moving`. Return the log chance of the labels."""
    count, size, label = len(parts.weights), effect.shape[1], parts.label
    chances, apart, summed = scratch(label, count), scratch(effect, size), wide(0.0)
    log_weights = la.vector_of(count)
    for k in range(count):
        log_weights[k] = math.log(parts.weights[k]) + parts.log_determinants[k]
    for block in range(effect.shape[0]):
        free, own = wide(0.0), wide(0.0)
        for k in range(count):
            chances[k] = labels.IMPOSSIBLE
            if parts.weights[k] > parts.least_weight:
                free += labels.is_in(label[block], k)
                distance = zero(effect)
                for i in range(size):
                    apart[i] = effect[block, i] - parts.means[k, i]
                    white = zero(effect)
                    for j in range(i + 1):
                        white += apart[j] * parts.whitenings[k, i, j]
                    distance += white * white
                chances[k] = log_weights[k] - 0.5 * wide(distance)
        labels.normalise(chances)
        if moving:
            label[block] = where(free > 0.5, labels.pick(chances, rng), label[block])
        for k in range(count):
            own += labels.is_in(label[block], k) * chances[k]
        summed += math.log(where(free > 0.5, own, 1.0))
    return total(summed)
