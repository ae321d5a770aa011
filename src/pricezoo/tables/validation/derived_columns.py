"""Detect columns that were computed from the price before they reached the model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.tables.validation.column_cache import ColumnCache
from pricezoo.tables.validation.column_names import is_price_name, is_quantity_name, rank_name
from pricezoo.tables.validation.price_bands import find_price_bands
from pricezoo.tables.validation.price_relations import (
    MAX_PRICE_LIKE_DISTANCE,
    Derivation,
    NumericColumn,
    compute_distance,
    find_expression,
    is_approximate_match,
    screen_templates,
)
from pricezoo.tables.validation.price_templates import (
    BINARY_TEMPLATES,
    LOG_PRODUCT_TEMPLATE,
    PRODUCT_TEMPLATE,
    QUADRATIC_TEMPLATES,
    UNARY_TEMPLATES,
    Template,
)
from pricezoo.tables.validation.reference_prices import ReferenceSearch

_MAX_COLUMN_COUNT = 60
_MIN_EVIDENCE_ROW_COUNT = 20
_PRICE_CHANGES_PER_EDIT = 10
_SCREENING_ROW_COUNT = 1000


@dataclass(frozen=True)
class PriceTable:
    """The rows that have a price, with the roles of their columns."""

    cache: ColumnCache
    price: NumericColumn
    model_columns: Sequence[str]
    """The columns that the model reads."""
    factors: Sequence[str]
    """The model's columns that may hold labels."""

    def find_derivation(self, name: str) -> Derivation | None:
        """Return how column `name` was computed from the price, if it was."""
        target = self._numeric_columns.get(name)
        # A flag that coincides with price cuts is a separate decision, not a function of price.
        if target is None or target.distinct_count < 2 or np.isin(target.values, (0, 1)).all():
            return None
        return next(self._iterate_derivations(target), None)

    def find_bands(self, name: str) -> Derivation | None:
        """Return the function of the price of which column `name` holds intervals, if any."""
        others = self._get_other_columns(name)
        return find_price_bands(self.cache, name, self.price, others, self.factors)

    def find_quantity_column(self, outcome: NumericColumn) -> str | None:
        """Return the column whose product with the price is `outcome`, if there is one."""
        for other in self._get_other_columns(outcome.name):
            arguments = outcome, [PRODUCT_TEMPLATE], self.price, other
            is_product = any(find_expression(*arguments, fit_coefficients=f) for f in (False, True))
            # Any quantity is `price * (quantity / price)`, whose second factor is fractional.
            if is_product and (other.is_whole or not is_quantity_name(outcome.name)):
                return other.name
        return None

    def is_price_multiple(self, outcome: Floats) -> bool:
        """Return whether a fractional `outcome` is a whole multiple of the price in every row."""
        price = self.price.values
        if not _is_multiple(outcome[:_SCREENING_ROW_COUNT], price[:_SCREENING_ROW_COUNT]):
            return False
        is_informative = (outcome % 1 != 0) & (price > 0.2)
        if len(np.unique(price[is_informative])) < _MIN_EVIDENCE_ROW_COUNT // 4:
            return False
        return _is_multiple(outcome, price) and bool(
            is_informative.sum() >= _MIN_EVIDENCE_ROW_COUNT
        )

    @cached_property
    def _numeric_columns(self) -> dict[str, NumericColumn]:
        """The model's numeric columns, and then the table's others up to a limit."""
        table = self.cache.table
        unused = [n for n in self.cache.get_column_names() if table[n].dtype.kind in "biuf"]
        names = dict.fromkeys([*self.model_columns, *unused[:_MAX_COLUMN_COUNT]])
        converted = {name: self.cache.get_numbers(name) for name in names}
        return {n: NumericColumn(n, v) for n, v in converted.items() if v is not None}

    @cached_property
    def _references(self) -> ReferenceSearch:
        return ReferenceSearch(self.cache, self.price, self.factors)

    @cached_property
    def _max_edited_count(self) -> int:
        """The number of rows in which a derived column may have been overwritten.

        A list price or a lag equals a price that rarely changes in most rows, and differs where it
        changes. So the limit is a fraction of the price changes within each factor's levels.
        """
        price = pd.Series(self.price.values)
        labels = [name for name in self.factors if not self.cache.is_period(name)]
        changes = [
            price.diff(),
            *(price.groupby(self.cache.get_codes((n,))).diff() for n in labels),
        ]
        counts = [int((abs(c) > 0).sum()) for c in changes if 2 * c.count() >= len(price)]
        return min(counts, default=0) // _PRICE_CHANGES_PER_EDIT

    def _get_other_columns(self, target_name: str) -> list[NumericColumn]:
        excluded = target_name, self.price.name
        return [column for name, column in self._numeric_columns.items() if name not in excluded]

    def _iterate_derivations(self, target: NumericColumn) -> Iterator[Derivation]:
        price = self.price
        comparisons = [
            (other, template)
            for other in self._get_other_columns(target.name)
            for template in screen_templates(target, BINARY_TEMPLATES, price, other)
        ]
        # A week number can follow a markdown schedule linearly without being computed from it.
        for fit in (False,) if target.is_whole else (False, True):
            for templates in [
                *([t] for t in UNARY_TEMPLATES),
                *(QUADRATIC_TEMPLATES if fit else ()),
            ]:
                if text := find_expression(target, templates, price, price, fit_coefficients=fit):
                    yield Derivation(text)
            for other, template in comparisons:
                text = find_expression(target, [template], price, other, fit_coefficients=fit)
                if text and not ((fit or template.is_symmetric) and self._is_input(target, other)):
                    yield Derivation(text)
        yield from self._iterate_masked_prices(target)
        yield from self._references.iterate_group_references(target)
        yield from self._references.iterate_price_changes(target)
        if rank_name(target.name) >= 0 and not is_price_name(target.name):
            candidates = [*product([price], UNARY_TEMPLATES[1:]), *comparisons]
            yield from self._iterate_edited_columns(target, candidates)

    def _iterate_edited_columns(
        self, target: NumericColumn, candidates: Sequence[tuple[NumericColumn, Template]]
    ) -> Iterator[Derivation]:
        """Yield a relation that holds in all but a few rows."""
        price = self.price
        for other, template in candidates:
            sample = target.sample, [template], price.sample, other.sample
            # The sample is tested first, since `_max_edited_count` reads all rows.
            if not is_approximate_match(*sample):
                continue
            limit = self._max_edited_count
            text = find_expression(target, [template], price, other, max_edited_count=limit)
            if text and not (template.is_symmetric and self._is_input(target, other)):
                yield Derivation(text)

    def _is_input(self, target: NumericColumn, other: NumericColumn) -> bool:
        """Return whether `other` was computed from `target`, and not the reverse.

        With `gap = price - rival`, also `rival = price - gap`. The first of these that differs
        marks the input: its name, whole numbers, a size like the price's, or fewer values.
        """

        def rank(column: NumericColumn) -> tuple[float, ...]:
            distance = compute_distance(column, self.price)
            is_far = distance > MAX_PRICE_LIKE_DISTANCE
            return (
                rank_name(column.name),
                not column.is_whole,
                is_far,
                column.distinct_count,
                distance,
            )

        return rank(target) < rank(other)

    def _iterate_masked_prices(self, target: NumericColumn) -> Iterator[Derivation]:
        """Yield `price * indicator`, where the indicator is not a numeric column of the table."""
        is_nonzero = np.nan_to_num(target.values) != 0
        indicator = NumericColumn("indicator", is_nonzero.astype(float))
        for template in () if is_nonzero.all() else (PRODUCT_TEMPLATE, LOG_PRODUCT_TEMPLATE):
            text = find_expression(
                target, [template], self.price, indicator, fit_coefficients=False
            )
            if text:
                yield Derivation(text, f"'indicator', which is 1 where {target.name!r} is not 0")


def _is_multiple(outcome: Floats, price: Floats) -> bool:
    with np.errstate(all="ignore"):
        error = abs(outcome - price * (outcome / price).round())
    return not (error > 0.00501 + 1e-7 * abs(outcome)).any()
