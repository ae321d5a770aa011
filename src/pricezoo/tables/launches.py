"""The sales of new products, by period since each was launched."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, listing
from pricezoo.tables import columns
from pricezoo.tables.coding import Coding, learn_group
from pricezoo.tables.columns import Level
from pricezoo.tables.indexes import first_rows
from pricezoo.tables.times import Calendar, calendar_of

_FEWEST_PERIODS = 3


@dataclass(frozen=True)
class Launches:
    """A table ready to be fitted."""

    coding: Coding
    outcome: Floats
    product: Ints
    age: Ints
    """Each row's period, which is 1 at its product's launch."""
    launched: Ints
    """Each product's first period, on the `calendar`."""
    calendar: Calendar
    counted: bool
    """Whether the sales are whole numbers."""

    @property
    def names(self) -> list[Level]:
        """The products."""
        return self.coding.groups["product"]

    @property
    def ages(self) -> Ints:
        """Each product's last period."""
        return np.array(pd.Series(self.age).groupby(self.product).max())

    @property
    def sold(self) -> Floats:
        """Each product's total in the table."""
        return np.bincount(self.product, self.outcome)

    @property
    def coords(self) -> dict[str, list[Level]]:
        """The labels of every dimension of the posterior."""
        return {"product": self.names}


@dataclass(frozen=True)
class LaunchTable:
    """The meaning of a table's columns."""

    sales: str
    time: str
    product: str | None
    age: str | None = None

    def before_launch(self, table: pd.DataFrame) -> Flags:
        """Mark the rows that precede their product's first sale, unless ages are given."""
        if self.age:
            return np.zeros(len(table), bool)
        period, product = calendar_of(table, self.time)[1], self._products(table)[1]
        blank = columns.is_missing(table, self.sales)
        sells = columns.numbers_where(table, self.sales, ~blank) != 0
        first = pd.Series(np.where(sells, period, np.inf)).groupby(product).transform("min")
        return np.asarray((period < first) & np.isfinite(first))

    def design(self, table: pd.DataFrame) -> Launches:
        """Check and code the table to be fitted."""
        sales, (names, product) = columns.numbers(table, self.sales), self._products(table)
        calendar, period = calendar_of(table, self.time)
        counted = not (sales % 1).any()
        if (bad := sales < 0 if counted else sales <= 0).any():
            raise InputError(
                f"{self.sales!r} cannot be negative, nor 0 unless all sales are whole numbers; it "
                f"is in {columns.rows(table, bad)}. Give whole units, or sum over longer periods."
            )
        if (twice := pd.MultiIndex.from_arrays([product, period]).duplicated()).any():
            raise InputError(
                f"Column {self.time!r} repeats in {columns.rows(table, twice)}. Give one row for "
                "each period, and name any column of products in product=."
            )
        self._check_spacing(names, product, period)
        launched = np.array(pd.Series(period).groupby(product).min())
        if self.age:
            launched = self._launched(table, product, period)
        totals = np.bincount(product), np.bincount(product, sales)
        if (empty := totals[1] == 0).any():
            raise InputError(f"Nothing has sold of {listing(np.array(names)[empty])}. Drop it.")
        if totals[0].max() < _FEWEST_PERIODS:
            raise InputError(f"A curve needs sales in {_FEWEST_PERIODS} periods or more.")
        age = period - launched[product] + 1
        coding = Coding(groups={"product": names})
        return Launches(coding, sales, product, age, launched, calendar, counted)

    def _check_spacing(self, names: list[Level], product: Ints, period: Ints) -> None:
        """Refuse rows that never follow each other: the sales between them would be imagined."""
        gaps = pd.Series(period).sort_values().groupby(pd.Series(product)).diff().dropna()
        by_product = gaps.groupby(product[gaps.index]).agg(["min", "size"])
        apart = by_product["min"] > 1
        uneven = by_product.index[apart & ((by_product["size"] >= _FEWEST_PERIODS) | apart.all())]
        if len(uneven):
            whose = f" of {listing(names[own] for own in uneven)}" if self.product else ""
            raise InputError(
                f"Column {self.time!r} is not evenly spaced: no two rows{whose} are one period "
                "apart, for the longest period that fits every row. Number the periods, or date "
                "each by its first day, with the same periods for all products."
            )

    def _products(self, table: pd.DataFrame) -> tuple[list[Level], Ints]:
        if self.product is None:
            return [self.sales], np.zeros(len(table), np.int64)
        names = learn_group([self.product], table)
        return names, columns.membership(table, self.product, names).index

    def _launched(self, table: pd.DataFrame, product: Ints, period: Ints) -> Ints:
        age = columns.numbers(table, str(self.age))
        start = period - age + 1
        own = start[first_rows(product)]
        if (bad := (age < 1) | (age % 1 != 0) | (start != own[product])).any():
            raise InputError(
                f"Column {self.age!r} must count periods from 1 at launch, in step with "
                f"{self.time!r}, but does not in {columns.rows(table, bad)}."
            )
        return own.astype(np.int64)
