"""The products that a search may offer, and what each costs."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.decisions.products import Products, attributes, list_shown_prices, shown, shown_levels
from pricezoo.errors import InputError, suggestion
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.options import finite, listed
from pricezoo.tables import columns

_MOST_CANDIDATES, _MOST_LEVELS = 200_000, 12


def candidates(
    fit: FormulaFit,
    rivals: Products,
    options: Mapping[str, Any],
    prohibited: Sequence[Mapping[str, Any]],
) -> pd.DataFrame:
    """Return every combination of the attributes' values that is not prohibited."""
    _require_attributes(fit, "options", options)
    # Who is choosing, and on what occasion, is the market's to say: no product can change it.
    setting = {*fit.spec.parsed.predictors}.difference(attributes(fit), [fit.spec.price])
    options = {**rivals.stated(setting | {*rivals.facts.names}), **options}
    for name in {*rivals.facts.names}.intersection(options).difference(rivals.table):
        raise InputError(f"{name!r} describes the respondent, so state it in the competitors too.")
    values = {
        name: listed(options[name]) if name in options else shown_levels(fit, name, _MOST_LEVELS)
        for name in fit.spec.parsed.predictors
        if name in options or name not in rivals.facts.names
    }
    for name in options.keys() & rivals.ranges.shown.keys():
        levels = pd.DataFrame({name: values[name]}).dropna()
        rivals.ranges.validate_values(name, columns.numbers(levels, name), "options")
    if _has_product_prices(rivals, options):
        price = str(fit.spec.price)
        table = _combine_values({name: values[name] for name in values if name != price})
        table = _add_product_prices(fit, rivals, table)[[*values]]
    else:
        table = _combine_values(values)
    allowed = fit.spec.priced_rows(table)
    for pair in _exclusive_pairs(fit, [name for name in values if name not in rivals.facts.names]):
        if not all(name in options and len(values[name]) == 1 for name in pair):
            allowed = allowed & ~np.all(
                [columns.numbers(table, name) == 1 for name in pair], axis=0
            )
    for rule in [prohibited] if isinstance(prohibited, Mapping) else prohibited:
        _require_attributes(fit, "prohibited", rule)
        matches = [_matches(fit, table, name, listed(own)) for name, own in rule.items()]
        allowed = allowed & ~np.all(matches, axis=0)
    if not allowed.any():
        raise InputError("options= and prohibited= leave no product to offer.")
    if _has_product_prices(rivals, options):
        low, high = rivals.ranges.product_prices.compute_supported_bounds(table)
        if (is_supported := allowed & (low <= high)).any():
            allowed = is_supported
    return table[allowed]


def is_price_at_bound(offers: Products, options: Mapping[str, Any]) -> Flags:
    """Mark the offers whose price is the lowest or highest of those tried."""
    if offers.spec.price is None:
        return np.zeros(len(offers.x), bool)
    prices = offers.numbers(offers.spec.price)
    if _has_product_prices(offers, options):
        low, high = offers.ranges.product_prices.compute_search_bounds(offers.table)
        return (prices == low) | (prices == high)
    return np.isin(prices, [prices.min(), prices.max()]) & (np.ptp(prices) > 0)


def select_distinct_offers(
    offers: Products, rivals: Products, owned_indices: Ints, size: int
) -> tuple[Ints, Ints]:
    """Return the indices of the offers to search, and ids that must differ within a line.

    Products that differ only in price share an id, and offers that repeat an owned product are
    dropped: the more expensive copy would sell only through error terms and positive price
    coefficients. If fewer than `size` ids remain, price is all that the options vary, and every
    offer gets its own id.
    """
    all_indices, price = np.arange(len(offers.x)), offers.spec.price
    if price is None:
        return all_indices, all_indices
    same_price = {price: offers.numbers(price)[0]}
    tables = [offers.table, rivals.table.iloc[owned_indices]][: 1 + bool(len(owned_indices))]
    x = np.concatenate([offers.facts.terms(table.assign(**same_price)) for table in tables])
    offer_ids, owned_ids = np.split(np.unique(x, axis=0, return_inverse=True)[1], [len(offers.x)])
    indices = np.flatnonzero(~np.isin(offer_ids, owned_ids))
    if len(np.unique(offer_ids[indices])) < size:
        return all_indices, all_indices
    return indices, offer_ids[indices]


