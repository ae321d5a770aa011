r"""Escape CSV text that a spreadsheet would evaluate as a formula, reversibly.

>>> [escape_cell(text) for text in ("=1+1", "-10%", "'-10%", "'s-Hertogenbosch", "-1.5")]
["'=1+1", "'-10%", "''-10%", "'s-Hertogenbosch", '-1.5']
"""

import re

import pandas as pd

from pricezoo.tables.columns import MISSING_MARKS

_FORMULA_START = r"'*[=+\-@\t\r]"
_NEEDS_ESCAPE = re.compile(rf"(?!-\d+(?:\.\d+)?(?:[eE][+-]?\d+)?\Z){_FORMULA_START}")
_ESCAPED = f"'{_FORMULA_START}"


def escape_cell(value: object) -> object:
    """Prefix an apostrophe to text that starts like a formula, after any apostrophes of its own."""
    return f"'{value}" if isinstance(value, str) and _NEEDS_ESCAPE.match(value) else value


def unescape_cell(text: str) -> str:
    """Invert `escape_cell`."""
    return text[1:] if re.match(_ESCAPED, text) else text


def unescape_cells(cells: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return a file's text cells unescaped, and the columns that escaping shows to hold labels."""
    result, label_columns = cells.copy(deep=False), []
    for index, (name, column) in enumerate(cells.items()):
        if column.str.startswith("'").any():
            is_escaped = column.str.match(_ESCAPED)
            result.isetitem(index, column.mask(is_escaped, column.str[1:]))
            if not result.iloc[:, index][is_escaped].isin(MISSING_MARKS).all():
                label_columns.append(str(name))
    return result, label_columns


def format_csv(table: pd.DataFrame) -> bytes:
    """Return `table` without its index as escaped CSV, in UTF-8 with a byte-order mark."""
    escaped = table.rename(columns=escape_cell)
    for index, (_, column) in enumerate(table.items()):
        if column.dtype.kind not in "biufmM":
            # `map` would convert long integers to floats in a column with a missing value.
            values = [escape_cell(value) for value in column.tolist()]
            escaped.isetitem(index, pd.Series(values, table.index, dtype=object))
    return escaped.to_csv(index=False).encode("utf-8-sig")
