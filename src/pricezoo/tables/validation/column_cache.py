"""Convert each column of a table at most once, for checks that read it repeatedly."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.tables import columns
from pricezoo.tables.dates import has_dates
from pricezoo.tables.validation.column_names import is_period_name

type Grouping = tuple[str, ...]
"""The columns whose combined values identify a group. With none, the table is one group."""


@dataclass(frozen=True)
class ColumnCache:
    """A table, with the group codes and numbers that were computed from it."""

    table: pd.DataFrame
    _codes: dict[Grouping, Ints] = field(default_factory=dict)
    _numbers: dict[str, Floats | None] = field(default_factory=dict)

    def get_codes(self, grouping: Grouping) -> Ints:
        """Return each row's group, numbered from 0 in order of appearance."""
        if grouping not in self._codes:
            if not grouping:
                codes = np.zeros(len(self.table), np.int64)
            elif len(grouping) == 1:
                codes = columns.column(self.table, grouping[0]).factorize(use_na_sentinel=False)[0]
            else:
                last = self.get_codes(grouping[-1:])
                codes = pd.factorize(self.get_codes(grouping[:-1]) * (last.max() + 1) + last)[0]
            self._codes[grouping] = codes
        return self._codes[grouping]

    def get_numbers(self, name: str) -> Floats | None:
        """Return column `name` as floats, with NaN where it is not finite; None for labels."""
        if name not in self._numbers:
            # The first rows reveal most columns of labels, without a pass over the whole table.
            is_label = columns.coerce_numbers(self.table.iloc[:20], name) is None
            self._numbers[name] = None if is_label else columns.coerce_numbers(self.table, name)
        return self._numbers[name]

    def get_logs(self, name: str) -> Floats | None:
        """Return the logs of column `name`, NaN where undefined; None unless 90% are defined."""
        values = self.get_numbers(name)
        if values is None or (is_positive := values > 0).mean() < 0.9:
            return None
        return np.log(np.where(is_positive, values, np.nan))

    def is_period(self, name: str) -> bool:
        """Return whether column `name` is named like a time, or holds dates."""
        return is_period_name(name) or has_dates(columns.column(self.table, name).iloc[:20])

    def _is_hashable(self, name: str) -> bool:
        values = columns.column(self.table, name)
        return values.dtype != object or all(map(pd.api.types.is_hashable, values.iloc[:100]))

    def get_column_names(self) -> list[str]:
        """Return the names that identify exactly one column of hashable values."""
        names = self.table.columns[~self.table.columns.duplicated(keep=False)]
        return [name for name in names if isinstance(name, str) and self._is_hashable(name)]


def compute_group_ranges(values: Floats, codes: Ints) -> tuple[Floats, Floats]:
    """Return each group's minimum and maximum, ignoring NaN; infinities if it has no value."""
    minimum, maximum = np.full(codes.max() + 1, np.inf), np.full(codes.max() + 1, -np.inf)
    if not (is_defined := ~np.isnan(values)).all():
        values, codes = values[is_defined], codes[is_defined]
    np.minimum.at(minimum, codes, values)
    np.maximum.at(maximum, codes, values)
    return minimum, maximum


def sample_groups(codes: Ints, row_count: int) -> Ints:
    """Return about `row_count` rows: whole groups if they are small, or else rows of all groups."""
    if (stride := len(codes) // row_count) <= 1:
        return np.arange(len(codes))
    group_count, rng = int(codes.max()) + 1, np.random.default_rng(0)
    if group_count < 20 * stride:
        return rng.choice(len(codes), row_count, replace=False)
    return np.flatnonzero((rng.random(group_count) < 1 / stride)[codes])
