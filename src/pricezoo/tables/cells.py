"""Give columns of text cells their types."""

from collections.abc import Collection

import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.tables.columns import MISSING_MARKS
from pricezoo.tables.error_cells import is_error_cell
from pricezoo.tables.needs import Needed
from pricezoo.tables.numerals import is_ambiguous, readings

_MOST_COMPARED = 50
_WHOLE_NUMBER = r"0|-?[1-9]\d{0,17}"
_AS_PYTHON_PRINTS = r"(?:(?:0|-?[1-9]\d{0,8})(?:\.0|\.\d{0,3}[1-9])?)?"
"""A label that is the same level whether it is held as text or as a number."""


def typed(
    cells: pd.DataFrame, needed: Needed, decimal: str | None, marks: set[str]
) -> pd.DataFrame:
    """Read numbers as numbers. `marks` are the decimal marks that the file's format suggests."""
    labels, originals = needed.label_columns, [column for _, column in cells.items()]
    error_masks = [is_error_cell(column) for column in originals]
    by_column = [
        column.mask(mask, "") if mask.any() else column
        for column, mask in zip(originals, error_masks, strict=True)
    ]
    numeric = [
        {} if column.name in labels else _readings(column, column.name in needed.columns)
        for column in by_column
    ]
    for column, found in zip(by_column, numeric, strict=True):
        if not found and column.name in {*needed.columns} - {*labels, *needed.number_columns}:
            _refuse_mixed_styles(column)
    proven = marks | {next(iter(found)) for found in numeric if len(found) == 1}
    if decimal is None and len(proven) == 1:
        [decimal] = proven
    columns = [
        _typed(column, found, decimal, labels, needed.columns or cells.columns)
        for column, found in zip(by_column, numeric, strict=True)
    ]
    for index, is_error in enumerate(error_masks):
        if is_error.any():
            columns[index] = columns[index].astype(object).mask(is_error, originals[index])
    return pd.concat(columns, axis=1)


def _distinct(column: pd.Series) -> pd.Series:
    """Return the different cells that are not gaps."""
    distinct = pd.Series(column.unique())
    return distinct[~distinct.str.lower().isin(MISSING_MARKS)]


def _readings(column: pd.Series, needed: bool) -> dict[str, Floats]:
    distinct = _distinct(column)
    code_like = distinct.str.fullmatch(r"0\d+|\d{16,}").any()
    return {} if distinct.empty or (code_like and not needed) else readings(distinct)


def _refuse_mixed_styles(column: pd.Series) -> None:
    """Refuse a few numbers, such as 0.1 and 5%, that would otherwise pass for a factor's levels."""
    cells = _distinct(column)
    places = range(len(cells))
    if 1 < len(cells) <= _MOST_COMPARED and all(readings(cells.iloc[[k]]) for k in places):
        odd = next(cells.iloc[k] for k in places if not readings(cells.iloc[: k + 1]))
        raise InputError(
            f"In column {column.name!r}, {odd!r} on line {(column == odd).idxmax()} has another "
            "unit or decimal mark than the numbers above it. Write them all in one way or, for "
            f"one effect per value, write C({column.name})."
        )


def _typed(
    column: pd.Series,
    found: dict[str, Floats],
    decimal: str | None,
    labels: Collection[str],
    needed: Collection[str],
) -> pd.Series:
    distinct = _distinct(column)
    if is_ambiguous(found) and decimal is None:
        if column.name not in needed:
            return column
        example = distinct[found["."] != found[","]].iloc[0]
        raise InputError(
            f"In column {column.name!r}, {example!r} on line {(column == example).idxmax()} could "
            "have a decimal point or a decimal comma. Say which, with decimal= or --decimal."
        )
    if column.str.fullmatch(_WHOLE_NUMBER).all():
        return column.astype("int64")
    if column.name in labels and column.str.fullmatch(_AS_PYTHON_PRINTS).all():
        return column.mask(column == "").astype(float)
    if found:
        values = found.get(decimal or ".", next(iter(found.values())))
        return column.map(pd.Series(values, distinct)).astype(float)
    if (
        column.name not in labels
        and len(distinct)
        and distinct.str.lower().isin(["true", "false"]).all()
    ):
        return column.str.lower().map({"true": True, "false": False})
    return column.mask(column == "")
