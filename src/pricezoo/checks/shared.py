"""Small steps that several checks take."""

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.decisions.thinning import affordable
from pricezoo.errors import InputError
from pricezoo.inference.formula_fit import FormulaFit, require_fit
from pricezoo.inference.prediction import Posterior
from pricezoo.tables.design import Factor
from pricezoo.tables.indexes import first_rows

_FEWEST_DRAWS = 1000


def checked_draws(fit: FormulaFit) -> Posterior:
    """Return the draws, thinned if the table is large; but enough for importance sampling."""
    return affordable(fit.posterior, len(fit.data), fewest=_FEWEST_DRAWS)


def covariance(posterior: Posterior, factor: Factor) -> Floats:
    """Return the covariance matrix of a factor's effects in each draw."""
    sd = posterior[factor.variable("sd")]
    return posterior[factor.variable("corr")] * sd[:, :, None] * sd[:, None, :]


def lies_within(inner: Ints, outer: Ints) -> bool:
    """Say whether each level of one index occurs with a single level of another."""
    return np.array_equal(outer[first_rows(inner)][inner], outer)


def require_known_variance(fit: FormulaFit, function: str) -> FormulaFit:
    """Refuse a model of the user's own, whose residual variance may not be its parent's."""
    if not require_fit(fit, function).spec.is_structured:
        name = type(fit.spec).__name__
        raise InputError(f"{function}() does not know the residual variance of {name}. Use loo().")
    return fit
