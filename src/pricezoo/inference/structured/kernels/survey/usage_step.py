"""Update how shifts and scales vary, along the ridges that the data leave open."""

import math

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.lanes import WIDTH, total, wide
from pricezoo.inference.structured.kernels.scales import scale_log_density
from pricezoo.inference.structured.kernels.slicing import line_sampler
from pricezoo.inference.structured.kernels.survey.state import (
    LEVEL_VARIANCE,
    LINK,
    LOG_SCALE_SD,
    SHIFT_VARIANCE,
    Chain,
    Model,
    level_law,
)

MOVES = 6
_SHARE, _TOTAL, _LINK, _SPREAD, _STRETCH, _OFFSET = range(MOVES)
"""The log ratio and the log sum of the two variances in a level; the link; the log of the log
scales' sd; the same with every log scale carried along; and the items' scale against everyone's."""


@kernel
def _usage_at(point: Floats, usage: Floats) -> None:
    """Set `usage`, but for the offset's effect on it."""
    usage[LEVEL_VARIANCE] = math.exp(point[_TOTAL]) / (1 + math.exp(-point[_SHARE]))
    usage[SHIFT_VARIANCE] = math.exp(point[_TOTAL]) / (1 + math.exp(point[_SHARE]))
    usage[LINK], usage[LOG_SCALE_SD] = point[_LINK], math.exp(point[_SPREAD] + point[_STRETCH])


@kernel
def _log_prior(model: Model, chain: Chain, offset: float) -> float:
    """Return the priors' density over the moves' coordinates."""
    usage, items = chain.usage, len(chain.mean)
    level, rest, sd = usage[LEVEL_VARIANCE], usage[SHIFT_VARIANCE], usage[LOG_SCALE_SD]
    trace = norm = 0.0
    for item in range(items):
        trace += chain.within[item, item]
        norm += chain.weights[item] ** 2
    shrink = sd * sd - offset  # The log of this item scale over the one that the prior is on.
    scatter = 0.5 * chain.scatter[0] * math.exp(2 * shrink)
    value = model.degrees * (items - 1) * shrink - scatter * trace
    log_level_sd = 0.5 * math.log(level) - shrink
    if model.whole:
        value -= (model.degrees + items) * log_level_sd + scatter * norm / level
    else:
        value += scale_log_density(model.sd_weights, 2, math.exp(log_level_sd)) + log_level_sd
    value += scale_log_density(model.sd_weights, 1, sd) + math.log(sd * rest)
    shift = rest + usage[LINK] ** 2
    value += scale_log_density(model.sd_weights, 0, math.sqrt(shift)) - math.log(shift)
    value += model.corr_power * math.log(rest / shift)
    spreads = model.usage_scatter[0] / shift + model.usage_scatter[1] / sd**2
    return value - 0.5 * spreads * shift / rest


@kernel
def _height(value: float, context: tuple[Model, Chain, Floats, int]) -> float:
    model, chain, point, move = context
    point[move] = value
    _usage_at(point, chain.usage)
    sd, offset, stretch = chain.usage[LOG_SCALE_SD], point[_OFFSET], math.exp(point[_STRETCH])
    moved, contrasts = chain.usage[LINK] / sd * offset, len(chain.mean) - 1
    misfit = wide(0.0)
    for block in range(chain.level.shape[0]):
        log_scale = stretch * chain.log_scale[block]
        square, centre, precision = level_law(chain.usage, log_scale)
        excess, standard = chain.level[block] - centre + moved, (log_scale - offset) * (1 / sd)
        own = excess * excess * precision - math.log(precision) + standard * standard
        if move == _STRETCH:
            own += chain.squares[block] / square + 2 * contrasts * log_scale
        misfit += own
    count = chain.level.shape[0] * WIDTH
    return _log_prior(model, chain, offset) - 0.5 * total(misfit) - count * point[_SPREAD]


_along = line_sampler(_height)


@kernel
def draw_spreads(
    model: Model, chain: Chain, move: int, adapt: bool, rng: np.random.Generator
) -> None:
    """Make one of the moves. It needs `level` and `squares`, and keeps them up to date."""
    usage, point = chain.usage, la.vector_of(MOVES)
    point[_SHARE] = math.log(usage[LEVEL_VARIANCE] / usage[SHIFT_VARIANCE])
    point[_TOTAL] = math.log(usage[LEVEL_VARIANCE] + usage[SHIFT_VARIANCE])
    point[_LINK], point[_SPREAD] = usage[LINK], math.log(usage[LOG_SCALE_SD])
    start = point[move]
    point[move] = _along(start, chain.steps[move], (model, chain, point, move), rng)
    if adapt:
        chain.steps[move] += 0.05 * (4 * abs(point[move] - start) - chain.steps[move])
    _usage_at(point, usage)
    if move < _STRETCH:
        return
    stretch, growth = math.exp(point[_STRETCH]), math.exp(2 * point[_OFFSET])
    usage[LEVEL_VARIANCE] *= growth
    for block in range(chain.level.shape[0]):
        chain.log_scale[block] = stretch * chain.log_scale[block] - point[_OFFSET]
        chain.squares[block] *= 1 / growth
    for i in range(len(chain.mean)):
        for j in range(len(chain.mean)):
            chain.within[i, j] /= growth
