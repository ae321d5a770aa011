"""The unit cost of each owned product in a market."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.decisions.products import Products
from pricezoo.errors import InputError, listing
from pricezoo.options import finite
from pricezoo.tables import columns

type ProductCost = float | str | Mapping[Any, float]
"""One product's cost, the name of a column of the products, or costs by product label."""


def read_unit_costs(market: Products, indices: Ints, cost: ProductCost, option: str) -> Floats:
    """Return the costs of the products at `indices`. Other products need none."""
    labels = market.table.index[indices]
    if isinstance(cost, str):
        return columns.numbers(market.table.iloc[indices], cost)
    if isinstance(cost, Mapping):
        costs = np.full(len(market.table), np.nan)
        for label, value in cost.items():
            costs[market.places([label], option)] = finite(option, value, "a number per product")
        if (is_missing := np.isnan(costs[indices])).any():
            raise InputError(
                f"{option}= has no entry for {listing(map(repr, labels[is_missing]))}. Give each "
                "of your products its unit cost."
            )
        return costs[indices]
    value = finite(option, cost, "a number, a column's name or a mapping by product label")
    if len(indices) > 1:
        raise InputError(
            f"{option}={value:g} is the cost of one product, but with own= there are "
            f"{len(indices)}. Name a column of unit costs, or pass "
            f"{format_mapping(option, labels)}."
        )
    return np.full(len(indices), value)


def find_costed_products(market: Products, cost: ProductCost) -> Ints:
    """Return the indices of the products that `cost` covers. A number covers the first product."""
    if isinstance(cost, str):
        return np.flatnonzero(market.priced & ~columns.is_missing(market.table, cost))
    if isinstance(cost, Mapping):
        return market.places(list(cost), "cost")
    return np.flatnonzero(market.priced)[:1]


def format_mapping(option: str, labels: Iterable[object]) -> str:
    """Return an example of costs by label, such as `cost={'a': ..., 'b': ...}`."""
    return f"{option}={{{listing(f'{label!r}: ...' for label in labels)}}}"
