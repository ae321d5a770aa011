"""Read a table from a file of any kind that analysts have."""

import gzip
import unicodedata
import zlib
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from pricezoo.errors import InputError
from pricezoo.tables import formats
from pricezoo.tables.average_rows import validate_no_average_row
from pricezoo.tables.cells import typed
from pricezoo.tables.csv_escaping import unescape_cells
from pricezoo.tables.delimited import refuse_sums, text_cells
from pricezoo.tables.error_cells import validate_no_error_cells
from pricezoo.tables.fielded.cho import cho_table, is_cho
from pricezoo.tables.joining import join as joined
from pricezoo.tables.joining import shared_key
from pricezoo.tables.needs import Needed, Needs
from pricezoo.tables.numerals import MARKS


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text, which may be gzipped."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        formats.require_size(path, path.expanduser().stat().st_size)
        with opener(path.expanduser(), "rt", encoding="utf-8-sig") as file:
            pieces, size = [], 0
            while piece := file.read(2**24):  # A gzipped file's size shows only as it is read.
                formats.require_size(path, size := size + len(piece))
                pieces.append(piece)
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. From a spreadsheet, save it as 'CSV UTF-8' or as .xlsx."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None
    return _plain("".join(pieces))


def read_table(
    path: str | Path,
    spec: Needs | None = None,
    *,
    decimal: str | None = None,
    sheet: str | None = None,
    join: str | Path | None = None,
    on: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SPSS or .cho file. The index is each row's line or number.

    Titles above the header, empty rows and padding are passed over. Numbers may have decimal
    commas, thousands separators and a currency or percent sign. Labels stay as written, so `007`
    differs from `7`, and `NA` can be a region. Headers match the spec's columns in any letter case.
    A spreadsheet error such as `#REF!` in one of those columns is refused, as is a summary row.

    Parameters
    ----------
    path
        The file. Its ending gives its kind; text is UTF-8.
    spec
        The model that the table is for. It settles the header row and the label columns.
    decimal
        "." or ",", for a file whose numbers could be read either way.
    sheet
        A workbook's sheet. By default, the one that has the spec's columns.
    join, on
        A second file, of facts about each store or respondent, and the column that the two share.
    """
    if join is None:
        if on is not None:
            raise InputError("on= names the key of a second table. Give that table in join=.")
        return _read(Path(path), Needed.of(spec), decimal, sheet)
    needed = Needed.of(spec, labels=(on,) if on else ())
    table = _read(Path(path), needed, decimal, sheet)
    # In a workbook with both tables, the facts are on the sheet that has what the first lacks.
    lacking = [name for name in needed.columns if name not in table]
    facts = _read(Path(join), needed, decimal, None, lacking)
    if on is None and (key := shared_key(table, facts)) not in needed.label_columns:
        return read_table(path, spec, decimal=decimal, sheet=sheet, join=join, on=key)
    return joined(table, facts, on)


def read_by_header(
    path: Path,
    likely: list[str],
    settle: Callable[[list[str]], Needed],
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read as `read_table` does, where `settle` tells from the header what the columns hold.

    The `likely` names only help to find the header and the sheet.
    """
    return _read(path, Needed(likely, [], []), decimal, sheet, settle=settle)


def _read(
    path: Path,
    needed: Needed,
    decimal: str | None,
    sheet: str | None,
    sought: list[str] | None = None,
    settle: Callable[[list[str]], Needed] | None = None,
) -> pd.DataFrame:
    if decimal not in (None, *MARKS):
        raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    ending = path.suffix.lower()
    escaped_columns: list[str] = []
    if ending in formats.WORKBOOKS:
        text = formats.sheet_text(path, Needed(sought, [], []) if sought else needed, sheet)
        cells = text_cells(path, _plain(text), needed, is_workbook=True)[0]
        needed = settle([*cells]) if settle else needed
        cells = formats.plain_labels(cells, needed)
        # A workbook's own numbers say nothing of how its text cells write theirs.
        marks = set(MARKS)
    elif sheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    elif ending in formats.TYPED:
        needed = settle([*formats.typed_table(path, needed, decimal)]) if settle else needed
        return formats.typed_table(path, needed, decimal)
    elif is_cho(path):
        return cho_table(path, read_text(path))
    else:
        cells, delimiter = text_cells(path, read_text(path), needed)
        needed = settle([*cells]) if settle else needed
        marks = {"."} if delimiter == "," else set()
        cells, escaped_columns = unescape_cells(cells)
    # With `settle`, the caller knows only later which of the other columns it uses.
    used_columns = {*needed.label_columns, *(() if settle else needed.columns)}
    validate_no_error_cells(cells, used_columns.difference(needed.unused_columns), path)
    table = typed(cells, needed.add_label_columns(escaped_columns), decimal, marks)
    refuse_sums(path, table, needed)
    validate_no_average_row(path, table, needed)
    return table


def _plain(text: str) -> str:
    """Make text that looks the same be the same."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")
