"""The items of a table, and how much each sold."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError
from pricezoo.models.choice import Choice
from pricezoo.models.demand import Demand
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.maxdiff import MaxDiff
from pricezoo.tables import columns, selection


@dataclass(frozen=True)
class Items:
    """The levels of a column, or else single rows."""

    labels: pd.Index
    on_sale: Flags
    """The rows that belong to an item: all but a none option's."""
    item: Ints
    """The item of each of those."""
    sold: Floats
    """By item, in units, orders, wins or picks."""

    @classmethod
    def of(cls, spec: FormulaSpec, table: pd.DataFrame, by: str | None) -> Self:
        """Total a usable table's outcomes by item."""
        on_sale = spec.priced_rows(table)
        if by is None and isinstance(spec, Choice):
            raise InputError("For Choice, by= must name the column of brands or products.")
        if not isinstance(by, str | None):
            raise InputError("by= takes one column's name. To prune by two, prune twice.")
        item: Ints
        labels, item = table.index, np.arange(len(table))
        if by is not None:
            labels = pd.Index(levels := columns.levels_of(table[on_sale], by), name=by)
            item = columns.membership(table[on_sale], by, levels).index
        amounts = (_amounts(spec, table) * row_weights(spec, table))[on_sale]
        return cls(labels, on_sale, item, np.bincount(item, amounts, len(labels)))

    @property
    def shares(self) -> Floats:
        """Each item's share of all that sold. Net returns count as nothing."""
        sold = self.sold.clip(0)
        if not sold.any():
            raise InputError("Nothing in the table has sold, so no item is more popular.")
        return sold / sold.sum()

    def by_row[T: np.generic](self, values: NDArray[T], default: T | bool | float) -> NDArray[T]:
        """Give each row its item's value, and a none option the default."""
        spread = np.full(len(self.on_sale), default, values.dtype)
        spread[self.on_sale] = values[self.item]
        return spread


def require_prunable(spec: object, function: str) -> FormulaSpec:
    """Refuse anything but a spec of something that sells."""
    if not isinstance(spec, FormulaSpec) or isinstance(spec, MaxDiff):
        raise InputError(
            f"{function}() takes a spec of Demand, WinLoss, Orders or Choice, and then the table; "
            f"not {type(spec).__name__}."
        )
    return spec


def row_weights(spec: FormulaSpec, table: pd.DataFrame) -> Floats:
    """Return how much each row counts for.

    An earlier sample's weights are left out: they would make all its items equally popular.
    """
    name = getattr(spec, "weights", None)
    own = name and name != selection.WEIGHT
    return columns.positive(table, str(name)) if own else np.ones(len(table))


def _amounts(spec: FormulaSpec, table: pd.DataFrame) -> Floats:
    outcome = spec.outcomes(table)
    if isinstance(spec, Demand):
        return np.exp(outcome) if spec.is_log else outcome
    return outcome.clip(0)
