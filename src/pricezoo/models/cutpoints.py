"""Cutpoints from their shape. These work on NumPy arrays and PyTensor variables alike."""

from typing import Any

import numpy as np

from pricezoo.arrays import Floats


def standardised(shape: Any, even: Floats) -> Any:
    """Give rising numbers the sum and the sum of squares of the even cutpoints."""
    return even.mean() + (shape - shape.mean()) * (even.std() / shape.std())


def quadratic(curvature: Any, even: Floats) -> Any:
    """Return `a + b k + curvature k²` in steps of the scale, with those same two sums."""
    line, bow = line_and_bow(len(even))
    slope = (1 - curvature**2 * (bow @ bow / (line @ line))) ** 0.5
    return even.mean() + (even[1] - even[0]) * (slope * line + curvature * bow)


def line_and_bow(count: int) -> tuple[Floats, Floats]:
    """Return k and k², made orthogonal to a constant and to each other."""
    line = np.arange(count) - (count - 1) / 2
    return line, line**2 - np.mean(line**2)
