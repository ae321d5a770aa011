"""Find the table in delimited text, as people really save it."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from pricezoo.errors import InputError
from pricezoo.tables.csv_escaping import unescape_cell
from pricezoo.tables.error_cells import add_error_addresses
from pricezoo.tables.needs import Needed

ROWS_SEARCHED = 50
_FEWEST_PARTS = 4
"""With fewer numbers than this, one may be the sum of the others by chance."""


@dataclass(frozen=True)
class _Header:
    delimiter: str
    line: int
    """As a spreadsheet counts them, with a wrapped cell on one."""
    text_lines: int
    names: list[str]


def text_cells(
    path: Path, text: str, needed: Needed, *, is_workbook: bool = False
) -> tuple[pd.DataFrame, str]:
    """Return the cells of the named columns below the header, by line, and the delimiter."""
    header = _find_header(path, text, needed, is_workbook)
    # In a text file, #N/A among numbers is a conventional spelling of a missing value.
    missing_in = set() if is_workbook else {*header.names} - {*needed.label_columns}
    return _cells(path, text, header, missing_in), header.delimiter


def find_header_index(path: Path, text: str, needed: Needed) -> int:
    """Return the zero-based index of the header row in a sheet's comma-separated text."""
    return _find_header(path, text, needed, is_workbook=True).line - 1


def _find_header(path: Path, text: str, needed: Needed, is_workbook: bool) -> _Header:
    """Find the row that names most of the needed columns or, failing that, the first full one."""
    candidates = []
    for delimiter in "," if is_workbook else ",;\t|":
        reader = csv.reader(io.StringIO(text[:1_000_000]), delimiter=delimiter)
        try:
            rows = [
                (reader.line_num, [c.strip() for c in row]) for row in islice(reader, ROWS_SEARCHED)
            ]
        except csv.Error:
            continue
        ends = [end for end, _ in rows]
        rows = [(line, row) for line, (_, row) in enumerate(rows, 1) if any(row)]
        if not is_workbook:
            rows = [(line, [*map(unescape_cell, row)]) for line, row in rows]
        fullest = max((sum(map(bool, row)) for _, row in rows), default=0)
        widths = Counter(len(row) for _, row in rows if len(row) > 1)
        for line, row in rows:
            full = sum(map(bool, row)) >= max(fullest - 1, 2)
            rank = (needed.count_in(row), full, widths[len(row)], -line, len(row))
            candidates.append((rank, _Header(delimiter, line, ends[line - 1], row)))
    if not candidates or "\0" in text:
        raise InputError(f"{path} holds no table. From a spreadsheet, save it as 'CSV UTF-8'.")
    header = max(candidates, key=lambda candidate: candidate[0])[1]
    return replace(header, names=needed.matched(header.names))


def _cells(path: Path, text: str, header: _Header, missing_in: set[str]) -> pd.DataFrame:
    """Return the text of every cell below the header, without empty rows or unnamed columns."""
    ragged: list[tuple[int, str]] = []

    def note(row: arrow_csv.InvalidRow) -> str:
        ragged.append((header.line + row.number, row.text))
        return "skip"

    body = "".join(text.split("\n", header.text_lines)[header.text_lines :])
    places = [str(place) for place in range(len(header.names))]
    cells = arrow_csv.read_csv(
        io.BytesIO(f"{body}\n".encode()),
        arrow_csv.ReadOptions(column_names=places, use_threads=False, block_size=2**30),
        arrow_csv.ParseOptions(
            delimiter=header.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=note,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    ).to_pandas()
    for line, row in ragged:
        if row.replace(header.delimiter, "").strip():
            raise InputError(
                f"Line {line} of {path} does not have the header's {len(places)} cells: "
                f"{row[:80]!r}. Remove a note or, if a cell holds {header.delimiter!r}, quote it."
            )
    lines = np.arange(len(cells) + len(ragged)) + header.line + 1
    cells.index = pd.Index(np.setdiff1d(lines, [line for line, _ in ragged]), name="line")
    cells = cells.apply(lambda column: column.str.strip()).set_axis(header.names, axis=1)
    cells = add_error_addresses(cells, missing_in)
    cells = cells.loc[(cells != "").any(axis=1), cells.columns != ""]
    if cells.empty:
        raise InputError(f"{path} has no rows below its header.")
    _refuse_false_rows(path, cells, header)
    return cells


def _refuse_false_rows(path: Path, cells: pd.DataFrame, header: _Header) -> None:
    """Refuse a row that sums others, or that has swallowed them."""
    delimiter = re.escape(header.delimiter)
    whole_row = rf"\n(?:[^\n{delimiter}]*{delimiter}){{{max(len(header.names) - 1, 1)}}}"
    for place, (_, column) in enumerate(cells.items()):
        broken = column[column.str.contains("\n", regex=False)]
        for line in broken.index[broken.str.contains(whole_row)]:
            raise InputError(f"A quote on line {line} of {path} takes in later rows. Close it.")
        if place < 2:
            sums = column[column.str.fullmatch(r"(?i)(grand |sub-?)?totals?:?")]
            # A brand may be called Total, but then it is not just the last row.
            certain = ~sums.str.lower().str.startswith("total") | (sums.index == cells.index[-1])
            if len(sums) and certain.iloc[0]:
                raise InputError(
                    f"Line {sums.index[0]} of {path} is a total, not an observation. Remove it."
                )


def refuse_sums(path: Path, table: pd.DataFrame, needed: Needed) -> None:
    """Refuse a first or last row that adds up the others, whatever its name, and subtotals."""
    last = len(table) - 1
    suspects = [(last, slice(last), _FEWEST_PARTS), (0, slice(1, None), _FEWEST_PARTS)]
    for _, column in table.select_dtypes("str").items():
        # A spreadsheet calls a subtotal "North Total". A brand of such a name has many rows.
        named = column.str.contains(r"(?i)^total\s|\stotal$") & ~column.duplicated(keep=False)
        ends = pairwise([-1, *np.flatnonzero(named)])
        suspects += [(end, slice(start + 1, end), 2) for start, end in ends]
    for name, column in table.select_dtypes("number").items():
        if name in needed.label_columns or name not in (needed.columns or table):
            continue
        values = column.fillna(0).to_numpy(float)
        for row, others, fewest in suspects:
            parts = values[others]
            enough = np.count_nonzero(parts) >= fewest and (parts >= 0).all()
            if enough and np.isclose(values[row], parts.sum(), rtol=1e-4, atol=0):
                raise InputError(
                    f"Line {table.index[row]} of {path} is a total: its {name!r} is the sum of "
                    f"{len(parts):,} rows beside it. Remove it or, if it is an observation, move "
                    "it among them."
                )
