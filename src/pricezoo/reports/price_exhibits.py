"""A regression's demand, win and profit curves, and the slider over them."""

import math

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.decisions.price_changes import change_curve, price_curve
from pricezoo.decisions.prices import price_levels, regression_price
from pricezoo.decisions.sales import Cost, Sales
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, with_level
from pricezoo.reports import panel_charts
from pricezoo.reports.exhibits import Exhibit, Slider, amount, spoken
from pricezoo.reports.group_exhibits import leading_factor

_UNITS = {"normal": "units", "count": "orders", "binary": "wins"}
_MOST_GROUPS, _MOST_CELLS, _LARGE = 150, 3_000_000, 50_000
_STEPS = (0.002, 0.005, 0.01, 0.02, 0.025, 0.03, 0.04)


def price_curves(fit: FormulaFit, cost: Cost | None = None, quantity: str | None = None) -> Exhibit:
    """Plot total units or wins, revenue and profit, as every price changes in proportion."""
    table = _curves(fit, cost, None, quantity)
    shown = table.droplevel(0)
    relative = shown.index.names[1] == "change"
    if relative:
        percent = 100 * shown.index.get_level_values(1).to_numpy()
        shown = shown.set_axis(with_level(shown.index.get_level_values(0), "change", percent))
    caption = (
        f"Expected totals over the fitted rows, with {PROB:.0%} intervals, if every row "
        + ("had its own price changed by that much." if relative else "had that price.")
        + describe_quantity(fit, quantity)
        + " Give the report a cost to see profit." * (cost is None)
    )
    marks = dict.fromkeys(shown.index.unique(0) if relative else (), 0.0)
    figure = panel_charts.curves(shown, "change in price, %" if relative else "price", 1, marks)
    return Exhibit("What other prices would bring", caption, figure, table)


def price_slider(
    fit: FormulaFit, cost: Cost | None, overall: pd.DataFrame, quantity: str | None
) -> Slider:
    """Put the table of `price_curves` on a slider, with each group's if there are not many."""
    by = leading_factor(fit)
    if len(fit.data) > _LARGE or (by and len(fit.record.coding.groups.get(by, ())) > _MOST_GROUPS):
        by = None
    stops, relative = overall.index.unique(2).to_numpy(), overall.index.names[2] == "change"
    tables, labels = [], {}
    for own in dict.fromkeys([None, by]):
        table = _curves(fit, cost, own, quantity) if own else overall
        sales = Sales.of(fit, own, None, quantity)
        paid = sales.weights * sales.numbers(regression_price(fit, "price_slider"))
        usual = np.bincount(sales.group, paid) / np.bincount(sales.group, sales.weights)
        names = {label: f"{spoken(own)} {label}" if own else "All rows" for label in sales.labels}
        tables.append(table.rename(index=names, level=0))
        for name, price in zip(names.values(), usual, strict=True):
            labels[name] = [_stop(price, stop) if relative else amount(stop) for stop in stops]
    caption = f"Expected totals over the fitted rows, with {PROB:.0%} intervals."
    return Slider.of(caption, pd.concat(tables), labels, dict.fromkeys(labels, len(stops) // 2))


def describe_quantity(fit: FormulaFit, quantity: str | None) -> str:
    """Return a sentence, with a leading space, on how totals count a quote or an order."""
    if quantity is not None:
        return f" Totals are multiplied by “{quantity}”."
    if fit.design.family != "binary":
        return ""
    return " Each quote counts as one unit; for prices per unit, pass quantity= (--quantity)."


def _stop(price: float, change: float) -> str:
    moved = f"{100 * change:+.3g}%".replace("-", "−") if change else "as today"
    return f"{amount(price * (1 + change))} on average ({moved})"


def _curves(
    fit: FormulaFit, cost: Cost | None, by: str | None, quantity: str | None
) -> pd.DataFrame:
    price = regression_price(fit, "price_curves")
    if price_levels(fit, price) is not None:
        table = price_curve(fit, cost=cost, by=by, quantity=quantity)
    else:
        posterior = fit.posterior.thinned(int(np.clip(_MOST_CELLS // len(fit.data), 200, 1000)))
        sales = Sales.of(fit, by, None, quantity)
        table = change_curve(sales, posterior, _changes(fit, price), cost, PROB)
    return table if quantity else table.rename(index={"units": _UNITS[fit.design.family]}, level=1)


def _changes(fit: FormulaFit, price: str) -> Floats:
    """Return changes in round steps, out to about two sds of how price varied within a group."""
    sales = Sales.of(fit, fit.design.factors[0].name if fit.design.factors else None, None)
    part = next(own for own in fit.spec.parsed.parts if price in own.columns)
    higher = fit.data.assign(**{price: sales.numbers(price) * 1.01})
    values, moved = (sales.coding.values(part, table) for table in (fit.data, higher))
    within = values - pd.Series(values).groupby(sales.group).transform("mean").to_numpy()
    per_percent = float(np.median(abs(moved - values)))
    reach = 0.02 * (within.std() or values.std()) / per_percent if per_percent else math.inf
    step = min(_STEPS, key=lambda own: abs(10 * own - min(reach, 1)))
    return (np.arange(-10, 11, 2 if len(fit.data) > _LARGE else 1) * step).round(6)
