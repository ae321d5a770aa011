"""Relate segments that were found without covariates to covariates, afterwards."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import softmax

from pricezoo.arrays import Floats
from pricezoo.decisions.segmentation import segmentation
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.fit import AnyFit
from pricezoo.inference.intervals import PROB, crossed, interval_width
from pricezoo.options import one_of
from pricezoo.priors.defaults import MEMBERSHIP_WIDTH
from pricezoo.tables.coding import Coding, learn_group
from pricezoo.tables.columns import require_table
from pricezoo.tables.covariates import Covariates, covariate_terms

_NUDGE = 1e-5


@mark_unconverged
def three_step(
    fit: AnyFit,
    covariates: str,
    *,
    assignment: Literal["proportional", "modal"] = "proportional",
    corrected: bool = True,
    prob: float = PROB,
) -> pd.DataFrame:
    """Assign the units to their segments, and regress that on covariates by a multinomial logit.

    The result is laid out as a one-step fit's `membership_coef`: log odds, by centred covariate and
    segment, that sum to 0 over the segments. It is the posterior mode under the same prior, with a
    sandwich interval that takes the segments as known. A segment that is no unit's likeliest is
    left out.

    Parameters
    ----------
    fit
        A fit with segments, but no covariates that predict them.
    covariates
        A right-hand side of columns in the fitted table that describe whole units.
    assignment
        "modal" puts each unit in its likeliest segment, and "proportional" shares it out.
    corrected
        Whether to allow for wrong assignments, as in Vermunt (2010). Without that, the effects are
        too near 0.
    prob
        The probability of the interval from `lower` to `upper`.
    """
    from scipy.linalg import block_diag
    from scipy.optimize import minimize

    found, width = segmentation(fit, "three_step"), interval_width(prob)
    modal = one_of("assignment", assignment, "proportional", "modal") == "modal"
    if getattr(fit.spec, "traits", None):
        raise InputError(
            "This fit estimated its covariates in one step: see fit.summary('membership_coef'). "
            "For three steps, fit without covariates=."
        )
    labels, basis, values = _coded(fit, covariates, found.unit)
    kept = np.unique(found.chances.argmax(axis=1))
    basis, count = block_diag(1, basis) * MEMBERSHIP_WIDTH, len(kept)
    chances = found.chances[:, kept] / found.chances[:, kept].sum(axis=1, keepdims=True)
    x = np.c_[np.ones(len(values)), values] @ basis
    assigned = np.eye(count)[chances.argmax(axis=1)] if modal else chances
    # The chance that a member of each segment is assigned to each.
    confusion = chances.T @ assigned if corrected else np.eye(count)
    confusion /= confusion.sum(axis=1, keepdims=True)

    def parts(odds: Floats) -> tuple[float, Floats]:
        """Return the log likelihood, and its derivative in each unit's log odds."""
        shares = softmax(x @ odds.reshape(-1, count), axis=1)
        seen = shares @ confusion + 1e-300
        return float(np.vdot(assigned, np.log(seen))), shares * (assigned / seen @ confusion.T - 1)

    def loss(odds: Floats) -> tuple[float, Floats]:
        value, slopes = parts(odds)
        return float(odds @ odds / 2) - value, odds - (x.T @ slopes).ravel()

    mode = minimize(loss, np.zeros(x.shape[1] * count), jac=True, method="L-BFGS-B", tol=1e-12).x
    each = np.eye(len(mode))
    bread = np.linalg.inv([(loss(mode + _NUDGE * own)[1] - loss(mode)[1]) / _NUDGE for own in each])
    scores = (x[:, :, None] * parts(mode)[1][:, None]).reshape(len(x), -1)
    to_user = np.kron(basis, np.eye(count) - 1 / count)
    mean, root = to_user @ mode, to_user @ bread
    se = np.sqrt(np.diag(root @ (scores.T @ scores + each) @ root.T))
    index = crossed(pd.Index(["Intercept", *labels], name="trait"), found.segments[kept])
    table = {"mean": mean, "lower": mean - width * se, "upper": mean + width * se, "se": se}
    return pd.DataFrame(table, index)


def _coded(fit: AnyFit, text: object, unit: np.ndarray) -> tuple[list[str], Floats, Floats]:
    """Return the covariates' labels, standard basis and centred values."""
    if not (isinstance(text, str) and (terms := covariate_terms(text))):
        raise InputError("covariates= takes a right-hand side, such as 'age + income'.")
    names = getattr(fit.spec, "unit", (" row",))
    own, table = Covariates(terms, names), fit.data.assign(**{" row": unit})
    groups = {":".join(names): learn_group(names, require_table(table, own.columns))}
    coding = own.learn(Coding(groups=groups), table)
    return *own.described(coding, table, unit), own.values(coding, table, unit)
