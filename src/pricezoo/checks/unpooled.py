"""Maximise each group's own likelihood, by Newton's method for every group at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.checks.quadratic import Squares, autocorrelated, local_squares, normal_squares
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.models.formula_spec import Predictor
from pricezoo.tables.sums import adder

_NEWTON_STEPS, _HALVINGS = 60, 30
_LONGEST_STEP = 20.0
_SOLVABLE = 1e-10
_VANISHED = 1e-7
"""Information per row under which an estimate has run off to infinity."""
_INVOLVED = 1e-6
_SETTLED = 1e-6


@dataclass(frozen=True)
class _Groups:
    """Some groups' rows. Steps are by group, in the factor's standard basis."""

    fit: FormulaFit
    predictor: Predictor
    z: Floats
    group: Ints
    outcome: Floats
    weights: Floats

    @classmethod
    def of(cls, fit: FormulaFit, place: int) -> Self:
        """Take all of a factor's groups, with every parameter at its posterior mean."""
        design, posterior, task = fit.design, fit.posterior, fit.design.rows.task
        order = np.arange(len(design.outcome)) if task is None else np.argsort(task, kind="stable")
        means = posterior.draws.mean(("chain", "draw"), keepdims=True, dtype=float, skipna=False)
        return cls(
            fit,
            replace(posterior, draws=means).predictor(design.rows, order),
            design.rows.z[place][order] @ design.factors[place].basis,
            design.rows.members[place].index[order],
            design.outcome[order],
            design.row_weights[order, None],
        )

    @cached_property
    def add(self) -> csr_array:
        return adder(self.group)

    def only(self, wanted: Flags) -> Self:
        """Keep some groups, and number them afresh."""
        rows, sigma, starts = wanted[self.group], self.predictor.sigma, self.predictor.task_starts
        predictor = Predictor(
            self.predictor.eta[rows],
            np.broadcast_to(sigma, self.predictor.eta.shape)[rows],
            None if starts is None else (rows.cumsum() - 1)[starts[rows[starts]]],
        )
        group = (wanted.cumsum() - 1)[self.group[rows]]
        own = self.z[rows], group, self.outcome[rows], self.weights[rows]
        return type(self)(self.fit, predictor, *own)

    def moved(self, step: Floats) -> Self:
        change = np.einsum("rt,rt->r", self.z, step[self.group])[:, None]
        return replace(self, predictor=replace(self.predictor, eta=self.predictor.eta + change))

    def squares(self) -> Squares:
        design = self.fit.design
        if not self.fit.is_normal:
            squares = local_squares(self.fit.spec, self.predictor, self.outcome, _SOLVABLE**2)
        else:
            squares, series = normal_squares(self.outcome, self.predictor.sigma), design.series
            if series and series.keeps(self.group):
                rho = self.fit.posterior["rho"].mean(keepdims=True, dtype=float)
                squares = autocorrelated(squares, series.previous, series.gap, rho)
        return replace(squares, precision=squares.precision * self.weights)

    def normal_equations(self, squares: Squares) -> tuple[Floats, Floats]:
        z = squares.whiten(self.z)
        information = np.stack([self.add @ (z * column[:, None]) for column in z.T], axis=1)
        return information, self.add @ (z * squares.whiten(squares.target - self.predictor.eta))

    def log_likelihood(self) -> Floats:
        values = self.fit.spec.log_likelihood(self.predictor, self.outcome)
        if (starts := self.predictor.task_starts) is None:
            return np.bincount(self.group, (self.weights * values)[:, 0])
        return np.bincount(self.group[starts], values[:, 0])

    def shortened(self, step: Floats) -> Floats:
        """Halve each group's step until its likelihood does not fall."""
        before, falling = self.log_likelihood(), np.ones(len(step), bool)
        least = before - 1e-9 * np.abs(before)
        step = step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        for _ in range(_HALVINGS):
            with np.errstate(all="ignore"):
                after = self.only(falling).moved(step[falling]).log_likelihood()
            falling[falling] = ~(after >= least[falling])
            if not falling.any():
                break
            step[falling] /= 2
        return step * ~falling[:, None]


