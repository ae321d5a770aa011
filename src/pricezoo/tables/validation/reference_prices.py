"""Detect a comparison of the price with a reference price that the table does not have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.tables.indexes import first_rows
from pricezoo.tables.validation.column_cache import ColumnCache, Grouping
from pricezoo.tables.validation.column_names import rank_name
from pricezoo.tables.validation.price_relations import (
    MAX_PRICE_LIKE_DISTANCE,
    Derivation,
    NumericColumn,
    compute_distance,
    find_expression,
)
from pricezoo.tables.validation.price_templates import BINARY_TEMPLATES, Template

_REFERENCE, _PREVIOUS = "reference_price", "previous_price"
_SCREENING_ROW_COUNT = 10_000
_MAX_KEY_COUNTS = {1: 40, 2: 12, 3: 7}
"""For each number of columns in a grouping, how many of the table's key columns are combined."""
_MAX_PAIR_COUNT, _MIN_PAIR_COUNT = 256, 10
_MAX_RELATIVE_CHANGE = 0.25
"""The maximum median change of an implied reference in a group, relative to that of the price."""
_MIN_EVIDENCE_ROW_COUNT = 20


@dataclass(frozen=True)
class ReferenceSearch:
    """Screens groupings on a table's first rows, and verifies a match on all rows."""

    cache: ColumnCache
    price: NumericColumn
    factors: Sequence[str]
    """The model's columns that may hold labels."""

    def iterate_group_references(self, target: NumericColumn) -> Iterator[Derivation]:
        """Yield a comparison with a reference price that is constant within each of some groups."""
        price, values = (c.values[:_SCREENING_ROW_COUNT] for c in (self.price, target))
        candidates, log_references = [], []
        for template, scale in product(BINARY_TEMPLATES, (1, 100)):
            with np.errstate(all="ignore"):
                log_reference = np.log(_infer_references(template, price, values / scale))
                is_near = abs(log_reference - np.log(price)) <= MAX_PRICE_LIKE_DISTANCE
            if 2 * is_near.sum() > np.count_nonzero(np.nan_to_num(values)):
                candidates.append((template, scale))
                log_references.append(log_reference)
        references = np.array(log_references)
        for grouping, (rows, partners) in self._row_pairs.items() if candidates else ():
            # An input such as a cost could be constant with any column that is computed from it.
            is_input = rank_name(target.name) < 0 and not {*grouping} <= {*self.factors}
            if is_input or target.name in grouping:
                continue
            with np.errstate(all="ignore"):
                change = abs(references[:, rows] - references[:, partners])
                change /= abs(np.log(price[rows] / price[partners]))
            counts = (change <= _MAX_RELATIVE_CHANGE).sum(axis=1)
            is_constant = 2 * counts > np.isfinite(change).sum(axis=1)
            for index in np.flatnonzero(is_constant & (counts >= _MIN_PAIR_COUNT)):
                if derivation := self._match_reference(target, grouping, *candidates[index]):
                    yield derivation

    def iterate_price_changes(self, target: NumericColumn) -> Iterator[Derivation]:
        """Yield a comparison with the price in the preceding row of the same group."""
        first_indices = np.arange(len(self._head.table))
        screened = target.take(first_indices), self.price.take(first_indices)
        for grouping, previous in (
            self._previous_prices.items() if rank_name(target.name) > 0 else ()
        ):
            for template in BINARY_TEMPLATES:
                if not find_expression(screened[0], [template], screened[1], previous):
                    continue
                all_previous = _shift_prices(self.price.values, self.cache.get_codes(grouping))
                if text := find_expression(target, [template], self.price, all_previous):
                    group = f" of the same {':'.join(grouping)!r}" if grouping else ""
                    yield Derivation(text, f"{_PREVIOUS!r}, the price in the preceding row{group}")

    @cached_property
    def _head(self) -> ColumnCache:
        return ColumnCache(self.cache.table.iloc[:_SCREENING_ROW_COUNT])

    @cached_property
    def _keys(self) -> list[str]:
        """The columns that can identify a group: the model's factors, periods, and then others."""
        head = self._head
        names = sorted(head.get_column_names(), key=lambda name: not head.is_period(name))
        keys = []
        for name in dict.fromkeys([*self.factors, *names]):
            if name == self.price.name:
                continue
            values = head.get_numbers(name)
            is_discrete = values is None or not (values % 1 > 0).any()
            if is_discrete and head.get_codes((name,)).max() < 0.9 * len(head.table):
                keys.append(name)
        return keys

    @cached_property
    def _row_pairs(self) -> dict[Grouping, tuple[Ints, Ints]]:
        """For each grouping, coarsest first, pairs of rows with one group and different prices."""
        price = self.price.values[:_SCREENING_ROW_COUNT]
        pairs: dict[Grouping, tuple[Ints, Ints]] = {}
        groupings: list[Grouping] = [()]
        for size, key_count in _MAX_KEY_COUNTS.items():
            groupings += combinations(self._keys[:key_count], size)
        for grouping in sorted(groupings, key=lambda names: self._head.get_codes(names).max()):
            partners = first_rows(codes := self._head.get_codes(grouping))[codes]
            rows = np.flatnonzero(abs(price - price[partners]) > 0.02 * abs(price))
            rows = rows[:: 1 + len(rows) // _MAX_PAIR_COUNT]
            pairs[grouping] = rows, partners[rows]
        return pairs

    @cached_property
    def _previous_prices(self) -> dict[Grouping, NumericColumn]:
        price = self.price.values[:_SCREENING_ROW_COUNT]
        keys = [name for name in self._keys if not self._head.is_period(name)]
        groupings = [*((name,) for name in keys[:8]), *combinations(keys[:4], 2), ()]
        return {names: _shift_prices(price, self._head.get_codes(names)) for names in groupings}

    def _match_reference(
        self, target: NumericColumn, grouping: Grouping, template: Template, scale: int
    ) -> Derivation | None:
        """Return a derivation if `target` is `template` of the price and a constant per group."""
        price, codes = self.price, self.cache.get_codes(grouping)
        implied = _infer_references(template, price.values, target.values / scale)
        medians = pd.Series(implied).groupby(codes).median().to_numpy()[codes]
        # A group whose clipped differences are all 0 does not determine its reference.
        reference = NumericColumn(_REFERENCE, np.where(np.isnan(medians), price.values, medians))
        # A cost is the price divided by a constant for each promotion depth, which is no reference.
        distance = compute_distance(reference, price)
        is_input = rank_name(target.name) < 0 or compute_distance(target, price) < distance
        if distance > MAX_PRICE_LIKE_DISTANCE or (template.is_symmetric and is_input):
            return None
        text = find_expression(target, [template], price, reference)
        if not text or not _varies_within_groups(target, codes):
            return None
        extent = f"each {':'.join(grouping)!r}" if grouping else "the whole table"
        return Derivation(text, f"{_REFERENCE!r}, with one value for {extent}")


def _infer_references(template: Template, price: Floats, values: Floats) -> Floats:
    """Return the reference price that each of `values` implies, or NaN."""
    if template.inverse is None:
        return np.full(len(price), np.nan)
    with np.errstate(all="ignore"):
        return template.inverse(price, values)


def _shift_prices(price: Floats, codes: Ints) -> NumericColumn:
    return NumericColumn(_PREVIOUS, pd.Series(price).groupby(codes).shift().to_numpy())


def _varies_within_groups(column: NumericColumn, group: Ints) -> bool:
    """Return whether enough rows differ from their group's median. The others match trivially."""
    deviation = column.values - pd.Series(column.values).groupby(group).transform("median")
    min_deviation = 4 * min(column.rounding_error, 0.005) + 1e-9
    return bool((abs(deviation) > min_deviation).sum() >= _MIN_EVIDENCE_ROW_COUNT)
