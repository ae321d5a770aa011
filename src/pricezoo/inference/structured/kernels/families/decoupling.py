"""AR(1) residuals in a layer whose units change along a series, as those of `(1 | week)` do.

Neighbouring rows tie such units together. With Q the residuals' precision and D a diagonal matrix
above it, draw `v ~ N((D - Q) mean, D - Q)`. Given v, the means have a likelihood with the
precision D, so the rows are independent again. D - Q is a sum of one square for each pair of rows.
"""

import math
from typing import NamedTuple

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.lanes import WIDTH
from pricezoo.inference.structured.kernels.racks import Rack


class Pairs(NamedTuple):
    """The table's rows, each with the one before it. In other layers, there are none."""

    spot: Ints
    before: Ints
    """Each is a rack's row times `WIDTH`, plus a lane."""
    cell: Ints
    residual: Rack
    """Working memory, by the rack's rows."""


@kernel
def _residuals(pairs: Pairs, pair: int) -> tuple[float, float]:
    own, before, residual = pairs.spot[pair], pairs.before[pair], pairs.residual
    return residual[own // WIDTH, own % WIDTH], residual[before // WIDTH, before % WIDTH]


@kernel
def decouple(
    pairs: Pairs,
    by_cell: tuple[Floats, Floats],
    shift: Rack,
    precision: Rack,
    rng: np.random.Generator,
) -> None:
    """Set how far each independent outcome lies from its mean, and its precision.

    `by_cell` has the share of a residual that carries over, and the precision of the rest.
    """
    la.clear(shift)
    la.clear(precision)
    for pair in range(len(pairs.spot)):
        carried, weight = by_cell[0][pairs.cell[pair]], by_cell[1][pairs.cell[pair]]
        own, before = _residuals(pairs, pair)
        size, pull = abs(carried), weight * (own - carried * before)
        noise = math.sqrt(weight * size) * rng.standard_normal()
        row, lane = divmod(pairs.spot[pair], WIDTH)
        shift[row, lane] += pull + noise
        precision[row, lane] += weight * (1 + size)
        row, lane = divmod(pairs.before[pair], WIDTH)
        shift[row, lane] += math.copysign(1.0, carried) * noise - carried * pull
        precision[row, lane] += weight * size * (1 + size)
    for row in range(shift.shape[0]):
        shift[row] /= max(precision[row], 1e-300)


@kernel
def add_products(pairs: Pairs, products: Floats) -> None:
    """Sum the residuals' products as `normal.residual_products` does."""
    for pair in range(len(pairs.spot)):
        (own, before), cell = _residuals(pairs, pair), pairs.cell[pair]
        products[cell, 0] += own * own
        products[cell, 1] += own * before
        products[cell, 2] += before * before
