"""Add a table of facts about stores or respondents to the rows that they describe."""

import numpy as np
import pandas as pd

from pricezoo.errors import InputError, listing, suggestion
from pricezoo.tables import columns


def join(table: pd.DataFrame, facts: pd.DataFrame, on: str | None = None) -> pd.DataFrame:
    """Give each row the facts of its key. Every row is kept, with its index and in its order.

    `facts` has one row for each key; `on` is the key's column, by default the only one that the
    tables share. Keys match as labels do: 7 is "7", and "007" is another.
    """
    table, facts = columns.require_table(table), columns.require_table(facts)
    key = on or shared_key(table, facts)
    if key not in facts:
        raise InputError(f"The second table has no column {key!r}. {suggestion(key, facts)}")
    if twice := [name for name in facts if name in table and name != key]:
        raise InputError(f"Both tables have {listing(map(repr, twice))}. Rename or remove one.")
    known = columns.membership(facts, key, ())
    if (repeated := np.bincount(known.index)[known.index] > 1).any():
        raise InputError(
            f"The second table has more than one row for {key} "
            f"{listing(facts.loc[repeated, key].unique())}: {columns.rows(facts, repeated)}."
        )
    found = columns.membership(table, key, known.new)
    if found.new:
        raise InputError(
            f"The second table has no row for {key} {listing(map(repr, found.new))}, in "
            f"{columns.rows(table, found.index >= len(facts))} of the first. "
            + suggestion(found.new[0], known.new)
        )
    return pd.concat(
        [table, facts.drop(columns=key).iloc[found.index].set_axis(table.index)], axis=1
    )


def shared_key(table: pd.DataFrame, facts: pd.DataFrame) -> str:
    """Return the one column that two tables share."""
    shared = [str(name) for name in facts if name in table]
    if len(shared) != 1:
        named = listing(map(repr, shared)) or "no column"
        raise InputError(f"The two tables share {named}. Name their key, with on= or --on.")
    return shared[0]
