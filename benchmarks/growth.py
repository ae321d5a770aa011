"""What the benchmarks of growth share: the larger size, what counts as linear, and a table."""

import pandas as pd

from pricezoo import examples

TIMES, MOST_GROWTH = 10, 15
"""Ten times the input may cost this many times as much, since it also falls out of the caches."""


def launches(products: int) -> pd.DataFrame:
    """Return the sales of any multiple of four new products."""
    batches = (examples.launches(seed=seed) for seed in range(products // 4))
    return pd.concat(
        (own.assign(product=own["product"] + f" {k}") for k, own in enumerate(batches)),
        ignore_index=True,
    )
