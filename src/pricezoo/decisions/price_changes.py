"""What other prices would do to units, revenue and profit."""

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.decisions.grouping import By, format_group_key
from pricezoo.decisions.price_response import Responses
from pricezoo.decisions.price_support import compute_outside_share
from pricezoo.decisions.prices import (
    observed_bounds,
    price_levels,
    read_prices,
    regression_price,
)
from pricezoo.decisions.sales import Cost, Sales, excess
from pricezoo.errors import InputError, listing
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, crossed, estimates, labelled, with_level
from pricezoo.inference.prediction import Posterior
from pricezoo.options import finite
from pricezoo.tables import columns

CURVE_POINTS = 25


@mark_unconverged
def price_change(
    fit: FormulaFit,
    change: float | None = None,
    *,
    to: float | str | pd.Series | None = None,
    cost: Cost | None = None,
    by: By | None = None,
    data: pd.DataFrame | None = None,
    quantity: str | None = None,
    prob: float = PROB,
) -> pd.DataFrame:
    """Compare expected `units`, `revenue` and `profit` at new prices with the rows' own prices.

    There is a row for each group and measure. `today` and `new` are totals over the rows. `mean`,
    `lower` and `upper` give their difference, `relative` gives it as a fraction of today's, and
    `chance_higher` is the probability that it is positive. `outside` is the share of rows whose new
    price is beyond those that were fitted for comparable rows, such as the same product's.

    Parameters
    ----------
    fit
        A fit of `Demand`, `Orders` or `WinLoss` whose spec names `price=`.
    change
        The fraction by which every price changes, such as -0.25.
    to
        In place of `change`, the new prices: a number, a column, or a series, either on the
        table's index or by level of `by`. A level whose price is NaN keeps its current prices, as
        in the result of `optimal_price`.
    cost
        The cost per unit, as a number or a column. `profit` is the contribution over that cost.
    quantity
        For `WinLoss` or `Orders`, the column of units per quote or order, if prices and costs are
        per unit. It multiplies every total.
    by, data, prob
        As in `elasticity`.
    """
    price = regression_price(fit, "price_change")
    sales = Sales.of(fit, by, data, quantity)
    old, posterior = sales.numbers(price), sales.affordable(fit.posterior)
    new, names = read_new_prices(sales, old, change, to), _measures(cost)
    today, after = (_totals(sales, posterior, own, cost) for own in (old, new))
    outside = compute_outside_share(fit, sales, new)
    tables = []
    for before, later in zip(today, after, strict=True):
        difference, positive = excess(later, before), (before > 0).all(axis=1, keepdims=True)
        levels = pd.DataFrame({"today": before.mean(1), "new": later.mean(1)}, sales.labels)
        relative = difference / np.where(positive, before, np.nan)
        parts = [
            estimates(difference, sales.labels, prob),
            labelled("relative", relative, sales.labels, prob),
        ]
        table = pd.concat([levels, *parts], axis=1).assign(chance_higher=(difference > 0).mean(1))
        tables.append(table.assign(outside=outside))
    order = np.arange(len(names) * len(sales.labels)).reshape(len(names), -1).T.ravel()
    return pd.concat(tables).iloc[order].set_axis(crossed(sales.labels, names))


