"""Detect a first or last row that holds the averages of the other rows."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.tables.needs import Needed

_SUMMARY_LABEL = (
    r"(?i)(?:(?:grand|overall|weighted|total) )?"
    r"(?:averages?|avg\.?|means?|medians?|sums?|min|minimum|max|maximum|count|stdev|std\.? ?dev\.?)"
    r"\s?:?"
)
_MIN_OTHER_ROW_COUNT = 2
_MIN_ROW_COUNT_FOR_LABEL_ALONE = 10
"""In a shorter table, `Average` in a single row may be an ordinary level, as of quality."""
_MAX_COINCIDENCE_PROBABILITY = 1e-4
_MAX_LABELLED_COINCIDENCE_PROBABILITY = 0.05
_MAX_DECIMAL_COUNT = 8


def validate_no_average_row(path: Path, table: pd.DataFrame, needed: Needed) -> None:
    """Raise `InputError` if the first or last row summarizes the others, by label or by value."""
    numbers = [
        column.to_numpy(float)
        for name, column in table.select_dtypes("number").items()
        if name not in needed.label_columns and name in (needed.columns or table)
    ]
    if not numbers or len(table) <= _MIN_OTHER_ROW_COUNT:
        return
    for index in (-1, 0):
        probability = _compute_coincidence_probability(numbers, index)
        label = _get_summary_label(table, index)
        if label and (
            len(table) >= _MIN_ROW_COUNT_FOR_LABEL_ALONE
            or probability < _MAX_LABELLED_COINCIDENCE_PROBABILITY
        ):
            evidence = f"it is labelled {label!r}"
        elif probability < _MAX_COINCIDENCE_PROBABILITY and not _is_center_point(table, index):
            evidence = f"its numbers are the averages of the other {len(table) - 1:,} rows"
        else:
            continue
        raise InputError(
            f"Line {table.index[index]} of {path} is a summary row: {evidence}. Remove it or, if "
            "it is an observation, move it between the other rows."
        )


def _get_summary_label(table: pd.DataFrame, index: int) -> str | None:
    """Return the row's first text, if it is a name such as `Average` that no other row has."""
    for _, column in table.select_dtypes("str").items():
        if isinstance(text := column.iloc[index], str):
            is_summary = column.iloc[[index]].str.fullmatch(_SUMMARY_LABEL).item()
            return text if is_summary and (column == text).sum() == 1 else None
    return None


def _is_center_point(table: pd.DataFrame, index: int) -> bool:
    """Return whether the row is complete, with labels that other rows have, as in a design."""
    labels = table.select_dtypes("str")
    is_shared = [(column == column.iloc[index]).sum() > 1 for _, column in labels.items()]
    return bool(is_shared) and all(is_shared) and bool(table.iloc[index].notna().all())


def _compute_coincidence_probability(columns: list[Floats], index: int) -> float:
    """Estimate the probability that an observation is as close to the averages as this row.

    It is 1 if any number in the row is neither the mean nor the median, rounded, of its column.
    """
    probability = 1.0
    for values in columns:
        others = np.delete(values, index)
        others = others[np.isfinite(others)]
        if not np.isfinite(value := values[index]) or not len(others) or not np.ptp(others):
            continue
        values_with_row = np.append(others, value)
        unit = 10.0 ** -_count_decimals(values_with_row)
        tolerance = unit / 2 + 1e-12 * abs(value)
        if min(abs(value - others.mean()), abs(value - np.median(others))) > tolerance:
            return 1.0
        # Values on a coarse grid, or at a few price points, coincide more often.
        offsets = np.round((others - value) / unit)
        grid_step = unit * math.gcd(*map(int, np.unique(offsets)))
        frequency = (np.count_nonzero(offsets == 0) - 1) / len(others)
        probability *= min(max(max(grid_step, unit) / 2 / float(others.std()), frequency), 1.0)
    return probability


def _count_decimals(values: Floats) -> int:
    """Return the number of decimals to which all `values` are rounded."""
    for count in range(_MAX_DECIMAL_COUNT):
        if np.allclose(values, values.round(count), rtol=1e-13, atol=0):
            return count
    return _MAX_DECIMAL_COUNT
