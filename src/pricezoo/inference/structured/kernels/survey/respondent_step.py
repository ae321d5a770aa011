"""Update each respondent's latent ratings and scale."""

import math

import numpy as np

from pricezoo.inference.structured.kernels.compiling import inlined, kernel
from pricezoo.inference.structured.kernels.lanes import Lanes, where
from pricezoo.inference.structured.kernels.racks import Rack, scratch, zero
from pricezoo.inference.structured.kernels.randoms import fill_pairs
from pricezoo.inference.structured.kernels.survey.state import (
    LOG_SCALE_SD,
    OPEN,
    Chain,
    level_law,
    split,
    squares_of,
)

_BLOCKS_AT_ONCE = 8
_SCALE_STEPS, _STRETCH_STEPS = 2, 2
_PAIRS = _SCALE_STEPS + _STRETCH_STEPS + 2
_TINY = 1e-7


@inlined
def slide(excess: Lanes, variance: Lanes, down: Lanes, up: Lanes, pair: Rack) -> Lanes:
    """Return a step, from `down` to `up`, of a normal that stands `excess` above its mean.

    The step is uniform on a slice of the density. That needs no special functions, and is as
    accurate far out in a tail as anywhere.
    """
    radius = math.sqrt(excess * excess + 2.0 * variance * pair[0])
    low, high = max(down, -excess - radius), min(up, radius - excess)
    return low + (high - low) * pair[1]


@kernel
def draw_latent(chain: Chain, rng: np.random.Generator) -> None:
    """Update each latent rating given the others. Several blocks overlap, to hide latency."""
    blocks, items = chain.latent.shape[0], chain.latent.shape[1]
    contrasts = scratch(chain.latent, (_BLOCKS_AT_ONCE, items))
    known = scratch(chain.latent, (_BLOCKS_AT_ONCE, 3))
    pairs = scratch(chain.latent, (_BLOCKS_AT_ONCE, 2))
    for first in range(0, blocks, _BLOCKS_AT_ONCE):
        count = min(_BLOCKS_AT_ONCE, blocks - first)
        for b in range(count):
            square, centre, precision = level_law(chain.usage, chain.log_scale[first + b])
            known[b, 0], known[b, 1] = 1.0 / square, precision
            known[b, 2] = split(chain, chain.latent[first + b], contrasts[b]) - centre
        for item in range(items):
            fill_pairs(pairs, count, rng)
            weight, own = chain.weights[item], chain.within[item, item]
            for b in range(count):
                pull = zero(contrasts)
                for other in range(items):
                    pull += chain.within[item, other] * contrasts[b, other]
                pull = pull * known[b, 0] + weight * known[b, 1] * known[b, 2]
                variance = 1.0 / (own * known[b, 0] + weight * weight * known[b, 1])
                now = chain.latent[first + b, item]
                down, up = chain.lower[first + b, item] - now, chain.upper[first + b, item] - now
                step = slide(pull * variance, variance, down, up, pairs[b])
                chain.latent[first + b, item] = now + step
                contrasts[b, item] += step
                known[b, 2] += weight * step


@inlined
def _prior_and_level(chain: Chain, log_scale: Lanes, level: Lanes) -> tuple[Lanes, Lanes]:
    """Return the log density of a log scale and a level, and the squared scale."""
    square, centre, precision = level_law(chain.usage, log_scale)
    standard = log_scale * (1 / chain.usage[LOG_SCALE_SD])
    misfit = standard * standard + (level - centre) * (level - centre) * precision
    return 0.5 * (math.log(precision) - misfit), square


@kernel
def draw_usage(chain: Chain, rng: np.random.Generator) -> None:
    """Update each scale; then stretch and move a respondent's ratings together, within bounds.

    The joint moves carry respondents who give the top mark throughout, or nearly. This leaves
    `level` and `squares` up to date.
    """
    items = chain.latent.shape[1]
    contrasts, pairs = scratch(chain.latent, items), scratch(chain.latent, (_PAIRS, 2))
    for block in range(chain.latent.shape[0]):
        fill_pairs(pairs, _PAIRS, rng)
        chain.level[block] = split(chain, chain.latent[block], contrasts)
        chain.squares[block] = squares_of(chain, contrasts)
        _rescale(chain, block, pairs)
        _stretch(chain, block, contrasts, pairs)
        _shift(chain, block, pairs[_PAIRS - 1])


