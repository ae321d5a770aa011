"""The columns that report the outcome of any search for a price."""

from itertools import compress

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.decisions.searching import Found
from pricezoo.inference.intervals import estimates


def price_table(found: Found, index: pd.Index, prob: float) -> pd.DataFrame:
    """Return the columns `price`, `lower`, `upper` and `at_bound`."""
    table = estimates(found.by_draw, index, prob).rename(columns={"mean": "price"})
    return table.assign(price=found.price, at_bound=found.at_low | found.at_high)


def notes(found: Found, index: pd.Index, objective: str, value: Floats, units: Floats) -> pd.Series:
    """Say what a reader must know about each price, given the units there and at both bounds."""
    single, rising = found.at_low & found.at_high, (units[2] > units[1]).mean(axis=1)
    remarks = {
        "There was only one price to search; give bounds=.": single,
        f"Not a peak: {objective} is highest at the top of the range.": found.at_high & ~single,
        f"Not a peak: {objective} is highest at the bottom of the range.": found.at_low & ~single,
        "Demand probably rises with price here, so distrust the model.": rising > 0.5,
        "Expected units are negative here, so model their logarithm.": units[0].mean(axis=1) < 0,
        "No price in the range is profitable.": value.mean(axis=1) <= 0,
    }
    applying = np.column_stack([*remarks.values()])
    return pd.Series([" ".join(compress(remarks, row)) for row in applying], index, name="note")
