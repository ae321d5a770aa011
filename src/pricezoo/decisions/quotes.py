"""Encode quotes, which may have no price yet, and may belong to groups that are new to the fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.decisions.grouping import By
from pricezoo.decisions.prices import compute_typical_prices, price_levels
from pricezoo.decisions.sales import Sales
from pricezoo.errors import InputError, listing
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.tables import columns
from pricezoo.tables.design import Rows
from pricezoo.tables.sums import compute_group_means

_MAX_LEVEL_EFFECT_SD = 0.5
"""The largest sd of the price levels' effect on the log odds for which the average level can
replace an unknown one. It corresponds to 0.12 in a win probability near one half."""
_HAS_PRICE_COLUMN = " has_price"


@dataclass(frozen=True)
class _LevelColumns:
    """One grouping factor's price level columns in `Rows.x`."""

    factor_name: str
    indices: slice
    group: Ints
    """Each row's group index. New groups follow the fitted ones."""
    is_new: Flags
    new_labels: tuple[str, ...]


def build_quote_sales(fit: FormulaFit, quotes: pd.DataFrame, by: By | None = None) -> Sales:
    """Encode quotes, with a placeholder for each missing price.

    A new group's price level is estimated from those of its quotes that have a price. Without any,
    it is the average level; `InputError` is raised if the true one could matter.
    """
    price = str(fit.spec.price)
    quoted_prices = _read_quoted_prices(fit, columns.require_table(quotes), price)
    has_price = ~np.isnan(quoted_prices)
    prices = np.where(has_price, quoted_prices, compute_typical_prices(fit, price, quotes))
    # `by="class"` repeats rows, so the flags are passed as a column.
    sales = Sales.of(fit, by, quotes.assign(**{price: prices, _HAS_PRICE_COLUMN: has_price}))
    has_price = sales.table[_HAS_PRICE_COLUMN].to_numpy()
    rows = sales.rows if has_price.all() else _estimate_new_levels(fit, sales, has_price)
    return replace(sales, rows=rows, has_price=has_price)


def describe_new_levels(fit: FormulaFit, sales: Sales) -> list[str]:
    """Return, for each quote, a note on the source of its new groups' price levels."""
    notes = np.full(len(sales.table), "", object)
    for level in _iterate_level_columns(fit, sales.rows):
        subject = f" This {level.factor_name!r} is new, so"
        has_reference = np.isin(level.group, level.group[sales.has_price & level.is_new])
        notes[has_reference] += f"{subject} its quoted price sets its price level."
        notes[level.is_new & ~has_reference] += f"{subject} it has the average price level."
    return [note.strip() for note in notes]


def _read_quoted_prices(fit: FormulaFit, quotes: pd.DataFrame, price: str) -> Floats:
    """Return each quote's price; NaN if it is absent, not positive or not a level of a factor."""
    if price not in quotes:
        return np.full(len(quotes), np.nan)
    prices = columns.numbers_where(quotes, price, ~columns.is_missing(quotes, price))
    levels = price_levels(fit, price)
    return np.where(prices > 0 if levels is None else np.isin(prices, levels), prices, np.nan)


def _iterate_level_columns(fit: FormulaFit, rows: Rows) -> Iterator[_LevelColumns]:
    coding = fit.record.coding
    members = dict(zip((factor.name for factor in fit.design.factors), rows.members, strict=True))
    start = rows.x.shape[1] - len(coding.price_level_terms)
    for name, encoding in coding.price_levels.items():
        if encoding.labels:
            group, stop = members[name].index, start + len(encoding.labels)
            is_new = group >= len(coding.groups[name])
            yield _LevelColumns(name, slice(start, stop), group, is_new, members[name].new)
            start = stop


def _estimate_new_levels(fit: FormulaFit, sales: Sales, has_price: Flags) -> Rows:
    """Return `sales.rows` with price levels that do not depend on the placeholder prices."""
    coding, x, centers = fit.record.coding, sales.rows.x.copy(), dict(sales.rows.z_centers)
    priced_x = np.zeros_like(x)
    if has_price.any() and coding.price_levels:
        priced_x[has_price] = fit.spec.rows(sales.table[has_price], coding).x
    for level in _iterate_level_columns(fit, sales.rows):
        name, group = level.factor_name, level.group
        _validate_reference_prices(fit, level, has_price)
        levels = np.zeros((group.max() + 1, level.indices.stop - level.indices.start))
        levels[group[has_price]] = priced_x[has_price, level.indices]
        x[level.is_new, level.indices] = levels[group[level.is_new]]
        if name in centers:
            group_count, varying_count = centers[name].shape
            means = compute_group_means(x[:, : level.indices.stop], group, group_count=group_count)
            centers[name] = coding.price_levels[name].compute_centers(means, varying_count)
    return replace(sales.rows, x=x, z_centers=centers)


def _compute_level_effect_sd(fit: FormulaFit, factor_name: str) -> float:
    """Return the sd over a factor's groups of the effect of their price levels on the log odds.

    The fitted levels are means of few prices, so their sampling variance is excluded.
    """
    levels = _iterate_level_columns(fit, fit.design.rows)
    level = next(level for level in levels if level.factor_name == factor_name)
    encoding = fit.record.coding.price_levels[factor_name]
    group_sizes = np.bincount(level.group, fit.design.row_weights)
    reliabilities = 1 / (1 + np.array(encoding.noise_ratios) * np.mean(1 / group_sizes))
    coefficients = fit.posterior["coef"][:, level.indices].mean(axis=0)
    return float(np.std((coefficients * np.sqrt(reliabilities)) @ np.array(encoding.values)))


def _validate_reference_prices(fit: FormulaFit, level: _LevelColumns, has_price: Flags) -> None:
    """Raise `InputError` if a new group has no priced quote, and its price level matters."""
    name, coding = level.factor_name, fit.record.coding
    unpriced_groups = np.setdiff1d(level.group[level.is_new], level.group[has_price])
    if not len(unpriced_groups):
        return
    if _compute_level_effect_sd(fit, name) > _MAX_LEVEL_EFFECT_SD:
        labels = [level.new_labels[index] for index in unpriced_groups - len(coding.groups[name])]
        raise InputError(
            f"{name!r} has new levels whose quotes have no price: {listing(map(repr, labels))}. "
            f"The win probability depends on the price relative to the usual price of each "
            f"{name!r}, which is unknown for these. Put a reference price, such as the list "
            f"price, in the column {fit.spec.price!r} of their quotes."
        )
