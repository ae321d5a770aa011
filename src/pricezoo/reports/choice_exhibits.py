"""The pictures of a choice model."""

from typing import cast

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pricezoo.arrays import Floats
from pricezoo.decisions import part_worths as worths
from pricezoo.decisions.assigning import CLASS
from pricezoo.decisions.attribute_ranges import mark_extrapolated
from pricezoo.decisions.audience import Audience, require_choice
from pricezoo.decisions.prices import price_column, price_levels
from pricezoo.decisions.products import Products, list_shown_prices
from pricezoo.decisions.unit_costs import ProductCost, find_costed_products, read_unit_costs
from pricezoo.errors import InputError
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, crossed, estimates
from pricezoo.reports import charts, panel_charts, segment_charts
from pricezoo.reports.exhibits import MEANS, Exhibit, Slider, amount
from pricezoo.reports.figures import styled

_MOST_PANELS, _MOST_PRODUCTS, _MOST_ROWS = 24, 9, 60
_PRICES, _DRAWS, _POOLED_VALUES = 21, 500, 100_000


def part_worths(fit: FormulaFit) -> Exhibit:
    """Plot the average respondent's utility for each level of each attribute."""
    table = worths.part_worths(fit)
    caption = f"Raw utilities, in logits, around each attribute's average. {MEANS}"
    figure = charts.intervals(table.head(2 * _MOST_ROWS), "part-worth, in logits", reference=0)
    return Exhibit("Part-worths", caption, figure, table)


def importance(fit: FormulaFit) -> Exhibit:
    """Plot each attribute's share of a respondent's range of utility."""
    table = worths.importance(fit).sort_values("mean", ascending=False)
    caption = (
        "An attribute's range of utility, from its worst level shown to its best, as a share of "
        f"all attributes' ranges, averaged over respondents. {MEANS}"
    )
    figure = charts.intervals(100 * table, "importance, %", reference=0)
    return Exhibit("What drives choice", caption, figure, table)


def class_importance(fit: FormulaFit) -> Exhibit:
    """Plot each attribute's importance in each latent class."""
    table = worths.importance(fit, by=CLASS).swaplevel()
    figure = segment_charts.by_segment(100 * table, _MOST_PANELS, reference=0)
    return Exhibit("What drives each class", f"Importance, in %. {MEANS}", figure, table)


