"""Read a column of times, as numbers or dates, into whole periods."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.errors import InputError
from pricezoo.tables import columns

type Spell = Callable[[Ints], Any]

_DATE_FORMATS = (
    "ISO8601",
    *(f"{day}{year}" for day in ("%m/%d/", "%d/%m/", "%d.%m.", "%d-%b-") for year in ("%Y", "%y")),
    "%d %b %Y",
    "%b %d, %Y",
)


@dataclass(frozen=True)
class Calendar:
    """Evenly spaced times, numbered from 0."""

    first: int
    step: int
    spell: Spell

    def times(self, periods: Ints) -> Any:
        """Return those periods as the table gives them: as numbers, or as dates."""
        return self.spell(self.first + self.step * periods)


def calendar_of(table: pd.DataFrame, time: str) -> tuple[Calendar, Ints]:
    """Return the longest periods that fit every gap in a column of times, and each row's."""
    moment, spell = moments_of(table, time)
    step = max(int(np.gcd.reduce(since := moment - moment.min())), 1)
    return Calendar(int(moment.min()), step, spell), since // step


def moments_of(table: pd.DataFrame, time: str) -> tuple[Ints, Spell]:
    """Return times as whole numbers, and the way back. Monthly dates are counted in months."""
    values = columns.column(table, time)
    if isinstance(values.dtype, pd.PeriodDtype) and values.notna().all():
        return values.array.asi8, partial(pd.PeriodIndex.from_ordinals, freq=values.dtype.freq)
    if values.dtype.kind != "M" and pd.to_numeric(values.iloc[:1].astype(object), "coerce").count():
        numbers = columns.numbers(table, time)
        if (broken := numbers % 1 != 0).any():
            raise InputError(
                f"Column {time!r} must count whole periods, but does not in "
                f"{columns.rows(table, broken)}."
            )
        year, period = np.divmod(numbers, 100)
        if _are_years(year) and np.ptp(year) and period.max() <= 53:
            raise InputError(
                f"Column {time!r} looks like a year and a week or month ({numbers[0]:.0f}), which "
                "jumps at each new year. Give dates, or number the periods from 1."
            )
        if not _are_years(year // 100):  # As in 20260131.
            return numbers.astype(np.int64), np.asarray
    local = _dates(table, time)
    months = local.dt.year * 12 + local.dt.month
    if months.nunique() == local.nunique() and (
        local.dt.day.nunique() == 1 or local.dt.is_month_end.all()
    ):
        day = 31 if local.dt.is_month_end.all() else int(local.dt.day.iloc[0])
        return months.to_numpy(np.int64), partial(_in_months, day)
    seconds = local.to_numpy().astype("datetime64[s]").astype(np.int64)
    return seconds, lambda own: own.astype("datetime64[s]")


def _in_months(day: int, months: Ints) -> Any:
    """Return that day of each month, or else its last."""
    first, following = (
        (months - (1970 * 12 + 1) + later).astype("datetime64[M]").astype("datetime64[s]")
        for later in (0, 1)
    )
    return np.minimum(first + np.timedelta64(day, "D"), following) - np.timedelta64(1, "D")


def _are_years(numbers: Floats) -> bool:
    return bool(numbers.min() >= 1900 and numbers.max() <= 2100)


def _dates(table: pd.DataFrame, time: str) -> pd.Series:
    """Read dates in the one format that fits them all, on the local clock."""
    found = columns.membership(table, time, ())
    # Without the offset, daylight saving cannot stretch a week.
    texts = pd.Series(found.new).str.replace(r"(:\d\d)\s?(Z|[+-]\d\d:?\d\d)$", r"\1", regex=True)
    readings = [pd.to_datetime(texts, format=f, errors="coerce", utc=True) for f in _DATE_FORMATS]
    best = max(readings, key=pd.Series.count)
    if (unread := best.isna().to_numpy()).any():
        raise InputError(
            f"Column {time!r} must hold period numbers or dates like 2026-01-31, but has "
            f"{texts[unread].iloc[0]!r} in {columns.rows(table, unread[found.index])}."
        )
    for other in readings:
        if other.notna().all() and (differ := other != best).any():
            raise InputError(
                f"In column {time!r}, {texts[differ].iloc[0]!r} could have the day or the month "
                "first. Write dates like 2026-01-31."
            )
    return best.dt.tz_localize(None).iloc[found.index]
