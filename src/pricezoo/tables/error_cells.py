"""Spreadsheet errors such as `#REF!`, which must not be read as blanks or as labels.

Reading appends each one's address, as in `#REF! (cell C5)`. An error in a column that is first
used later is then still not a missing value, and that later message names the cell.
"""

import re
from collections.abc import Iterable

import pandas as pd
from xlsxwriter.utility import xl_col_to_name  # type: ignore[import-untyped]

from pricezoo.errors import InputError, listing

NOT_AVAILABLE = "#N/A"
_ERROR = (
    r"#(?:N/A|NAME\?|GETTING_DATA|"
    r"(?:REF|DIV/0|VALUE|NUM|NULL|SPILL|CALC|BLOCKED|UNKNOWN|FIELD|CONNECT|BUSY|PYTHON|DATA)!)"
    r"|Err:\d{3}"
)
_ERROR_WITH_ADDRESS = rf"(?:{_ERROR}) \(cell [A-Z]+\d+\)"


def is_error_text(text: str) -> bool:
    """Return whether `text` is the name of a known spreadsheet error."""
    return bool(re.fullmatch(_ERROR, text))


def add_error_addresses(cells: pd.DataFrame, missing_in: Iterable[str] = ()) -> pd.DataFrame:
    """Append its address to each error among all columns of a file's text cells, indexed by line.

    In the columns named in `missing_in`, `#N/A` stays as it is, and so denotes a missing value.
    """
    result, missing_in = cells.copy(deep=False), set(missing_in)
    for index, (name, column) in enumerate(cells.items()):
        is_error = _match_distinct_values(column, _ERROR)
        if name in missing_in:
            is_error &= column != NOT_AVAILABLE
        if is_error.any():
            address = f" (cell {xl_col_to_name(index)}" + cells.index.astype("str") + ")"
            result.isetitem(index, column.mask(is_error, column + address))
    return result


def is_error_cell(column: pd.Series) -> pd.Series:
    """Return a mask of the cells that `add_error_addresses` changed."""
    if column.dtype.kind in "biufmM":
        return pd.Series(False, column.index)
    return _match_distinct_values(column, _ERROR_WITH_ADDRESS)


def _match_distinct_values(column: pd.Series, pattern: str) -> pd.Series:
    """Return `column.str.fullmatch(pattern)`, evaluated once for each distinct value."""
    distinct = pd.Series(column.unique()).astype("str")
    matches = distinct[distinct.str.fullmatch(pattern)]
    return column.isin(matches) if len(matches) else pd.Series(False, column.index)


def validate_no_error_cells(table: pd.DataFrame, names: Iterable[object], source: object) -> None:
    """Raise `InputError` for the errors in the first of the named columns that has any."""
    names = set(names)
    for name, column in table.items():
        if name in names and (is_error := is_error_cell(column)).any():
            raise InputError(
                f"Column {name!r} of {source} has a spreadsheet error: "
                f"{listing(column[is_error])}. Correct the formula or, if the value is missing, "
                "clear the cell."
            )
