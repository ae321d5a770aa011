"""The range of each numeric attribute in a choice study, and the limits on extrapolation."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats
from pricezoo.decisions.product_price_ranges import ProductPriceRanges
from pricezoo.errors import InputError
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.options import brief
from pricezoo.tables import columns
from pricezoo.tables.expressions import factor_levels

_MAX_RELATIVE_EXCESS = 1 / 3
"""The distance beyond a range that needs no `extrapolate=True`, as a fraction of its width."""
_RELATIVE_TOLERANCE = 1e-6
"""Absorbs rounding errors, including those of float32 columns."""


@dataclass(frozen=True)
class Interval:
    """A closed interval."""

    low: float
    high: float

    @property
    def width(self) -> float:
        """The difference between the endpoints."""
        return self.high - self.low

    def is_outside(self, values: Floats) -> Flags:
        """Mark the values outside the interval by more than rounding error. NaN is not marked."""
        tolerance = _RELATIVE_TOLERANCE * self.width
        return (values < self.low - tolerance) | (values > self.high + tolerance)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class AttributeRanges:
    """Checks the values that one call of `function` simulates against those in the study."""

    function: str
    shown: dict[str, Interval]
    """By numeric attribute. A factor has no entry, since the encoding refuses unseen levels."""
    allowed: dict[str, Interval]
    """The values that the call accepts. Empty under `extrapolate=True`."""
    price: str | None
    product_prices: ProductPriceRanges

    @classmethod
    def from_fit(cls, fit: FormulaFit, function: str, *, extrapolate: bool) -> Self:
        """Measure the ranges in the fitted tasks, without the none option."""
        if not isinstance(extrapolate, bool | np.bool_):
            raise InputError(f"extrapolate= takes True or False, not {brief(extrapolate)}.")
        spec, shown, allowed = fit.spec, {}, {}
        is_product, label_columns = spec.priced_rows(fit.data), spec.label_columns
        for name in spec.parsed.predictors:
            levels = factor_levels(spec.parsed.parts, name, fit.record.coding.levels)
            if levels or name in label_columns:
                continue
            values = _read_attribute(fit.data, name, is_product)
            shown[name] = Interval(float(np.nanmin(values)), float(np.nanmax(values)))
            is_indicator = np.isin(values[~np.isnan(values)], [0, 1]).all()
            margin = 0 if is_indicator else _MAX_RELATIVE_EXCESS * shown[name].width
            low = shown[name].low - margin
            if name == spec.price and shown[name].low >= 0:
                # In a wide range, the margin alone would accept 1.29 for 129, or a price below 0.
                low = max(low, shown[name].low / 2)
            allowed[name] = Interval(low, shown[name].high + margin)
        product_prices = ProductPriceRanges.from_fit(fit, {*shown})
        return cls(function, shown, {} if extrapolate else allowed, spec.price, product_prices)

    def is_price_extrapolated(self, table: pd.DataFrame, prices: Floats) -> Flags:
        """Mark the `prices` outside the range shown for the levels of their row of `table`.

        The last axis of `prices` runs over the rows, unless `table` has a single one.
        """
        low, high = self.product_prices.compute_supported_bounds(table)
        tolerance = _RELATIVE_TOLERANCE * (self.product_prices.high - self.product_prices.low)
        return (prices < low - tolerance) | (prices > high + tolerance)

    def describe_range(self, name: str, product: pd.DataFrame) -> str:
        """Format the range of attribute `name` that was shown for one product's levels."""
        if name != self.price:
            return str(self.shown[name])
        low, high = self.product_prices.compute_supported_bounds(product)[:, 0]
        return str(Interval(low, high)) if low <= high else "no price for all of its levels"

    def validate_values(self, name: str, values: Floats, option: str) -> None:
        """Raise `InputError` if the parameter `option` sets `name` outside the allowed range."""
        if name in self.allowed and (is_refused := self.allowed[name].is_outside(values)).any():
            raise self._build_error(name, values[is_refused][0], f"{option}=")

    def validate_table(self, table: pd.DataFrame, is_product: Flags) -> pd.DataFrame:
        """Raise `InputError` if a product is outside the allowed ranges.

        Return the values outside the ranges shown, by row and attribute, with NaN for the others.
        """
        extrapolated_values = {}
        names = [*self.shown, *([str(self.price)] if self.product_prices.by_attribute else [])]
        for name in filter(table.__contains__, dict.fromkeys(names)):
            values = _read_attribute(table, name, is_product)
            if name in self.allowed and (is_refused := self.allowed[name].is_outside(values)).any():
                raise self._build_error(
                    name, values[is_refused][0], columns.rows(table, is_refused)
                )
            if name == self.price:
                is_outside = self.is_price_extrapolated(table, values)
            else:
                is_outside = self.shown[name].is_outside(values)
            extrapolated_values[name] = np.where(is_outside, values, np.nan)
        return pd.DataFrame(extrapolated_values, table.index)

    def _build_error(self, name: str, value: float, location: str) -> InputError:
        return InputError(
            f"{name!r} is {value:g} in {location}, but the study showed only {self.shown[name]}. "
            f"Use a value from {self.allowed[name]}, in the study's units, or call "
            f"{self.function}() with extrapolate=True."
        )


def mark_extrapolated(table: pd.DataFrame, is_extrapolated: Flags | bool) -> pd.DataFrame:
    """Add the column `extrapolated`, if it is true in any row."""
    return table.assign(extrapolated=is_extrapolated) if np.any(is_extrapolated) else table


def _read_attribute(table: pd.DataFrame, name: str, is_product: Flags) -> Floats:
    """Return a numeric column, with NaN for the none option and for an absent optional value."""
    has_value = is_product & ~columns.is_missing(table, name)
    return np.where(has_value, columns.numbers_where(table, name, has_value), np.nan)
