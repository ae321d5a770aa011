"""Find rows whose prices are in another unit than the rest of their group, however many they are.

Such rows form a second cluster at about 10, 100 or 1000 times their group's median, or at the
reciprocal, with almost no rows between the clusters.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.tables.validation.column_cache import (
    ColumnCache,
    Grouping,
    compute_group_ranges,
    sample_groups,
)

_HALF_WIDTHS = {10: np.log(2), 100: np.log(4), 1000: np.log(4)}
"""For each ratio of units, the maximum log distance of a row from the center of its cluster."""
_MAX_CENTER_ERROR = np.log(1.4)
_GAP_WIDTH = np.log(2.5)
_MAX_GAP_FRACTION = 0.02
"""The maximum number of rows in the gap, as a fraction of the rows in the second cluster."""
_MAX_RELATIVE_SCALE = 0.2
"""The maximum upper quartile of the other absolute residuals, over the log ratio of units."""
_MIN_ROW_COUNT = 4
_SCREENING_ROW_COUNT = 10_000


@dataclass(frozen=True)
class UnitChange:
    """The rows that are in the less common unit of their group."""

    mask: Flags
    residual: Floats
    """Each row's log price minus its prediction."""
    description: str
    """What the prediction is."""


def find_unit_change(
    cache: ColumnCache,
    log_price: Floats,
    *,
    groupings: Sequence[Grouping],
    predictors: Sequence[str],
    other_prices: Sequence[str],
) -> UnitChange | None:
    """Return a change of units that none of `predictors` explains, if there is one.

    Prices are compared within `groupings`. If none of those predicts them, they are compared with
    their usual ratio to each of `other_prices`. No argument may name a period.
    """
    changes, is_predicted = [], False
    for grouping in [*groupings, ()]:
        codes = cache.get_codes(grouping)
        rows = sample_groups(codes, _SCREENING_ROW_COUNT)
        if (np.bincount(codes[rows])[codes[rows]] > 1).mean() < 0.5:
            continue
        is_predicted |= _is_steady(_subtract_medians(log_price[rows], codes[rows]), 10)
        description = f"the median of its {':'.join(grouping)!r}" if grouping else "the median"
        for mask, residual in _iterate_clusters(log_price, codes, rows):
            if not _is_explained(cache, mask, residual, grouping, groupings, predictors):
                changes.append(UnitChange(mask, residual, description))
    codes = cache.get_codes(())
    for name in () if is_predicted else other_prices:
        if (logs := cache.get_logs(name)) is not None:
            rows, others = sample_groups(codes, _SCREENING_ROW_COUNT), {*predictors} - {name}
            for mask, residual in _iterate_clusters(log_price - logs, codes, rows):
                if not _is_explained(cache, mask, residual, (), groupings, sorted(others)):
                    changes.append(UnitChange(mask, residual, f"the value expected from {name!r}"))
    return max(changes, key=lambda change: int(change.mask.sum()), default=None)


def _subtract_medians(values: Floats, codes: Ints) -> Floats:
    """Subtract each group's lower median, which is in one of the clusters even if they tie."""
    if not (is_defined := ~np.isnan(values)).any():
        return values
    if not codes.any():
        return np.asarray(values - np.quantile(values[is_defined], 0.5, method="lower"))
    # Offsets that separate the groups let one sort order the values within all of them.
    offset = codes * (np.ptp(values[is_defined]) + 1)
    ordered = np.sort(shifted := values + offset)
    counts = np.bincount(codes[is_defined], minlength=codes.max() + 1)
    indices = (np.cumsum(counts) - counts + (counts - 1) // 2).clip(0)
    return np.asarray(shifted - ordered[indices][codes])


def _is_steady(residual: Floats, ratio: int) -> bool:
    """Return whether the residuals outside the cluster at `ratio` are small compared to it."""
    distance = abs(residual)
    distance = distance[abs(distance - np.log(ratio)) > _HALF_WIDTHS[ratio]]
    return bool(len(distance) and np.mean(distance <= _MAX_RELATIVE_SCALE * np.log(ratio)) >= 0.75)


def _iterate_clusters(values: Floats, codes: Ints, sample: Ints) -> Iterator[tuple[Flags, Floats]]:
    """Yield the rows of each separate cluster of residuals, with all residuals."""
    sampled = _subtract_medians(values[sample], codes[sample])
    minimum, maximum = compute_group_ranges(values, codes)
    max_range = (maximum - minimum).max() + _MAX_CENTER_ERROR
    if not (
        ratios := [r for r in _HALF_WIDTHS if np.log(r) <= max_range and _is_steady(sampled, r)]
    ):
        return
    residual = _subtract_medians(values, codes)
    distant = np.flatnonzero(abs(residual) > np.log(10) - _HALF_WIDTHS[10] - _GAP_WIDTH)
    for ratio in ratios:
        mask, half_width = np.zeros(len(values), bool), _HALF_WIDTHS[ratio]
        for sign in (1, -1):
            offset = sign * residual[distant] - np.log(ratio)
            is_member = abs(offset) <= half_width
            gap_count = ((offset < -half_width) & (offset > -half_width - _GAP_WIDTH)).sum()
            if is_member.any() and gap_count <= _MAX_GAP_FRACTION * is_member.sum():
                mask[distant[is_member]] = abs(np.median(offset[is_member])) <= _MAX_CENTER_ERROR
        if mask.sum() >= _MIN_ROW_COUNT:
            yield mask, residual


def _is_explained(
    cache: ColumnCache,
    mask: Flags,
    residual: Floats,
    grouping: Grouping,
    groupings: Sequence[Grouping],
    predictors: Sequence[str],
) -> bool:
    """Return whether other columns distinguish the rows in `mask` from the rest of their groups."""
    for name in (name for name in predictors if name not in grouping):
        if (logs := cache.get_logs(name)) is not None:
            deviation = _subtract_medians(logs, cache.get_codes(grouping))
            if np.mean(deviation[mask] / residual[mask] > 0.5) >= 0.75:
                return True
    all_factors = tuple(name for names in groupings for name in names)
    candidates = [*groupings, *((*grouping, *names) for names in groupings), all_factors]
    distinct = dict.fromkeys(tuple(sorted({*names})) for names in candidates)
    return any(is_separated(mask, cache.get_codes(names)) for names in distinct)


def is_separated(mask: Flags, codes: Ints) -> bool:
    """Return whether the rows in `mask` are in groups of their own. Single rows are no evidence."""
    sizes, counts = np.bincount(codes)[codes[mask]], np.bincount(codes[mask])[codes[mask]]
    is_repeated = sizes > 1
    return bool(is_repeated.mean() >= 0.25 and (counts >= 0.9 * sizes)[is_repeated].mean() >= 0.75)
