"""The prices at which each row can be predicted without extrapolation.

The range of all fitted prices is too wide for a table of several products: a price that is usual
for one product may be a hundred times that of another. Each row is therefore compared with the
fitted rows that share its level of each grouping factor or predictor.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats
from pricezoo.decisions.level_ranges import (
    PREDICTOR_RATIO,
    LevelRanges,
    ReferenceRows,
    Variable,
    compute_pooled_sd,
    iterate_level_ranges,
    list_formula_variables,
)
from pricezoo.decisions.prices import (
    bounds_by_row,
    compute_relative_bounds,
    match_fitted_groups,
    observed_bounds,
    price_levels,
)
from pricezoo.decisions.sales import Cost, Sales, excess
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.tables.omitted_columns import validate_not_omitted

_MIN_RETAINED_FRACTION = 0.25
"""Below its ratio, a grouping factor restricts the search if this much of the range remains."""
_MAX_SINGLE_PRODUCT_SD = 0.25
"""A higher sd of log price, given the formula's variables, suggests unidentified products."""
_MIN_REPRESENTATIVE_SD_RATIO = 0.5
"""Other rows can replace the fitted ones if their sd of log price is this fraction of theirs."""


@dataclass(frozen=True)
class SearchBounds:
    """The lowest and highest price to search in each group. The range is empty if `low > high`."""

    low: Floats
    high: Floats
    conflicts: list[str]
    """For each group, the variable that made its range empty, or an empty string."""
    is_default: bool = True
    """False if the caller chose the range with `bounds=`."""

    @classmethod
    def from_limits(cls, low: Floats, high: Floats, *, is_default: bool = True) -> Self:
        """Wrap ranges that are not empty."""
        return cls(low, high, [""] * len(low), is_default)

    def intersect(self, name: str, low: Floats, high: Floats) -> Self:
        """Return the intersection with the range that the variable `name` allows."""
        low, high = np.maximum(self.low, low), np.minimum(self.high, high)
        pairs = zip(self.conflicts, (low > high).tolist(), strict=True)
        conflicts = [earlier or name * is_empty for earlier, is_empty in pairs]
        return replace(self, low=low, high=high, conflicts=conflicts)

    def is_empty(self, levels: Floats | None) -> Flags:
        """Mark the ranges without any price, or without any of the `levels` of a price factor."""
        if levels is None:
            return self.low > self.high
        return np.searchsorted(levels, self.low) >= np.searchsorted(levels, self.high, "right")


def compute_search_bounds(fit: FormulaFit, sales: Sales, cost: Cost | None) -> SearchBounds:
    """Return, for each group, the part of its fitted price range that all of its rows support."""
    price = str(fit.spec.price)
    low, high = observed_bounds(fit, sales, price)
    if (relative := compute_relative_bounds(fit, price, sales.table)) is not None:
        common_low, common_high = _intersect_rows(sales, relative)
        # Rows at a new cost or list price can be entirely beyond the fitted absolute prices.
        is_disjoint = (common_low > high) | (common_high < low)
        low, high = np.where(is_disjoint, -np.inf, low), np.where(is_disjoint, np.inf, high)
        parts = [part for part in fit.spec.parsed.parts if price in part.columns]
        name = next(column for part in parts for column in part.columns if column != price)
        return SearchBounds.from_limits(low, high).intersect(name, common_low, common_high)
    reference = ReferenceRows.from_fit(fit, match_fitted_groups(fit, sales))
    all_ranges = _collect_level_ranges(fit, sales, reference, cost)
    return _restrict_bounds(sales, low, high, all_ranges)[0]


def compute_quote_bounds(fit: FormulaFit, sales: Sales, cost: Cost) -> tuple[SearchBounds, Floats]:
    """Return the prices supported for each quote, which is a group of its own in `sales`.

    The second result, shape (2, quote), is the same range where that is not empty. Elsewhere it
    spans the ranges that conflict.
    """
    price = str(fit.spec.price)
    fitted_range = bounds_by_row(fit, price, sales.table, None)
    if compute_relative_bounds(fit, price, sales.table) is not None:
        return SearchBounds.from_limits(*fitted_range), fitted_range
    reference = ReferenceRows.from_fit(fit)
    all_ranges = _collect_level_ranges(fit, sales.merge_groups(), reference, cost, is_per_row=True)
    bounds, span = _restrict_bounds(sales, fitted_range[0], fitted_range[1], all_ranges)
    levels = price_levels(fit, price)
    fallback = span if levels is None else fitted_range
    return bounds, np.where(bounds.is_empty(levels), fallback, [bounds.low, bounds.high])


