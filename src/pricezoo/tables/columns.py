"""Take single columns from a table, as numbers or as labels, and refuse what cannot be used."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, counted, listing, suggestion
from pricezoo.tables.dates import has_dates
from pricezoo.tables.omitted_columns import validate_not_omitted

type Level = bool | int | float | str

MISSING_MARKS = frozenset(
    {"", "na", "n/a", "nan", "null", ".", "-", "--", "?", "#n/a", "#value!", "#div/0!", "#ref!"}
)
"""What people and spreadsheets write in place of a number, in lower case."""

_NUMBER_LIKE = re.compile(r"\W*\d[\d.,\s]*\W*", re.ASCII)
_MOST_NUMERIC_LEVELS = 12
_MOST_STRAY = 0.1
_NUMBER_KINDS = ("boolean", "decimal", "floating", "integer", "mixed-integer-float")


class Membership(NamedTuple):
    """The level of each row. An index past the known levels points into `new`."""

    index: Ints  # type: ignore[assignment]
    new: tuple[str, ...] = ()


def require_table(table: object, names: Iterable[str] = ()) -> pd.DataFrame:
    """Check that `table` is a data frame with rows, and has each named column once."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The data must be a pandas DataFrame, not {type(table).__name__}.")
    for name in names:
        column(table, name)
    if len(table) == 0:
        raise InputError("The table has no rows.")
    return table


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """Return the one column of that name."""
    if name not in table.columns:
        validate_not_omitted(table, name)
        hint = "Call reset_index()." if name in table.index.names else suggestion(name, table)
        raise InputError(f"The table has no column {name!r}. {hint}")
    values = table[name]
    if isinstance(values, pd.DataFrame):
        raise InputError(f"The table has more than one column {name!r}. Rename or remove one.")
    return values


def rows(table: pd.DataFrame | pd.Series, which: Flags) -> str:
    """Count rows and name the first few, by the table's own index."""
    return f"{counted(int(which.sum()), 'row')} ({table.index.name or 'index'} " + (
        f"{listing(table.index[which])})"
    )


def _refuse_missing(values: pd.Series, missing: Flags) -> None:
    if missing.any():
        raise InputError(
            f"Column {values.name!r} is missing in {rows(values, missing)}. Fill those cells, or "
            "remove the rows if leaving them out will not bias the answer."
        )


def numbers(table: pd.DataFrame, name: str) -> Floats:
    """Return a column as finite floats."""
    values = column(table, name)
    _refuse_missing(values, values.isna().to_numpy())
    if values.dtype.kind in "mMc":
        raise _build_time_error(name, "dates" if has_dates(values) else f"{values.dtype} values")
    parsed = values if values.dtype.kind in "biuf" else values.astype(object)
    result: Floats = pd.to_numeric(parsed, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(result)).any():
        validate_not_dates(table, name)
        raise InputError(
            f"Column {name!r} must hold finite numbers, but has "
            f"{listing(map(repr, values[bad].astype(str).unique()))} in {rows(table, bad)}. "
            "Correct those cells."
        )
    return result


def validate_not_dates(table: pd.DataFrame, name: str) -> None:
    """Raise `InputError` if column `name` holds dates, which are neither numbers nor a factor."""
    if has_dates(column(table, name)):
        raise _build_time_error(name, "dates")


def _build_time_error(name: str, contents: str) -> InputError:
    return InputError(
        f"Column {name!r} holds {contents}, not plain numbers. For a trend, add a column of "
        f"elapsed days; for one effect per value, write C({quote_name(name)})."
    )


def quote_name(name: str) -> str:
    """Return a column name as a formula spells it: in backticks unless it is an identifier."""
    return name if name.isidentifier() else f"`{name}`"


def coerce_numbers(table: pd.DataFrame, name: str) -> Floats | None:
    """Return a column as floats, with NaN for each non-finite cell; None if it is not numeric."""
    values = column(table, name)
    if values.dtype.kind in "biuf":
        result = values.to_numpy(float, na_value=np.nan)
    elif values.dtype.kind in "mMc":
        return None
    else:
        codes, distinct = values.factorize()
        parsed = pd.to_numeric(pd.Series(distinct).astype(object), errors="coerce")
        if parsed.isna().any():
            return None
        result = np.r_[parsed.to_numpy(float), np.nan][codes]
    return np.where(np.isfinite(result), result, np.nan)


