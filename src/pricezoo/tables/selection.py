"""The record of how a table was pruned. It lives in columns, so any file format keeps it."""

import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.tables import columns

NOTE, CAUTION = "pruned_by", "pruned_caution"
"""What was done, and any bias that remains, in words."""
BELOW, WEIGHT, OFFSET = "pruned_below", "pruned_weight", "pruned_offset"
"""The corrections: a truncation point, row weights, and a known part of each utility."""
OUTCOME = "pruned_outcome"
"""The quantity that the truncation point applies to."""


def note(table: pd.DataFrame) -> str:
    """Say how the table was pruned; empty if it was not."""
    return _words(table, NOTE)


def caution(table: pd.DataFrame) -> str:
    """Say how pruning may bias a fit; empty if it does not."""
    return _words(table, CAUTION)


def threshold(table: pd.DataFrame, quantity: str) -> float | None:
    """Return the quantity below which rows were dropped, if the fit is to allow for that."""
    if BELOW not in table:
        return None
    if (ranked := _words(table, OUTCOME)) not in ("", quantity):
        raise InputError(
            f"The table was pruned by {ranked!r}, so its correction does not fit a model of "
            f"{quantity!r}. Prune the whole table with this spec, or with correction='none'."
        )
    if table[BELOW].nunique(dropna=False) > 1:
        raise InputError(
            f"{BELOW!r} differs between rows, as it does when pruned tables are stacked, and a "
            "fit takes one floor. Stack the whole tables first, and then prune."
        )
    return float(columns.numbers(table, BELOW)[0])


def offset(table: pd.DataFrame) -> Floats | None:
    """Return the correction for sampled alternatives, if there is one."""
    return columns.numbers(table, OFFSET) if OFFSET in table else None


def recorded(table: pd.DataFrame, done: str, risk: str = "") -> pd.DataFrame:
    """Add to a table's record."""
    words = {NOTE: f"{note(table)} {done}", CAUTION: f"{caution(table)} {risk}"}
    return table.assign(**{name: own.strip() for name, own in words.items() if own.strip()})


def _words(table: pd.DataFrame, name: str) -> str:
    return " ".join(map(str, table[name].dropna().unique())) if name in table else ""
