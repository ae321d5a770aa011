"""How alike the rows of a group are, and how many independent rows the table is worth."""

import math

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.checks.shared import covariance, lies_within, require_known_variance
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.inference.prediction import Posterior
from pricezoo.tables.sums import adder

_RHO_GRID = 41


@mark_unconverged
def icc(fit: FormulaFit, *, prob: float = PROB) -> pd.DataFrame:
    """Return each grouping factor's intraclass correlation and effective sample size.

    A factor's variance is `z'Sz` averaged over the rows, so that varying slopes count. Its `share`
    is that over the total: every factor's variance plus the residual's, on the scale of the linear
    predictor. Its correlation (`mean`, `lower`, `upper`) adds the shares of the factors that it is
    nested in, since two rows of one customer are also rows of one store.

    `effective_size` is the number of independent rows that would give the overall mean the same
    precision. For n rows with one varying intercept it is `n / (1 + r * (m - 1))`. With unequal
    groups m is `group_size`, the size of the average row's group: `sum(m**2) / sum(m)`. With
    varying slopes, the covariances of all pairs of rows in a group are summed instead.

    With several factors or `time=`, the last row, `all`, counts every source of dependence.
    """
    design, posterior = require_known_variance(fit, "icc").design, fit.posterior
    if design.family == "choice":
        raise InputError(
            "A choice model has no intraclass correlation, since only differences within a task "
            "are seen. The respondents' sds in fit.summary() show how much tastes differ."
        )
    if design.classes:
        raise InputError("Latent classes have no intraclass correlation. See segments().")
    if not design.factors:
        raise InputError("icc() needs groups, and this fit has none. Add one, as in (1 | store).")
    weights, indexes = design.row_weights, [members.index for members in design.rows.members]
    size, own, paired = weights.sum(), [], []
    for factor_index, (factor, index) in enumerate(zip(design.factors, indexes, strict=True)):
        z = design.rows.center_z(factor_index, factor.name)
        spread, weighted = covariance(posterior, factor), weights[:, None] * z
        sums = adder(index) @ weighted
        own.append(np.einsum("dij,ij->d", spread, z.T @ weighted) / size)
        paired.append(np.einsum("dij,ij->d", spread, sums.T @ sums) / size - own[-1])
    total = np.sum(own, axis=0) + _residual_variance(posterior)
    counted = np.array([[lies_within(inner, outer) for outer in indexes] for inner in indexes])
    labels = pd.Index([factor.name for factor in design.factors], name="factor")
    sizes = [np.bincount(index, weights) for index in indexes]
    facts = pd.DataFrame(
        {
            "share": (own / total).mean(axis=1),
            "groups": pd.array([len(m) for m in sizes], "Int64"),
            "group_size": [m @ m / size for m in sizes],
        },
        labels,
    )
    between, shared = counted @ own, counted @ paired
    if len(labels) > 1 or design.series:
        labels = labels.insert(len(labels), "all")
        between = np.vstack([between, np.sum(own, axis=0)])
        shared = np.vstack([shared, np.sum(paired, axis=0) + _serial_covariance(posterior)])
    effective = estimates(size / (1 + shared / total), labels, prob)
    effective.columns = ["effective_size", "effective_lower", "effective_upper"]
    return pd.concat([estimates(between / total, labels, prob), effective, facts], axis=1)


def _residual_variance(posterior: Posterior) -> Floats | float:
    """Return the average row's; for counts, Nakagawa's lognormal approximation at the mean."""
    design = posterior.design
    weights = design.row_weights / design.row_weights.sum()
    if design.family == "binary":
        return math.pi**2 / 3
    if design.family == "normal":
        noise, variance = design.rows.noise, posterior["sigma"] ** 2
        return variance @ np.bincount(noise.index, weights) if noise else variance
    poisson = 1 / (weights @ design.outcome)
    extra = 0.0 if design.dispersion == "none" else posterior["dispersion"] ** 2
    if design.dispersion == "negative_binomial":
        return np.log1p(poisson + extra)
    return extra + np.log1p(poisson)


def _serial_covariance(posterior: Posterior) -> Floats | float:
    """Return the average row's summed residual covariance with the other rows of its series."""
    series = posterior.design.series
    if series is None:
        return 0.0
    rho, noise = posterior["rho"], posterior.design.rows.noise
    variance = (posterior["sigma"] ** 2).mean(axis=0)[noise.index] if noise else None
    grid, sums = np.linspace(rho.min(), rho.max(), _RHO_GRID), []
    for value in grid:
        carried, previous = (series.gap > 0) * value**series.gap, series.previous
        earlier = carried
        while carried.any():  # Each pass doubles how far back the sum reaches.
            earlier = earlier + carried * earlier[previous]
            carried, previous = carried * carried[previous], previous[previous]
        sums.append(2 * np.average(earlier, weights=variance))
    return np.interp(rho, grid, sums) * _residual_variance(posterior)
