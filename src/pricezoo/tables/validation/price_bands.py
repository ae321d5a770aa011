"""Detect a column whose levels are intervals of the price, or of its ratio to another column.

Products and plans can have disjoint price ranges too, so the values alone do not identify a band.
Its name must also suggest one.
"""

from collections.abc import Sequence

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.tables.columns import quote_name
from pricezoo.tables.validation.column_cache import ColumnCache, compute_group_ranges
from pricezoo.tables.validation.column_names import rank_name, split_words
from pricezoo.tables.validation.price_relations import (
    MAX_PRICE_LIKE_DISTANCE,
    Derivation,
    NumericColumn,
    compute_distance,
)

_BAND_WORDS = frozenset(
    {"band", "bucket", "bin", "bracket", "tercile", "quartile", "quintile", "decile", "quantile"}
)
_LEVEL_WORDS = frozenset({"tier", "range", "level", "group", "class", "category", "cat", "depth"})
_DISCOUNT_WORDS = frozenset({"discount", "markdown", "markup", "margin", "gap"})
_MIN_ROW_COUNT, _MIN_ROWS_PER_LEVEL = 20, 5
_MAX_OVERLAP = 1e-9


def find_price_bands(
    cache: ColumnCache,
    name: str,
    price: NumericColumn,
    others: Sequence[NumericColumn],
    factors: Sequence[str],
) -> Derivation | None:
    """Return the quantity of which column `name` holds bands, if it does."""
    if not _is_band_name(cache, name):
        return None
    codes = cache.get_codes((name,))
    if not codes.any() or len(codes) < max(_MIN_ROW_COUNT, _MIN_ROWS_PER_LEVEL * codes.max()):
        return None
    # A tier that no product leaves is an attribute of the product.
    for factor in (factor for factor in factors if factor != name):
        group_count = cache.get_codes((factor,)).max() + 1
        is_nested = cache.get_codes((factor, name)).max() + 1 == group_count
        if is_nested and 2 * group_count <= len(codes):
            return None
    p = quote_name(price.name)
    if _has_disjoint_ranges(price.values, codes):
        return Derivation(p, is_banded=True)
    for other in sorted(others, key=lambda other: compute_distance(other, price)):
        if compute_distance(other, price) <= MAX_PRICE_LIKE_DISTANCE:
            with np.errstate(all="ignore"):
                comparisons = {"/": price.values / other.values, "-": price.values - other.values}
            for operator, values in comparisons.items():
                if _has_disjoint_ranges(values, codes):
                    return Derivation(f"{p} {operator} {quote_name(other.name)}", is_banded=True)
    return None


def _is_band_name(cache: ColumnCache, name: str) -> bool:
    words = set(split_words(name))
    if rank_name(name) < 0:
        return False  # Such as bands of the list price, which a decision leaves fixed.
    if words.isdisjoint({"price", *_DISCOUNT_WORDS}):
        return bool(words) and words <= _BAND_WORDS  # An `age_band` can determine the price.
    if words & (_BAND_WORDS | _LEVEL_WORDS):
        return True
    values = cache.get_numbers(name) if words & _DISCOUNT_WORDS else None
    return values is not None and not np.isin(values, (0, 1)).all()


def _has_disjoint_ranges(values: Floats, codes: Ints) -> bool:
    """Return whether the levels' ranges of `values` do not overlap, and are not all one value."""
    minimum, maximum = compute_group_ranges(values, codes)
    order = np.lexsort((maximum, minimum))
    lower, upper = minimum[order], maximum[order]
    is_disjoint = (upper[:-1] <= lower[1:] + _MAX_OVERLAP).all()
    return bool(np.isfinite(lower).all() and is_disjoint and (upper > lower).any())
