"""The structure of a long choice table: which rows form a task, and which of them was chosen."""

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, counted, listing
from pricezoo.tables import columns
from pricezoo.tables.indexes import combine


def number_tasks(table: pd.DataFrame, respondent: str, task: str) -> Ints:
    """Give each row its task's number. Task ids may restart with each respondent."""
    names = respondent, task
    return combine(
        [columns.membership(table, name, columns.levels_of(table, name)).index for name in names]
    )


def name_tasks(table: pd.DataFrame, respondent: str, task: str, which: Flags) -> str:
    """Count and name the tasks that the marked rows belong to."""
    pairs = table.loc[which, [respondent, task]].drop_duplicates().itertuples(index=False)
    names = [f"{respondent} {person} {task} {own}" for person, own in pairs]
    return f"{counted(len(names), 'task')} ({listing(names)})"


def zero_or_one(table: pd.DataFrame, name: str) -> Floats:
    """Return a column that marks choices."""
    values = columns.numbers(table, name)
    if (bad := (values != 0) & (values != 1)).any():
        raise InputError(
            f"Column {name!r} must be 1 for the chosen alternative and 0 otherwise, but has "
            f"{listing(f'{value:g}' for value in np.unique(values[bad]))} in "
            f"{columns.rows(table, bad)}."
        )
    return values


def within_tasks(x: Floats, task: Ints) -> Floats:
    """Return each column less its task's mean, which is all of it that affects a choice."""
    size = np.maximum(np.bincount(task), 1)
    order = np.zeros(len(size), np.int64)
    order[task] = np.arange(len(task))
    # Differences from one of the task's own rows leave a constant column at exactly zero.
    shifted = np.asfortranarray(x - x[order[task]])
    for column in shifted.T:
        column -= (np.bincount(task, column) / size)[task]
    return shifted


def places(index: Ints) -> Ints:
    """Return each row's place among those with the same value of `index`."""
    result: Ints = pd.Series(index).groupby(index).cumcount().to_numpy()
    return result