@inlined
def _rescale(chain: Chain, block: int, pairs: Rack) -> None:
    """Make random-walk steps on the log scale alone."""
    free, log_scale, level = chain.latent.shape[1] - 1, chain.log_scale[block], chain.level[block]
    width = 7 / math.sqrt(2 * free + chain.usage[LOG_SCALE_SD] ** -2)
    height, square = _prior_and_level(chain, log_scale, level)
    height -= 0.5 * chain.squares[block] / square + free * log_scale
    for step in range(_SCALE_STEPS):
        proposal = log_scale + width * (pairs[step, 1] - 0.5)
        new_height, square = _prior_and_level(chain, proposal, level)
        new_height -= 0.5 * chain.squares[block] / square + free * proposal
        taken = new_height + pairs[step, 0] > height
        log_scale, height = where(taken, proposal, log_scale), where(taken, new_height, height)
    chain.log_scale[block] = log_scale


@inlined
def _stretch(chain: Chain, block: int, contrasts: Rack, pairs: Rack) -> None:
    """Stretch the scale and the contrasts alike, around a rating that is bounded on both sides."""
    latent, lower, upper = chain.latent[block], chain.lower[block], chain.upper[block]
    log_scale, level, pivot = chain.log_scale[block], chain.level[block], zero(latent)
    for item in range(latent.shape[0]):
        pivot = where(upper[item] - lower[item] > OPEN / 2, pivot, contrasts[item])
    least, most = zero(latent) - 1.0, zero(latent) + OPEN
    for item in range(latent.shape[0]):
        contrasts[item] -= pivot
        rate = 1.0 / contrasts[item]  # Infinite at the pivot, so neither room may be 0.
        down = min(lower[item] - latent[item], -_TINY) * rate
        up = max(upper[item] - latent[item], _TINY) * rate
        least, most = max(least, min(down, up)), min(most, max(down, up))
    # Proposals are uniform in what the bounds allow, near a point drawn around the present one.
    reach = 4 * chain.usage[LOG_SCALE_SD]
    first = -reach * pairs[_SCALE_STEPS, 1]
    low = max(first, math.log(max(1.0 + least, _TINY)))
    high = min(first + reach, math.log(1.0 + most))
    height, jump = _prior_and_level(chain, log_scale, level)[0], zero(latent)
    for step in range(_SCALE_STEPS + 1, _PAIRS - 1):
        proposal = low + (high - low) * pairs[step, 1]
        moved = level - (math.exp(proposal) - 1.0) * pivot
        new_height = _prior_and_level(chain, log_scale + proposal, moved)[0]
        taken = new_height + pairs[step, 0] > height
        jump, height = where(taken, proposal, jump), where(taken, new_height, height)
    growth = math.exp(jump) - 1.0
    for item in range(latent.shape[0]):
        latent[item] += growth * contrasts[item]
    chain.log_scale[block], chain.level[block] = log_scale + jump, level - growth * pivot
    chain.squares[block] *= (1.0 + growth) * (1.0 + growth)


@inlined
def _shift(chain: Chain, block: int, pair: Rack) -> None:
    """Move all the ratings by one amount."""
    latent = chain.latent[block]
    down, up = zero(latent) - OPEN, zero(latent) + OPEN
    for item in range(latent.shape[0]):
        down = max(down, chain.lower[block, item] - latent[item])
        up = min(up, chain.upper[block, item] - latent[item])
    _, centre, precision = level_law(chain.usage, chain.log_scale[block])
    step = slide(chain.level[block] - centre, 1.0 / precision, down, up, pair)
    for item in range(latent.shape[0]):
        latent[item] += step
    chain.level[block] += step
