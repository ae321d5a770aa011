"""A regression's data and fit, group by group."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints, spaced
from pricezoo.decisions.assigning import ASSIGNED, CLASS
from pricezoo.decisions.prices import bounds_by_row
from pricezoo.decisions.sales import Sales
from pricezoo.errors import InputError
from pricezoo.inference.formula_fit import FormulaFit, require_fit
from pricezoo.inference.intervals import PROB, estimates, with_level
from pricezoo.reports import panel_charts
from pricezoo.reports.exhibits import Exhibit, spoken
from pricezoo.tables import columns
from pricezoo.tables.expressions import label_columns

_PANELS, _POINTS, _STEPS, _DRAWS = 12, 100, 15, 400


def trellis(fit: FormulaFit, by: str | None = None) -> Exhibit:
    """Plot the data and the fit against price, or a numeric term, in the largest groups."""
    axis, factors = _Axis(require_fit(fit, "trellis")), fit.design.factors
    by = by or (ASSIGNED if fit.design.classes else factors[0].name if factors else None)
    sales = Sales.of(fit, ASSIGNED if fit.design.classes and by == CLASS else by, None)
    labels, group = sales.labels, sales.group
    chosen = np.sort(np.argsort(-np.bincount(group), kind="stable")[:_PANELS])
    lines, points = [], []
    for place in chosen:
        rows = np.flatnonzero(group == place)
        at, mean = axis.line(rows)
        lines.append(estimates(mean, with_level(labels[[place] * _STEPS], axis.label, at), PROB))
        points.append(axis.points(rows))
    binary, table = fit.design.family == "binary", pd.concat(lines)
    dots = "rates of winning among similar bids" if binary else f"up to {_POINTS} of those rows"
    caption = (
        f"The line is the expected outcome, averaged over the group's rows, with its {PROB:.0%} "
        f"interval. Points are {dots}."
    )
    if len(chosen) < len(labels):
        caption += f" These are the {len(chosen)} largest of {len(labels):,} groups."
    outcome = "chance of winning" if binary else fit.spec.response.columns[0]
    title = f"Data and fit by {spoken(str(labels.name))}" if labels.name else "Data and fit"
    return Exhibit(title, caption, panel_charts.trellis(table, points, outcome), table)


class _Axis:
    """A numeric part of the formula, and the column by which it is moved."""

    def __init__(self, fit: FormulaFit) -> None:
        formula, price, coding = fit.spec.parsed, fit.spec.price, fit.record.coding
        parts = [part for own in formula.varying for part in own.terms.parts] + formula.parts
        factors = {name for p in parts if p.label in coding.levels for name in p.columns}
        numeric = [p for p in parts if not (factors & {*p.columns} or label_columns(p))]
        if fit.design.family == "choice" or not numeric:
            raise InputError("A trellis needs a regression with a numeric predictor.")
        self.fit, self.part = fit, next((p for p in numeric if price in p.columns), numeric[0])
        self.column = price if price and price in self.part.columns else self.part.columns[0]
        self.label = self.column if len(self.part.columns) == 1 else self.part.label
        self.x, self.ends = self._places(fit.data), bounds_by_row(fit, self.column, fit.data, None)
        self.posterior = fit.posterior.thinned(_DRAWS)

    def _places(self, table: pd.DataFrame) -> Floats:
        if self.label == self.column:
            return columns.numbers(table, self.column)
        return self.fit.record.coding.values(self.part, table)

    def line(self, rows: Ints) -> tuple[Floats, Floats]:
        """Return places on the axis, and the rows' average expected outcome there by draw."""
        some, own = rows[spaced(len(rows), _POINTS)], self.x[rows]
        low, high = self.ends[:, some]
        if self.label == self.column and np.ptp(own):
            low, high = np.outer([own.min(), own.max()], np.ones(len(some)))
        values = np.linspace(low, high, _STEPS).ravel()
        table = self.fit.data.iloc[np.tile(some, _STEPS)].assign(**{self.column: values})
        step = np.arange(_STEPS).repeat(len(some))
        sales = replace(Sales.of(self.fit, None, table), labels=pd.RangeIndex(_STEPS), group=step)
        shares = np.full(len(table), _STEPS / sales.weights.sum())
        at = self._places(table).reshape(_STEPS, -1).mean(axis=1)
        return at, sales.totals(self.posterior, sales.rows, [shares])[0]

    def points(self, rows: Ints) -> tuple[Floats, Floats]:
        """Return some of the rows' outcomes in natural units; for wins, rates in bins."""
        design = self.fit.design
        if design.family != "binary":
            some, logged = rows[spaced(len(rows), _POINTS)], getattr(self.fit.spec, "is_log", False)
            y = design.outcome[some]
            return self.x[some], np.exp(y) if logged else y
        bins = np.array_split(rows[np.argsort(self.x[rows])], int(np.clip(len(rows) // 5, 1, 8)))
        pairs = [np.average([self.x[b], design.outcome[b]], 1, design.row_weights[b]) for b in bins]
        x, rates = np.transpose(pairs)
        return x, rates
