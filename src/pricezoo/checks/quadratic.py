"""A log likelihood as a weighted sum of squares: exact for normal rows, and local for the rest."""

from dataclasses import dataclass, replace

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.models.formula_spec import FormulaSpec, Predictor
from pricezoo.tables.sums import adder

_STEP = 3e-3


@dataclass(frozen=True)
class Squares:
    """Minus half the sum of `whiten(target - eta) ** 2`. Arrays are by row, then draw or 1."""

    target: Floats
    precision: Floats
    task: Ints | None = None
    """Each row's choice task, within which only differences count."""
    previous: Ints | None = None
    carried: Floats | None = None
    """The autocorrelation of each row with its `previous` row."""

    def whiten(self, values: Floats) -> Floats:
        """Transform values as makes the residuals independent, with variance 1."""
        if self.task is not None:
            add = adder(self.task)
            values = (
                values - ((add @ (self.precision * values)) / (add @ self.precision))[self.task]
            )
        if self.carried is not None:
            values = values - self.carried * values[self.previous]
        return values * np.sqrt(self.precision)


def normal_squares(outcome: Floats, sigma: Floats | float) -> Squares:
    """Return the squares of independent normal rows."""
    return Squares(outcome[:, None], np.ones((len(outcome), 1)) / np.square(sigma))


def autocorrelated(squares: Squares, previous: Ints, gap: Ints, rho: Floats) -> Squares:
    """Let normal rows follow an AR(1) process."""
    gaps, which = np.unique(gap, return_inverse=True)
    carried = ((gaps[:, None] > 0) * rho ** gaps[:, None])[which]
    precision = squares.precision / (1 - carried**2)
    return replace(squares, precision=precision, previous=previous, carried=carried)


def local_squares(
    spec: FormulaSpec, predictor: Predictor, outcome: Floats, floor: float
) -> Squares:
    """Match the log likelihood's slope and curvature, averaged over the predictor's draws.

    The curvature of a row is at least `floor`.
    """
    eta, task = predictor.eta, None
    if predictor.task_starts is None:
        below, at, above = (
            spec.log_likelihood(replace(predictor, eta=eta + step), outcome)
            for step in (-_STEP, 0, _STEP)
        )
        slope = _mean(above - below) / (2 * _STEP)
        curvature = _mean(2 * at - above - below) / _STEP**2
    else:
        task = np.searchsorted(predictor.task_starts, np.arange(len(eta)), side="right") - 1
        chance, add = spec.expected(predictor), adder(task)
        typical = _mean(chance)
        slope = (outcome[:, None] == 1) - typical
        # The average chances are less decided than any draw's, and so overstate the curvature.
        actual, implied = add @ _mean(chance * (1 - chance)), add @ (typical * (1 - typical))
        curvature = typical * ((actual + floor) / (implied + floor))[task]
    curvature = np.maximum(curvature, floor)
    return Squares(_mean(eta) + slope / curvature, curvature, task)


def _mean(values: Floats) -> Floats:
    return values.mean(axis=1, keepdims=True)
