"""Give every cell of a workbook's merged range the value that the range displays."""

import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

type CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The zero-based (row, column) of the first and the last cell."""

_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def fill_merged_ranges(
    rows: list[list[str]], ranges: Iterable[CellRange], header_index: int | None = None
) -> list[list[str]]:
    """Return a copy of `rows` in which each range is filled with the value of its first cell.

    Only ranges below `header_index` are filled across columns, since a title or a heading that
    spans columns is not the name of each. An empty row, as in a record of double height, stays so.
    """
    result = [row.copy() for row in rows]
    for (top, left), (bottom, right) in ranges:
        if top >= len(rows) or left >= len(rows[top]):
            continue
        is_below_header = header_index is not None and top > header_index
        end = min(right + 1, len(rows[top])) if is_below_header else left + 1
        for row in filter(any, result[top : bottom + 1]):
            row[left:end] = [rows[top][left]] * (end - left)
    return result


def read_ods_merged_ranges(path: Path, sheet_name: str) -> Iterator[CellRange]:
    """Yield the merged ranges of an OpenDocument sheet, which calamine does not report."""
    is_selected, row_index = False, 0
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if (event, element.tag) == ("start", f"{_ODS_TABLE}table"):
                is_selected = element.get(f"{_ODS_TABLE}name") == sheet_name
            elif (event, element.tag) == ("end", f"{_ODS_TABLE}table-row"):
                if is_selected:
                    yield from _iterate_ods_row_ranges(element, row_index)
                    row_index += _get_ods_count(element, "rows-repeated")
                element.clear()


def _iterate_ods_row_ranges(row: ElementTree.Element, row_index: int) -> Iterator[CellRange]:
    column_index = 0
    for cell in row:
        height, width = (_get_ods_count(cell, f"{axis}-spanned") for axis in ("rows", "columns"))
        if height * width > 1:
            yield (row_index, column_index), (row_index + height - 1, column_index + width - 1)
        column_index += _get_ods_count(cell, "columns-repeated")


def _get_ods_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(f"{_ODS_TABLE}number-{attribute}", 1))
