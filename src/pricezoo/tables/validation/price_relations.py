"""Find an exact relation, up to rounding, between a column, the price and a second column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.tables.columns import quote_name
from pricezoo.tables.validation.price_templates import Template

MAX_PRICE_LIKE_DISTANCE = np.log(3)
_MAX_LOG_DISTANCE = 1000.0
"""The log distance from the price of a value that is not positive."""
_MAX_EDITED_FRACTION = 0.05
_SAMPLE_SIZE = 256
_MAX_DECIMALS = 6
_FLOAT32_TOLERANCE = 1e-6
_HALF_CENT = 0.005
_MIN_WHOLE_ROUNDED_AMOUNT = 1000
_MIN_PRICE_COUNT = 3
_MIN_SIGN_COUNT = 30
_MIN_VALUES_PER_COEFFICIENT = 4
_COMMON_COEFFICIENTS = ((0, 1), (0, 100))
"""Intercepts and slopes that are tried before least squares: as is, and in percent."""


@dataclass(frozen=True)
class Derivation:
    """How a column follows from the price."""

    expression: str
    """Formula text."""
    missing_column: str = ""
    """A description of a column in `expression` that the table does not have."""
    is_banded: bool = False
    """Whether the column holds intervals of `expression`, and not its values."""


@dataclass(frozen=True)
class NumericColumn:
    """A column's name and values. A missing value is NaN."""

    name: str
    values: Floats

    @cached_property
    def sample(self) -> NumericColumn:
        """A deterministic sample of the rows, the same for each column of a table."""
        return self.take(_get_sample_indices(len(self.values), _SAMPLE_SIZE))

    @cached_property
    def rounding_error(self) -> float:
        """Half of the last decimal place that the values use, or 0 if they are not rounded."""
        values = self._distinct_values[:_SAMPLE_SIZE]
        for decimals in range(_MAX_DECIMALS + 1):
            if np.allclose(values, values.round(decimals), rtol=1e-7, atol=0):
                return 0.5 * 10.0**-decimals
        return 0.0

    @property
    def is_whole(self) -> bool:
        """Whether the values are whole numbers."""
        return self.rounding_error == 0.5

    @property
    def distinct_count(self) -> int:
        """The number of different values; for a large table, a lower bound."""
        return len(self._distinct_values)

    @cached_property
    def _distinct_values(self) -> Floats:
        distinct = pd.unique(self.values[_get_sample_indices(len(self.values), 40 * _SAMPLE_SIZE)])
        if len(distinct) < _SAMPLE_SIZE:
            distinct = pd.unique(self.values)
        return np.asarray(distinct[~np.isnan(distinct)])

    def take(self, indices: Ints) -> NumericColumn:
        """Return the rows at `indices`."""
        return NumericColumn(self.name, self.values[indices])


@lru_cache(maxsize=8)
def _get_sample_indices(row_count: int, max_count: int) -> Ints:
    """Return at most `max_count` row indices, which depend only on the arguments."""
    return np.random.default_rng(0).choice(row_count, min(row_count, max_count), replace=False)


def compute_distance(column: NumericColumn, price: NumericColumn) -> float:
    """Return the median absolute log ratio of `column` to the price."""
    with np.errstate(all="ignore"):
        distance = abs(np.log(column.sample.values / price.sample.values))
    return float(np.median(np.fmin(distance, _MAX_LOG_DISTANCE)))


def screen_templates(
    target: NumericColumn, templates: Sequence[Template], price: NumericColumn, other: NumericColumn
) -> list[Template]:
    """Return `templates` without those that evidently do not rise and fall with `target`."""
    p, w = price.sample.values, other.sample.values
    with np.errstate(all="ignore"):
        changes = np.diff([template.function(p, w) for template in templates])
        signs = np.nan_to_num(np.sign(changes * np.diff(target.sample.values)))
    counts = np.count_nonzero(signs, axis=1)
    is_plausible = (counts < _MIN_SIGN_COUNT) | (2 * abs(signs.sum(axis=1)) >= counts)
    return list(compress(templates, is_plausible))


def find_expression(
    target: NumericColumn,
    templates: Sequence[Template],
    price: NumericColumn,
    other: NumericColumn,
    *,
    fit_coefficients: bool = False,
    max_edited_count: int = 0,
) -> str | None:
    """Return formula text for the combination of `templates` that equals `target` in every row.

    With `fit_coefficients`, the intercept and slopes come from least squares. Otherwise there is
    one template, and they are among `_COMMON_COEFFICIENTS`. Up to `max_edited_count` rows may
    differ, if they are few among the rows in which `target` is not at its median.
    """
    if price.distinct_count < _MIN_PRICE_COUNT:
        return None
    sampled = target.sample, price.sample, other.sample
    with np.errstate(all="ignore"):
        candidates: Sequence[Sequence[float]] = _COMMON_COEFFICIENTS
        if fit_coefficients:
            candidates = _fit_coefficients(templates, *sampled)
        for coefficients in candidates:
            if not _is_match(templates, coefficients, *sampled, max_edited_count, is_sample=True):
                continue
            if fit_coefficients:
                [coefficients] = _fit_coefficients(templates, target, price, other)
            full = target, price, other
            if _is_match(templates, coefficients, *full, max_edited_count, is_sample=False):
                names = {"p": quote_name(price.name), "w": quote_name(other.name)}
                texts = [template.text.format(**names) for template in templates]
                return _format_combination(coefficients, texts, float(np.nanstd(target.values)))
    return None


