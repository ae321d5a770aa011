"""The price range of each level of a grouping factor, a predictor or a cost column."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.decisions.sales import Sales
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.tables import columns
from pricezoo.tables.indexes import combine
from pricezoo.tables.periods import is_period_column

# A variable restricts the search if its levels' mean prices differ by more than one of these
# ratios. Predictors get a higher one so that an ordinary promotion does not, and so do levels
# with constant prices, as in a price test, where all evidence comes from comparing levels.
_GROUPING_FACTOR_RATIO, PREDICTOR_RATIO, _CONSTANT_PRICE_RATIO = 1.25, 1.5, 3.0
_STANDARD_ERROR_COUNT = 4
"""The margin around a level's mean log price, which widens the range of a level with few rows."""
_BIN_QUANTILES = np.linspace(0, 1, 11)[1:-1]
_MAX_RESIDUAL_SD_RATIO = 0.5
"""A numeric variable counts only if its bins reduce the sd of log price by at least this factor."""
_MIN_DEGREES_OF_FREEDOM = 10


@dataclass(frozen=True)
class Variable:
    """A grouping factor, a categorical predictor or a numeric column, which is binned."""

    name: str
    column_names: tuple[str, ...]
    is_grouping_factor: bool = False
    is_categorical: bool = False


@dataclass(frozen=True)
class ReferenceRows:
    """The rows whose prices define the ranges."""

    table: pd.DataFrame
    prices: pd.Series
    """NaN where a row has no positive price."""
    group: Ints
    """Each row's index into the labels of the groups to be priced, or -1."""

    @classmethod
    def from_fit(cls, fit: FormulaFit, group: Ints | None = None) -> Self:
        """Use the fitted rows; by default, as one group."""
        prices = pd.Series(columns.numbers(fit.data, str(fit.spec.price)))
        group = np.zeros(len(prices), np.int64) if group is None else group
        return cls(fit.data, prices.where(prices > 0), group)

    @classmethod
    def from_sales(cls, sales: Sales) -> Self:
        """Use the rows to be priced, at their current prices."""
        prices = pd.Series(sales.numbers(str(sales.spec.price)))
        return cls(sales.table, prices.where((prices > 0) & sales.has_price), sales.group)


@dataclass(frozen=True)
class LevelRanges:
    """The reference prices of one variable's levels."""

    variable: Variable
    row_bounds: Floats
    """Shape (2, row to be priced); infinite for a level without any price."""
    log_ratio: Floats
    """By group, a lower confidence bound on the log ratio of the extreme levels' mean prices."""
    is_restrictive: Flags
    has_distinct_prices: bool
    """Whether the levels' mean prices differ beyond noise, over all reference rows."""
    residual_sd: float
    """The pooled sd of log price within a level and group."""


def list_formula_variables(fit: FormulaFit) -> list[Variable]:
    """Return the formula's grouping factors and predictors, except the price and periods."""
    formula, factor_levels = fit.spec.parsed, fit.record.coding.levels
    time = getattr(fit.spec, "time", None)
    factors = {term.name: term.columns for term in formula.varying}
    categorical = {c for part in formula.parts if part.label in factor_levels for c in part.columns}
    grouping_columns = {column for names in factors.values() for column in names}
    names = [name for name in formula.predictors if name not in grouping_columns]
    names.sort(key=lambda name: name not in categorical)
    return [
        Variable(name, column_names, name in factors, name in factors or name in categorical)
        for name, column_names in (factors | {name: (name,) for name in names}).items()
        if name != fit.spec.price
        if not any(is_period_column(fit.data, column, time) for column in column_names)
    ]