def unpooled_estimates(
    fit: FormulaFit, place: int, pooled: Floats
) -> tuple[Floats, Floats, np.ndarray]:
    """Return one factor's estimates, standard errors and notes, by group and term."""
    groups, basis = _Groups.of(fit, place), fit.design.factors[place].basis
    first, linear = groups.squares(), fit.is_normal
    even = Squares(first.target, np.ones_like(first.target), first.task)
    values, vectors = np.linalg.eigh(groups.normal_equations(even)[0])
    seen = values > _SOLVABLE * np.maximum(values[:, -1:], 1)
    undetermined = _involved(basis, vectors * ~seen[:, None])
    # In this frame, a row's average curvature is on the scale of 1 in every direction.
    frame = vectors * (seen / np.sqrt(np.where(seen, values, 1)))[:, None]
    unit = float(np.median(first.precision)) if linear else float(groups.weights.min())
    shift, curvature, axes, variance = _climb(groups, frame, unit)
    lengths = np.linalg.norm(axes, axis=1, keepdims=True)
    flat = (curvature < _VANISHED)[:, None] & (lengths > _INVOLVED * lengths.max(axis=2)[..., None])
    infinite = _involved(basis, axes * flat / np.where(flat, lengths, 1)) & (not linear)
    se = np.sqrt(np.einsum("ti,gij,tj->gt", basis, variance, basis).clip(0)).ravel()
    found = np.where((undetermined | infinite).ravel(), np.nan, pooled + (shift @ basis.T).ravel())
    return found, se, _notes(groups, undetermined, infinite).ravel()


def _climb(groups: _Groups, frame: Floats, unit: float) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each group's way to its peak; and there, the curvatures, their axes and the variance.

    A group drops out once it has settled, since the few with no peak take most of the steps.
    """
    shift, curvature = np.zeros((2, *frame.shape[:2]))
    axes, variance = np.zeros((2, *frame.shape))
    left = np.arange(len(frame))
    for _ in range(_NEWTON_STEPS):
        information, slope = groups.normal_equations(groups.squares())
        curvature[left], turn = np.linalg.eigh(frame[left].mT @ information @ frame[left] / unit)
        axes[left] = frame[left] @ turn
        inverse = (curvature[left] > _SOLVABLE) / np.maximum(curvature[left], _SOLVABLE) / unit
        variance[left] = (axes[left] * inverse[:, None]) @ axes[left].mT
        step = (variance[left] @ slope[..., None])[..., 0]
        if groups.fit.is_normal:
            return step, curvature, axes, variance
        if not (moving := np.abs(step).max(axis=1) >= _SETTLED).any():
            break
        groups, left = groups.only(moving), left[moving]
        step = groups.shortened(step[moving])
        shift[left] += step
        groups = groups.moved(step)
    return shift, curvature, axes, variance


def _involved(basis: Floats, directions: Floats) -> Flags:
    """Mark, by group, the terms that some of those directions change."""
    functionals = basis / np.linalg.norm(basis, axis=1, keepdims=True)
    return np.abs(functionals @ directions).max(axis=2) > _INVOLVED


def _notes(groups: _Groups, undetermined: Flags, infinite: Flags) -> np.ndarray:
    rows, positive = np.bincount(groups.group), np.bincount(groups.group, groups.outcome > 0)
    binary = groups.fit.design.family == "binary"
    reason = np.select(
        [positive == 0, binary & (positive == rows)],
        ["no wins" if binary else "all zeros", "no losses"],
        "separation",
    )
    lacking = np.where(rows < groups.z.shape[1], "too few rows", "no variation")
    return np.select([undetermined, infinite], [lacking[:, None], reason[:, None]], "")
