"""Short names for the array types in signatures."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating]
type Ints = NDArray[np.integer]
type Flags = NDArray[np.bool_]


def logistic(x: Floats) -> Floats:
    """Do as SciPy's `expit` does, several times faster, since NumPy's `exp` is vectorised."""
    odds = np.negative(x)
    with np.errstate(over="ignore"):
        np.exp(odds, out=odds)
    odds += 1
    return np.reciprocal(odds, out=odds)


def spaced(count: int, most: int) -> Ints:
    """Return at most `most` evenly spaced places among `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