@mark_unconverged
def price_curve(
    fit: FormulaFit,
    prices: object = None,
    *,
    changes: object = None,
    cost: Cost | None = None,
    by: By | None = None,
    data: pd.DataFrame | None = None,
    quantity: str | None = None,
    prob: float = PROB,
) -> pd.DataFrame:
    """Return expected `units`, `revenue` and `profit` if all of a group's rows had one price.

    There is a row for each group, measure and price. By default the `prices` span each group's
    observed ones. With `changes`, a list of fractions, each row's own price changes by each in
    turn instead. The other options are those of `price_change`.
    """
    price = regression_price(fit, "price_curve")
    sales, names = Sales.of(fit, by, data, quantity), _measures(cost)
    if changes is not None:
        if prices is not None:
            raise InputError("Give either prices= or changes=, not both.")
        return change_curve(
            sales, sales.affordable(fit.posterior), read_prices(changes), cost, prob
        )
    listed = price_levels(fit, price) if prices is None else read_prices(prices)
    if listed is None:
        grid = np.linspace(*observed_bounds(fit, sales, price), CURVE_POINTS, axis=1)
    else:
        grid = np.tile(listed, (len(sales.labels), 1))
    costs, tables = sales.costs(0 if cost is None else cost), []
    for part in Responses(sales, fit.posterior, price, costs).parts():
        units, spent = part.totals(grid[part.groups])
        revenue = units * grid[part.groups].T[..., None]
        measures = [units, revenue, np.subtract(revenue, spent, out=spent)][: len(names)]
        table = pd.concat(estimates(own.reshape(-1, own.shape[2]), None, prob) for own in measures)
        places = np.arange(len(table)).reshape(len(names), -1, part.size)
        tables.append(table.iloc[places.transpose(2, 0, 1).ravel()])
    index = crossed(sales.labels, names).repeat(grid.shape[1])
    index = with_level(index, "price", grid.repeat(len(names), axis=0).ravel())
    return pd.concat(tables).set_axis(index).loc[lambda table: ~table.index.duplicated()]


def change_curve(
    sales: Sales, posterior: Posterior, changes: Floats, cost: Cost | None, prob: float
) -> pd.DataFrame:
    """Do what `price_curve` does with `changes`, on some draws."""
    assert sales.spec.price
    old, names = sales.numbers(sales.spec.price), _measures(cost)
    tables = []
    for change in changes:
        totals = _totals(sales, posterior, read_new_prices(sales, old, change, None), cost)
        tables.append(estimates(totals.swapaxes(0, 1).reshape(-1, posterior.size), None, prob))
    index = crossed(sales.labels, names, pd.Index(changes, name="change"))
    return pd.concat(tables).sort_index(kind="stable").set_axis(index)


def _totals(sales: Sales, posterior: Posterior, prices: Floats, cost: Cost | None) -> Floats:
    """Return each measure by group and draw, at a price for each row."""
    assert sales.spec.price
    margins = [] if cost is None else [prices - sales.costs(cost)]
    factors = [np.ones(len(prices)), prices, *margins]
    return sales.totals(posterior, sales.recoded(sales.spec.price, prices), factors)


def _measures(cost: Cost | None) -> pd.Index:
    return pd.Index(["units", "revenue", "profit"][: 2 + (cost is not None)], name="measure")


def read_new_prices(
    sales: Sales, old: Floats, change: object, to: float | str | pd.Series | None
) -> Floats:
    """Return each row's new price, given the `change` or `to` of `price_change`."""
    if (change is None) == (to is None):
        raise InputError("Give either change=, such as -0.1 for a cut of 10%, or to=.")
    if change is not None:
        if not -1 < (fraction := finite("change", change)) <= 1:
            raise InputError(f"change= is a fraction, such as 0.05 for a rise of 5%, not {change}.")
        return old * (1 + fraction)
    if isinstance(to, str):
        return sales.numbers(to)
    if not isinstance(to, pd.Series | dict):
        return np.full(len(old), finite("to", to, "a number, a column, or prices by group"))
    by, keys = sales.labels.names, [*map(format_group_key, sales.labels)]
    prices_by_label = to
    if isinstance(to, pd.Series) and (by[0] is None or to.index.names != by):
        if to.index.equals(sales.table.index):
            return columns.numbers(to.to_frame("to"), "to")
        if to.index.nlevels > 1 and {*to.index.names} == {*by}:
            prices_by_label = to.reorder_levels(by)
        # Row numbers must never pass for the numbers of groups.
        elif not {*map(format_group_key, to.index)} <= {*keys}:
            raise InputError(
                "The index of to= is neither the table's nor the levels of by=. Give a price for "
                "every row, or name the groups with by=."
            )
    prices = {format_group_key(label): value for label, value in prices_by_label.items()}
    if absent := [key for key in keys if key not in prices]:
        raise InputError(f"to= needs a price for each level of by=, and lacks {listing(absent)}.")
    group_prices = [np.nan if _is_nan(prices[key]) else finite("to", prices[key]) for key in keys]
    row_prices = np.array(group_prices)[sales.group]
    return np.where(np.isnan(row_prices), old, row_prices)


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and np.isnan(value)
