"""Workbooks, Parquet and SPSS files, through their libraries."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from python_calamine import CalamineWorkbook, CellError

from pricezoo.errors import InputError, listing, suggestion
from pricezoo.tables.cells import typed
from pricezoo.tables.columns import spelling
from pricezoo.tables.delimited import ROWS_SEARCHED, find_header_index
from pricezoo.tables.error_cells import is_error_text
from pricezoo.tables.merged_cells import fill_merged_ranges, read_ods_merged_ranges
from pricezoo.tables.needs import Needed
from pricezoo.tables.survey import NO_ANSWER, point_key

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SPSS = (".sav", ".zsav")
TYPED = (".parquet", ".pq", *_SPSS)
MOST_BYTES = 1_000_000_000
NAME_A_SHEET = "Name one, with sheet= or --sheet."
_UNCLEAR = r"-?[1-9]\d{0,2}\.\d{3}"


def require_size(path: Path, size: int) -> None:
    """Refuse a file that would not fit in memory once it is read."""
    if size > MOST_BYTES:
        raise InputError(
            f"{path} holds more than {MOST_BYTES / 1e9:g} GB. Keep only the columns that the "
            "model reads, or pass a data frame to spec.fit in Python."
        )


def sheet_text(path: Path, needed: Needed, sheet: str | None) -> str:
    """Return one sheet as comma-separated text, with a line for each of its rows."""
    is_ods = path.suffix.lower() == ".ods"
    with _reading(path, "a workbook"):
        if zipfile.is_zipfile(place := path.expanduser()):
            with zipfile.ZipFile(place) as archive:
                require_size(path, sum(part.file_size for part in archive.infolist()))
        with CalamineWorkbook.from_path(place) as book:
            if sheet is not None and sheet not in book.sheet_names:
                hint = suggestion(sheet, book.sheet_names)
                raise InputError(f"{path} has no sheet {sheet!r}. {hint}")
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=not is_ods)
                for name in ([sheet] if sheet else book.sheet_names)
            ]
    found = {
        own.name: max(needed.count_in([str(cell) for cell in row]) for row in head)
        for own in sheets
        if (head := own.to_python(nrows=ROWS_SEARCHED))
    }
    best = [own for own in sheets if found.get(own.name) == max(found.values(), default=0)]
    if not best:
        raise InputError(f"{path} holds no table.")
    if len(best) > 1:
        names = listing(repr(own.name) for own in best)
        raise InputError(f"{path} has the sheets {names}. {NAME_A_SHEET}")
    [selected] = best
    with _reading(path, "a workbook"):
        values = selected.to_python(skip_empty_area=False, preserve_errors=True)
        ranges = list(
            read_ods_merged_ranges(place, selected.name) if is_ods else selected.merged_cell_ranges
        )
    rows = [[_cell(value) for value in row] for row in values]
    if ranges:
        first_rows = _format_rows(fill_merged_ranges(rows[:ROWS_SEARCHED], ranges))
        rows = fill_merged_ranges(rows, ranges, find_header_index(path, first_rows, needed))
    return _format_rows(rows)


def _format_rows(rows: list[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def typed_table(path: Path, needed: Needed, decimal: str | None) -> pd.DataFrame:
    """Read a file whose columns have types. Text in a needed column may still be numbers."""
    spss = path.suffix.lower() in _SPSS
    with _reading(path, "an SPSS file" if spss else "a Parquet file"):
        table, labels = _spss(path) if spss else (pd.read_parquet(path.expanduser()), {})
    if named := [name for name in table.index.names if name and name not in table]:
        table = table.reset_index(named)
    by_place = [labels.get(name, {}) for name in table]
    table.index = pd.RangeIndex(1, len(table) + 1, name="row")
    table.columns = needed.matched([str(name).strip() for name in table])
    for place, (name, own) in enumerate(zip(table.columns, by_place, strict=True)):
        values = table.iloc[:, place]
        if own and name not in needed.number_columns and values.dropna().isin(own).all():
            if len(set(own.values())) < len(own):
                own = {code: f"{label} ({spelling(code)})" for code, label in own.items()}
            values = values.map(own).astype(pd.CategoricalDtype([own[k] for k in sorted(own)]))
        elif own and values.dtype.kind == "f":
            table.isetitem(place, values.mask(values.isin(_unanswered(values, own))))
            continue
        elif not (name in needed.columns and pd.api.types.is_string_dtype(values)):
            continue
        cells = values.astype("str").fillna("").str.strip().to_frame()
        read = typed(cells, needed, decimal, set()).iloc[:, 0]
        ordered = isinstance(values.dtype, pd.CategoricalDtype)
        table.isetitem(place, values if ordered and not (own and read.dtype.kind in "if") else read)
    return table


def _unanswered(values: pd.Series, labels: dict[float, str]) -> list[float]:
    """Return codes such as 99 for "Don't know". One amid the other numbers may be a midpoint."""
    codes = [code for code, label in labels.items() if point_key(label) in NO_ANSWER]
    others = {0, 1} | ({*labels, *values.dropna().unique()} - {*codes})
    return [code for code in codes if not min(others) <= code <= max(others)]


def _spss(path: Path) -> tuple[pd.DataFrame, dict[str, dict[float, str]]]:
    """Return the codes, with those declared missing left empty, and each column's labels."""
    import pyreadstat

    table, facts = pyreadstat.read_sav(str(path.expanduser()))
    return table, facts.variable_value_labels


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    if not path.expanduser().is_file():
        raise InputError(f"There is no file {path}.")
    require_size(path, path.expanduser().stat().st_size)
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 - each library has errors of its own
        raise InputError(f"{path} cannot be read as {kind}: {error}") from None


def _cell(value: object) -> str:
    """Write a cell so that a number with three decimals cannot pass for thousands."""
    if isinstance(value, CellError):
        return value.value if is_error_text(value.value) else "#UNKNOWN!"
    text = spelling(value)
    return f"{text}0e0" if isinstance(value, float) and re.fullmatch(_UNCLEAR, text) else text


def plain_labels(cells: pd.DataFrame, needed: Needed) -> pd.DataFrame:
    """Take `_cell`'s exponents out of the label columns, which are kept as they are written."""
    return cells.apply(
        lambda column: (
            column.str.replace(f"^({_UNCLEAR})0e0$", r"\1", regex=True)
            if column.name in needed.label_columns
            else column
        )
    )
