"""Products that a choice model is asked about, as rows of its terms."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.decisions.attribute_ranges import AttributeRanges
from pricezoo.decisions.audience import require_choice
from pricezoo.decisions.facts import Facts
from pricezoo.decisions.prices import price_levels
from pricezoo.errors import InputError, listing, suggestion
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.models.choice import Choice
from pricezoo.options import listed
from pricezoo.tables import columns
from pricezoo.tables.expressions import factor_levels


@dataclass(frozen=True)
class Products:
    """A table of products, and their terms by product."""

    spec: Choice
    facts: Facts
    table: pd.DataFrame
    x: Floats
    ranges: AttributeRanges
    extrapolated_values: pd.DataFrame
    """By product and numeric attribute: the value if it is outside the range shown, else NaN."""

    @classmethod
    def of(
        cls, fit: FormulaFit, function: str, table: pd.DataFrame, *, extrapolate: bool = False
    ) -> Self:
        """Encode a table. Values far outside the ranges shown need `extrapolate`."""
        facts = Facts(fit, require_choice(fit, function))
        x = facts.terms(columns.require_table(table))
        ranges = AttributeRanges.from_fit(fit, function, extrapolate=extrapolate)
        extrapolated_values = ranges.validate_table(table, facts.spec.priced_rows(table))
        return cls(facts.spec, facts, table, x, ranges, extrapolated_values)

    @property
    def is_extrapolated(self) -> Flags:
        """Which rows have an attribute outside the range shown."""
        return self.extrapolated_values.notna().to_numpy(bool).any(axis=1)

    def has_extrapolation(self, ignored_price_index: int | None = None) -> bool:
        """Say whether any value is outside the range shown, except for one product's price."""
        is_outside = self.extrapolated_values.notna()
        if ignored_price_index is not None:
            is_outside.iloc[ignored_price_index] &= is_outside.columns != self.spec.price
        return bool(is_outside.any(axis=None))

    def describe_extrapolation(self) -> str:
        """List the values outside the ranges shown, with their products and those ranges."""
        return listing(
            f"{name} {value:g} for “{self.table.index[index]}” (shown: "
            f"{self.ranges.describe_range(str(name), self.table.iloc[[index]])})"
            for name, values in self.extrapolated_values.items()
            for index, value in enumerate(values)
            if not np.isnan(value)
        )

    def compute_price_bounds(self, index: int) -> Floats:
        """Return the lowest and highest price that was shown for one product's levels."""
        return self.ranges.product_prices.compute_search_bounds(self.table.iloc[[index]])[:, 0]

    def is_price_extrapolated(self, index: int, prices: Floats) -> Flags:
        """Mark the `prices` outside the range that was shown for one product's levels."""
        return self.ranges.is_price_extrapolated(self.table.iloc[[index]], prices)

    @property
    def priced(self) -> Flags:
        """Which rows are not the none option."""
        return self.spec.priced_rows(self.table)

    def numbers(self, name: str) -> Floats:
        """Return a column, with 0 for the none option."""
        return columns.numbers_where(self.table, name, self.priced)

    def stated(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the first product's value in each of those columns that the table has."""
        first = self.table[self.priced][:1]
        return {name: value for name in names if name in first for value in first[name]}

    def places(self, labels: object, option: str) -> Ints:
        """Find one product, or a list of them, by label."""
        known = [columns.spelling(label) for label in self.table.index]
        single = isinstance(labels, tuple) and columns.spelling(labels) in known
        wanted = [columns.spelling(label) for label in ([labels] if single else listed(labels))]
        for label in wanted:
            if known.count(label) != 1:
                hint = suggestion(label, known) if label not in known else "Make the labels unique."
                raise InputError(f"{option}= names {label!r}, which is not one product. {hint}")
        return np.array([known.index(label) for label in wanted], np.int64)

    def owned(self, labels: object, option: str = "own") -> Ints:
        """Find the products whose sales count as one's own."""
        places = self.places(() if labels is None else labels, option)
        if not self.priced[places].all():
            raise InputError(f"{option}= names the none option, which sells nothing. Leave it out.")
        return places

    def place(self, label: object) -> int:
        """Find the one product that a question is about."""
        places = self.places(label, "product")
        if len(places) != 1 or not self.priced[places[0]]:
            raise InputError(f"product= takes one of {listing(self.table.index[self.priced])}.")
        return int(places[0])

    def varied(self, place: int, name: str, values: Floats) -> Floats:
        """Return terms by market and product, where one product takes each value in turn."""
        table = self.table.iloc[[place] * len(values)].assign(**{name: values})
        markets = np.tile(self.x, (len(values), 1, 1))
        markets[:, place] = self.facts.terms(table)
        return markets


def shown(fit: FormulaFit) -> pd.DataFrame:
    """Return the attributes of every product in the fitted tasks."""
    return fit.data.loc[fit.spec.priced_rows(fit.data), fit.spec.parsed.predictors]


def attributes(fit: FormulaFit) -> list[str]:
    """Leave out the predictors that describe the respondent or the task, and not a product."""
    assert fit.design.rows.task is not None
    task = fit.design.rows.task[fit.spec.priced_rows(fit.data)]
    varies = shown(fit).groupby(task).nunique(dropna=False).max() > 1
    return list(varies.index[varies] if varies.any() else varies.index)


def list_shown_prices(fit: FormulaFit, bounds: Floats, max_count: int) -> Floats:
    """Return the prices shown within `bounds`; for a number with more, `max_count` even steps."""
    price, (low, high) = str(fit.spec.price), bounds
    prices = np.array(shown_levels(fit, price, len(fit.data)), float)
    prices = prices[(low <= prices) & (prices <= high)]
    if len(prices) <= max_count or price_levels(fit, price) is not None:
        return prices
    return np.linspace(low, high, max_count)


def shown_levels(fit: FormulaFit, name: str, most: int) -> list[columns.Level]:
    """Return an attribute's levels; for a number with more, `most` over its range."""
    if levels := factor_levels(fit.spec.parsed.parts, name, fit.record.coding.levels):
        return levels
    products = shown(fit)
    products = products[~columns.is_missing(products, name)]
    if name in fit.spec.label_columns:
        return columns.levels_of(products, name)
    values = np.unique(columns.numbers(products, name))
    spaced = values if len(values) <= most else np.linspace(values[0], values[-1], most)
    return columns.levels_of(pd.DataFrame({name: spaced}), name)