def iterate_level_ranges(
    variables: list[Variable], reference: ReferenceRows, sales: Sales
) -> Iterator[LevelRanges]:
    """Yield the ranges of each variable that has enough reference rows to be assessed."""
    prices, group_indices = reference.prices, pd.RangeIndex(len(sales.labels))
    group_sd = compute_pooled_sd(prices, reference.group)
    for variable in variables:
        if (all_levels := _encode_levels(variable, reference.table, sales.table)) is None:
            continue
        reference_levels, levels = np.split(all_levels, [len(prices)])
        if np.isnan(level_sd := compute_pooled_sd(prices, reference_levels)):
            continue
        # A cell holds one level's rows in one group. A cell without reference rows uses its level.
        level_count = all_levels.max() + 1
        cells = reference.group * level_count + reference_levels
        cell_sd = compute_pooled_sd(prices, cells, level_sd)
        if not variable.is_categorical and cell_sd > _MAX_RESIDUAL_SD_RATIO * group_sd:
            continue
        by_level = summarize_prices(prices, reference_levels, level_sd)
        by_cell = summarize_prices(prices, cells, cell_sd)
        by_row = by_cell.reindex(sales.group * level_count + levels).set_axis(sales.group)
        by_row[:] = np.where(by_row.isna(), by_level.reindex(levels), by_row)
        by_group = pd.concat([by_cell.set_axis(by_cell.index // level_count), by_row])
        extremes = by_group.groupby(level=0).agg({"mean_low": "max", "mean_high": "min"})
        log_ratio = (extremes["mean_low"] - extremes["mean_high"]).reindex(group_indices)
        overall_log_ratio = compute_min_log_ratio(by_level)
        log_ratio = log_ratio.where(group_indices.isin(reference.group), overall_log_ratio)
        if variable.is_grouping_factor and by_row["low"].isna().any():
            # The current prices of a new level set its price level, and so its range.
            by_new_level = summarize_prices(
                ReferenceRows.from_sales(sales).prices, levels, level_sd
            )
            by_row[:] = np.where(by_row.isna(), by_new_level.reindex(levels), by_row)
        min_ratio = _GROUPING_FACTOR_RATIO if variable.is_grouping_factor else PREDICTOR_RATIO
        min_ratio = _CONSTANT_PRICE_RATIO if level_sd < 1e-9 else min_ratio
        yield LevelRanges(
            variable,
            by_row[["low", "high"]].fillna({"low": -np.inf, "high": np.inf}).to_numpy().T,
            log_ratio.to_numpy(),
            is_restrictive=(log_ratio > math.log(min_ratio)).to_numpy(),
            has_distinct_prices=overall_log_ratio > 0,
            residual_sd=cell_sd,
        )


def compute_pooled_sd(prices: pd.Series, keys: Ints, default: float = math.nan) -> float:
    """Return the sd of log price within keys, or `default` with too few degrees of freedom."""
    log_prices = pd.Series(np.log(prices))
    grouped = log_prices.groupby(keys)
    degrees_of_freedom = (grouped.count() - 1).clip(lower=0).sum()
    if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM:
        return default
    return math.sqrt(((log_prices - grouped.transform("mean")) ** 2).sum() / degrees_of_freedom)


def summarize_prices(prices: pd.Series, keys: Ints, sd: float) -> pd.DataFrame:
    """Return each key's price range and interval for the mean log price, given the log `sd`."""
    grouped, means = prices.groupby(keys), pd.Series(np.log(prices)).groupby(keys).mean()
    margin = _STANDARD_ERROR_COUNT * sd / grouped.count() ** 0.5
    summary = {
        "low": np.minimum(grouped.min(), np.exp(means - margin)),
        "high": np.maximum(grouped.max(), np.exp(means + margin)),
        "mean_low": means - margin,
        "mean_high": means + margin,
    }
    return pd.DataFrame(summary)


def compute_min_log_ratio(summary: pd.DataFrame) -> float:
    """Return a lower confidence bound on the log ratio of the extreme mean prices in `summary`."""
    return float(summary["mean_low"].max() - summary["mean_high"].min())


def _encode_levels(variable: Variable, reference: pd.DataFrame, table: pd.DataFrame) -> Ints | None:
    """Return the level index of each row of `reference`, then of `table`; None without values."""
    names = [*variable.column_names]
    if not all(name in reference and name in table for name in names):
        return None
    values = pd.concat([reference[names], table[names]], ignore_index=True)
    if variable.is_categorical:
        return combine([columns.membership(values, name, ()).index for name in names])
    numbers = pd.to_numeric(values[variable.name], errors="coerce").to_numpy(float, na_value=np.nan)
    if not len(distinct := np.unique(pd.Series(numbers[: len(reference)]).dropna())):
        return None
    return np.searchsorted(np.quantile(distinct, _BIN_QUANTILES), numbers)
