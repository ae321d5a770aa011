"""A mixture's weights, and moves of whole groups of units between its components."""

import math

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.lanes import WIDTH, where
from pricezoo.inference.structured.kernels.racks import Rack
from pricezoo.inference.structured.kernels.segments import components, labels
from pricezoo.inference.structured.kernels.segments.components import (
    CONCENTRATION,
    Base,
    Components,
)

_LAUNCH_ROUNDS = 4
_TINY = 1e-300


@kernel
def log_partition(counts: Floats, concentration: float, process: bool) -> float:
    """Return the log chance of labels with those counts, with the weights integrated out."""
    value, later = 0.0, counts[-1]
    for k in range(len(counts) - 2, -1, -1):
        if process and later + counts[k] > 0:
            value += math.log(concentration) + math.lgamma(1 + counts[k])
            value += math.lgamma(concentration + later)
            value -= math.lgamma(1 + concentration + later + counts[k])
        later += counts[k]
    if process:
        return value
    for count in counts:
        value += math.lgamma(concentration + count) - math.lgamma(concentration)
    whole = len(counts) * concentration
    return value + math.lgamma(whole) - math.lgamma(whole + later)


@kernel
def draw_weights(
    parts: Components, concentration: float, process: bool, rng: np.random.Generator
) -> None:
    """Draw the weights given the counts: by breaking a stick, or from a Dirichlet distribution."""
    counts, weights, later, left, summed = parts.counts, parts.weights, 0.0, 1.0, 0.0
    for count in counts:
        later += count
    for k in range(len(counts)):
        later -= counts[k]
        own = rng.standard_gamma(counts[k] + (1.0 if process else concentration))
        if process:
            rest = rng.standard_gamma(concentration + later) if k < len(counts) - 1 else 0.0
            own, left = left * own / (own + rest), left * rest / (own + rest)
        weights[k] = max(own, _TINY)
        summed += weights[k]
    for k in range(len(counts)):
        weights[k] /= summed


@kernel
def reorder(base: Base, parts: Components, rng: np.random.Generator) -> None:
    """Swap neighbouring labels of a process, whose prior favours the early ones. Tally after."""
    counts, concentration = parts.counts, base.scales[CONCENTRATION]
    order, new = la.vector_of(len(counts)), la.vector_of(len(counts))
    for k in range(len(counts)):
        order[k] = k
    height = log_partition(counts, concentration, True)
    for k in range(len(counts) - 2, -1, -1):
        if counts[k] != counts[k + 1]:
            counts[k], counts[k + 1] = counts[k + 1], counts[k]
            other = log_partition(counts, concentration, True)
            if other - height > -rng.standard_exponential():
                height, order[k], order[k + 1] = other, order[k + 1], order[k]
            else:
                counts[k], counts[k + 1] = counts[k + 1], counts[k]
    for k in range(len(counts)):
        new[int(order[k])] = k
    for block in range(parts.label.shape[0]):
        for lane in range(WIDTH):
            if parts.label[block, lane] >= 0:
                parts.label[block, lane] = new[int(parts.label[block, lane])]


@kernel
def random_seat(label: Rack, rng: np.random.Generator) -> tuple[int, int]:
    """Return the block and lane of a random unit that has a label."""
    while True:
        block, lane = divmod(int(rng.random() * label.shape[0] * WIDTH), WIDTH)
        if label[block, lane] >= 0:
            return block, lane


@kernel
def regroup(
    base: Base, parts: Components, pair: Components, effect: Rack, rng: np.random.Generator
) -> None:
    """Pool two components' units, and deal them out again: a split, a merger or an exchange.

    The proposal comes from a short fit of two components, in `pair`, which never sees how the units
    are dealt now. Half of the time it gives them all to one component instead.
    """
    label, count = parts.label, len(parts.counts)
    first = int(label[random_seat(label, rng)])
    # A process has its occupied labels early, so its second label is drawn with that bias.
    second = int(count * rng.random() ** (2.0 if base.process else 1.0))
    if first == second:
        return
    prior = components.prior_scatter(base)
    _pool(label, first, second, pair)
    _launch(base, prior, pair, effect, rng)
    _pool(label, first, second, pair)
    before = _height(base, prior, (parts, pair), (first, second), effect, rng)
    chance = rng.random()
    if chance < 0.5:
        components.allocate(pair, effect, True, rng)
    for block in range(0 if chance < 0.5 else label.shape[0]):
        pair.label[block] = where(pair.label[block] > -0.5, 1.0 * (chance < 0.75), -1.0)
    after = _height(base, prior, (parts, pair), (first, second), effect, rng)
    if after - before > -rng.standard_exponential():
        for block in range(label.shape[0]):
            dealt = where(pair.label[block] > 0.5, second, first)
            label[block] = where(pair.label[block] > -0.5, dealt, label[block])
        parts.counts[first], parts.counts[second] = pair.counts[0], pair.counts[1]


@kernel
def _pool(label: Rack, first: int, second: int, pair: Components) -> None:
    for block in range(label.shape[0]):
        own = label[block]
        pair.label[block] = labels.is_in(own, first) + 2.0 * labels.is_in(own, second) - 1.0


@kernel
def _launch(
    base: Base, prior: Floats, pair: Components, effect: Rack, rng: np.random.Generator
) -> None:
    """Fit two components to the pooled units, starting from two of those at random."""
    for block in range(effect.shape[0]):
        pair.label[block] = min(pair.label[block], 0.0)
    components.tally(pair, effect)
    components.draw_component(base, prior, pair, 0, rng)
    components.set_root(pair, 1, pair.roots[0])
    for k in range(2):
        block, lane = random_seat(pair.label, rng)
        pair.weights[k] = 0.5
        for i in range(len(prior)):
            pair.means[k, i] = effect[block, i, lane]
    for _ in range(_LAUNCH_ROUNDS):
        components.allocate(pair, effect, True, rng)
        components.tally(pair, effect)
        draw_weights(pair, 1.0, False, rng)
        for k in range(2):
            components.draw_component(base, prior, pair, k, rng)


@kernel
def _height(
    base: Base,
    prior: Floats,
    both: tuple[Components, Components],
    chosen: tuple[int, int],
    effect: Rack,
    rng: np.random.Generator,
) -> float:
    """Return the log of the pair's posterior and of being chosen, less that of being proposed."""
    parts, pair = both
    components.tally(pair, effect)
    counts, value, picked = la.vector_of(len(parts.counts)), 0.0, 0.0
    la.copy(parts.counts, counts)
    for k in range(2):
        counts[chosen[k]], other = pair.counts[k], chosen[1 - k]
        value += components.log_evidence(base, prior, pair, k)
        picked += pair.counts[k] * (math.sqrt(other + 1) - math.sqrt(other) if base.process else 1)
    proposed = components.allocate(pair, effect, False, rng)
    if not (pair.counts[0] and pair.counts[1]):
        proposed = math.log(math.exp(proposed) + 0.5)
    value += log_partition(counts, base.scales[CONCENTRATION], base.process)
    return value + math.log(picked) - proposed
