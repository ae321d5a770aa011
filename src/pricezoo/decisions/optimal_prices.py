"""The prices that maximise expected profit or revenue."""

from typing import Literal

import numpy as np
import pandas as pd

from pricezoo.decisions.grouping import By
from pricezoo.decisions.price_search import PriceSearch, Recommendation
from pricezoo.decisions.price_support import SearchBounds, compute_search_bounds
from pricezoo.decisions.prices import Bounds, read_bounds, regression_price
from pricezoo.decisions.sales import Cost, Sales, excess
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, estimates, labelled
from pricezoo.options import one_of

type Objective = Literal["profit", "revenue"]


@mark_unconverged
def optimal_price(
    fit: FormulaFit,
    cost: Cost | None = None,
    by: By | None = None,
    bounds: Bounds | None = None,
    *,
    objective: Objective = "profit",
    data: pd.DataFrame | None = None,
    quantity: str | None = None,
    prob: float = PROB,
) -> pd.DataFrame:
    """Return the one price for each group that maximises the posterior mean of its profit.

    If no single price beats the group's current prices, `keep_current` is true, `gain` is 0, and
    `price` is the current price, or NaN if the rows have several. `price_change` reads that NaN as
    no change. `current_price` is the mean current price, weighted by expected units.

    `lower` and `upper` bound the single price that would be best if the parameters were known.
    Where `at_bound` is true, `price` is no peak but the end of the search, and `note` says which.
    `profit` (or `revenue`) is the total over the rows; `gain` is over the rows' own prices, and
    `chance_better` is the probability that it is positive. `candidate_price` and `candidate_gain`
    describe the best price from `search_min` to `search_max`, even if it is not recommended.
    `outside` is as in `price_change`.

    Parameters
    ----------
    fit
        A fit of `Demand`, `Orders` or `WinLoss` whose spec names `price=`.
    cost
        The cost per unit, as a number or a column.
    by
        A column or grouping factor, or a list of them, for a price per level. Without it, one
        price for all rows.
    bounds
        The lowest and highest price to search. By default, those observed in each group and, if
        it holds products or stores at different price levels, in every one of them.
    objective
        "profit", or "revenue", which needs no cost.
    quantity
        As in `price_change`.
    data, prob
        As in `elasticity`.
    """
    regression_price(fit, "optimal_price")
    problem = PricingProblem(fit, Sales.of(fit, by, data, quantity), cost, bounds, objective)
    return problem.recommend_group_prices(prob).table


@mark_unconverged
def pricing_gain(
    fit: FormulaFit,
    cost: Cost | None = None,
    by: By | None = None,
    bounds: Bounds | None = None,
    *,
    objective: Objective = "profit",
    data: pd.DataFrame | None = None,
    quantity: str | None = None,
    prob: float = PROB,
) -> pd.DataFrame:
    """Compare total profit at the rows' own prices, at the best single price, and priced by group.

    The last row is the sum of `optimal_price` with the same options, which are described there.
    The single price is searched in the range common to all groups. Either falls back to the
    current prices where it does not beat them, and `keep_current` counts those cases.

    `gain` is over the single price, and `gain_over_today` over the current prices. `at_bound`
    counts the prices that are at the end of their search.
    """
    if by is None:
        raise InputError("pricing_gain() needs by=, the groups that would get their own prices.")
    regression_price(fit, "pricing_gain")
    problem = PricingProblem(fit, Sales.of(fit, by, data, quantity), cost, bounds, objective)
    single, grouped = problem.recommend_single_price(prob), problem.recommend_group_prices(prob)
    return compare_recommendations(single, grouped, prob)


class PricingProblem:
    """The validated options of `optimal_price`, with each group's search bounds."""

    def __init__(
        self,
        fit: FormulaFit,
        sales: Sales,
        cost: Cost | None,
        bounds: Bounds | None = None,
        objective: str = "profit",
    ) -> None:
        if one_of("objective", objective, "profit", "revenue") == "profit" and cost is None:
            raise InputError("Profit needs cost=. For revenue, pass objective='revenue'.")
        self.fit, self.sales, self.bounds, self.objective = fit, sales, bounds, objective
        self.cost = cost if cost is not None and objective == "profit" else 0
        self.costs = sales.costs(self.cost)
        self.group_bounds = self._compute_bounds(sales)

    def recommend_group_prices(self, prob: float) -> Recommendation:
        """Recommend one price for each group."""
        search = PriceSearch(self.fit, self.sales, self.costs, self.objective)
        return search.recommend_prices(self.group_bounds, prob)

    def recommend_single_price(self, prob: float) -> Recommendation:
        """Recommend one price for all rows, among the prices that every group may take."""
        sales, name = self.sales.merge_groups(), _join_names(self.sales.labels)
        low, high = self.group_bounds.low, self.group_bounds.high
        bounds = self._compute_bounds(sales)
        bounds = bounds.intersect(name, low.max(keepdims=True), high.min(keepdims=True))
        search = PriceSearch(self.fit, sales, self.costs, self.objective)
        return search.recommend_prices(bounds, prob)

    def _compute_bounds(self, sales: Sales) -> SearchBounds:
        if self.bounds is None:
            return compute_search_bounds(self.fit, sales, self.cost)
        low, high = np.outer(read_bounds(self.bounds), np.ones(len(sales.labels)))
        return SearchBounds.from_limits(low, high, is_default=False)


def compare_recommendations(
    single: Recommendation, grouped: Recommendation, prob: float
) -> pd.DataFrame:
    """Return the table of `pricing_gain`."""
    labels = ["today", "one price", f"by {_join_names(grouped.table.index)}"]
    index = pd.Index(labels, name="pricing")
    totals = np.array([grouped.current_total, single.recommended_total, grouped.recommended_total])
    gain = excess(totals, totals[1])
    table = estimates(totals, index, prob).join(labelled("gain", gain, index, prob))
    table["chance_better"] = (gain > 0).mean(axis=1)
    for name in ("at_bound", "keep_current"):
        table[name] = [0, single.table[name].sum(), grouped.table[name].sum()]
    table = table.join(labelled("gain_over_today", excess(totals, totals[0]), index, prob))
    outside_count = (grouped.table["outside"] > 0).sum()
    group_note = (
        f"In {outside_count:,} of the {len(grouped.table):,} groups, the price is beyond all that "
        "were fitted for some rows; see `outside` in optimal_price()."
    )
    return table.assign(note=["", single.table["note"].item(), group_note if outside_count else ""])


def _join_names(labels: pd.Index) -> str:
    return ":".join(map(str, labels.names))
