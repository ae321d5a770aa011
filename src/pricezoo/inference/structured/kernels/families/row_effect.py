"""The lognormal row effect of a count, in a form that leaves the coefficients free to move.

A count y says about as much of its row's log mean as a normal observation of log y with precision
y. Each effect is kept as a standardised `residual` around the posterior that this would give. The
change of variables is exact. With the residuals held fixed, the likelihood of everything else is
close to the one with the effects integrated out, for zeros and for huge counts alike.
"""

import math
from typing import NamedTuple

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels.compiling import inlined, kernel
from pricezoo.inference.structured.kernels.lanes import WIDTH, Lanes, total, where, wide
from pricezoo.inference.structured.kernels.racks import Rack, scratch
from pricezoo.inference.structured.kernels.randoms import fill_pairs

_STEPS, _REACH = 2, 6.0
LARGEST_ETA = 300.0


class RowEffect(NamedTuple):
    """One layer's copy of the effects. An effect, in its own sds, is `base - pull * eta`."""

    spot: Ints
    """For each row of the table, its rack row times `WIDTH`, plus its lane."""
    log_y: Rack
    residual: Rack
    base: Rack
    pull: Rack


@inlined
def poisson_terms(y: Lanes, eta: Lanes) -> tuple[Lanes, Lanes]:
    """Return a Poisson's log likelihood and its mean."""
    # Lanes clamp `exp`. Past that, `y * eta` must not keep rising and reward a diverged leap.
    mean = math.exp(eta)
    return y * min(eta, LARGEST_ETA) - mean, mean


@inlined
def _narrowing(y: Lanes, sd: float) -> Lanes:
    return 1.0 / math.sqrt(1.0 + y * (sd * sd))


@kernel
def load(own: RowEffect, y: Rack, nuisance: Floats) -> None:
    """Take the sd, and after it the residuals in the table's order, from `nuisance`."""
    for place in range(len(own.spot)):
        own.residual[own.spot[place] // WIDTH, own.spot[place] % WIDTH] = nuisance[1 + place]
    for row in range(own.base.shape[0]):
        narrowing = _narrowing(y[row], nuisance[0])
        own.pull[row] = nuisance[0] * y[row] * narrowing * narrowing
        own.base[row] = own.pull[row] * own.log_y[row] + narrowing * own.residual[row]


@kernel
def draw_residuals(
    own: RowEffect, y: Rack, eta: Rack, nuisance: Floats, rng: np.random.Generator
) -> None:
    """Take random-walk steps, and put the residuals back in `nuisance`."""
    sd, pairs = nuisance[0], scratch(y, (_STEPS, 2))
    for row in range(y.shape[0]):
        fill_pairs(pairs, _STEPS, rng)
        narrowing, effect = _narrowing(y[row], sd), own.base[row] - own.pull[row] * eta[row]
        start, height = (
            effect,
            poisson_terms(y[row], eta[row] + sd * effect)[0] - 0.5 * effect * effect,
        )
        for step in range(_STEPS):
            new = effect + _REACH * narrowing * (pairs[step, 1] - 0.5)
            new_height = poisson_terms(y[row], eta[row] + sd * new)[0] - 0.5 * new * new
            taken = new_height + pairs[step, 0] > height
            effect, height = where(taken, new, effect), where(taken, new_height, height)
        own.residual[row] += (effect - start) / narrowing
    for place in range(len(own.spot)):
        nuisance[1 + place] = own.residual[own.spot[place] // WIDTH, own.spot[place] % WIDTH]


@kernel
def sd_likelihood(own: RowEffect, y: Rack, weight: Rack, eta: Rack, sd: float) -> float:
    """Return the log density of the counts and the residuals."""
    summed = wide(0.0)
    for row in range(y.shape[0]):
        narrowing = _narrowing(y[row], sd)
        effect = sd * y[row] * narrowing * (own.log_y[row] - eta[row]) + own.residual[row]
        effect *= narrowing
        value = poisson_terms(y[row], eta[row] + sd * effect)[0]
        summed += weight[row] * (value - 0.5 * effect * effect + math.log(narrowing))
    return total(summed)
