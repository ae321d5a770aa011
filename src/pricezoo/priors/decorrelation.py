"""The coordinates on which the default priors of the coefficients are independent.

The data identify a coefficient through the variation in its column that the other columns leave
unexplained. A prior that is independent over correlated columns penalizes the large, offsetting
coefficients that this takes, such as a price elasticity together with product dummies. It is
therefore stated on uncorrelated combinations of the columns.
"""

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from pricezoo.arrays import Flags, Floats
from pricezoo.tables.design import Design
from pricezoo.tables.tasks import within_tasks


def find_indicator_columns(design: Design) -> Flags:
    """Mark the intercept, and the columns of factors that have more than one column."""
    x = design.rows.x
    is_indicator = [((column == 0) | (np.abs(column) == 1)).all() for column in x.T]
    by_term = pd.Series(is_indicator).groupby(np.array(design.parents))
    return ((by_term.transform("all") & (by_term.transform("size") > 1)) | (x == 1).all(0)).values


def compute_identified_columns(design: Design, basis: Floats) -> Floats:
    """Return what the likelihood identifies of `x @ basis`, with each norm equal to its RMS."""
    x: Floats = design.rows.x @ basis
    x = x if design.rows.task is None else within_tasks(x, design.rows.task)
    x *= np.sqrt(design.row_weights / design.row_weights.sum())[:, None]
    return x


def build_decorrelated_basis(design: Design, is_indicator: Flags) -> Floats:
    """Return the standard basis, with every column but the indicators made uncorrelated.

    Those columns are residualized on the indicators, and then replaced by the nearest orthogonal
    set (symmetric orthogonalization), which does not depend on their order. Each term keeps the
    root mean square that it has in the standard design, so an orthogonal design is unchanged.
    """
    if is_indicator.all():
        return design.basis
    order, count = np.argsort(~is_indicator, kind="stable"), int(is_indicator.sum())
    triangle = np.linalg.qr(compute_identified_columns(design, design.basis[:, order]), mode="r")
    regression = solve_triangular(triangle[:count, :count], triangle[:count, count:])
    parents = np.array(design.parents)[order[count:]]
    standard_rms = _compute_term_rms(triangle[:, count:], parents)
    if design.rows.task is None:  # Beyond 1, it is the mean of a column that was not centered.
        standard_rms = np.minimum(standard_rms, 1)
    residual_rms = _compute_term_rms(triangle[count:, count:], parents)
    _, singular_values, axes = np.linalg.svd(triangle[count:, count:] / residual_rms)
    whitening = (axes.T / singular_values) @ axes * standard_rms / residual_rms[:, None]
    residualized = design.basis[:, ~is_indicator] - design.basis[:, is_indicator] @ regression
    basis = design.basis.copy()
    basis[:, ~is_indicator] = residualized @ whitening
    return basis


def _compute_term_rms(triangle: Floats, parents: np.ndarray) -> Floats:
    """Return, for each column, the root mean square over the columns of its term."""
    return np.sqrt(pd.Series((triangle**2).sum(axis=0)).groupby(parents).transform("mean").values)
