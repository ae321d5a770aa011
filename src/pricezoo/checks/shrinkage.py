"""What each group's own rows say, beside what the multilevel model makes of them."""

import numpy as np
import pandas as pd

from pricezoo.checks.unpooled import unpooled_estimates
from pricezoo.errors import InputError, suggestion
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit, require_fit
from pricezoo.inference.intervals import PROB, estimates, interval_width

_BATCH_CELLS = 2_000_000


@mark_unconverged
def pooling(fit: FormulaFit, by: str | None = None, *, prob: float = PROB) -> pd.DataFrame:
    """Return each group's partially pooled and unpooled coefficients, by group and term.

    `mean`, `lower` and `upper` are the fit's. `unpooled` maximises the likelihood of the group's
    own rows over the terms that vary, with everything else held at its posterior mean, and has a
    Wald interval. `population` is what the group is pulled towards.

    Where no unpooled estimate exists it is NaN, and `note` says why. The group's other terms are
    still given wherever its rows determine them.

    Parameters
    ----------
    fit
        A fit with a grouping factor.
    by
        The grouping factor; by default, the formula's first.
    prob
        The probability of both intervals.
    """
    design, width = require_fit(fit, "pooling").design, interval_width(prob)
    names = [factor.name for factor in design.factors]
    if design.second:
        raise InputError("pooling() does not cover MaxDiff or dual_response=.")
    if not names:
        remedy = "Add one, as in (1 | store)."
        if design.family == "choice":
            remedy = "Let part-worths vary: drop Pooled(), or take a term out of fixed=."
        raise InputError(f"pooling() needs groups, and this fit has none. {remedy}")
    if by is not None and by not in names:
        raise InputError(
            f"by= names {by!r}, which the fit does not group by. {suggestion(by, names)}"
        )
    place = 0 if by is None else names.index(by)
    factor, posterior = design.factors[place], fit.posterior
    index = pd.MultiIndex.from_product([factor.levels, factor.terms], names=[factor.name, "term"])
    draws = posterior[factor.variable("coef")].reshape(posterior.size, -1)
    step = max(_BATCH_CELLS // posterior.size, 1)
    table = pd.concat(
        estimates(draws[:, start : start + step].T, index[start : start + step], prob)
        for start in range(0, len(index), step)
    )
    population = factor.population_part(posterior["coef"].mean(axis=0))
    if design.rows.covariates is not None:
        effects = posterior["covariate_coef"].mean(axis=0) @ factor.loading
        population = population + design.rows.covariates @ effects
    unpooled, se, note = unpooled_estimates(fit, place, table["mean"].to_numpy())
    sizes = np.bincount(design.rows.members[place].index)
    return table.assign(
        unpooled=unpooled,
        unpooled_lower=unpooled - width * se,
        unpooled_upper=unpooled + width * se,
        population=population.ravel(),
        rows=sizes.repeat(len(factor.terms)),
        note=note,
    )
