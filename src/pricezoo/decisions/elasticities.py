"""Price elasticities, through the model's own predictions, so that they hold for any formula."""

import math
from typing import Literal

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats
from pricezoo.decisions.attribute_ranges import AttributeRanges, mark_extrapolated
from pricezoo.decisions.grouping import By
from pricezoo.decisions.prices import STEP, price_column, require_smooth
from pricezoo.decisions.sales import Sales
from pricezoo.errors import InputError, listing, suggestion
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.inference.prediction import Posterior
from pricezoo.models.choice import Choice
from pricezoo.options import one_of
from pricezoo.tables.sums import accumulate


@mark_unconverged
def elasticity(
    fit: FormulaFit,
    by: By | None = None,
    *,
    of: Literal["units", "revenue"] = "units",
    rival: str | None = None,
    quantity: str | None = None,
    data: pd.DataFrame | None = None,
    prob: float = PROB,
    extrapolate: bool = False,
) -> pd.DataFrame:
    """Return the percentage change in total expected demand when every price rises by 1%.

    Rows therefore count in proportion to their expected units, or revenue. For a choice model,
    each alternative's price rises while its rivals' prices stay. `probably_positive` flags an
    elasticity whose `chance_positive` is above a half.

    Parameters
    ----------
    fit
        A fit whose spec names `price=`.
    by
        A column, a list of columns, or a grouping factor such as `"store:customer"`. The result
        has one row per level, in level order. Without it there is one row, `all`.
    of
        What responds: "units" or "revenue".
    rival
        A predictor, such as a rival's price, to raise in place of the price: a cross elasticity.
    quantity
        For `WinLoss` and `Orders`, the column of units per quote or order.
    data
        The rows to sum over. By default, the fitted ones.
    prob
        The probability of the interval from `lower` to `upper`.
    extrapolate
        For a choice model, as in `shares`: whether to accept attributes in `data` that are far
        outside the ranges shown. `extrapolated` marks results that depend on any value outside.
    """
    price = price_column(fit, "elasticity")
    revenue = one_of("of", of, "units", "revenue") == "revenue"
    if rival is not None and isinstance(fit.spec, Choice):
        raise InputError("For a Choice model, cross elasticities come from share_elasticities().")
    if rival is not None and rival not in (predictors := fit.spec.parsed.predictors):
        hint = suggestion(rival, predictors)
        raise InputError(f"rival= names {rival!r}, which is not in the formula's terms. {hint}")
    sales, raised = Sales.of(fit, by, data, quantity), require_smooth(fit, rival or price)
    is_checked = isinstance(fit.spec, Choice) and data is not None
    is_extrapolated = is_checked and _validate_tasks(fit, sales, extrapolate=extrapolate)
    response = Slopes(sales, raised, sales.numbers(price) if revenue else 1.0)
    level, slope = response.totals(sales.affordable(fit.posterior))
    if (empty := level.mean(axis=1) <= 0).any():
        raise InputError(
            f"Expected demand is not positive for {listing(sales.labels[empty])}, so it has no "
            "elasticity. Model log(quantity) instead."
        )
    slope /= level
    slope += revenue and raised == price
    chance = (slope > 0).mean(axis=1)
    table = estimates(slope, sales.labels, prob)
    table = table.assign(chance_positive=chance, probably_positive=chance > 0.5)
    return mark_extrapolated(table, is_extrapolated)


def _validate_tasks(fit: FormulaFit, sales: Sales, *, extrapolate: bool) -> Flags:
    """Apply the simulator's limits, and mark the groups with a row in a task that extrapolates."""
    assert sales.rows.task is not None
    ranges = AttributeRanges.from_fit(fit, "elasticity", extrapolate=extrapolate)
    values = ranges.validate_table(sales.table, fit.spec.priced_rows(sales.table))
    tasks = sales.rows.task[values.notna().to_numpy(bool).any(axis=1)]
    return np.bincount(sales.group, np.isin(sales.rows.task, tasks) * sales.weights) > 0


class Slopes:
    """How some sales respond to a relative rise in one column. The table is coded once."""

    def __init__(self, sales: Sales, column: str, factor: Floats | float = 1.0) -> None:
        values = sales.numbers(column)
        up, down = (sales.recoded(column, values * math.exp(step)) for step in (STEP, -STEP))
        self.sales, self.weights, self.change = sales, sales.weights * factor, up.minus(down)

    def totals(self, posterior: Posterior) -> tuple[Floats, Floats]:
        """Return the total by group and draw, and its derivative in the column's logarithm."""
        sales, spec = self.sales, self.sales.spec
        level, slope = np.zeros((2, len(sales.labels), posterior.size))
        for batch in posterior.batches(sales.rows):
            expected = spec.expected(predictor := posterior.predictor(sales.rows, batch))
            change = posterior.predictor(self.change, batch).eta
            response = spec.sensitivity(predictor, expected) * change
            accumulate(level, sales.group[batch], self.weights[batch], expected)
            accumulate(slope, sales.group[batch], self.weights[batch] / (2 * STEP), response)
        return level, slope
