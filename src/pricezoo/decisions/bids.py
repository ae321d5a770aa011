"""What to bid on new quotes, and what a pipeline of them is worth."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.decisions.attribute_ranges import mark_extrapolated
from pricezoo.decisions.grouping import By
from pricezoo.decisions.price_changes import CURVE_POINTS, read_new_prices
from pricezoo.decisions.price_response import Part, Responses
from pricezoo.decisions.price_search import PriceSearch
from pricezoo.decisions.price_support import SearchBounds, compute_quote_bounds, is_outside_support
from pricezoo.decisions.price_tables import price_table
from pricezoo.decisions.prices import (
    Bounds,
    bounds_by_row,
    price_column,
    price_levels,
    read_prices,
    require_smooth,
)
from pricezoo.decisions.quotes import build_quote_sales, describe_new_levels
from pricezoo.decisions.sales import Cost, Sales, read_quantities
from pricezoo.decisions.searching import highest_reaching
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.fit import kind_of
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, crossed, estimates, labelled, with_level
from pricezoo.models.win_loss import WinLoss
from pricezoo.options import finite
from pricezoo.tables import columns
from pricezoo.tables.sums import accumulate


@mark_unconverged
def win_curve(
    fit: FormulaFit, quotes: pd.DataFrame, prices: object = None, *, prob: float = PROB
) -> pd.DataFrame:
    """Return each quote's chance of winning at each price; by default, `optimal_bid`'s range.

    If any price is beyond those fitted for comparable rows, the column `extrapolated` marks it.
    """
    batch = _QuoteBatch(fit, "win_curve", quotes, 0, None)
    listed = price_levels(fit, batch.price) if prices is None else read_prices(prices)
    grid = np.linspace(batch.low, batch.high, CURVE_POINTS, axis=1)
    grid = grid if listed is None else np.tile(listed, (len(quotes), 1))
    chances = (
        part.totals(grid[part.groups])[0].swapaxes(0, 1) for part, _ in batch.iterate_parts()
    )
    table = pd.concat(estimates(own.reshape(-1, own.shape[2]), None, prob) for own in chances)
    table = table.set_axis(with_level(quotes.index.repeat(grid.shape[1]), "price", grid.ravel()))
    is_extrapolated = is_outside_support(fit, batch.sales, grid.T).T.ravel()
    if prices is None and listed is not None:
        is_searched = ((batch.low[:, None] <= grid) & (grid <= batch.high[:, None])).ravel()
        table, is_extrapolated = table[is_searched], is_extrapolated[is_searched]
    return mark_extrapolated(table, is_extrapolated)


@mark_unconverged
def optimal_bid(
    fit: FormulaFit,
    quotes: pd.DataFrame,
    cost: Cost,
    bounds: Bounds | None = None,
    *,
    quantity: str | None = None,
    prob: float = PROB,
) -> pd.DataFrame:
    """Return the price for each quote that maximises its expected margin, on the quotes' index.

    `margin` is price less cost, times `win_chance` and any `quantity`. `new_group` marks a customer
    whom the fit has not seen. The other columns are as in `optimal_price`: a quote that has a price
    keeps it unless a price within `bounds` has a higher expected margin.

    Parameters
    ----------
    fit
        A fit of `WinLoss` whose spec names `price=`.
    quotes
        A row for each quote, with the formula's columns. The price is optional: without a
        positive one, `current_price` and `gain` are NaN. The quoted prices of a new group set its
        price level. If it has none and the level matters, `InputError` asks for a reference price.
    cost
        A number, or a column of `quotes`.
    bounds
        The lowest and highest price to search. By default, those fitted for comparable rows, such
        as the same product's or customer's. If the formula takes price relative to another column,
        as `log(price / cost)` does, the observed ratios or differences are applied to each quote.
    quantity
        The column of units per quote, if prices and costs are per unit.
    prob
        The probability of the intervals.
    """
    batch = _QuoteBatch(fit, "optimal_bid", quotes, cost, bounds)
    sales = replace(batch.sales, weights=read_quantities(fit.spec, quotes, quantity))
    search = PriceSearch(fit, sales, batch.costs, "margin")
    # Where no price is supported, a priced quote keeps its price. Any other has to extrapolate.
    search_bounds = replace(
        batch.bounds,
        low=np.where(sales.has_price, batch.bounds.low, batch.low),
        high=np.where(sales.has_price, batch.bounds.high, batch.high),
    )
    table = search.recommend_prices(search_bounds, prob, "win_chance").table
    notes = zip(table["note"], describe_new_levels(fit, sales), strict=True)
    return batch.label_results([table.assign(note=[" ".join(pair).strip() for pair in notes])])


@mark_unconverged
def price_for_chance(
    fit: FormulaFit,
    quotes: pd.DataFrame,
    chance: float,
    bounds: Bounds | None = None,
    *,
    prob: float = PROB,
) -> pd.DataFrame:
    """Return the highest price at which each quote has a given chance of winning.

    Where `at_bound` is true the target lies beyond the prices searched, and `win_chance` is what
    that bound gives. `extrapolated` is as in `win_curve`, and the other options as in
    `optimal_bid`.
    """
    if not 0 < finite("chance", chance) < 1:
        raise InputError(f"chance= is between 0 and 1, such as 0.5, not {chance!r}.")
    batch, tables = _QuoteBatch(fit, "price_for_chance", quotes, 0, bounds), []
    require_smooth(fit, batch.price)
    for part, index in batch.iterate_parts():

        def chances(prices: Floats, part: Part = part) -> Floats:
            return part.totals(prices)[0]

        found = highest_reaching(chances, chance, batch.low[part.groups], batch.high[part.groups])
        reached = labelled("win_chance", chances(found.price[:, None])[0], index, prob)
        tables.append(pd.concat([price_table(found, index, prob), reached], axis=1))
    table = batch.label_results(tables)
    return mark_extrapolated(table, is_outside_support(fit, batch.sales, table["price"].to_numpy()))


@mark_unconverged
def pipeline(
    fit: FormulaFit,
    quotes: pd.DataFrame,
    cost: Cost | None = None,
    by: By | None = None,
    *,
    to: float | str | pd.Series | None = None,
    quantity: str | None = None,
    prob: float = PROB,
) -> pd.DataFrame:
    """Return the total `wins`, `revenue` and `margin` of some quotes, at the prices that they hold.

    `lower` and `upper` bound the expected total. `outcome_lower` and `outcome_upper` bound what
    will happen, with the luck of each quote too. Within a draw, all quotes share the parameters,
    and a customer's quotes share that customer's, so the uncertainty does not cancel.

    `to` gives other prices, as in `price_change`, such as `optimal_bid(...)["price"]`. The price
    levels of new groups then stay as in `optimal_bid`, and the quotes need no prices of their own.

    If prices and costs are per unit, `quantity` names the column of units per quote. It multiplies
    `revenue` and `margin`, and adds the measure `units`; `wins` still counts quotes.
    """
    price = _bid_price(fit, "pipeline")
    if to is None:
        sales = Sales.of(fit, by, columns.require_table(quotes))
        prices, rows = sales.numbers(price), sales.rows
    else:
        sales = build_quote_sales(fit, quotes, by)
        quoted_prices = np.where(sales.has_price, sales.numbers(price), np.nan)
        prices = read_new_prices(sales, quoted_prices, None, to)
        rows = sales.recoded(price, prices)
    posterior = sales.affordable(fit.posterior)
    quantities = read_quantities(fit.spec, sales.table, quantity)
    values: dict[str, Floats] = {"wins": np.ones(len(prices))}
    values |= {} if quantity is None else {"units": quantities}
    values |= {"revenue": prices * quantities}
    values |= {} if cost is None else {"margin": (prices - sales.costs(cost)) * quantities}
    totals = np.zeros((2, len(sales.labels), len(values), posterior.size))
    rng = np.random.default_rng(fit.record.seed)
    for batch in posterior.batches(rows):
        chance = fit.spec.expected(posterior.predictor(rows, batch))
        weights = sales.weights[batch, None]
        whole = np.ceil(weights)  # A row of weight 3 stands for three quotes.
        won = rng.binomial(whole.astype(int), chance) * (weights / whole)
        for total, wins in zip(totals, (weights * chance, won), strict=True):
            for place, own in enumerate(values.values()):
                accumulate(total[:, place], sales.group[batch], own[batch], wins)
    index = crossed(sales.labels, pd.Index([*values], name="measure"))
    expected, happened = totals.reshape(2, len(index), -1)
    luck = labelled("outcome", happened, index, prob).drop(columns="outcome")
    return pd.concat([estimates(expected, index, prob), luck], axis=1)


class _QuoteBatch:
    """Quotes, each as a group of its own, with the range of prices to search for it."""

    def __init__(
        self,
        fit: FormulaFit,
        function: str,
        quotes: pd.DataFrame,
        cost: Cost,
        bounds: Bounds | None,
    ) -> None:
        self.fit, self.price = fit, _bid_price(fit, function)
        self.sales = replace(
            build_quote_sales(fit, quotes),
            weights=np.ones(len(quotes)),
            labels=quotes.index,
            group=np.arange(len(quotes)),
        )
        self.costs = self.sales.costs(cost)
        if bounds is None:
            self.bounds, limits = compute_quote_bounds(fit, self.sales, cost)
        else:
            limits = bounds_by_row(fit, self.price, quotes, bounds)
            self.bounds = SearchBounds.from_limits(*limits, is_default=False)
        self.low, self.high = limits  # Unlike `bounds`, these ranges are never empty.

    def iterate_parts(self) -> Iterator[tuple[Part, pd.Index]]:
        for part in Responses(self.sales, self.fit.posterior, self.price, self.costs).parts():
            yield part, pd.RangeIndex(part.size)

    def label_results(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat(tables).set_axis(self.sales.labels)
        return table.assign(new_group=self.fit.posterior.is_new(self.sales.rows))


def _bid_price(fit: FormulaFit, function: str) -> str:
    if not isinstance(fit, FormulaFit) or not isinstance(fit.spec, WinLoss):
        raise InputError(f"{function}() needs a fit of WinLoss, not {kind_of(fit)}.")
    return price_column(fit, function)
