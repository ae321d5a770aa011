"""How much of the outcome's variance a fit explains."""

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.checks.importance import k_limit, warn_unreliable, without_each_row
from pricezoo.checks.shared import checked_draws, require_known_variance
from pricezoo.errors import InputError, counted
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.inference.membership import all_in
from pricezoo.models import floors
from pricezoo.models.formula_spec import Predictor

_RESAMPLES = 1000


@mark_unconverged
def r_squared(fit: FormulaFit, *, prob: float = PROB) -> pd.DataFrame:
    """Return Bayesian R² and its leave-one-out form, as the rows `bayesian` and `loo`.

    In each draw, the first is the variance of the rows' expected outcomes over itself plus the
    average residual variance that the model implies. The second is one less the variance of the
    leave-one-out errors over the outcome's, with an interval from the Bayesian bootstrap; it falls
    below the first when a model overfits.

    Both are on the scale of the formula's left side, count the groups' own effects as explained,
    and count rows by their weights. Under `time=`, autocorrelation explains nothing. `unreliable`
    is the number of rows whose Pareto k is too high.
    """
    design = require_known_variance(fit, "r_squared").design
    if design.family == "choice":
        raise InputError("A choice has no variance to explain. Use loo() or compare() instead.")
    posterior, weights = checked_draws(fit), design.row_weights
    share = weights / weights.sum()
    level = share @ design.outcome  # Taking it off keeps the sums of squares accurate.
    first, second, residual = np.zeros((3, posterior.size))
    errors, unreliable = np.empty(len(share)), 0
    each = [all_in(posterior, k) for k in range(design.classes.size if design.classes else 0)]
    for batch, _, log_weights, k in without_each_row(fit.spec, posterior):
        mean, variance = _moments(fit, posterior.predictor(design.rows, batch))
        first += share[batch] @ (mean - level)
        second += share[batch] @ (mean - level) ** 2
        residual += share[batch] @ variance
        if design.classes:
            mean = np.hstack(
                [_moments(fit, own.predictor(own.design.rows, batch))[0] for own in each]
            )
        errors[batch] = design.outcome[batch] - (np.exp(log_weights) * mean).sum(axis=1)
        unreliable += int((k > k_limit(posterior.size)).sum())
    explained = np.maximum(second - first**2, 0)
    resampled = _bootstrap(errors, design.outcome - level, weights, fit.record.seed)
    forms = {"bayesian": explained / (explained + residual), "loo": resampled}
    table = pd.concat(estimates(draws[None], [name], prob) for name, draws in forms.items())
    if unreliable:
        warn_unreliable(counted(unreliable, "row"), "The LOO form may be too high.")
    return table.assign(unreliable=[0, unreliable])


def _moments(fit: FormulaFit, predictor: Predictor) -> tuple[Floats, Floats]:
    """Return the outcome's mean and variance, by row and draw."""
    design, square = fit.design, np.square(predictor.sigma)
    if design.floor:
        return floors.moments(design.floor, predictor)
    if design.family == "normal":
        return predictor.eta, np.broadcast_to(square, predictor.eta.shape)
    mean = fit.spec.expected(predictor)
    if design.family == "binary":
        return mean, mean * (1 - mean)
    return mean, mean + mean**2 * (np.expm1(square) if design.dispersion == "lognormal" else square)


def _bootstrap(errors: Floats, outcome: Floats, weights: Floats, seed: int) -> Floats:
    """Return R² under Dirichlet weights, in which a row has as many shares as its own weight."""
    rng = np.random.default_rng(seed)
    values = np.array([errors, outcome, errors**2, outcome**2])
    shares = (rng.gamma(weights) for _ in range(_RESAMPLES))
    moments = np.array([values @ own / own.sum() for own in shares]).T
    left, whole = moments[2:] - moments[:2] ** 2
    return 1 - left / whole
