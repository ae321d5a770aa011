"""The prices shown for a product's own levels, where brands or sizes differ in price."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.decisions.level_ranges import (
    compute_min_log_ratio,
    compute_pooled_sd,
    summarize_prices,
)
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.tables import columns

_MIN_LOG_RATIO = math.log(1.1)
"""An attribute restricts prices if its levels' mean log prices clearly differ by more than this."""
_MAX_NUMERIC_LEVEL_COUNT = 12


@dataclass(frozen=True)
class ProductPriceRanges:
    """The lowest and highest price shown, by level of each attribute that determines the price."""

    low: float
    high: float
    by_attribute: dict[str, pd.DataFrame]
    """`min` and `max` by level: by its text for a factor, or else by its value, ascending."""

    @classmethod
    def from_fit(cls, fit: FormulaFit, numeric_names: set[str]) -> Self:
        """Measure the fitted tasks. The attributes not in `numeric_names` are factors."""
        price, by_attribute = fit.spec.price, {}
        if price is None:
            return cls(-math.inf, math.inf, {})
        assert fit.design.rows.task is not None
        is_priced = fit.spec.priced_rows(fit.data) & ~columns.is_missing(fit.data, price)
        products = fit.data.loc[is_priced, fit.spec.parsed.predictors].reset_index(drop=True)
        prices, task = pd.Series(columns.numbers(products, price)), fit.design.rows.task[is_priced]
        for name in products.columns.drop(price):
            index, levels = _factorize_levels(products, name, is_numeric=name in numeric_names)
            if name in numeric_names and len(levels) > _MAX_NUMERIC_LEVEL_COUNT:
                continue
            if _has_distinct_prices(products, prices.where(index >= 0), index, task):
                limits = prices.groupby(index).agg(["min", "max"]).reindex(range(len(levels)))
                by_attribute[name] = limits.groupby(levels).agg({"min": "min", "max": "max"})
        return cls(float(prices.min()), float(prices.max()), by_attribute)

    def compute_supported_bounds(self, table: pd.DataFrame) -> Floats:
        """Return the range that all of a row's levels share, shape (2, row). It may be empty."""
        lows, highs = self._look_up_limits(table)
        return np.array(
            [np.fmax.reduce(lows, initial=self.low), np.fmin.reduce(highs, initial=self.high)]
        )

    def compute_search_bounds(self, table: pd.DataFrame) -> Floats:
        """Return the supported bounds; where those are empty, the span of the levels' ranges."""
        bounds, (lows, highs) = self.compute_supported_bounds(table), self._look_up_limits(table)
        span = [np.fmin.reduce(lows, initial=np.inf), np.fmax.reduce(highs, initial=-np.inf)]
        return np.where(bounds[0] > bounds[1], span, bounds)

    def _look_up_limits(self, table: pd.DataFrame) -> Floats:
        """Return limits of shape (2, attribute, row), with NaN where a row has no such level."""
        result = np.full((2, len(self.by_attribute), len(table)), np.nan)
        for attribute_index, (name, limits) in enumerate(self.by_attribute.items()):
            if name not in table:
                continue
            is_numeric = limits.index.dtype.kind == "f"
            index, levels = _factorize_levels(table, name, is_numeric=is_numeric)
            # A number between two that were shown gets the span of both ranges.
            methods = ("ffill", "bfill") if is_numeric else (None, None)
            below, above = (limits.reindex(levels, method=method) for method in methods)
            by_level = [np.fmin(below["min"], above["min"]), np.fmax(below["max"], above["max"])]
            result[:, attribute_index, index >= 0] = np.array(by_level)[:, index[index >= 0]]
        return result


def _factorize_levels(table: pd.DataFrame, name: str, *, is_numeric: bool) -> tuple[Ints, pd.Index]:
    """Return each row's level index, which is -1 for a missing value, and the levels."""
    index, levels = table[name].factorize()
    if is_numeric:
        return index, pd.Index(pd.to_numeric(levels.astype(object), errors="coerce"), float)
    return index, pd.Index([*map(columns.spelling, levels)], object)


def _has_distinct_prices(
    products: pd.DataFrame, prices: pd.Series, level_index: Ints, task: Ints
) -> bool:
    """Return whether the levels' mean prices differ by more than randomization would explain."""
    prices = prices.where(prices > 0)
    means = pd.Series(np.log(prices)).groupby(level_index).mean()
    if not means.max() - means.min() > _MIN_LOG_RATIO:
        return False
    is_counted = _is_first_occurrence(products, task)
    prices, level_index = prices[is_counted], level_index[is_counted]
    summary = summarize_prices(prices, level_index, compute_pooled_sd(prices, level_index))
    return compute_min_log_ratio(summary) > _MIN_LOG_RATIO


def _is_first_occurrence(products: pd.DataFrame, task: Ints) -> Flags:
    """Mark the rows of each distinct task once, since a fixed design repeats its imbalances."""
    task_hashes = pd.util.hash_pandas_object(products, index=False).groupby(task).sum()
    return np.isin(task, task_hashes.drop_duplicates().index)
