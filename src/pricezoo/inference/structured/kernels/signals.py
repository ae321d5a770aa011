"""How Python and a running chain talk: Python sets `STOP`, and reads `DRAWS_DONE`."""

import numpy as np

from pricezoo.arrays import Ints

STOP, DRAWS_DONE = range(2)


def new_signals() -> Ints:
    """Return one chain's signals. They fill a cache line, which then no other chain writes to."""
    return np.zeros(16, np.int64)