def is_approximate_match(
    target: NumericColumn, templates: Sequence[Template], price: NumericColumn, other: NumericColumn
) -> bool:
    """Return whether `templates` could equal a sample of `target`, except in a few edited rows."""
    arguments = target, price, other, len(target.values)
    with np.errstate(all="ignore"):
        return any(
            _is_match(templates, c, *arguments, is_sample=True) for c in _COMMON_COEFFICIENTS
        )


def _fit_coefficients(
    templates: Sequence[Template], target: NumericColumn, price: NumericColumn, other: NumericColumn
) -> list[Sequence[float]]:
    """Return the least-squares coefficients, unless so few values could match by chance."""
    if target.distinct_count < _MIN_VALUES_PER_COEFFICIENT * (len(templates) + 1):
        return []
    x = np.column_stack([template.function(price.values, other.values) for template in templates])
    is_valid = np.isfinite(x).all(axis=1) & np.isfinite(target.values)
    x, y = x[is_valid], target.values[is_valid]
    if len(y) < _MIN_VALUES_PER_COEFFICIENT:
        return [np.full(len(templates) + 1, np.nan).tolist()]
    slopes = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean())[0]
    return [np.r_[y.mean() - x.mean(axis=0) @ slopes, slopes].tolist()]


def _is_match(
    templates: Sequence[Template],
    coefficients: Sequence[float],
    target: NumericColumn,
    price: NumericColumn,
    other: NumericColumn,
    max_edited_count: int,
    *,
    is_sample: bool,
) -> bool:
    """Return whether the combination equals `target` within rounding, and depends on the price."""

    def evaluate(p: Floats, w: Floats) -> Floats:
        terms = zip(coefficients[1:], templates, strict=True)
        return np.asarray(coefficients[0] + sum(c * t.function(p, w) for c, t in terms))

    p, w, z = price.values, other.values, target.values
    expected = evaluate(p, w)
    is_valid = np.isfinite(expected) & np.isfinite(z)
    if 2 * is_valid.sum() <= np.isfinite(z).sum():
        return False
    error, sd = abs(z - expected)[is_valid], z[is_valid].std()
    is_distant = error > 0.25 * sd + _FLOAT32_TOLERANCE * abs(z[is_valid])
    if 2 * np.count_nonzero(is_distant) > len(error):
        return False
    # The inputs may have been rounded to cents after the target was computed from them.
    tolerance = _FLOAT32_TOLERANCE * abs(z) + 1e-12
    tolerance += abs(evaluate(p + _get_input_error(price), w) - expected)
    tolerance += abs(evaluate(p, w + _get_input_error(other)) - expected)
    if is_sample or target.rounding_error <= 0.25 * sd:
        tolerance += target.rounding_error
    tolerance = np.nan_to_num(1.5 * tolerance[is_valid])
    is_edited = error > (2 * tolerance if is_sample else tolerance)
    # A sample can hold more than its share of the edited rows.
    max_count = min(max_edited_count, 2 * _MAX_EDITED_FRACTION * len(error))
    if (edited_count := np.count_nonzero(is_edited)) > max_count:
        return False
    # Rounding errors of the inputs must not account for most of the variation in `target`.
    retained = z[is_valid][~is_edited]
    deviation = abs(retained - np.median(retained))
    if (
        error[~is_edited].mean()
        > 0.3 * deviation.mean() + _FLOAT32_TOLERANCE * abs(retained).mean()
    ):
        return False
    if is_sample:
        return True
    if edited_count > _MAX_EDITED_FRACTION * (edited_count + np.count_nonzero(deviation)):
        return False
    without_price = evaluate(np.full(len(p), np.nanmedian(p)), w)
    price_effect = abs(without_price - expected)[is_valid]
    return bool(np.count_nonzero(price_effect > 2 * tolerance) >= _MIN_PRICE_COUNT - 1)


def _get_input_error(column: NumericColumn) -> float:
    """Return the rounding error of an amount of money. Small whole numbers are exact."""
    if not column.is_whole:
        return min(column.rounding_error, _HALF_CENT)
    return 0.5 * bool((abs(column.sample.values) >= _MIN_WHOLE_ROUNDED_AMOUNT).mean() > 0.5)


def _format_combination(coefficients: Sequence[float], texts: Sequence[str], sd: float) -> str:
    intercept, *slopes = coefficients
    terms = [] if abs(intercept) < 0.01 * sd else [_format_number(intercept)]
    for slope, text in zip(slopes, texts, strict=True):
        is_sum = any(operator in text for operator in (" + ", " - ")) and slope != 1
        # A formula cannot start with `-a ** b`, so a negative first term keeps its factor.
        is_implicit = abs(abs(slope) - 1) < 1e-6 and bool(slope > 0 or terms)
        factor = "" if is_implicit else f"{_format_number(abs(slope))} * "
        terms.append(f"{'-' if slope < 0 else '+'} {factor}{f'({text})' if is_sum else text}")
    return " ".join(terms).removeprefix("+ ")


def _format_number(value: float) -> str:
    """Return 6 significant digits without an exponent, which a formula cannot have."""
    return np.format_float_positional(value, 6, fractional=False, trim="-")
