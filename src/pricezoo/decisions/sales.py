"""The rows that a pricing decision is about: their groups, weights, prices and costs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.decisions.assigning import ASSIGNED, CLASS, by_classes, with_classes
from pricezoo.decisions.grouping import By, groups_of, parse_by
from pricezoo.decisions.thinning import affordable
from pricezoo.errors import InputError
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.prediction import Posterior
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.orders import Orders
from pricezoo.models.spec import Spec
from pricezoo.models.win_loss import WinLoss
from pricezoo.options import brief, finite
from pricezoo.tables import columns
from pricezoo.tables.coding import Coding
from pricezoo.tables.design import Rows
from pricezoo.tables.price_level_design import hold_price_levels
from pricezoo.tables.sums import accumulate

type Cost = float | str
"""A number, or the name of a column."""

_ROUNDING = 1e-10


@dataclass(frozen=True)
class Sales:
    """A table, coded for prediction and sorted into the groups that results are summed over."""

    spec: FormulaSpec
    coding: Coding
    table: pd.DataFrame
    rows: Rows
    weights: Floats
    labels: pd.Index
    group: Ints
    has_price: Flags | bool = True
    """False for a quote whose price in `table` is only a placeholder."""

    @classmethod
    def of(
        cls, fit: FormulaFit, by: By | None, data: pd.DataFrame | None, quantity: str | None = None
    ) -> Self:
        """Group `data`, or else the fitted rows. The column `quantity` multiplies the weights."""
        table = fit.data if data is None else columns.require_table(data)
        weights = read_quantities(fit.spec, table, quantity)
        if {CLASS, ASSIGNED} <= {*parse_by(by)}:
            raise InputError(f"by= takes either {CLASS!r} or {ASSIGNED!r}, not both.")
        for name in parse_by(by):
            if by_classes(fit, name, table):
                table, probabilities = with_classes(fit, name, table)
                weights = probabilities * read_quantities(fit.spec, table, quantity)
        is_fitted = data is None and table is fit.data
        rows = fit.design.rows if is_fitted else fit.spec.rows(table, fit.record.coding)
        sales = cls.grouped(fit.spec, fit.record.coding, table, by, rows)
        return replace(sales, weights=sales.weights * weights)

    @classmethod
    def grouped(
        cls, spec: FormulaSpec, coding: Coding, table: pd.DataFrame, by: By | None, rows: Rows
    ) -> Self:
        """Sort coded rows by a column or a grouping factor."""
        priced, group = spec.priced_rows(table), np.zeros(len(table), np.int64)
        labels, group[priced] = groups_of(spec, by, table[priced])
        name = getattr(spec, "weights", None)
        weights = columns.positive(table, name) if name and name in table else 1.0
        return cls(spec, coding, table, rows, priced * weights, labels, group)

    def merge_groups(self) -> Self:
        """Return the same rows as one group."""
        labels, group = groups_of(self.spec, None, self.table)
        return replace(self, labels=labels, group=group)

    def numbers(self, name: str) -> Floats:
        """Return a column, with 0 in rows that stand for nothing on sale."""
        return columns.numbers_where(self.table, name, self.weights > 0)

    def costs(self, cost: Cost) -> Floats:
        """Return each row's cost per unit."""
        if isinstance(cost, str):
            return self.numbers(cost)
        return np.full(len(self.table), finite("cost", cost, "a number, or a column's name"))

    def recoded(self, name: str, values: Floats) -> Rows:
        """Code the table with other values in one column. A none row keeps what may mark it."""
        on_sale = self.weights > 0
        kept = values if on_sale.all() else np.where(on_sale, values, self.table[name])
        rows = self.spec.rows(self.table.assign(**{name: kept}), self.coding)
        return hold_price_levels(rows, self.rows, self.coding)

    def affordable(self, posterior: Posterior) -> Posterior:
        """Thin the draws if the table is large."""
        return affordable(posterior, len(self.table))

    def totals(
        self, posterior: Posterior, rows: Rows, factors: list[Floats], groups: slice = slice(None)
    ) -> Floats:
        """Sum the expected outcome times each factor, by factor, group in `groups` and draw."""
        start, stop, _ = groups.indices(len(self.labels))
        totals = np.zeros((len(factors), stop - start, posterior.size))
        weights = [self.weights * factor for factor in factors]
        is_selected = (start <= self.group) & (self.group < stop)
        for full_batch in posterior.batches(rows):
            if not len(batch := full_batch[is_selected[full_batch]]):
                continue
            expected = self.spec.expected(posterior.predictor(rows, batch))
            for total, row_weights in zip(totals, weights, strict=True):
                accumulate(total, self.group[batch] - start, row_weights[batch], expected)
        return totals


def validate_quantity(spec: Spec, quantity: object) -> None:
    """Raise `InputError` unless `quantity` is None, or a column name that the model can use."""
    if quantity is None:
        return
    if not isinstance(spec, WinLoss | Orders):
        raise InputError(
            "quantity= (--quantity) is the number of units per quote of WinLoss or per order of "
            f"Orders. Omit it for {type(spec).__name__}."
        )
    if not isinstance(quantity, str):
        raise InputError(f"quantity= takes a column's name, not {brief(quantity)}.")


def read_quantities(spec: Spec, table: pd.DataFrame, quantity: str | None) -> Floats:
    """Return each row's units per win or order: the column `quantity`, or else 1."""
    validate_quantity(spec, quantity)
    return np.ones(len(table)) if quantity is None else columns.positive(table, quantity)


def excess(value: Floats, other: Floats) -> Floats:
    """Subtract, and give 0 where only rounding tells the two apart."""
    difference = value - other
    return np.where(abs(difference) > _ROUNDING * abs(other), difference, 0.0)
