"""Update the items' means and covariance, with every respondent's shift integrated out."""

import math

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.conjugate import draw_normal, inverse_wishart_root
from pricezoo.inference.structured.kernels.lanes import WIDTH
from pricezoo.inference.structured.kernels.racks import scratch, zero
from pricezoo.inference.structured.kernels.scales import draw_scale
from pricezoo.inference.structured.kernels.survey.respondent_step import slide
from pricezoo.inference.structured.kernels.survey.state import (
    LEVEL_VARIANCE,
    LOG_SCALE_SD,
    OPEN,
    Chain,
    Model,
    level_law,
)


@kernel
def _sums(chain: Chain, of_level: bool) -> Floats:
    """Return the weighted cross products of some columns, over all respondents.

    The columns are each item but the last, less the row's mean; that mean, less what the scale
    predicts of it; and 1. The weights are the precision of the level, or else of the contrasts.
    """
    items, columns = chain.latent.shape[1], chain.spare
    for block in range(columns.shape[0]):
        square, centre, precision = level_law(chain.usage, chain.log_scale[block])
        root, average = math.sqrt(precision if of_level else 1.0 / square), zero(columns)
        for item in range(items):
            average += chain.latent[block, item] - chain.mean[item]
        average *= 1 / items
        for item in range(items - 1):
            columns[block, item] = (chain.latent[block, item] - chain.mean[item] - average) * root
        columns[block, items - 1], columns[block, items] = (average - centre) * root, root
    return la.cross(columns, columns, items + 1)


@kernel
def draw_items(model: Model, chain: Chain, rng: np.random.Generator) -> None:
    """Draw the contrasts' covariance, the level's regression on them, and then the means."""
    items, size = len(chain.mean), len(chain.mean) - 1
    plain, by_level = _sums(chain, False), _sums(chain, True)
    growth = math.exp(2 * chain.usage[LOG_SCALE_SD] ** 2)
    prior = chain.scatter[0] * growth
    lent = prior / chain.usage[LEVEL_VARIANCE] if model.whole else model.weight_precision
    scatter, precision = la.matrix_of(size, size), la.matrix_of(size, size)
    centring, slopes = la.matrix_of(size, items), la.vector_of(size)
    for i in range(size):
        slopes[i] = by_level[i, size]
        for j in range(items):
            centring[i, j] = (1.0 if i == j else 0.0) - 1 / items
        for j in range(size):
            scatter[i, j] = plain[i, j] + prior * centring[i, j]
            precision[i, j] = by_level[i, j] + lent * centring[i, j]
    degrees = model.degrees + chain.latent.shape[0] * WIDTH
    whitening = la.invert_lower(inverse_wishart_root(degrees, scatter, rng))
    within = la.square(la.transposed(la.product(whitening, centring)))
    if not model.whole:
        typical, trace = math.sqrt(chain.scatter[0] / model.degrees), 0.0
        for i in range(items):
            trace += within[i, i]
        likelihood = model.degrees * size, 0.5 * model.degrees * growth * trace, 0.0
        typical = draw_scale(typical, model.sd_weights, 3, likelihood, rng)
        chain.scatter[0] = model.degrees * typical**2
    draw_normal(precision, slopes, rng)
    # The sums of the contrasts, as departures from the last item; and of the levels.
    departures, levels = la.vector_of(items), by_level[size, items]
    for j in range(items):
        chain.weights[j] = 1 / items
    for i in range(size):
        departures[i] = plain[i, items]
        departures[size] -= plain[i, items]
        levels -= slopes[i] * by_level[i, items]
        for j in range(items):
            chain.weights[j] -= slopes[i] * centring[i, j]

    precision, change = la.matrix_of(items, items), la.vector_of(items)
    la.multiply(within, departures, change)
    for i in range(items):
        change[i] += levels * chain.weights[i]
        change[i] += (model.mean_prior[i, 0] - chain.mean[i]) * model.mean_prior[i, 1]
        for j in range(items):
            chain.within[i, j] = within[i, j]
            precision[i, j] = plain[items, items] * within[i, j]
            precision[i, j] += by_level[items, items] * chain.weights[i] * chain.weights[j]
        precision[i, i] += model.mean_prior[i, 1]
    draw_normal(precision, change, rng)
    for i in range(items):
        chain.mean[i] += change[i]


@kernel
def carry_item(model: Model, chain: Chain, item: int, rng: np.random.Generator) -> None:
    """Move an item's mean with all its latent ratings, which matters if all are at one end."""
    room, pair = scratch(chain.latent, 3), scratch(chain.latent, 2)
    room[0], room[1] = -OPEN, OPEN
    for block in range(chain.latent.shape[0]):
        room[0] = max(room[0], chain.lower[block, item] - chain.latent[block, item])
        room[1] = min(room[1], chain.upper[block, item] - chain.latent[block, item])
    down, up = -OPEN, OPEN
    for lane in range(WIDTH):
        down, up = max(down, room[0, lane]), min(up, room[1, lane])
    pair[0], pair[1] = rng.standard_exponential(), rng.random()
    excess = chain.mean[item] - model.mean_prior[item, 0]
    room[2] = slide(excess, 1 / model.mean_prior[item, 1], zero(room) + down, up, pair)
    chain.mean[item] += room[2, 0]
    for block in range(chain.latent.shape[0]):
        chain.latent[block, item] += room[2]