def is_outside_support(fit: FormulaFit, sales: Sales, prices: Floats) -> Flags:
    """Mark the `prices`, shape (..., row), that are beyond those of comparable fitted rows."""
    price = str(fit.spec.price)
    limits = [bounds_by_row(fit, price, sales.table, None)]
    if compute_relative_bounds(fit, price, sales.table) is None:
        variables, reference = list_formula_variables(fit), ReferenceRows.from_fit(fit)
        all_ranges = iterate_level_ranges(variables, reference, sales.merge_groups())
        limits += [ranges.row_bounds for ranges in all_ranges if ranges.has_distinct_prices]
    is_outside = np.zeros(prices.shape, bool)
    for low, high in limits:
        is_outside |= excess(np.clip(prices, low, high), prices) != 0
    return is_outside


def compute_outside_share(fit: FormulaFit, sales: Sales, prices: Floats) -> Floats:
    """Return the share of each group's rows for which `prices`, one per row, extrapolate."""
    is_outside = is_outside_support(fit, sales, prices)
    return np.bincount(sales.group, is_outside) / np.bincount(sales.group)


def find_separating_factor(fit: FormulaFit, sales: Sales) -> str | None:
    """Return a categorical variable whose levels need different prices in most groups."""
    variables = [variable for variable in list_formula_variables(fit) if variable.is_categorical]
    reference = ReferenceRows.from_fit(fit, match_fitted_groups(fit, sales))
    for ranges in iterate_level_ranges(variables, reference, sales):
        low, high = _intersect_rows(sales, ranges.row_bounds)
        is_distant = (low > high) | (ranges.log_ratio > math.log(PREDICTOR_RATIO))
        if (ranges.is_restrictive & is_distant).mean() > 0.5:
            return ranges.variable.name
    return None


def _collect_level_ranges(
    fit: FormulaFit,
    sales: Sales,
    fitted: ReferenceRows,
    cost: Cost | None,
    *,
    is_per_row: bool = False,
) -> list[LevelRanges]:
    """Return the ranges of the formula's variables, and of a cost column that is not among them.

    A saved fit may lack that column, so its fitted values are read only if the formula leaves
    large price differences unexplained. Otherwise the rows of `sales` are the reference, unless
    each gets a price of its own (`is_per_row`).
    """
    all_ranges = [*iterate_level_ranges(list_formula_variables(fit), fitted, sales)]
    if not isinstance(cost, str) or cost in (*fit.spec.parsed.predictors, fit.spec.price):
        return all_ranges
    has_new_group = not np.isin(sales.group, fitted.group).all()
    relevant_prices = fitted.prices.where(has_new_group | (fitted.group >= 0))
    fitted_sd = compute_pooled_sd(relevant_prices, fitted.group, default=0)
    reference = ReferenceRows.from_sales(sales)
    if min([fitted_sd, *(ranges.residual_sd for ranges in all_ranges)]) <= _MAX_SINGLE_PRODUCT_SD:
        if is_per_row:
            return all_ranges
    elif cost in fit.data:
        reference = fitted
    elif (
        compute_pooled_sd(reference.prices, reference.group, default=0)
        < _MIN_REPRESENTATIVE_SD_RATIO * fitted_sd
    ):
        validate_not_omitted(fit.data, cost)
    return [*all_ranges, *iterate_level_ranges([Variable(cost, (cost,))], reference, sales)]


def _restrict_bounds(
    sales: Sales, low: Floats, high: Floats, all_ranges: list[LevelRanges]
) -> tuple[SearchBounds, Floats]:
    """Intersect each group's range with those that apply to it, and return their span too."""
    bounds, span = SearchBounds.from_limits(low, high), np.full((2, len(low)), np.nan)
    for ranges in all_ranges:
        limits = _intersect_rows(sales, ranges.row_bounds)
        retained_width = np.minimum(limits[1], high) - np.maximum(limits[0], low)
        is_preferred = ranges.variable.is_grouping_factor and ranges.has_distinct_prices
        is_wide = retained_width >= _MIN_RETAINED_FRACTION * (high - low)
        is_applied = ranges.is_restrictive | (is_preferred & is_wide)
        limits = np.where(is_applied, limits, [[-np.inf], [np.inf]])
        bounds = bounds.intersect(ranges.variable.name, *limits)
        limits[np.isinf(limits)] = np.nan
        span = np.array([np.fmin(span[0], limits[0]), np.fmax(span[1], limits[1])])
    return bounds, span


def _intersect_rows(sales: Sales, row_bounds: Floats) -> Floats:
    """Return the highest lower bound and the lowest upper bound of each group's rows."""
    low, high = (pd.Series(values).groupby(sales.group) for values in row_bounds)
    return np.array([low.max(), high.min()])
