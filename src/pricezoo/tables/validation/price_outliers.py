"""Refuse prices that are far from comparable prices, as after a unit or decimal error.

A *reference* predicts each row's log price: from the table's median, from the median of the row's
group, or from a numeric column such as cost. The formula's most accurate references detect the
outliers, and any comparably accurate reference that predicts an outlier's price clears it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError
from pricezoo.tables import columns
from pricezoo.tables.validation.accept import CheckName, format_accept
from pricezoo.tables.validation.column_cache import (
    ColumnCache,
    Grouping,
    compute_group_ranges,
    sample_groups,
)
from pricezoo.tables.validation.unit_changes import UnitChange, find_unit_change, is_separated

_MIN_OUTLIER_DISTANCE = np.log(6)
"""Above an 80% promotion, and below a tenfold error in a price that was cut by 30%."""
_MAX_PROMOTION_DISTANCE = np.log(3.5)
_MIN_GAP, _SUFFICIENT_GAP = np.log(2.5), np.log(8)
_SCALE_QUANTILE, _SCALE_MULTIPLIER = 0.75, 3
_TAIL_SIZE, _TAIL_MULTIPLIER = 20, 7
_MAX_OUTLIER_FRACTION, _MAX_OUTLIER_COUNT = 0.05, 3
"""More outliers than both limits are a price tier, unless they are a change of units."""
_MIN_LEVEL_SIZE = 3
_MAX_STEADY_RANGE = np.log(5)
_SCALE_ROW_COUNT = 10_000


@dataclass(frozen=True)
class _Reference:
    """A prediction of each value by the median of the other values in its group."""

    description: str
    values: Floats
    """Log prices, or their log ratios to another column."""
    codes: Ints

    @cached_property
    def residual(self) -> Floats:
        """Each value minus its prediction; NaN in rows without a prediction."""
        if not self.is_grouped and len(self.values) > _SCALE_ROW_COUNT:
            return np.asarray(self.values - np.nanmedian(self.values))
        # The distance to the nearer middle value is 0 for the valid rows of a group of 3.
        return self.values - np.clip(self.values, *_find_middle_values(self.values, self.codes))

    @cached_property
    def scale(self) -> float:
        """The `_SCALE_QUANTILE` of the absolute residuals, from a sample of a large table."""
        rows = sample_groups(self.codes, _SCALE_ROW_COUNT)
        lower, upper = _find_middle_values(self.values[rows], self.codes[rows])
        distance = abs(self.values[rows] - (lower + upper) / 2)
        distance = distance[~np.isnan(distance)]
        return float(np.quantile(distance, _SCALE_QUANTILE)) if len(distance) else np.inf

    @property
    def is_grouped(self) -> bool:
        """Whether there is more than one group."""
        return bool(self.codes.any())


def validate_prices(
    cache: ColumnCache,
    price: str,
    *,
    predictors: Sequence[str],
    groupings: Sequence[Grouping],
    other_prices: Sequence[str],
    controls: Sequence[str],
    unused_columns: Sequence[str],
    allow_zero: bool,
    accept: Sequence[CheckName] = (),
) -> None:
    """Raise `InputError` for outliers or a change of units in column `price`.

    Parameters
    ----------
    predictors
        The other columns of the model that may explain the price level.
    groupings
        Combinations of columns that may identify a product.
    other_prices
        The model's other price columns. An outlier in the usual ratio to one of them is valid.
    controls
        The model's other columns that are like prices, such as a cost.
    unused_columns
        Columns that the model does not read. They can clear an outlier, but cannot detect one.
    allow_zero
        Whether a price of 0 is always valid.
    accept
        The spec's option, which the message extends.
    """
    if (prices := cache.get_numbers(price)) is None:
        return
    is_positive = prices > 0
    is_invalid = prices < 0 if allow_zero else prices <= 0
    if is_positive.sum() < _MIN_LEVEL_SIZE or not _is_rare(prices < 0):
        return  # With many negative values, the column is a difference of prices.
    log_price = np.log(np.where(is_positive, prices, np.nan))
    has_invalid = is_invalid.any() and _is_rare(is_invalid)
    if not has_invalid and any(_has_narrow_groups(cache, log_price, g) for g in [(), *groupings]):
        return
    references = [
        _Reference("the median", log_price, cache.get_codes(())),
        *_build_references(cache, log_price, [*groupings, *((n,) for n in predictors)]),
    ]
    best = min(references, key=lambda reference: reference.scale)
    amounts = [*other_prices, *controls]
    change = find_unit_change(
        cache, log_price, groupings=groupings, predictors=predictors, other_prices=amounts
    )
    option = (
        f"if the values are correct, add {format_accept('price_outliers', accept)} to the spec."
    )
    # Only if the formula has no factor can a column outside it identify the products.
    product_columns = () if groupings else unused_columns
    if change and not _is_product_tier(cache, change, log_price, product_columns, best.scale):
        raise InputError(
            f"Column {price!r} has a change of units in {columns.rows(cache.table, change.mask)}: "
            f"{_describe_ratio(prices, change.mask, change.residual, change.description)}. Such "
            "rows determine the price effect. Convert the column to one unit, or add the column "
            f"that explains the difference to the formula; {option}"
        )
    is_outlier, detector = _find_outliers(cache, references, predictors, groupings)
    if is_outlier.any():
        for reference in _build_references(cache, log_price, [(n,) for n in other_prices]):
            if not reference.is_grouped and reference.scale <= _MAX_PROMOTION_DISTANCE:
                is_outlier &= ~(abs(reference.residual) <= _MAX_PROMOTION_DISTANCE)
        for reference in _build_references(cache, log_price, [(n,) for n in unused_columns]):
            # A grouping must improve on `best`, or an import batch would clear its own errors.
            max_scale = 0.8 * best.scale if reference.is_grouped else _widen_scale(best.scale)
            # A constant ratio in every row means that the column was computed from the price.
            if reference.scale <= max_scale and np.nanmax(abs(reference.residual)) >= 0.01:
                is_outlier &= ~(abs(reference.residual) <= _MAX_PROMOTION_DISTANCE)
    if is_outlier.any():
        mask = is_outlier
        cause = _describe_ratio(prices, mask, detector.residual, detector.description)
    elif has_invalid and _SCALE_MULTIPLIER * best.scale < _MAX_PROMOTION_DISTANCE:
        mask = is_invalid
        cause = f"{prices[mask][0]:g} is far below the next price, {prices[is_positive].min():g}"
    else:
        return
    raise InputError(
        f"Column {price!r} has an outlier in {columns.rows(cache.table, mask)}: {cause}. One such "
        "row can determine the price effect. Correct the unit or decimal point, or remove the "
        f"rows; {option}"
    )


def _describe_ratio(prices: Floats, mask: Flags, residual: Floats, prediction: str) -> str:
    ratio = np.exp(residual[mask][0])
    size = f"{ratio:,.0f} times" if ratio > 1 else f"1/{1 / ratio:,.0f} of"
    return f"{prices[mask][0]:g} is {size} {prediction}"


def _has_narrow_groups(cache: ColumnCache, log_price: Floats, grouping: Grouping) -> bool:
    """Return whether each group has enough rows to confirm its level, and none far from another."""
    codes = cache.get_codes(grouping)
    minimum, maximum = compute_group_ranges(log_price, codes)
    is_narrow = (maximum - minimum).max() < _MAX_STEADY_RANGE
    return bool(is_narrow and np.bincount(codes).min() >= _MIN_LEVEL_SIZE)


def _is_product_tier(
    cache: ColumnCache, change: UnitChange, log_price: Floats, names: Sequence[str], scale: float
) -> bool:
    """Return whether a column in `names` identifies products, and `change` is some of them."""
    for name in names:
        codes = cache.get_codes((name,))
        # A column with two levels, such as a currency, may only record the unit.
        if codes.max() > 1 and is_separated(change.mask, codes):
            is_amount = (values := cache.get_numbers(name)) is not None and (values % 1 != 0).any()
            if not is_amount and _Reference(name, log_price, codes).scale <= 0.8 * scale:
                return True
    return False


def _is_rare(mask: Flags) -> bool:
    count = int(mask.sum())
    limit = max(_MAX_OUTLIER_COUNT, _MAX_OUTLIER_FRACTION * len(mask))
    return count <= limit and 4 * count <= len(mask)


def _widen_scale(scale: float) -> float:
    """Return the largest scale that is comparable to `scale`."""
    return 1.5 * scale + 0.03


def _find_outliers(
    cache: ColumnCache,
    references: list[_Reference],
    predictors: Sequence[str],
    groupings: Sequence[Grouping],
) -> tuple[Flags, _Reference]:
    """Return the outliers of the most accurate reference that has any, and that reference."""
    references = sorted(references, key=lambda reference: reference.scale)
    comparable = [r for r in references if r.scale <= _widen_scale(references[0].scale)]
    is_predicted = np.zeros(len(cache.table), bool)
    for reference in sorted(comparable, key=lambda reference: reference.is_grouped):
        if not is_predicted.all():
            is_predicted |= abs(reference.residual) <= _MAX_PROMOTION_DISTANCE
    for reference in () if is_predicted.all() else comparable:
        is_outlier = _mark_distant_rows(reference) & ~is_predicted
        for grouping, name in product([(), *groupings], predictors if is_outlier.any() else ()):
            # A level that consists of outliers, such as a bulk pack, explains their prices.
            codes = cache.get_codes((*grouping, name))
            sizes, counts = np.bincount(codes), np.bincount(codes, is_outlier)
            is_explained = counts == sizes if grouping else 2 * counts > sizes
            is_outlier &= ~((sizes >= _MIN_LEVEL_SIZE) & is_explained)[codes]
        if is_outlier.any() and _is_rare(is_outlier):
            return is_outlier, reference
    return np.zeros(len(cache.table), bool), references[0]


def _mark_distant_rows(reference: _Reference) -> Flags:
    """Mark the residuals that are too high or too low for `reference`."""
    threshold = max(_MIN_OUTLIER_DISTANCE, _SCALE_MULTIPLIER * reference.scale)
    residual = np.nan_to_num(reference.residual)
    is_high = residual >= _find_cutoff(residual, threshold)
    return is_high | (-residual >= _find_cutoff(-residual, threshold))


def _find_cutoff(residual: Floats, threshold: float) -> float:
    """Return the lowest residual above `threshold` that a gap separates from the upper tail."""
    is_tail = residual > _MAX_PROMOTION_DISTANCE
    tail = np.r_[residual[~is_tail].max(initial=0), np.sort(residual[is_tail])]
    for index in np.flatnonzero(tail > threshold):
        # The gaps in an exponential tail are proportional to its mean excess.
        preceding = tail[max(index - _TAIL_SIZE, 0) : index].clip(_MAX_PROMOTION_DISTANCE)
        mean_excess = preceding.mean() - preceding[0]
        min_gap = np.clip(_TAIL_MULTIPLIER * mean_excess, _MIN_GAP, _SUFFICIENT_GAP)
        if tail[index] - tail[index - 1] >= min_gap:
            return float(tail[index])
    return np.inf


def _build_references(
    cache: ColumnCache, log_price: Floats, groupings: Sequence[Grouping]
) -> Iterator[_Reference]:
    """Yield a reference for each grouping with repeated levels, and each positive column."""
    for names in dict.fromkeys(groupings):
        sizes = np.bincount(codes := cache.get_codes(names))
        if len(sizes) > 1 and 2 * (sizes == 1).sum() <= len(codes):
            yield _Reference(f"the median of its {':'.join(names)!r}", log_price, codes)
        if len(names) == 1 and (logs := cache.get_logs(names[0])) is not None:
            description = f"the value expected from {names[0]!r}"
            yield _Reference(description, log_price - logs, cache.get_codes(()))


def _find_middle_values(values: Floats, codes: Ints) -> tuple[Floats, Floats]:
    """Return for each row the lower and upper median of the other values in its group, or NaN."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    order = order[np.argsort(codes[order].astype(np.min_scalar_type(codes.max())), kind="stable")]
    ordered, group = values[order], codes[order]
    counts = np.bincount(group)
    start, size = (np.cumsum(counts) - counts)[group], counts[group]
    rank, medians = np.arange(len(order)) - start, np.full((2, len(values)), np.nan)
    for median, middle in zip(medians, ((size - 2) // 2, (size - 1) // 2), strict=True):
        index = start + np.clip(middle + (middle >= rank), 0, size - 1)
        median[order] = np.where(size > 1, ordered[index], np.nan)
    return medians[0], medians[1]
