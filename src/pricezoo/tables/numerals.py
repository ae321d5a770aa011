"""Read a column of numbers as people and spreadsheets write them."""

import re

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats

MARKS = (".", ",")
_UNITS = r"[$€£¥₹%]|\b(?:USD|EUR|GBP|CHF)\b"
_SPACING = "[ \u00a0\u202f'\u2019]"
_FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


def _pattern(decimal: str, thousands: str) -> str:
    point, comma = re.escape(decimal), re.escape(thousands)
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{comma}\d{{3}})+|[1-9]\d{{0,2}}(?:{_SPACING}\d{{3}})+)"
    return rf"[+-]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?"


def readings(cells: pd.Series) -> dict[str, Floats]:
    """Return the numbers in text cells, for each decimal mark under which all of them are numbers.

    One currency sign is ignored, a percentage becomes a fraction, and brackets or a trailing
    minus sign mean a negative.
    """
    if cells.str.contains("[\uff10-\uff19]").any():
        cells = cells.str.translate(_FULL_WIDTH_TO_ASCII)
    if not cells.str.contains(r"\d").all():
        return {}
    signed = cells.str.contains(_UNITS)
    units = set(cells[signed].str.extract(f"({_UNITS})")[0])
    if len(units) > 1 or (units == {"%"} and not (signed | (cells == "0")).all()):
        return {}
    bare = cells.str.replace(rf"{_SPACING}*(?:{_UNITS}){_SPACING}*", "", regex=True)
    bare = bare.str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    bare = bare.str.replace(r"^(.*\d)-$", r"-\1", regex=True)
    found = {}
    for decimal, thousands in (MARKS, MARKS[::-1]):
        if bare.str.fullmatch(_pattern(decimal, thousands)).all():
            plain = bare.str.replace(rf"{re.escape(thousands)}|{_SPACING}", "", regex=True)
            values = plain.str.replace(decimal, ".").to_numpy(object).astype(float)
            found[decimal] = values / 100 if units == {"%"} else values
    return found


def is_ambiguous(found: dict[str, Floats]) -> bool:
    """Say whether the two decimal marks give different numbers, as they do for `1,299`."""
    return len(found) == len(MARKS) and not np.array_equal(found["."], found[","])
