"""Each unit's segment, kept in a rack as a whole number. An empty seat holds -1."""

import math

import numpy as np

from pricezoo.inference.structured.kernels.compiling import inlined, kernel
from pricezoo.inference.structured.kernels.lanes import WIDTH, Lanes, where, wide
from pricezoo.inference.structured.kernels.racks import Rack, scratch

IMPOSSIBLE = -1e30
"""A log chance that is never picked."""


@inlined
def is_in(label: Lanes, k: int) -> Lanes:
    """Return 1 for the units in segment k, and 0 for the others."""
    return where((label - k) * (label - k) > 0.5, 0.0, 1.0)


@kernel
def normalise(heights: Rack) -> Lanes:
    """Turn log weights, by segment, into chances. Return the log of the weights' sum."""
    best, summed = heights[0], wide(0.0)
    for k in range(1, heights.shape[0]):
        best = max(best, heights[k])
    for k in range(heights.shape[0]):
        heights[k] = math.exp(heights[k] - best)
        summed += heights[k]
    scale = 1.0 / summed
    for k in range(heights.shape[0]):
        heights[k] *= scale
    return best + math.log(summed)


@kernel
def pick(chances: Rack, rng: np.random.Generator) -> Lanes:
    """Draw a segment for each lane."""
    left, label = scratch(chances, 1), wide(0.0)
    for lane in range(WIDTH):
        left[0, lane] = rng.random()
    for k in range(chances.shape[0] - 1):
        left[0] -= chances[k]
        label += where(left[0] > 0.0, 1.0, 0.0)
    return label
