"""Write tables for spreadsheets."""

import io
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from itertools import count
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from pricezoo.errors import InputError
from pricezoo.tables import selection
from pricezoo.tables.csv_escaping import format_csv
from pricezoo.writing import file_names, write_file

_MAX_ROW_COUNT, _MAX_COLUMN_COUNT, _MAX_TEXT_LENGTH = 2**20 - 1, 2**14, 2**15 - 1
_MAX_SHEET_NAME_LENGTH = 31
_MAX_EXACT_INTEGER = 10**15 - 1
"""A spreadsheet keeps 15 significant digits of a number."""
_FIRST_SHEET_YEAR = 1900


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table with its index, unrounded."""
    write_file(path, format_csv(_flat(table)))


def export(tables: pd.DataFrame | Mapping[str, pd.DataFrame], path: str | Path) -> Path:
    """Write one table, or several by name, with their indexes and unrounded.

    A path that ends in `.xlsx` becomes a workbook with a sheet for each, and one that ends in
    `.csv` takes one table. Any other is a folder of CSV files. Text is never run as a formula.
    Several levels of column names are joined by `_`. A failed write raises `OSError`.
    """
    named, path = {"Table": tables} if isinstance(tables, pd.DataFrame) else tables, Path(path)
    if not (
        isinstance(named, Mapping)
        and named
        and all(isinstance(t, pd.DataFrame) for t in named.values())
    ):
        raise InputError("export() takes a table, or tables by name such as pz.report_tables(fit).")
    if path.suffix.lower() == ".xlsx":
        _write_workbook(named, path)
    elif path.suffix.lower() != ".csv":
        for name, table in zip(file_names(map(str, named)), named.values(), strict=True):
            write_csv(table, path / f"{name}.csv")
    elif len(named) == 1:
        write_csv(next(iter(named.values())), path)
    else:
        raise InputError(f"{path} can hold one table. Give a folder, or a name that ends in .xlsx.")
    return path


def _write_workbook(tables: Mapping[str, pd.DataFrame], path: Path) -> None:
    # In memory, XlsxWriter needs no temporary files, and a full disk raises a plain OSError.
    content, options = io.BytesIO(), {"options": {"in_memory": True}}
    sheets = [_prepare_sheet(name, _flat(table)) for name, table in tables.items()]
    with pd.ExcelWriter(content, "xlsxwriter", engine_kwargs=options) as book:
        for title, table in zip(_build_sheet_names(tables), sheets, strict=True):
            sheet = book.book.add_worksheet(title)
            sheet.add_write_handler(str, _write_text)
            table.to_excel(book, sheet_name=title, index=False, freeze_panes=(1, 0))
            sheet.autofit(300)
    write_file(path, content.getvalue())


def _build_sheet_names(names: Iterable[object]) -> list[str]:
    """Return valid sheet names that differ from each other in more than letter case."""
    titles, taken = [], {"history"}  # Excel reserves that name.
    for name in names:
        stem = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", " ", str(name)).strip() or "Table"
        for number in count(1):
            suffix = f" {number}" if number > 1 else ""
            title = stem[: _MAX_SHEET_NAME_LENGTH - len(suffix)].rstrip() + suffix
            if title.casefold() not in taken:
                break
        taken.add(title.casefold())
        titles.append(title)
    return titles


def _prepare_sheet(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Convert to text each column with a value that a sheet's numbers or dates cannot hold."""
    if len(table) > _MAX_ROW_COUNT or table.shape[1] > _MAX_COLUMN_COUNT:
        excess = "rows" if len(table) > _MAX_ROW_COUNT else "columns"
        raise InputError(f"{name!r} has more {excess} than a sheet holds. Export it as CSV.")
    result = table.rename(columns=lambda label: str(label) if _needs_text(label) else label)
    for index, (label, column) in enumerate(table.items()):
        values = [] if column.dtype.kind in "bf" else column.dropna().tolist()
        if any(isinstance(value, str) and len(value) > _MAX_TEXT_LENGTH for value in values):
            raise InputError(
                f"Column {label!r} of {name!r} has text of more than {_MAX_TEXT_LENGTH:,} "
                "characters, which a cell cannot hold. Export it as CSV."
            )
        if any(map(_needs_text, values)):
            text = pd.Series(map(str, column.tolist()), column.index).mask(column.isna().to_numpy())
            result.isetitem(index, text)
    return result


def _needs_text(value: object) -> bool:
    if isinstance(value, datetime | time) and value.tzinfo is not None:
        return True
    if isinstance(value, date):
        return value.year < _FIRST_SHEET_YEAR
    return isinstance(value, Integral) and abs(int(value)) > _MAX_EXACT_INTEGER


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> Any:
    """Write text as text. The library would otherwise make formulas and links of some."""
    return (sheet.write_string if text else sheet.write_blank)(row, column, text, *style)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """Make columns of the index. A pruned table is to be read again, without its rows' numbers."""
    if isinstance(table.columns, pd.MultiIndex):
        names = ["_".join(filter(None, map(str, levels))) for levels in table.columns]
        table = table.set_axis(names, axis=1)
    if selection.NOTE in table and table.index.names in ([None], ["line"], ["row"]):
        return table
    return table.reset_index(allow_duplicates=True)
