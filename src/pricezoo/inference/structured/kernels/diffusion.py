"""The sweep of the Bass model: slice steps on the logarithms of its few parameters."""

import math
from typing import NamedTuple

import numpy as np

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.coef_priors import Shaped, log_prior
from pricezoo.inference.structured.kernels.compiling import entry, kernel
from pricezoo.inference.structured.kernels.families.count import LARGEST_ALPHA
from pricezoo.inference.structured.kernels.lanes import total, wide
from pricezoo.inference.structured.kernels.racks import Rack
from pricezoo.inference.structured.kernels.signals import DRAWS_DONE, STOP
from pricezoo.inference.structured.kernels.slicing import line_sampler

SPEED, RATIO, SIZE = range(3)
"""A product's own parameters. Its size is its sales to date, or its market."""
COMMON = "speed", "ratio", "dispersion", "speed_sd", "ratio_sd"
"""With one product there are no sds, and the first two are its own."""
DISPERSION, _FIRST_SD = 2, 3
_LARGEST_LOG = 60.0


class Model(NamedTuple):
    """The rows, with each product's on lines of its own, and the priors."""

    first_line: Ints
    age: Rack
    y: Rack
    weight: Rack
    outcome: Floats
    counted: bool
    least_sales: float
    ages: Floats
    by_sales: Flags
    """For each product: its last period, and whether its size is its sales to date."""
    priors: Shaped
    """On the common parameters, and then on each product's size."""


class Chain(NamedTuple):
    """One chain's logarithms: the common ones, and by product."""

    common: Floats
    own: Floats


@entry
def run(
    model: Model,
    chain: Chain,
    directions: Floats,
    out: tuple[Floats, Floats],
    sweeps: int,
    signals: Ints,
    rng: np.random.Generator,
) -> None:
    """Write draws of `common` and `own`. Each product has `directions` about one sd long."""
    for draw in range(len(out[0])):
        for _ in range(sweeps):
            if signals[STOP]:
                return
            _sweep(model, chain, directions, rng)
        la.copy(chain.common, out[0][draw])
        la.assign(chain.own, out[1][draw])
        signals[DRAWS_DONE] += 1


@kernel
def _sweep(model: Model, chain: Chain, directions: Floats, rng: np.random.Generator) -> None:
    for product in range(len(chain.own)):
        for k in range(3):
            along = directions[product, k]
            step = _draw_step(0.0, 3.0, (model, chain, product, along), rng)
            for i in range(3):
                chain.own[product, i] += step * along[i]
    for k in range(len(chain.common)):
        if k < DISPERSION and len(chain.own) == 1:
            chain.common[k] = chain.own[0, k]
        else:
            width = 3 / math.sqrt(len(model.outcome) if k == DISPERSION else len(chain.own))
            chain.common[k] = _draw_common(chain.common[k], width, (model, chain, k), rng)


@kernel
def _prior(model: Model, k: int, logged: float) -> float:
    if abs(logged) > _LARGEST_LOG:
        return -np.inf
    return log_prior(model.priors, k, math.exp(logged)) + logged


@kernel
def _around(common: Floats, k: int, logged: float) -> float:
    """Return the log density of a product's log speed or log ratio, around the typical one."""
    z = (logged - common[k]) * math.exp(-common[_FIRST_SD + k])
    return -z * z / 2 - common[_FIRST_SD + k]


@kernel
def _likelihood(model: Model, product: int, own: tuple[float, float, float], alpha: float) -> float:
    """Return a product's log likelihood, up to a term in alpha alone."""
    speed, ratio, size = math.exp(own[SPEED]), math.exp(own[RATIO]), math.exp(own[SIZE])
    if model.by_sales[product]:
        gone = -speed * model.ages[product]
        size *= (1 + ratio * math.exp(gone)) / -math.expm1(gone)
    scale, kept, summed = size * (1 + ratio) * -math.expm1(-speed), math.exp(-speed), wide(0.0)
    for line in range(model.first_line[product], model.first_line[product + 1]):
        y, early = model.y[line], math.exp(-speed * (model.age[line] - 1.0))
        mean = scale * early / ((1.0 + ratio * early) * (1.0 + ratio * kept * early))
        mean += model.least_sales
        if model.counted:
            value = y * math.log(mean) - (y + alpha) * math.log(1.0 + mean / alpha)
        else:
            value = -alpha * (math.log(mean) + y / mean)
        summed += model.weight[line] * value
    return total(summed)


@kernel
def product_density(step: float, context: tuple[Model, Chain, int, Floats]) -> float:
    """Return the log density after one product's parameters have stepped along a direction."""
    model, chain, product, along = context
    start, common = chain.own[product], chain.common
    own = start[0] + step * along[0], start[1] + step * along[1], start[2] + step * along[2]
    value = _prior(model, len(common) + product, own[SIZE])
    for k in range(SIZE):
        value += _prior(model, k, own[k]) if len(chain.own) == 1 else _around(common, k, own[k])
    return value + _likelihood(model, product, own, math.exp(-2 * common[DISPERSION]))


@kernel
def common_density(logged: float, context: tuple[Model, Chain, int]) -> float:
    """Set one common parameter, and return its log density."""
    model, chain, k = context
    chain.common[k], value, own = logged, _prior(model, k, logged), chain.own
    if k != DISPERSION:
        for product in range(len(own)):
            value += _around(chain.common, k % _FIRST_SD, own[product, k % _FIRST_SD])
        return value
    alpha = math.exp(-2 * logged)
    if alpha > LARGEST_ALPHA:
        return -np.inf
    for product in range(len(own)):
        at = own[product, SPEED], own[product, RATIO], own[product, SIZE]
        value += _likelihood(model, product, at, alpha)
    for y in model.outcome:
        value += (
            math.lgamma(y + alpha) + 2 * y * logged
            if model.counted
            else alpha * math.log(alpha * y)
        )
    return value - len(model.outcome) * math.lgamma(alpha)


_draw_step, _draw_common = line_sampler(product_density), line_sampler(common_density)
