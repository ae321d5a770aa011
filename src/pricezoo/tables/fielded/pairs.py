"""Paired comparisons, given as differences."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricezoo.errors import InputError
from pricezoo.tables import columns
from pricezoo.tables.tasks import zero_or_one


def paired_to_long(
    pairs: pd.DataFrame, *, choice: str, differences: Sequence[str], task: str = "task"
) -> pd.DataFrame:
    """Turn paired comparisons, one row a pair, into the long table that `Choice` takes.

    Parameters
    ----------
    pairs
        One row per comparison.
    choice
        The column that is 1 where the first of the pair was chosen, and 0 where the second was.
    differences
        The attribute columns, each holding the first alternative's value less the second's.
    task
        A name for the new column that numbers the comparisons.
    """
    columns.require_table(pairs, [choice, *differences])
    if task in pairs.columns:
        raise InputError(f"The table already has a column {task!r}. Give another name in task=.")
    first = pairs.assign(
        **{task: np.arange(1, len(pairs) + 1), choice: zero_or_one(pairs, choice).astype(int)}
    )
    second = first.assign(**dict.fromkeys(differences, 0), **{choice: 1 - first[choice]})
    return pd.concat([first, second]).sort_values(task, kind="stable", ignore_index=True)