def unit_costs(
    fit: FormulaFit, table: pd.DataFrame, cost: float | str, level_costs: Mapping[str, Any]
) -> Floats:
    """Return each product's cost."""
    _require_attributes(fit, "level_costs", level_costs)
    base = columns.numbers(table, cost) if isinstance(cost, str) else finite("cost", cost)
    total = np.zeros(len(table)) + base
    for name, given in level_costs.items():
        if isinstance(given, Mapping):
            for level, amount in given.items():
                total += finite("level_costs", amount) * _matches(fit, table, name, [level])
        else:
            total += finite("level_costs", given) * columns.numbers(table, name)
    return total


def _has_product_prices(products: Products, options: Mapping[str, Any]) -> bool:
    """Return whether the prices to try depend on each candidate's other attributes."""
    return bool(products.ranges.product_prices.by_attribute) and products.spec.price not in options


def _combine_values(values: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    _validate_candidate_count(math.prod(map(len, values.values())))
    return pd.MultiIndex.from_product([*values.values()], names=[*values]).to_frame(index=False)


def _add_product_prices(fit: FormulaFit, rivals: Products, table: pd.DataFrame) -> pd.DataFrame:
    """Repeat each row of `table` at each price in the range that was shown for its levels."""
    row_bounds = rivals.ranges.product_prices.compute_search_bounds(table).T
    distinct_bounds, bounds_index = np.unique(row_bounds, axis=0, return_inverse=True)
    grids = [list_shown_prices(fit, bounds, _MOST_LEVELS) for bounds in distinct_bounds]
    prices = [grids[index] for index in bounds_index]
    _validate_candidate_count(sum(map(len, prices)))
    table = table.loc[table.index.repeat([*map(len, prices)])].reset_index(drop=True)
    return table.assign(**{str(fit.spec.price): np.concatenate(prices)})


def _validate_candidate_count(count: int) -> None:
    if count > _MOST_CANDIDATES:
        raise InputError(
            f"There are {count:,} possible products, and a search takes {_MOST_CANDIDATES:,}. "
            "Narrow some attributes in options=."
        )


def _exclusive_pairs(fit: FormulaFit, names: list[str]) -> list[tuple[str, str]]:
    """Find columns of 0 and 1 that were never 1 together, as when each brand has its own."""
    products = shown(fit)
    flags = {name: products[name] == 1 for name in names if {*products[name].unique()} == {0, 1}}
    return [(a, b) for a, b in combinations(flags, 2) if not (flags[a] & flags[b]).any()]


def _require_attributes(fit: FormulaFit, option: str, given: object) -> None:
    known = fit.spec.parsed.predictors
    if not isinstance(given, Mapping):
        raise InputError(f"{option}= goes by attribute, as in {{{known[0]!r}: ...}}.")
    for name in given.keys() - known:
        hint = suggestion(name, known)
        raise InputError(f"{option}= names {name!r}, which is not an attribute. {hint}")


def _matches(fit: FormulaFit, table: pd.DataFrame, name: str, levels: list[Any]) -> Flags:
    """Mark the products with any of some levels. A misspelt level would silently match none."""
    found = columns.membership(table, name, ())
    known = [*found.new, *map(str, shown_levels(fit, name, _MOST_CANDIDATES))]
    wanted = [columns.spelling(level) for level in levels]
    for level in set(wanted).difference(known):
        raise InputError(f"{name!r} has no level {level!r}. {suggestion(level, known)}")
    return np.isin(found.new, wanted)[found.index]
