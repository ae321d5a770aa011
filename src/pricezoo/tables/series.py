"""Put a panel's rows in the order of their times."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.errors import InputError, listing
from pricezoo.tables import columns
from pricezoo.tables.indexes import combine, first_rows
from pricezoo.tables.times import moments_of


@dataclass(frozen=True)
class Series:
    """For each row: the row before it in its series, and how many periods earlier that is.

    The first row of a series points to itself, with a gap of 0.
    """

    previous: Ints
    gap: Ints
    order: Ints
    """The rows, series by series and in time order."""

    def keeps(self, index: Ints) -> bool:
        """Say whether a grouping stays the same along every series."""
        return np.array_equal(index[self.previous], index)

    def backwards(self) -> Series:
        """Return the same series with time reversed."""
        later = np.flatnonzero(self.gap)
        following, gap = np.arange(len(self.gap)), np.zeros_like(self.gap)
        following[self.previous[later]], gap[self.previous[later]] = later, self.gap[later]
        return Series(following, gap, self.order[::-1])


def series_of(table: pd.DataFrame, time: str, groupings: dict[str, Ints]) -> Series:
    """Make a series of each combination of the groupings, leaving out those set by time itself.

    One period is the largest step that divides every gap: 7 days for weekly dates.
    """
    moment = moments_of(table, time)[0]
    units = _select_units(moment, groupings)
    unit = combine([np.zeros_like(moment), *units.values()])
    order = np.lexsort((moment, unit))
    continues = np.diff(unit[order]) == 0
    later, earlier = order[1:][continues], order[:-1][continues]
    previous, gap = np.arange(len(table)), np.zeros(len(table), np.int64)
    previous[later], gap[later] = earlier, moment[later] - moment[earlier]
    where = f"within one {listing(units)}" if units else "and the formula has no groups"
    if (repeated := (gap == 0) & (previous != np.arange(len(table)))).any():
        raise InputError(
            f"Column {time!r} repeats {where}, in {columns.rows(table, repeated)}. time= needs one "
            "row per period in the lowest unit: group by that unit, or sum the repeated rows."
        )
    if not len(later):
        raise InputError(f"No two rows follow each other {where}, so time= has nothing to relate.")
    return Series(previous, gap // np.gcd.reduce(gap), order)


def find_forecast_origins(
    table: pd.DataFrame, time: str, groupings: dict[str, Ints], fitted_series: Series
) -> tuple[Ints, Floats]:
    """Return, for each new row, the latest earlier fitted row of its series, and the gap to it.

    `table` and `groupings` hold the rows of `fitted_series`, followed by the new rows. Gaps are in
    the fitted series' periods. A row without an earlier fitted row has the index 0 and the gap 0.
    """
    moment, fitted_count = moments_of(table, time)[0], len(fitted_series.gap)
    fitted_moment, has_gap = moment[:fitted_count], fitted_series.gap > 0
    steps = fitted_moment - fitted_moment[fitted_series.previous]
    period = np.median(steps[has_gap] / fitted_series.gap[has_gap])
    fitted_groupings = {name: index[:fitted_count] for name, index in groupings.items()}
    units = [groupings[name] for name in _select_units(fitted_moment, fitted_groupings)]
    rows = pd.DataFrame({"unit": combine([np.zeros_like(moment), *units]), "moment": moment})
    new_rows, fitted_rows = (
        part.sort_values("moment").reset_index(names=name)
        for name, part in (("row", rows[fitted_count:]), ("origin", rows[:fitted_count]))
    )
    matches = pd.merge_asof(
        new_rows, fitted_rows, on="moment", by="unit", allow_exact_matches=False
    )
    origin = matches.sort_values("row")["origin"].fillna(-1).to_numpy(np.int64)
    gap = np.where(origin < 0, 0, (moment[fitted_count:] - moment[origin]) / period)
    return origin.clip(0), gap


def _select_units(moment: Ints, groupings: dict[str, Ints]) -> dict[str, Ints]:
    """Return the groupings that are not a function of time."""
    moment_index = combine([moment - moment.min()])
    first_row = first_rows(moment_index)[moment_index]
    return {name: index for name, index in groupings.items() if (index[first_row] != index).any()}