def numbers_where(table: pd.DataFrame, name: str, which: Flags) -> Floats:
    """Return some rows of a column as finite floats, and 0 in the others."""
    values = np.zeros(len(table))
    values[which] = numbers(column(table, name)[which].to_frame(), name)
    return values


def positive(table: pd.DataFrame, name: str) -> Floats:
    """Return a column of weights or exposures."""
    values = numbers(table, name)
    if (bad := values <= 0).any():
        raise InputError(
            f"Column {name!r} must be above 0, but is {values[bad][0]:g} in {rows(table, bad)}. "
            "Correct those cells, or remove the rows."
        )
    return values


def is_missing(table: pd.DataFrame, name: str) -> Flags:
    """Mark a column's empty and blank cells."""
    codes, distinct = column(table, name).factorize()
    texts = [] if distinct.dtype.kind in "biuf" else distinct
    return np.isin(codes, [-1, *(code for code, text in enumerate(texts) if not str(text).strip())])


def holds_labels(table: pd.DataFrame, name: str) -> bool:
    """Say whether a column that a formula names bare is a factor.

    Numbers that became text through a stray cell or a currency sign are refused, since they would
    give one coefficient per value.
    """
    values = column(table, name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return True
    if values.dtype.kind in "biufmMc" or pd.api.types.infer_dtype(values) in _NUMBER_KINDS:
        return False
    distinct = [str(value).strip() for value in values.dropna().unique()]
    numeric = [text for text in distinct if _NUMBER_LIKE.fullmatch(text)]
    others = sorted(set(distinct) - set(numeric))
    only_gaps = bool(numeric and others) and all(text.lower() in MISSING_MARKS for text in others)
    stray = values.astype(str).str.strip().isin(others).to_numpy() if numeric else np.ones(1, bool)
    only_slips = 0 < stray.mean() < _MOST_STRAY or 0 < 3 * len(others) <= len(numeric)
    if only_gaps or only_slips or len(numeric) > max(_MOST_NUMERIC_LEVELS, len(others)):
        cause = f"has {listing(map(repr, others))} in {rows(table, stray)}" if others else "is text"
        raise InputError(
            f"Column {name!r} looks numeric (such as {numeric[0]!r}) but {cause}. Make every cell "
            f"a number or, for one effect per value, write C({name})."
        )
    return True


def _level(value: object) -> Level:
    plain = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(plain, float) and plain.is_integer():
        return int(plain)
    if isinstance(plain, datetime):  # A day is one level, whether it was parsed or left as text.
        return str(plain).removesuffix(" 00:00:00")
    return plain if isinstance(plain, bool | int | float | str) else str(plain)


def spelling(value: object) -> str:
    """Return the text by which levels are matched: 7, 7.0 and "7" agree, and "007" differs."""
    return str(_level(value))


def _factorize(table: pd.DataFrame, name: str) -> tuple[Ints, list[Level]]:
    values = column(table, name)
    _refuse_missing(values, is_missing(table, name))
    codes, distinct = values.factorize()
    return codes, [_level(value) for value in distinct.tolist()]


def levels_of(table: pd.DataFrame, name: str) -> list[Level]:
    """Return a column's observed values: in a categorical's own order, or else sorted."""
    _, levels = _factorize(table, name)
    if isinstance(dtype := table[name].dtype, pd.CategoricalDtype):
        place = {spelling(level): order for order, level in enumerate(dtype.categories)}
        levels.sort(key=lambda level: place[str(level)])
    elif any(isinstance(level, str) for level in levels):
        levels = [*sorted({str(level) for level in levels})]
    else:
        levels.sort()
    return levels


def membership(table: pd.DataFrame, name: str, levels: Sequence[Level]) -> Membership:
    """Match a column to known levels by name."""
    codes, found = _factorize(table, name)
    place = {str(level): order for order, level in enumerate(levels)}
    lookup = np.array([place.setdefault(str(level), len(place)) for level in found], np.int64)
    return Membership(lookup[codes], tuple(place)[len(levels) :])


def holds(table: pd.DataFrame, name: str, values: Iterable[object]) -> Flags:
    """Mark the rows in which a column has one of some values, matched by spelling."""
    codes, found = column(table, name).factorize()
    wanted = set(map(spelling, values))
    return np.isin(codes, np.flatnonzero([spelling(value) in wanted for value in found]))
