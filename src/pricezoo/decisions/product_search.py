"""The best price, product or small product line against fixed competitors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.decisions.attribute_ranges import mark_extrapolated
from pricezoo.decisions.audience import Audience, Who
from pricezoo.decisions.candidates import (
    candidates,
    is_price_at_bound,
    select_distinct_offers,
    unit_costs,
)
from pricezoo.decisions.line_search import Assortment, LineSearch
from pricezoo.decisions.price_tables import notes, price_table
from pricezoo.decisions.prices import Bounds, price_column, price_levels, read_bounds
from pricezoo.decisions.products import Products
from pricezoo.decisions.sales import excess
from pricezoo.decisions.searching import best_within
from pricezoo.decisions.similarity import compute_coordinates
from pricezoo.decisions.unit_costs import ProductCost, format_mapping, read_unit_costs
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, estimates, labelled
from pricezoo.inference.prediction import Posterior
from pricezoo.options import one_of, whole_number

type Objective = Literal["share", "revenue", "profit"]

_SEARCH_DRAWS, _FINALISTS, _LARGEST_LINE = 1000, 20, 6
_MISSING_COST_MESSAGE = "Profit needs cost=. Otherwise, pass objective='revenue' or 'share'."


@mark_unconverged
def best_price(
    fit: FormulaFit,
    products: pd.DataFrame,
    product: object,
    cost: ProductCost | None = None,
    bounds: Bounds | None = None,
    *,
    objective: Objective = "profit",
    own: Sequence[object] = (),
    by: str | None = None,
    prob: float = PROB,
    extrapolate: bool = False,
    **who: Unpack[Who],
) -> pd.DataFrame:
    """Return the price of one product that maximises the posterior mean of profit per person.

    The columns are those of `optimal_price`, with the product's `share`; `gain` is over its price
    in `products`. If no price within `bounds` beats that price, it is the result.

    Parameters
    ----------
    fit, products, prob, extrapolate
        As in `shares`, whose other options apply too.
    product
        The label of the product to price.
    cost
        The cost per unit, as a column of `products` or a mapping by label. Without `own`, a
        number too.
    bounds
        The lowest and highest price to search. By default, those that were shown for the
        product's own levels, such as its brand.
    objective
        "profit", "revenue" or "share".
    own
        The labels of your other products, so that what they lose counts.
    by
        As in `shares`. Each segment then gets its own price.
    """
    name = "best_price"
    audience = Audience.of(fit, name, who, by)
    market = Products.of(fit, name, products, extrapolate=extrapolate)
    price, place = price_column(fit, name), market.place(product)
    owned_indices = np.union1d(market.owned(own), [place])
    if len(products) < 2:
        raise InputError("A product alone has the whole market. Add competitors, or a none row.")
    values = _compute_unit_revenues(fit, name, objective, market, owned_indices)
    if objective == "profit":
        if cost is None:
            raise InputError(_MISSING_COST_MESSAGE)
        values[owned_indices] -= read_unit_costs(market, owned_indices, cost, "cost")
    others = np.arange(len(values)) != place
    index = audience.index(products.index[[place]])
    current_prices = np.full(len(index), market.numbers(price)[place])
    limits = market.compute_price_bounds(place) if bounds is None else np.array(read_bounds(bounds))
    market.ranges.validate_values(price, limits, "bounds")
    low, high = np.outer(limits, np.ones(len(index)))

    def compute_outcomes(posterior: Posterior, prices: Floats) -> tuple[Floats, Floats]:
        """Map prices by segment and candidate to shares and values by candidate, segment, draw."""
        offers = market.varied(place, price, prices.T.ravel())[:, place]
        offers = offers.reshape(*prices.T.shape, -1)
        share, kept = audience.contests(posterior, market.x[others], values[others], offers)
        unit_values = values[place] + (prices.T - current_prices) * (objective != "share")
        return share, kept + share * unit_values[..., None]

    search_posterior = fit.posterior.thinned(_SEARCH_DRAWS)
    optimum, endpoints = best_within(
        lambda prices: compute_outcomes(search_posterior, prices)[1],
        low,
        high,
        price_levels(fit, price),
    )
    # The decision uses the same draws as `shares`, so that `shares` confirms it.
    compared_prices = np.c_[optimum.price, current_prices, endpoints]
    share, value = compute_outcomes(audience.affordable(fit.posterior), compared_prices)
    is_kept = (excess(value[0], value[1]).mean(axis=1) <= 0) & (optimum.price != current_prices)
    optimum = replace(
        optimum,
        price=np.where(is_kept, current_prices, optimum.price),
        at_low=optimum.at_low & ~is_kept,
        at_high=optimum.at_high & ~is_kept,
    )
    share[0, is_kept], value[0, is_kept] = share[1, is_kept], value[1, is_kept]
    price_columns = price_table(optimum, index, prob)
    reported_prices = price_columns[["price", "lower", "upper"]].to_numpy()
    is_extrapolated = market.is_price_extrapolated(place, reported_prices).any(axis=1)
    is_extrapolated |= market.has_extrapolation()
    note = notes(optimum, index, objective, value[0], share[[0, 2, 3]])
    kept_note = f"Keep the current price: no price searched has a higher expected {objective}. "
    table = [
        price_columns,
        labelled(objective, value[0], index, prob),
        labelled("share" if objective != "share" else "product_share", share[0], index, prob),
        _summarize_gains(excess(value[0], value[1]), index, prob),
        note.mask(is_kept, (kept_note + note).str.strip()),
    ]
    return mark_extrapolated(pd.concat(table, axis=1), is_extrapolated)


@mark_unconverged
def best_products(
    fit: FormulaFit,
    competitors: pd.DataFrame,
    options: Mapping[str, Any] | None = None,
    *,
    size: int = 1,
    objective: Objective = "profit",
    cost: float | None = None,
    level_costs: Mapping[str, Any] | None = None,
    prohibited: Sequence[Mapping[str, Any]] = (),
    own: Sequence[object] = (),
    own_cost: ProductCost | None = None,
    top: int = 5,
    prob: float = PROB,
    extrapolate: bool = False,
    **who: Unpack[Who],
) -> pd.DataFrame:
    """Search for the product, or the line of products, with the highest posterior mean objective.

    There is a row for each `rank` and `product`, with its attributes and its `share`. `mean`,
    `lower` and `upper` give the whole line's objective, per person. `chance_best` is the
    probability that the line beats the other finalists, and `at_bound` marks a price at an end of
    its options. `exhaustive` says whether every line was tried; if not, the search swapped one
    product at a time from several starts.

    Shares are those of `shares` with the new products and `own` as `line=`, so a copy adds nothing.
    `gain` is over the market without the line, and only lines with a positive expected gain are
    returned. If there are none, the result is one row with blank attributes and a `note`.

    Parameters
    ----------
    fit, prob, extrapolate
        As in `shares`, whose other options apply too.
    competitors
        The products that stay on offer, with a none row if people may buy nothing.
    options
        For an attribute, its value or the values to try. By default, all that were shown; for the
        price, those shown for each product's own levels.
    size
        The number of products in the line.
    objective
        "profit", "revenue" or "share".
    cost, level_costs
        The unit cost of a new product, and what attributes add to it: `{"brand": {"Crema": 0.4}}`
        by level, or `{"grams": 0.002}` per unit of a number.
    prohibited
        Combinations that cannot be built, such as `[{"brand": "Brisk", "organic": 1}]`.
    own
        The labels of competitors that are yours, so that what they lose counts.
    own_cost
        Their unit costs, as a column of `competitors` or a mapping by label.
    top
        How many lines to return.
    """
    name = "best_products"
    audience = Audience.of(fit, name, who)
    fit.validate_price_dependence()
    rivals = Products.of(fit, name, competitors, extrapolate=extrapolate)
    table = candidates(fit, rivals, options or {}, prohibited or ())
    offers, owned_indices = (
        Products.of(fit, name, table, extrapolate=extrapolate),
        rivals.owned(own),
    )
    if not whole_number("size", size, 1) <= (most := min(len(offers.x), _LARGEST_LINE)):
        raise InputError(f"size= can be at most {most} here, not {size}.")
    offer_indices, configuration_ids = select_distinct_offers(offers, rivals, owned_indices, size)
    values = _compute_unit_revenues(fit, name, objective, offers, offer_indices)
    rival_values = _compute_unit_revenues(fit, name, objective, rivals, owned_indices)
    if objective == "profit":
        if cost is None and not level_costs:
            raise InputError(_MISSING_COST_MESSAGE)
        values -= unit_costs(fit, table, 0 if cost is None else cost, level_costs or {})
        if len(owned_indices):
            owned_costs = _read_owned_costs(fit, rivals, owned_indices, own_cost, cost, level_costs)
            rival_values[owned_indices] -= owned_costs
    if own_cost is not None and not len(owned_indices):
        raise InputError("own_cost= needs own=, the labels of the competitors that are yours.")
    owned = Assortment(rivals.x, rival_values, compute_coordinates(fit, rivals))
    offered = Assortment(offers.x, values, compute_coordinates(fit, offers))
    search = LineSearch(
        audience,
        fit.posterior,
        np.delete(rivals.x, owned_indices, axis=0),
        owned.select(owned_indices),
        offered.select(offer_indices),
        configuration_ids,
    )
    lines, exhaustive = search.best(size, whole_number("top", top, 1) + _FINALISTS)
    shares, totals, current_totals = search.outcomes(lines)
    gains = excess(totals, current_totals)
    order = np.argsort(-totals.mean(axis=1), kind="stable")[:top]
    order = order[gains[order].mean(axis=1) > 0]
    # The last entry is the current market, which wins the draws in which no line gains.
    winners = np.where(gains.max(axis=0) > 0, totals.argmax(axis=0), len(lines))
    win_rates = np.bincount(winners, minlength=len(lines) + 1) / len(winners)
    product_indices, note = offer_indices[lines[order]].ravel(), ""
    if not len(order):  # One row for the current market: offer index -1 selects blank attributes.
        size, order, product_indices = 1, np.array([-1]), np.array([-1])
        shares, totals = np.zeros((1, 1, len(winners))), current_totals[None]
        gains = np.zeros_like(totals)
        note = f"Add no product: no line searched raises the expected {objective}."
    ranks = [range(1, len(order) + 1), range(1, size + 1)]
    index = pd.MultiIndex.from_product(ranks, names=["rank", "product"])
    is_offer, line_indices = product_indices >= 0, order.repeat(size)
    results = [
        table.reset_index(drop=True).reindex(product_indices).set_axis(index),
        labelled("share", shares[order].reshape(len(index), -1), index, prob),
        estimates(totals[line_indices], index, prob).assign(
            chance_best=win_rates[line_indices],
            at_bound=is_price_at_bound(offers, options or {})[product_indices] & is_offer,
            exhaustive=exhaustive,
        ),
        _summarize_gains(gains[line_indices], index, prob).assign(note=note),
    ]
    is_extrapolated = (offers.is_extrapolated[product_indices] & is_offer).reshape(-1, size)
    is_extrapolated = is_extrapolated.any(axis=1).repeat(size) | rivals.has_extrapolation()
    return mark_extrapolated(pd.concat(results, axis=1), is_extrapolated)


def _compute_unit_revenues(
    fit: FormulaFit, function: str, objective: str, products: Products, indices: Ints
) -> Floats:
    """Return what one sale adds to the objective before costs: 0 except at `indices`."""
    revenues = np.zeros(len(products.x))
    if one_of("objective", objective, "profit", "revenue", "share") == "share":
        revenues[indices] = 1
    else:
        revenues[indices] = products.numbers(price_column(fit, function))[indices]
    return revenues


def _read_owned_costs(
    fit: FormulaFit,
    rivals: Products,
    indices: Ints,
    own_cost: ProductCost | None,
    cost: float | None,
    level_costs: Mapping[str, Any] | None,
) -> Floats:
    """Return the unit costs of the owned competitors at `indices`."""
    if own_cost is not None:
        return read_unit_costs(rivals, indices, own_cost, "own_cost")
    if cost is not None:
        raise InputError(
            "cost= is for the new products. For those in own=, name a column of unit costs in "
            f"own_cost=, or pass {format_mapping('own_cost', rivals.table.index[indices])}."
        )
    return unit_costs(fit, rivals.table.iloc[indices], 0, level_costs or {})


def _summarize_gains(gains: Floats, index: pd.Index, prob: float) -> pd.DataFrame:
    return labelled("gain", gains, index, prob).assign(chance_better=(gains > 0).mean(axis=1))
