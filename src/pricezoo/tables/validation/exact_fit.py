"""Refuse a normal regression that fits its rows exactly, whose posterior is improper.

If a model of rank r reproduces rows of total weight w, the likelihood grows as
`sigma ** (r - w)` near 0. That has no finite integral once the *excess* `w - r` reaches 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from pricezoo.arrays import Floats, Ints
from pricezoo.errors import InputError, counted, listing
from pricezoo.tables.design import Design
from pricezoo.tables.matrix import INTERCEPT

_MAX_DENSE_ROW_COUNT = 200
_MAX_SAMPLED_LEVEL_COUNT = 200
_MAX_ITERATION_COUNT = 300
_RELATIVE_TOLERANCE = 1e-11
_RANK_TOLERANCE = 1e-8
_MIN_TIED_FRACTION = 0.2
"""From this fraction of tied rows, chains reliably reach the class that fits them exactly."""


def validate_residuals(design: Design, level_prior_weight: float) -> None:
    """Raise `InputError` if the residual scale of `design` would collapse to 0.

    `level_prior_weight` is the degrees of freedom that tie each `noise_by` level's scale to the
    typical scale, or 0 if the levels are independent.
    """
    regression = _Regression.from_design(design)
    order = regression.order_rows()
    weighted = " A weight counts a row as repeated." if design.weights is not None else ""
    if regression.compute_excess(order) >= 1:
        raise InputError(
            f"The formula fits all {counted(len(order), 'row')} exactly, so the residual scale "
            f"sigma cannot be estimated.{weighted} Remove terms, in particular any that was "
            "computed from the outcome, or add rows that are not duplicates."
        )
    if design.scaled_classes and design.floor is None:
        _validate_tied_outcomes(design, level_prior_weight)
    if design.noise_by is None or design.rows.noise is None:
        return
    index = design.rows.noise.index
    by_level = order[np.argsort(index[order], kind="stable")]
    level_rows = np.split(by_level, np.cumsum(np.bincount(index))[:-1])
    stride = -(-len(level_rows) // _MAX_SAMPLED_LEVEL_COUNT)
    if not _find_collapsing_levels(regression, level_rows[::stride], level_prior_weight):
        return
    if levels := _find_collapsing_levels(regression, level_rows, level_prior_weight):
        labels = (repr(design.coding.groups[design.noise_by][level]) for level in levels)
        raise InputError(
            f"The formula fits every row of {design.noise_by!r} {listing(labels)} exactly, so "
            f"noise_by={design.noise_by!r} cannot estimate a residual scale there.{weighted} "
            "Remove noise_by=, name a coarser column in it, or remove those rows."
        )


def _validate_tied_outcomes(design: Design, class_prior_weight: float) -> None:
    """Refuse many units with one outcome value, which a latent class would fit exactly."""
    assert design.classes
    if design.classes.size == 1 or INTERCEPT not in design.factors[0].terms:
        return
    values, index = np.unique_inverse(design.outcome)
    is_mode = index == (mode := np.bincount(index, design.row_weights).argmax())
    unit = design.rows.members[0].index
    is_tied = (np.bincount(unit, ~is_mode) == 0)[unit]
    weight = design.row_weights[is_tied].sum()
    min_weight = 1 + len(design.terms) + class_prior_weight * (design.classes.size - 1)
    if weight >= max(min_weight, _MIN_TIED_FRACTION * design.row_weights.sum()):
        raise InputError(
            f"The outcome is exactly {values[mode]:g} in {counted(int(is_tied.sum()), 'row')}, "
            "which one latent class would fit with a residual scale of 0. For counts, use Orders; "
            "for a minimum at which sales are recorded, set censored_below=."
        )


@dataclass(frozen=True)
class _Regression:
    """A least-squares problem in which each group has unconstrained coefficients."""

    x: Floats
    group_terms: list[tuple[Floats, Ints]]
    """For each grouping factor, its columns and each row's group."""
    outcome: Floats
    weights: Floats

    @classmethod
    def from_design(cls, design: Design) -> _Regression:
        rows = design.rows
        terms = [(z, members.index) for z, members in zip(rows.z, rows.members, strict=True)]
        # Latent classes share their coefficients, so no unit has its own.
        return cls(rows.x, [] if design.classes else terms, design.outcome, design.row_weights)

    def order_rows(self) -> Ints:
        """Order rows by their finest group, largest first, so that a prefix has residuals."""
        if not self.group_terms:
            return np.arange(len(self.outcome))
        group = max((index for _, index in self.group_terms), key=np.max)
        return np.lexsort((group, -np.bincount(group)[group]))

    def compute_excess(self, rows: Ints) -> float:
        """Return a lower bound on the excess of `rows`, or 0 if they have residuals."""
        prefix = rows[:_MAX_DENSE_ROW_COUNT]
        matrix = self._build_matrix(prefix).toarray()
        solution, _, rank, _ = np.linalg.lstsq(matrix, self.outcome[prefix])
        excess = float(self.weights[prefix].sum() - rank)
        if excess <= 0 or not self._is_exact(prefix, matrix @ solution):
            return 0.0
        if len(rows) == len(prefix):
            return excess
        full = self._build_matrix(rows)
        options = {"atol": 1e-14, "btol": 1e-14, "conlim": 0, "maxiter": _MAX_ITERATION_COUNT}
        if not self._is_exact(rows, full @ lsmr(full, self.outcome[rows], **options)[0]):
            return 0.0
        return max(excess, float(self.weights[rows].sum() - min(full.shape)))

    def _is_exact(self, rows: Ints, fitted: Floats) -> bool:
        outcome = self.outcome[rows]
        return bool(
            np.linalg.norm(outcome - fitted) <= _RELATIVE_TOLERANCE * np.linalg.norm(outcome)
        )

    def _build_matrix(self, rows: Ints) -> sparse.csc_array:
        """Return the nonzero columns of the design matrix of `rows`, with unit norms."""
        blocks = [(self.x[rows], np.zeros(len(rows), np.int64))]
        for z, index in self.group_terms:
            group = np.unique_inverse(index[rows]).inverse_indices
            blocks.append((_orthonormalize_groups(z[rows], group), group))
        entries, offset = [], 0
        for values, group in blocks:
            row, column = np.nonzero(values)
            width = values.shape[1]
            entries.append((values[row, column], row, offset + group[row] * width + column))
            offset += (int(group.max()) + 1) * width
        data, row, column = map(np.concatenate, zip(*entries, strict=True))
        used, column = np.unique_inverse(column)
        data = data / np.sqrt(np.bincount(column, data**2))[column]
        return sparse.csc_array((data, (row, column)), shape=(len(rows), len(used)))


