"""Separate price changes within groups from differences in price level between groups.

A varying intercept assumes that it is independent of the predictors. Price levels violate that:
an expensive product does not sell less merely for being expensive. The group means of the price
terms therefore get coefficients of their own (Mundlak 1978), which leaves the price coefficients
equal to the fixed-effects estimates. For the same reason, a varying price slope applies to the
price relative to its group's level.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError
from pricezoo.tables.design import Design, Factor
from pricezoo.tables.formula import Formula, Varying, term_columns, term_name
from pricezoo.tables.indexes import first_rows
from pricezoo.tables.periods import is_period_column
from pricezoo.tables.price_level_encoding import PriceLevelEncoding
from pricezoo.tables.sums import compute_group_means

_MAX_LEVEL_COLUMNS = 100
_MIN_CONTROL_CORRELATION = 0.2
"""A control with this correlation to a price column, within groups, gets a level column too."""
_MIN_WITHIN_PERIOD_SHARE = 0.1
"""Below this share of price variance within periods, the changes between periods are needed."""
_RANK_TOLERANCE = 1e-6
_MAX_NOISE_RATIO = 1e12


class ConstantGroupPriceError(InputError):
    """A price term does not change within the groups of a grouping factor."""


@dataclass(frozen=True)
class _Grouping:
    """A grouping factor, with each row's group and frequency weight."""

    factor: Factor
    varying: Varying
    index: Ints
    weights: Floats
    is_period: bool

    def compute_means(self, x: Floats) -> Floats:
        return compute_group_means(x, self.index, self.weights)

    def compute_within(self, x: Floats) -> Floats:
        """Return the deviations from the group means, scaled for weighted least squares."""
        return (x - self.compute_means(x)[self.index]) * np.sqrt(self.weights)[:, None]

    def compute_between_mean_square(self, x: Floats) -> float:
        centered = self.compute_means(x) - np.average(x, axis=0, weights=self.weights)
        return float((self.sizes @ centered**2).sum() / (len(self.sizes) - 1))

    def find_constant_columns(self, x: Floats, parents: list[str]) -> Flags:
        """Mark the columns of the terms that are constant within every group."""
        representative = first_rows(self.index)[self.index]
        changes = [not np.array_equal(column, column[representative]) for column in x.T]
        return ~np.isin(parents, np.compress(changes, parents))

    @cached_property
    def sizes(self) -> Floats:
        return np.bincount(self.index, self.weights)


def learn_price_levels(
    design: Design,
    formula: Formula,
    table: pd.DataFrame,
    price: str,
    *,
    time: str | None,
    allow_constant: bool,
) -> dict[str, PriceLevelEncoding]:
    """Define the level columns of each grouping factor, in the order in which they are computed.

    Parameters
    ----------
    design
        The design of the literal formula.
    formula, table, price
        The formula, the fitted table and the name of its price column.
    time
        The spec's column of periods, if it has one.
    allow_constant
        Whether a price term that is constant within groups is estimated from their differences.
        If not, it raises `ConstantGroupPriceError`.
    """
    price_terms = [term_name(term) for term in formula.common.terms if price in term_columns(term)]
    if not price_terms:
        raise InputError(
            f"{price!r} is only in group-specific terms, so its effect would be 0 on average. Add "
            "it as a common term too, as in log(price) + (log(price) | store)."
        )
    groupings = []
    for factor, varying, members in zip(
        design.factors, formula.varying, design.rows.members, strict=True
    ):
        is_period = _is_period_factor(varying, formula, table, time)
        if len(factor.levels) < len(table):
            groupings.append(
                _Grouping(factor, varying, members.index, design.row_weights, is_period)
            )
    prices = design.rows.x @ design.basis[:, np.isin(design.parents, price_terms)]
    groupings.sort(key=lambda each: (each.is_period, -each.compute_between_mean_square(prices)))
    x, parents, encodings = design.rows.x, design.parents, {}
    for grouping in groupings:
        is_constant = grouping.find_constant_columns(x, parents)
        is_constant &= ~np.isin(parents, price_terms)
        labels, weights = _select_columns(
            design, grouping, x, is_constant, price_terms, allow_constant=allow_constant
        )
        encoding = _orthogonalize_levels(grouping, x, is_constant, labels, weights)
        if encoding.labels:
            x = np.c_[x, np.transpose(encoding.values)[grouping.index]]
            parents = parents + encoding.labels
            is_constant = np.r_[is_constant, np.ones(len(encoding.labels), bool)]
        if labels and formula.common.intercept and grouping.varying.terms.intercept:
            z = design.rows.z[formula.varying.index(grouping.varying)]
            centers = _learn_centers(grouping, z, x, is_constant, price)
            encoding = encoding.model_copy(update={"center_weights": centers})
        if encoding.labels or encoding.center_weights:
            encodings[grouping.factor.name] = encoding
    return encodings


def _is_period_factor(
    varying: Varying, formula: Formula, table: pd.DataFrame, time: str | None
) -> bool:
    """Return whether the groups are periods, or periods of units that another term tells apart."""
    unit_columns = {name for name in varying.columns if not is_period_column(table, name, time)}
    others = [set(other.columns) for other in formula.varying if other is not varying]
    others += [set(), *map(term_columns, formula.common.terms)]
    return len(unit_columns) < len(varying.columns) and unit_columns in others


