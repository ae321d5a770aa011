"""Fill racks with random numbers."""

import math

import numpy as np

from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.lanes import WIDTH, Lanes
from pricezoo.inference.structured.kernels.racks import Rack

_GRAIN = 2.0**23


@kernel
def fill_normal(rack: Rack, occupied: Lanes, rng: np.random.Generator) -> None:
    """Draw standard normals for the occupied seats."""
    for k in range(rack.shape[0]):
        for lane in range(WIDTH):
            rack[k, lane] = rng.standard_normal()
        rack[k] *= occupied


@kernel
def fill_pairs(pairs: Rack, count: int, rng: np.random.Generator) -> None:
    """Set each of `count` pairs to a unit exponential and a uniform, from one random number."""
    for pair in range(count):
        for lane in range(WIDTH):
            digits = rng.random() * _GRAIN
            leading = math.floor(digits)
            pairs[pair, 0, lane], pairs[pair, 1, lane] = (leading + 0.5) / _GRAIN, digits - leading
    for pair in range(count):
        pairs[pair, 0] = -math.log(pairs[pair, 0])