def heterogeneity(fit: FormulaFit) -> Exhibit:
    """Plot how each varying coefficient is distributed over the respondents."""
    require_choice(fit, "heterogeneity")
    if not fit.design.factors:
        raise InputError("In a pooled fit, no part-worth varies by respondent.")
    [factor] = fit.design.factors
    draws = fit.posterior.thinned(max(_POOLED_VALUES // len(factor.levels), 20))
    own = draws[factor.variable("coef")].reshape(-1, len(factor.terms)).T
    table = estimates(own, pd.Index(factor.terms, name="term"), PROB)
    caption = (
        "The spread of each coefficient over respondents. Those left of the dashed line dislike "
        f"the term. In the table, {PROB:.0%} of respondents lie between lower and upper."
    )
    figure = panel_charts.densities(
        dict(zip(factor.terms[:_MOST_PANELS], own, strict=False)), "coefficient"
    )
    return Exhibit(
        "How tastes differ", caption, figure, table.assign(share_positive=(own > 0).mean(1))
    )


def covariate_effects(fit: FormulaFit) -> Exhibit:
    """Plot how each respondent covariate shifts each varying coefficient."""
    design = fit.design if require_choice(fit, "covariate_effects").covariates else None
    if design is None or design.rows.covariates is None:
        raise InputError("The fit has no covariates=.")
    [factor] = design.factors
    draws = fit.posterior["covariate_coef"] @ factor.loading
    index = crossed(
        pd.Index(design.covariates, name="covariate"), pd.Index(factor.terms, name="term")
    )
    table = estimates(draws.reshape(len(draws), -1).T, index, PROB)
    # Both in their own sds, so that age in years and a 0/1 column can share an axis.
    spread = fit.posterior.thinned(_DRAWS)[factor.variable("coef")].std(axis=(0, 1), dtype=float)
    scaled = table.mul(np.outer(design.rows.covariates.std(axis=0), 1 / spread).ravel(), axis=0)
    strongest = np.sort(np.argsort(-scaled["mean"].abs().to_numpy())[:_MOST_ROWS])
    caption = (
        "The shift in a coefficient, in sds over respondents, for one sd more of a covariate. The "
        f"table has it per unit of the covariate. {MEANS}"
    )
    figure = charts.intervals(scaled.iloc[strongest], "standardised effect", reference=0)
    return Exhibit("Who wants what", caption, figure, table)


def first_task(fit: FormulaFit) -> pd.DataFrame:
    """Return the study's first full task, as a market."""
    spec, task = require_choice(fit, "share_curves"), fit.design.rows.task
    assert task is not None
    names = list(dict.fromkeys([*spec.parsed.predictors, *(spec.table.none or ())[:1]]))
    table = fit.data.loc[task == np.bincount(task).argmax(), names]
    priced = spec.priced_rows(table)
    labels = np.where(priced, [f"product {number}" for number in priced.cumsum()], "none")
    return table.set_axis(pd.Index(labels, name="product"))


def share_curves(
    fit: FormulaFit,
    products: pd.DataFrame | None = None,
    cost: ProductCost | None = None,
    *,
    extrapolate: bool = False,
) -> Exhibit:
    """Plot each product's share against its own price. By default, in the study's first task."""
    table = first_task(fit) if products is None else products
    market = Products.of(fit, "share_curves", table, extrapolate=extrapolate)
    price = price_column(fit, "share_curves")
    if len(table) < 2 or not table.index.is_unique:
        raise InputError("A market needs two products or more, each with its own label.")
    places = np.flatnonzero(market.priced)[:_MOST_PRODUCTS].tolist()
    costs = np.full(len(table), np.nan)
    if cost is not None:
        costed_indices = find_costed_products(market, cost)
        costs[costed_indices] = read_unit_costs(market, costed_indices, cost, "cost")
    names = ["share, %", "revenue per person", "profit per person"][: 2 + (cost is not None)]
    posterior, audience, draws = fit.posterior.thinned(_DRAWS), Audience.of(fit, "", {}), []
    labels, indexes = table.index.to_flat_index()[places].rename("product"), []
    measures, extrapolation_flags = pd.Index(names, name="measure"), []
    for label_index, place in enumerate(places):
        prices = _list_curve_prices(fit, market, place, places)
        rivals, offers = (
            np.delete(market.x, place, 0),
            market.varied(place, price, prices)[:, place],
        )
        share = audience.contest(posterior, rivals, np.zeros(len(rivals)), offers)[0]
        worth = np.array([np.full(len(prices), 100), prices, prices - costs[place]])[: len(names)]
        draws.append((worth[..., None] * share).reshape(-1, posterior.size))
        indexes.append(crossed(labels[[label_index]], measures, pd.Index(prices, name="price")))
        is_outside = market.is_price_extrapolated(place, prices) | market.has_extrapolation(place)
        extrapolation_flags.append(np.tile(is_outside, len(names)))
    curves = estimates(np.concatenate(draws), indexes[0].append(indexes[1:]), PROB)
    caption = (
        f"Each product's share of preference, in %, with its {PROB:.0%} interval, as its own price "
        "moves from the dashed line and the others stay."
    )
    marks = dict(zip(labels, market.numbers(price)[places], strict=True))
    figure = panel_charts.curves(curves.xs(names[0], level=1), "price", 3, marks)
    is_extrapolated = np.concatenate(extrapolation_flags)
    if is_extrapolated.any():
        label_extrapolated(figure)
    # A product without a cost has no profit rows.
    curves = mark_extrapolated(curves, is_extrapolated).dropna()
    return Exhibit("Shares against price", caption, figure, curves)


def _list_curve_prices(
    fit: FormulaFit, market: Products, index: int, plotted_indices: list[int]
) -> Floats:
    """Return a grid over one product's prices, with the current prices that belong on its curve."""
    price, bounds = str(fit.spec.price), market.compute_price_bounds(index)
    if price_levels(fit, price) is not None:
        return np.sort(list_shown_prices(fit, bounds, _PRICES))
    indices = [index] if market.ranges.product_prices.by_attribute else plotted_indices
    grid = np.linspace(bounds[0], bounds[1], _PRICES).round(10)
    return np.union1d(grid, market.numbers(price)[indices])


@styled
def label_extrapolated(figure: Figure) -> Figure:
    """Add a title to a figure that depends on attribute values outside the ranges shown."""
    figure.suptitle("Extrapolated beyond the attribute values shown in the study", fontsize=9)
    return figure


def share_slider(curves: pd.DataFrame, today: pd.Series) -> Slider:
    """Put the table of `share_curves` on a slider, which starts near each product's price."""
    labels, measures = curves.index.unique(0), curves.index.unique(1)
    prices = {label: curves.loc[[label]].index.unique(2) for label in labels}
    indexes = [crossed(labels[[i]], measures, prices[label]) for i, label in enumerate(labels)]
    slider = Slider.of(
        f"The other products stay as they are. Intervals are {PROB:.0%}.",
        curves.reindex(indexes[0].append(indexes[1:])),
        {label: [amount(price) for price in prices[label]] for label in labels},
        {label: int(abs(prices[label] - float(today[label])).argmin()) for label in labels},
    )
    for label, subject in zip(labels, slider.subjects, strict=True):
        if len(curves.loc[[label]].index.unique(1)) < len(slider.measures):
            for stop in cast("list[list[object]]", subject["stops"]):
                stop[-1] = ["unknown", "no cost for this product"]
    return slider
