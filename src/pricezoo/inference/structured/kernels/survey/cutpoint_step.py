"""Update the cutpoints, while each latent rating keeps its relative place between them."""

import math

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import inlined, kernel
from pricezoo.inference.structured.kernels.lanes import Lanes, total, where, wide
from pricezoo.inference.structured.kernels.racks import scratch
from pricezoo.inference.structured.kernels.survey.state import (
    OPEN,
    Chain,
    Model,
    level_law,
    split,
    squares_of,
)

_ACCEPTANCE = 0.35


@inlined
def _look_up(table: Floats, place: Lanes) -> tuple[Lanes, Lanes]:
    """Return a table's two columns at each lane's row."""
    first = second = place
    for row in range(len(table)):
        reached = place > row - 0.5
        first, second = where(reached, table[row, 0], first), where(reached, table[row, 1], second)
    return first, second


@kernel
def set_bounds(model: Model, chain: Chain) -> None:
    """Bound each latent rating by its answer's cutpoints."""
    cuts = chain.cutpoints
    table = np.empty((len(cuts) + 2, 2), np.float32)
    for row in range(len(table)):
        table[row, 0] = cuts[row - 1] if 0 < row <= len(cuts) else -OPEN
        table[row, 1] = cuts[row] if row < len(cuts) else OPEN
    for block in range(chain.latent.shape[0]):
        for item in range(chain.latent.shape[1]):
            lower, upper = _look_up(table, model.places[block, item])
            chain.lower[block, item], chain.upper[block, item] = lower, upper


@kernel
def _propose(
    model: Model, chain: Chain, shape: Floats, cuts: Floats, rng: np.random.Generator
) -> bool:
    """Set a new shape and its cutpoints, and say whether the prior allows them."""
    step, line, bow, even = chain.steps[-1], model.line, model.bow, model.even
    if model.gap_shape:
        for gap in range(len(shape)):
            noise = rng.standard_normal() / math.sqrt(model.counts[gap + 1] + model.gap_shape)
            shape[gap] = chain.shape[gap] + step * noise
            cuts[gap + 1] = cuts[gap] + math.exp(shape[gap])
    else:
        shape[0] = chain.shape[0] + step * rng.standard_normal()
        if not model.curvature_range[0] < shape[0] < model.curvature_range[1]:
            return False
        slope = math.sqrt(1 - shape[0] ** 2 * la.dot(bow, bow) / la.dot(line, line))
        for k in range(len(cuts)):
            cuts[k] = slope * line[k] + shape[0] * bow[k]
    average = 0.0
    for k in range(len(cuts)):
        average += cuts[k] / len(cuts)
    for k in range(len(cuts)):
        cuts[k] -= average
    factor = (even[1] - even[0]) * math.sqrt(la.dot(line, line) / la.dot(cuts, cuts))
    for k in range(len(cuts)):
        cuts[k] = (even[0] + even[-1]) / 2 + factor * cuts[k]
    return True


@kernel
def _misfit_change(model: Model, chain: Chain, table: Floats) -> float:
    """Put the carried ratings in `spare`, and their levels and squares in `other_spare`."""
    items, change = chain.latent.shape[1], wide(0.0)
    carried, contrasts = scratch(chain.latent, items), scratch(chain.latent, items)
    for block in range(chain.latent.shape[0]):
        for item in range(items):
            offset, slope = _look_up(table, model.places[block, item])
            now = chain.latent[block, item]
            carried[item] = chain.spare[block, item] = now + (offset + slope * now)
        level = chain.other_spare[block, 0] = split(chain, carried, contrasts)
        squares = chain.other_spare[block, 1] = squares_of(chain, contrasts)
        square, centre, precision = level_law(chain.usage, chain.log_scale[block])
        before = chain.level[block]
        change += (squares - chain.squares[block]) / square
        change += (level - before) * (level + before - 2.0 * centre) * precision
    return total(change)


@kernel
def draw_cutpoints(model: Model, chain: Chain, adapt: bool, rng: np.random.Generator) -> None:
    """Make one random-walk step. It needs `level` and `squares`, and keeps them up to date."""
    old, last = chain.cutpoints, len(chain.cutpoints) - 1
    shape, new, taken = la.vector_of(len(chain.shape)), la.vector_of(last + 1), False
    if _propose(model, chain, shape, new, rng):
        # A rating moves by an offset and a slope. At the ends it follows the one cutpoint.
        table, gain = np.zeros((last + 3, 2), np.float32), 0.0
        table[0, 0], table[last + 1, 0] = new[0] - old[0], new[last] - old[last]
        for k in range(last):
            ratio = (new[k + 1] - new[k]) / (old[k + 1] - old[k])
            table[k + 1, 0], table[k + 1, 1] = new[k] - ratio * old[k], ratio - 1
            gain += (model.counts[k + 1] + model.gap_shape) * math.log(ratio)
        gain -= model.gap_shape * last * math.log((new[last] - new[0]) / (old[last] - old[0]))
        taken = gain + rng.standard_exponential() > 0.5 * _misfit_change(model, chain, table)
    if adapt:
        chain.steps[-1] *= math.exp(0.1 * (taken - _ACCEPTANCE))
    if taken:
        la.copy(shape, chain.shape)
        la.copy(new, old)
        set_bounds(model, chain)
        for block in range(chain.latent.shape[0]):
            chain.level[block] = chain.other_spare[block, 0]
            chain.squares[block] = chain.other_spare[block, 1]
            for item in range(chain.latent.shape[1]):
                chain.latent[block, item] = chain.spare[block, item]
