"""The scale-usage model and one chain's position, in the terms that its steps work in.

A respondent's latent ratings, less the item means, split into their *level*, which is the weighted
mean that says most about the shift, and the *contrasts* around it. Contrasts do not depend on the
shift at all, and the level is normal once the shift is integrated out, so no step needs the shift.
Log scales are centred on 0 here, and the item covariance is larger by the matching factor.
"""

import math
from typing import NamedTuple

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels.compiling import inlined
from pricezoo.inference.structured.kernels.lanes import Lanes
from pricezoo.inference.structured.kernels.racks import Rack, zero

LEVEL_VARIANCE, SHIFT_VARIANCE, LINK, LOG_SCALE_SD = range(4)
"""The entries of `Chain.usage`. A shift is LINK times the standardised log scale, plus a normal
with SHIFT_VARIANCE. LEVEL_VARIANCE is what the items themselves add to a level, at scale 1."""
OPEN = 1e6
"""Bounds an end of the scale, and a missing answer."""


class Model(NamedTuple):
    """The answers and the priors. Spare lanes hold respondents who answered nothing."""

    places: Rack
    """By block and item. No answer is one past the top point."""
    counts: Floats
    """How many answers each point has."""
    even: Floats
    line: Floats
    bow: Floats
    mean_prior: Floats
    """By item: the mean and the precision."""
    degrees: float
    """Of the inverse Wishart on the contrasts' covariance."""
    whole: bool
    """Whether that covers the level too, and has a fixed scale; the next priors are then unused."""
    weight_precision: float
    """Of the normal prior on each item's weight in the level."""
    sd_weights: Floats
    """For the sds of shift, log scale, level and a typical contrast; see `scales.py`."""
    corr_power: float
    """The power of one less their squared correlation."""
    usage_scatter: Floats
    """The diagonal of their inverse Wishart's scale, or zeros."""
    curvature_range: Floats
    gap_shape: float
    """The Dirichlet's concentration for free cutpoints; otherwise 0."""


class Chain(NamedTuple):
    """One chain's position."""

    latent: Rack
    lower: Rack
    upper: Rack
    log_scale: Rack
    level: Rack
    squares: Rack
    """The contrasts' quadratic form in `within`."""
    mean: Floats
    weights: Floats
    """They sum to 1, and give the level."""
    within: Floats
    """The contrasts' precision, as a singular matrix over the items, in single precision."""
    scatter: Floats
    """One number: the scale of the inverse Wishart on the contrasts."""
    usage: Floats
    shape: Floats
    """The cutpoints' curvature, or the logs of their gaps, or nothing."""
    cutpoints: Floats
    steps: Floats
    """The width of each move of `usage`, and then the step of the cutpoints."""
    spare: Rack
    other_spare: Rack


@inlined
def split(chain: Chain, latent: Rack, contrasts: Rack) -> Lanes:
    """Return one block's levels, and set its contrasts."""
    level = zero(latent)
    for item in range(latent.shape[0]):
        level += chain.weights[item] * (latent[item] - chain.mean[item])
    for item in range(latent.shape[0]):
        contrasts[item] = latent[item] - chain.mean[item] - level
    return level


@inlined
def squares_of(chain: Chain, contrasts: Rack) -> Lanes:
    """Return the contrasts' quadratic form."""
    result = zero(contrasts)
    for item in range(contrasts.shape[0]):
        row = 0.5 * chain.within[item, item] * contrasts[item]
        for other in range(item):
            row += chain.within[item, other] * contrasts[other]
        result += row * contrasts[item]
    return 2.0 * result


@inlined
def level_law(usage: Floats, log_scale: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the squared scale, and the mean and the precision of the level."""
    square = math.exp(2.0 * log_scale)
    variance = usage[LEVEL_VARIANCE] * square + usage[SHIFT_VARIANCE]
    return square, usage[LINK] / usage[LOG_SCALE_SD] * log_scale, 1.0 / variance
