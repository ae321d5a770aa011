"""The loop that a scale-usage chain runs, and the recording of its draws."""

import math
from typing import NamedTuple

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import entry, kernel
from pricezoo.inference.structured.kernels.lanes import WIDTH
from pricezoo.inference.structured.kernels.racks import scratch
from pricezoo.inference.structured.kernels.signals import DRAWS_DONE, STOP
from pricezoo.inference.structured.kernels.survey.cutpoint_step import draw_cutpoints, set_bounds
from pricezoo.inference.structured.kernels.survey.item_step import carry_item, draw_items
from pricezoo.inference.structured.kernels.survey.respondent_step import draw_latent, draw_usage
from pricezoo.inference.structured.kernels.survey.state import (
    LEVEL_VARIANCE,
    LOG_SCALE_SD,
    SHIFT_VARIANCE,
    Chain,
    Model,
    level_law,
    split,
)
from pricezoo.inference.structured.kernels.survey.usage_step import MOVES, draw_spreads

_GAPS_PER_STEP = 4


class Record(NamedTuple):
    """Draws of the like-named parts of `Chain`, and then of each respondent's variables."""

    mean: Floats
    weights: Floats
    within: Floats
    usage: Floats
    shape: Floats
    cutpoints: Floats
    shift: Floats
    scale: Floats
    score: Floats


@entry
def run(
    model: Model,
    chain: Chain,
    record: Record,
    plan: tuple[int, int, bool],
    signals: Ints,
    rng: np.random.Generator,
) -> None:
    """Fill the record. The plan has the sweeps to a draw, the stride, and whether to adapt."""
    sweeps, stride, adapt = plan
    set_bounds(model, chain)
    for draw in range(len(record.mean)):
        for _ in range(sweeps):
            if signals[STOP]:
                return
            _sweep(model, chain, adapt, rng)
        la.copy(chain.mean, record.mean[draw])
        la.copy(chain.weights, record.weights[draw])
        la.assign(chain.within, record.within[draw])
        la.copy(chain.usage, record.usage[draw])
        la.copy(chain.shape, record.shape[draw])
        la.copy(chain.cutpoints, record.cutpoints[draw])
        if stride and draw % stride == 0:
            _record_respondents(chain, record, draw // stride, rng)
        signals[DRAWS_DONE] += 1


@kernel
def _sweep(model: Model, chain: Chain, adapt: bool, rng: np.random.Generator) -> None:
    draw_items(model, chain, rng)
    carry_item(model, chain, int(rng.random() * len(chain.mean)), rng)
    draw_latent(chain, rng)
    draw_usage(chain, rng)
    for _ in range(-(-len(chain.shape) // _GAPS_PER_STEP)):
        draw_cutpoints(model, chain, adapt, rng)
    for move in range(MOVES):
        draw_spreads(model, chain, move, adapt, rng)


@kernel
def _record_respondents(chain: Chain, record: Record, draw: int, rng: np.random.Generator) -> None:
    """Draw each shift given the level, and write it with the scale and the corrected scores."""
    count, items, usage = record.score.shape[1], record.score.shape[2], chain.usage
    contrasts, own = scratch(chain.latent, items), scratch(chain.latent, 3)
    for block in range(chain.latent.shape[0]):
        level = split(chain, chain.latent[block], contrasts)
        square, centre, precision = level_law(usage, chain.log_scale[block])
        for lane in range(WIDTH):
            own[0, lane] = rng.standard_normal()
        share = usage[SHIFT_VARIANCE] * precision
        noise = math.sqrt(share * usage[LEVEL_VARIANCE] * square) * own[0]
        own[0] = centre + share * (level - centre) + noise
        own[1], own[2] = math.exp(chain.log_scale[block] + usage[LOG_SCALE_SD] ** 2), level - own[0]
        for lane in range(min(WIDTH, count - block * WIDTH)):
            who = block * WIDTH + lane
            record.shift[draw, who], record.scale[draw, who] = own[0, lane], own[1, lane]
            for item in range(items):
                departure = (contrasts[item, lane] + own[2, lane]) / own[1, lane]
                record.score[draw, who, item] = chain.mean[item] + departure