def _select_columns(
    design: Design,
    grouping: _Grouping,
    x: Floats,
    is_constant: Flags,
    price_terms: list[str],
    *,
    allow_constant: bool,
) -> tuple[list[str], Floats]:
    """Return the labels of the columns whose means are needed, and their weights on `x`.

    The weights take each column to the standard basis, which makes the means independent of
    units. They also remove what factors and earlier levels explain within the groups.
    """
    widths, term_count = Counter(design.parents), len(design.terms)
    is_single = np.array([widths[parent] == 1 for parent in design.parents])
    is_price = np.isin(design.parents, price_terms)
    price_columns: list[int] = []
    for term in sorted(price_terms, key=widths.__getitem__):
        if len(price_columns) + widths[term] <= _MAX_LEVEL_COLUMNS:
            price_columns += np.flatnonzero(np.equal(design.parents, term)).tolist()
    is_pooled = not price_columns  # Too wide for a mean of each column: take that of their sum.
    price_columns = price_columns or [int(is_price.argmax())]
    controls = np.flatnonzero(is_single & ~is_price & ~is_constant[:term_count])
    columns = np.r_[price_columns, controls].astype(int)
    weights = np.zeros((x.shape[1], len(columns)))
    weights[:term_count] = design.basis[:, columns]
    same_term = np.equal.outer(design.parents, np.take(design.parents, columns))
    weights /= np.abs(weights[:term_count] * same_term).max(axis=0)

    if is_pooled:
        weights[:term_count, 0] = same_term[:, 0]

    is_partialled = np.r_[~is_single & ~is_price, np.ones(x.shape[1] - term_count, bool)]
    is_partialled &= ~is_constant
    if is_partialled.any():
        within = grouping.compute_within(x[:, is_partialled])
        weights[is_partialled] -= np.linalg.lstsq(within, grouping.compute_within(x @ weights))[0]
    targets = x @ weights
    within = np.linalg.qr(grouping.compute_within(targets), mode="r")  # The same inner products.
    totals = targets.std(axis=0) * np.sqrt(grouping.weights.sum())
    threshold = _MIN_WITHIN_PERIOD_SHARE**0.5 if grouping.is_period else _RANK_TOLERANCE

    selected: list[int] = []
    for index, column in enumerate(columns):
        if not is_price[column]:
            prices = within[:, [each for each in selected if is_price[columns[each]]]]
            bounds = np.linalg.norm(prices, axis=0) * np.linalg.norm(within[:, index])
            if not (np.abs(within[:, index] @ prices) > _MIN_CONTROL_CORRELATION * bounds).any():
                continue
        residual = _regress(within[:, selected], within[:, index])[1]
        has_changes = np.linalg.norm(within[:, index]) > threshold * totals[index]
        if has_changes and np.linalg.norm(residual) > _RANK_TOLERANCE * totals[index]:
            selected.append(index)
        elif is_price[column] and not (grouping.is_period or allow_constant):
            raise ConstantGroupPriceError(
                f"{design.parents[column]!r} does not change within the groups of "
                f"{grouping.factor.name!r}, given the other terms, so its effect would come from "
                "differences in price level between the groups. Add rows in which a group's price "
                "changes or, for an interaction, omit the levels in which none does."
            )
    return [design.terms[columns[index]] for index in selected], weights[:, selected]


def _orthogonalize_levels(
    grouping: _Grouping, x: Floats, is_constant: Flags, labels: list[str], weights: Floats
) -> PriceLevelEncoding:
    """Reduce each group mean to the part that group-level terms and earlier means do not span."""
    means = grouping.compute_means(x)
    spanning = np.eye(x.shape[1])[:, is_constant]
    retained = []
    for label, column_weights in zip(labels, weights.T, strict=True):
        coefficients, residual = _regress(means @ spanning, means @ column_weights)
        if np.sqrt(np.mean(residual**2)) > _RANK_TOLERANCE * (x @ column_weights).std():
            spanning = np.c_[spanning, column_weights - spanning @ coefficients]
            retained.append(f"{grouping.factor.name}, {label}")
    level_weights = spanning[:, is_constant.sum() :]
    levels = means @ level_weights
    within_variance = (grouping.compute_within(x @ level_weights) ** 2).sum(axis=0)
    within_variance /= max(float(grouping.sizes.sum()) - len(levels), 1)
    between_variance = (levels**2).mean(axis=0) - within_variance * np.mean(1 / grouping.sizes)
    noise_ratios = within_variance / np.maximum(
        between_variance, within_variance / _MAX_NOISE_RATIO
    )
    return PriceLevelEncoding(
        labels=retained,
        values=levels.T.tolist(),
        weights=level_weights.T.tolist(),
        noise_ratios=noise_ratios.tolist(),
    )


def _learn_centers(
    grouping: _Grouping, z: Floats, x: Floats, is_constant: Flags, price: str
) -> dict[int, list[float]]:
    """Express the group means of the varying price columns through the group-level columns."""
    labels = {
        part.label
        for part, *others in grouping.varying.terms.terms
        if price in part.columns
        if not others
    }
    group_columns, centers = x[first_rows(grouping.index)][:, is_constant], {}
    for column, label in enumerate(grouping.factor.terms):
        if label in labels:
            means, weights = grouping.compute_means(z[:, [column]])[:, 0], np.zeros(x.shape[1])
            weights[is_constant] = _regress(group_columns, means - means.mean())[0]
            centers[column] = weights.tolist()
    return centers


def _regress(x: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Return the least-squares coefficients and residuals, whatever the columns' scales."""
    norms = np.linalg.norm(x, axis=0)
    coefficients = np.linalg.lstsq(x / norms, target)[0] / norms
    return coefficients, target - x @ coefficients
