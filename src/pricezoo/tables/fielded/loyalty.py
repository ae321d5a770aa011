"""A household's loyalty to each level, from its earlier purchases."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError
from pricezoo.options import listed
from pricezoo.tables import columns, tasks
from pricezoo.tables.indexes import combine, first_rows


def with_loyalty(
    table: pd.DataFrame,
    of: str | Sequence[str],
    *,
    respondent: str = "respondent",
    task: str = "task",
    chosen: str = "chosen",
    order: str | None = None,
    carryover: float = 0.8,
) -> pd.DataFrame:
    """Add `<column>_loyalty`: the smoothed share of a row's level among earlier purchases.

    Every level starts at an equal share. After a purchase, each share becomes `carryover` times
    what it was, and the level bought gains `1 - carryover` (Guadagni and Little 1983; for several
    attributes, Fader and Hardie 1996). The rows keep their order and their index.

    Parameters
    ----------
    table
        A long table, with a row for each product on offer in each purchase.
    of
        The columns of levels, such as brand and size. A blank level has a loyalty of 0, and a task
        in which no level was bought changes nothing.
    respondent, task, chosen
        The household, the purchase, and the column that is 1 for what was bought.
    order
        A column of numbers or dates that says when; by default, `task`. Purchases at the same
        time do not see each other, and weigh the same afterwards.
    carryover
        From 0, where only the last purchase counts, to below 1.
    """
    names = listed(of)
    columns.require_table(table, [respondent, task, chosen, order or task, *names])
    if not (isinstance(carryover, Real) and 0 <= carryover < 1):
        raise InputError(f"carryover must be at least 0 and below 1, not {carryover!r}.")
    if not names:
        raise InputError("Name at least one column, such as 'brand', in of=.")
    if taken := [name for name in names if f"{name}_loyalty" in table]:
        raise InputError(f"The table has a column '{taken[0]}_loyalty'. Rename or remove it.")
    number = tasks.number_tasks(table, respondent, task)
    bought = tasks.zero_or_one(table, chosen) == 1
    time = _times(table, order or task)
    for which, problem in (
        (np.bincount(number, bought)[number] > 1, "More than one row is chosen"),
        (time != time[first_rows(number)][number], f"{order!r} changes"),
    ):
        if which.any():
            raise InputError(
                f"{problem} within {tasks.name_tasks(table, respondent, task, which)}. Give each "
                "purchase a task id of its own."
            )
    household = _levels(table, respondent)
    period = combine([household, time])
    step = tasks.places(household[first_rows(period)])[period]
    steps = np.split(np.argsort(step, kind="stable"), np.bincount(step).cumsum()[:-1])
    result = table.copy()
    for name in names:
        level, filled = np.full(len(table), -1), ~columns.is_missing(table, name)
        if not filled.any():
            raise InputError(f"Column {name!r} is blank in every row. Leave it out of of=.")
        level[filled] = _levels(table.loc[filled, [name]], name)
        result[f"{name}_loyalty"] = _smooth(household, level, bought & filled, steps, carryover)
    return result


def _levels(table: pd.DataFrame, name: str) -> Ints:
    return columns.membership(table, name, columns.levels_of(table, name)).index


def _times(table: pd.DataFrame, name: str) -> Ints:
    """Return each row's rank in time. Text counts only where its order is beyond doubt."""
    columns.levels_of(table, name)  # Refuses blanks.
    values = table[name]
    ordered = isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered
    if not ordered and values.dtype.kind not in "iufmM":
        codes, distinct = values.factorize()
        text = pd.Series(distinct.astype(object)).map(columns.spelling).str.strip()
        times = pd.to_numeric(text, errors="coerce")
        if times.isna().any() and text.str.match(r"\d{4}[-/]\d\d[-/]\d\d").all():
            times = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        if times.isna().any():
            raise InputError(
                f"Column {name!r} has text, such as {text[times.isna()].iloc[0]!r}, which does not "
                "say which purchase came first. Name a column of numbers, or of dates written as "
                "2024-01-31, with order= or --order."
            )
        values = times.iloc[codes]
    ranks: Ints = values.factorize(sort=True)[0]
    return ranks


def _smooth(
    household: Ints, level: Ints, bought: Flags, steps: list[Ints], carryover: float
) -> Floats:
    """Walk through every household's first period, then its second, and so on."""
    count = int(level.max()) + 1
    shares = np.full((int(household.max()) + 1, count), 1 / count)
    loyalty = np.empty(len(level))
    for rows in steps:
        loyalty[rows] = shares[household[rows], level[rows]]
        sold = rows[bought[rows]]
        buyers, own, purchases = np.unique(household[sold], return_inverse=True, return_counts=True)
        kept = float(carryover) ** purchases
        shares[buyers] *= kept[:, None]
        np.add.at(shares, (household[sold], level[sold]), ((1 - kept) / purchases)[own])
    return np.where(level < 0, 0.0, loyalty)
