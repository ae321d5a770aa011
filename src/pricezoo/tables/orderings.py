"""Read `constraints=`: which levels, or which direction, of an attribute people prefer."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.errors import InputError, listing, suggestion
from pricezoo.tables import columns
from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import Level
from pricezoo.tables.expressions import factor_levels
from pricezoo.tables.formula import Terms
from pricezoo.tables.matrix import MAX_COLUMN_COUNT

type Ordering = str | tuple[tuple[Level, ...], ...]
"""A direction, or chains of levels from worst to best."""

DIRECTIONS = {"positive": 1, "negative": -1, "increasing": 1, "decreasing": -1}
_MOST_VALUES = 6


def read_ordering(name: str, given: Any) -> Ordering:
    """Check one attribute's constraint, as far as that needs no table."""
    if isinstance(given, str) and given in DIRECTIONS:
        return given
    if isinstance(given, list | tuple | range) and len(given):
        nested = all(isinstance(own, list | tuple) for own in given)
        chains: list[Any] = list(given) if nested else [given]
        if all(len(chain) > 1 for chain in chains):
            return tuple(tuple(np.asarray(level).item() for level in chain) for chain in chains)
    raise InputError(
        f"constraints= cannot take {given!r} for {name!r}. Give 'positive', 'negative', or its "
        "levels from worst to best."
    )


def rules_of(
    name: str,
    ordering: Ordering,
    terms: Terms,
    coding: Coding,
    products: pd.DataFrame,
    code: Callable[[pd.DataFrame], Floats],
) -> Floats:
    """Return the differences in terms, better less worse, that must be worth more than nothing.

    They hold at every level that was shown of the attributes that this one interacts with.
    """
    partners = terms.partners(name)
    settings = [_values(own, terms, coding, products) for own in partners]
    if (combination_count := math.prod(map(len, settings))) > MAX_COLUMN_COUNT:
        raise InputError(
            f"The constraint on {name!r} must hold at {combination_count:,} combinations of "
            f"{listing(map(repr, partners))}, and the limit is {MAX_COLUMN_COUNT:,}. Remove the "
            "constraint or some of those interactions."
        )
    table = products.iloc[:1].drop(columns=partners)
    if partners:
        grid = pd.MultiIndex.from_product(settings, names=partners).to_frame(index=False)
        table = table.merge(grid, how="cross")
    pairs = _pairs(
        name, ordering, _values(name, terms, coding, products), products[name], terms, coding
    )
    coded = {level: code(table.assign(**{name: level})) for pair in pairs for level in pair}
    return np.concatenate([coded[better] - coded[worse] for worse, better in pairs])


def _values(name: str, terms: Terms, coding: Coding, products: pd.DataFrame) -> list[Level]:
    """Return a factor's levels, or a few numbers that span a column."""
    if levels := factor_levels(terms.parts, name, coding.levels):
        return levels
    shown = products[~columns.is_missing(products, name)]
    values = np.unique(columns.numbers(shown, name))
    ends = values if len(values) <= _MOST_VALUES else values[[0, 1, len(values) // 2, -2, -1]]
    return list(ends.tolist())


def _pairs(
    name: str,
    ordering: Ordering,
    values: list[Level],
    column: pd.Series,
    terms: Terms,
    coding: Coding,
) -> list[tuple[Level, Level]]:
    """Return pairs of a worse and a better value."""
    if isinstance(ordering, str):
        numbers = pd.to_numeric(pd.Series(values), errors="coerce")
        if numbers.notna().all():
            values = [values[place] for place in np.argsort(numbers.to_numpy(float))]
        elif not getattr(column.dtype, "ordered", False):
            raise InputError(
                f"The levels of {name!r} have no order for {ordering!r} to follow. List them from "
                f"worst to best: they are {listing(map(repr, values), 12)}."
            )
        return list(pairwise(values[:: DIRECTIONS[ordering]]))
    if not factor_levels(terms.parts, name, coding.levels):
        raise InputError(
            f"{name!r} is a number in the formula, so constrain it as 'positive' or 'negative'. To "
            f"order its levels, write C({name})."
        )
    known = {str(level): level for level in values}
    for level in (columns.spelling(level) for chain in ordering for level in chain):
        if level not in known:
            raise InputError(f"{name!r} has no level {level!r}. {suggestion(level, known)}")
    chains = ([known[columns.spelling(level)] for level in chain] for chain in ordering)
    return [pair for chain in chains for pair in pairwise(chain)]