def _orthonormalize_groups(z: Floats, group: Ints) -> Floats:
    """Apply Gram-Schmidt to the columns of `z` in each group, so that LSMR converges quickly."""
    basis = np.zeros(z.shape, order="F")
    for index, column in enumerate(z.T):
        residual = column.astype(float)
        for previous in basis.T[:index]:
            residual -= previous * np.bincount(group, previous * residual)[group]
        norm, original = (np.sqrt(np.bincount(group, v**2))[group] for v in (residual, column))
        np.divide(residual, norm, out=basis[:, index], where=norm > _RANK_TOLERANCE * original)
    return basis


def _find_collapsing_levels(
    regression: _Regression, level_rows: Sequence[Ints], level_prior_weight: float
) -> list[int]:
    """Return levels that fit exactly together, with more excess than the others' priors offset."""
    excess = np.array([regression.compute_excess(rows) for rows in level_rows])
    levels = np.argsort(-excess, kind="stable")[: np.count_nonzero(excess)].tolist()
    while levels:
        min_excess = 1 + level_prior_weight * (len(level_rows) - len(levels))
        if excess[levels].sum() < min_excess:
            break
        if regression.compute_excess(np.concatenate([level_rows[k] for k in levels])) >= min_excess:
            return sorted(levels)
        levels = levels[: len(levels) // 2]
    return []
