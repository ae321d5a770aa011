"""What the pricing functions need to know about a fit's price column."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.decisions.assigning import ASSIGNED, CLASS, with_classes
from pricezoo.decisions.grouping import format_group_key, grouping_columns, groups_of
from pricezoo.decisions.sales import Sales
from pricezoo.errors import InputError
from pricezoo.inference.formula_fit import FormulaFit, require_fit
from pricezoo.models.choice import Choice
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.maxdiff import MaxDiff
from pricezoo.options import finite
from pricezoo.tables import columns
from pricezoo.tables.coding import Coding
from pricezoo.tables.expressions import factor_levels, jumps
from pricezoo.tables.omitted_columns import validate_not_omitted

type Bounds = tuple[float, float]

STEP = 1e-4
"""Derivatives in price are central differences over this relative change."""


def price_column(fit: FormulaFit, function: str) -> str:
    """Return the price column."""
    if isinstance(spec := require_fit(fit, function).spec, MaxDiff):
        raise InputError(
            f"{function}() needs a price, and MaxDiff has none. To rank its items, use "
            "item_scores(); to set a price, fit Choice to tasks that show one."
        )
    if (price := spec.price) is None:
        raise InputError(f"{function}() needs the price column. Name it with price= in the spec.")
    fit.validate_price_dependence()
    return price


def stepped_part(spec: FormulaSpec, coding: Coding, price: str) -> str | None:
    """Name a part of the formula that takes the price as a factor, or compares it."""
    for part in spec.parsed.parts:
        if price in part.columns and (part.label in coding.levels or jumps(part, price)):
            return part.label
    return None


def require_smooth(fit: FormulaFit, price: str) -> str:
    """Refuse a price in which demand has no slope."""
    if label := stepped_part(fit.spec, fit.record.coding, price):
        raise InputError(
            f"{label!r} makes demand change in steps, so it has no slope in price. Fit "
            f"{price!r} as a number, in smooth terms."
        )
    return price


def regression_price(fit: FormulaFit, function: str) -> str:
    """Return the price column of a model in which each row stands alone."""
    spec = require_fit(fit, function).spec
    if isinstance(spec, Choice) and not isinstance(spec, MaxDiff):
        raise InputError(
            f"In a Choice model, sales depend on what else is offered. In place of {function}(), "
            "use best_price(), share_curve() or shares()."
        )
    return price_column(fit, function)


def price_levels(fit: FormulaFit, price: str) -> Floats | None:
    """Return the only prices that the model knows, if it takes them as a factor's levels."""
    levels = factor_levels(fit.spec.parsed.parts, price, fit.record.coding.levels)
    return np.sort(columns.numbers(pd.DataFrame({price: levels}), price)) if levels else None


def match_fitted_groups(fit: FormulaFit, sales: Sales) -> Ints:
    """Return each fitted row's index into `sales.labels`, or -1 if it is in none of the groups."""
    table, by = fit.data, [str(name) for name in sales.labels.names if name is not None]
    if not by:
        return np.zeros(len(table), np.int64)
    if fit.design.classes and {CLASS, ASSIGNED} & {*by}:
        table = with_classes(fit, ASSIGNED, table)[0]
        by = [ASSIGNED if name == CLASS else name for name in by]
    indices = np.full(len(table), -1)
    names = grouping_columns(fit.spec, by, sales.table)
    for name in names:
        validate_not_omitted(table, name)
    if all(name in table for name in names):
        is_known = ~np.any([columns.is_missing(table, name) for name in names], axis=0)
        if is_known.any():
            labels, group = groups_of(fit.spec, by, table[is_known])
            index_by_key = {format_group_key(label): i for i, label in enumerate(sales.labels)}
            matches = [index_by_key.get(format_group_key(label), -1) for label in labels]
            indices[is_known] = np.array(matches)[group]
    return indices


def observed_bounds(fit: FormulaFit, sales: Sales, price: str) -> tuple[Floats, Floats]:
    """Return each group's lowest and highest fitted price; for a new group, those of all rows."""
    prices = pd.Series(columns.numbers(fit.data, price))
    limits = prices.groupby(match_fitted_groups(fit, sales)).agg(["min", "max"])
    limits = limits.reindex(range(len(sales.labels))).fillna(prices.agg(["min", "max"]))
    return limits["min"].to_numpy(), limits["max"].to_numpy()


def read_bounds(bounds: object) -> Bounds:
    """Check a lowest and a highest price."""
    wanted = "a lowest and a highest price, such as (2.0, 4.5)"
    if not isinstance(bounds, Sequence | np.ndarray | pd.Series) or len(bounds) != 2:
        raise InputError(f"bounds= takes {wanted}, not {bounds!r}.")
    low, high = (finite("bounds", value, wanted) for value in bounds)
    if low > high:
        raise InputError(f"bounds= takes {wanted}, but {low:g} is above {high:g}.")
    return low, high


def read_prices(prices: object) -> Floats:
    """Check a list of prices."""
    listed = np.atleast_1d(np.asarray(prices, object))
    if listed.ndim != 1 or not len(listed):
        raise InputError(f"prices= takes a list of prices, not {prices!r}.")
    return np.array([finite("prices", value, "a list of numbers") for value in listed])


def bounds_by_row(
    fit: FormulaFit, price: str, quotes: pd.DataFrame, given: Bounds | None
) -> Floats:
    """Return each row's lowest and highest price, relative to a column if the formula is."""
    if given is not None:
        return np.outer(read_bounds(given), np.ones(len(quotes)))
    if (relative_bounds := compute_relative_bounds(fit, price, quotes)) is not None:
        return relative_bounds
    fitted_prices = columns.numbers(fit.data, price)
    return np.outer([fitted_prices.min(), fitted_prices.max()], np.ones(len(quotes)))


def compute_typical_prices(fit: FormulaFit, price: str, quotes: pd.DataFrame) -> Floats:
    """Return the median fitted price for each row, relative to a column if the formula is."""
    if (relative := compute_relative_bounds(fit, price, quotes, (0.5, 0.5))) is not None:
        return relative.mean(axis=0)
    median = np.quantile(columns.numbers(fit.data, price), 0.5, method="lower")
    return np.full(len(quotes), median)


def compute_relative_bounds(
    fit: FormulaFit, price: str, quotes: pd.DataFrame, quantiles: tuple[float, float] = (0, 1)
) -> Floats | None:
    """Apply two fitted quantiles of each ratio or difference such as `price / cost` to each row.

    Return the lowest and highest prices, shape (2, row), or None if the formula has no such term.
    """
    fitted, coding = columns.numbers(fit.data, price), fit.record.coding
    ranges = []
    for part in fit.spec.parsed.parts:
        if price not in part.columns or len(part.columns) != 2:
            continue
        [other] = set(part.columns) - {price}
        if columns.holds_labels(fit.data, other):
            continue
        base, before = columns.numbers(fit.data, other), coding.values(part, fit.data)
        for move, undo in ((np.multiply, np.divide), (np.add, np.subtract)):
            moved = fit.data.assign(**{price: move(fitted, 2), other: move(base, 2)})
            if np.allclose(coding.values(part, moved), before):
                relative, own = undo(fitted, base), columns.numbers(quotes, other)
                ranges.append(np.sort(move.outer(np.quantile(relative, quantiles), own), axis=0))
    if not ranges:
        return None
    lows, highs = np.swapaxes(ranges, 0, 1)
    # Where the ranges do not overlap, the gap between them is the nearest to all.
    return np.sort([lows.max(axis=0), highs.min(axis=0)], axis=0)
