"""Slice sampling of one number, by Neal's stepping out."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pricezoo.inference.structured.kernels.compiling import kernel

_MOST_STEPS = 50


def line_sampler(height: Callable[[float, Any], float]) -> Callable[..., float]:
    """Make a kernel that updates a real number, from a kernel for its log density."""

    @kernel
    def update(start: float, width: float, context: Any, rng: np.random.Generator) -> float:
        level = height(start, context) - rng.standard_exponential()
        low = start - width * rng.random()
        high = low + width
        steps_down = int(_MOST_STEPS * rng.random())
        for _ in range(steps_down):
            if not height(low, context) > level:
                break
            low -= width
        for _ in range(_MOST_STEPS - 1 - steps_down):
            if not height(high, context) > level:
                break
            high += width
        while high - low > 1e-12:
            proposal = low + (high - low) * rng.random()
            if height(proposal, context) > level:
                return proposal
            if proposal < start:
                low = proposal
            else:
                high = proposal
        return start

    return update


def slice_sampler(log_density: Callable[[float, Any], float]) -> Callable[..., float]:
    """Make a kernel that updates a positive number, along its logarithm."""

    @kernel
    def height(log_s: float, context: Any) -> float:
        return log_density(math.exp(log_s), context) + log_s

    along_logarithm = line_sampler(height)

    @kernel
    def update(s: float, width: float, context: Any, rng: np.random.Generator) -> float:
        return math.exp(along_logarithm(math.log(s), width, context, rng))

    return update
