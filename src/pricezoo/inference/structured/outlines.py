"""Describe each grouping factor in well-conditioned coordinates of its own.

The engine sweeps one layer at a time, with the other layers' effects as an offset. Within a layer
every column is standardised, which is what makes single precision enough for a logit.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.priors import ResolvedPriors
from pricezoo.priors.resolved import Spread
from pricezoo.tables.basis import project
from pricezoo.tables.design import Classes, Design, Factor
from pricezoo.tables.indexes import first_rows


@dataclass(frozen=True)
class Outline:
    """One layer, in NumPy. The user's coefficients are `to_user @ beta`, effects `frame @ own`."""

    unit: Ints | None
    """Each row's unit; a model without groups has none."""
    z: Floats
    shared: Floats
    frame: Floats
    spread: Spread
    predictors: Floats
    column: Ints
    predictor: Ints
    to_user: Floats


def outlines(design: Design, priors: ResolvedPriors) -> list[Outline]:
    """Return a layer per grouping factor. Without any, there is one in which nothing varies."""
    found = [_grouped(design, priors, place) for place in range(len(design.factors))]
    if design.classes:
        return [_classed(found[0], design.classes)]
    x, terms = design.rows.x @ design.basis, np.arange(len(design.terms))
    pooled = np.zeros((0, 1)), terms, 0 * terms
    return found or [Outline(None, x[:, :0], x, np.eye(0), Spread(), *pooled, design.basis)]


def _grouped(design: Design, priors: ResolvedPriors, place: int) -> Outline:
    factor, count = design.factors[place], len(design.terms)
    size = len(factor.terms)
    loading = np.linalg.solve(factor.basis, factor.loading.T)
    loading[np.abs(loading) < 1e-10 * np.abs(loading).max(axis=0)] = 0
    column, to_user = np.full(count, -1), np.eye(count)
    centering, is_centered = _compute_centering(design, factor)
    loading[:, ~is_centered] = 0
    for predictor in range(factor.predictors.shape[1]):
        own = np.flatnonzero((factor.predictor_of == predictor) & loading.any(axis=0))
        reached = np.flatnonzero(loading[:, own].any(axis=1))
        if len(reached) == len(own):  # These coefficients can move each of those columns alone.
            column[own] = reached
            to_user[np.ix_(own, own)] = np.linalg.inv(loading[np.ix_(reached, own)])
    shared = column < 0
    if centering is not None:
        to_user[:, ~shared] -= centering @ to_user[:, ~shared]
    column[shared] = size + np.arange(shared.sum())
    whole_terms = not set(np.compress(shared, design.parents)) & set(
        np.compress(~shared, design.parents)
    )
    if whole_terms and not priors.tied:  # A tied prior must find its coefficients unmixed.
        to_user[:, shared] = design.basis[:, shared]
    predictors, predictor_of = factor.predictors, np.where(shared, 0, factor.predictor_of)
    shared_x = design.rows.x @ to_user[:, shared]
    if design.rows.covariates is not None:
        covariate, term = np.divmod(np.arange(len(design.covariates) * size), size)
        column, predictor_of = np.r_[column, term], np.r_[predictor_of, 1 + covariate]
        predictors = np.c_[predictors, design.rows.covariates @ design.covariate_basis]
        to_user = block_diag(to_user, np.kron(design.covariate_basis, factor.basis))
    return Outline(
        unit=design.rows.members[place].index,
        z=design.rows.center_z(place, factor.name) @ factor.basis,
        shared=shared_x,
        frame=factor.basis,
        spread=priors.spreads.get(factor.name, Spread()),
        predictors=predictors,
        column=column,
        predictor=predictor_of,
        to_user=np.ascontiguousarray(to_user),
    )


def _compute_centering(design: Design, factor: Factor) -> tuple[Floats | None, Flags]:
    """Express the common columns' group centers through the columns that shift the intercept.

    Returns the matrix that maps the common columns to their centers, and a mask of the columns for
    which it is exact. Only those can be written as a centered varying column times a predictor.
    """
    count, centers = len(design.terms), design.rows.z_centers.get(factor.name)
    if centers is None:
        return None, np.ones(count, bool)
    multipliers = factor.predictors[:, factor.predictor_of]
    is_group_level = (factor.loading[:, 0] != 0) & ~factor.loading[:, 1:].any(axis=1)
    group_columns = (multipliers * factor.loading[:, 0])[:, is_group_level]
    centering = np.zeros((count, count))
    centering[is_group_level], is_exact = project(
        group_columns, multipliers * (centers @ factor.loading.T)
    )
    return centering, np.array(is_exact)


def _classed(own: Outline, classes: Classes) -> Outline:
    """Turn a factor's varying columns into shared ones, with a unit predictor for each class."""
    return replace(
        own,
        z=own.z[:, :0],
        shared=np.c_[own.z, own.shared],
        frame=np.eye(0),
        predictors=np.pad(own.predictors, [(0, 0), (0, classes.size)]),
        column=own.column[classes.terms],
        predictor=classes.owners,
        to_user=classes.expanded(own.to_user),
    )


def nesting(parent: Outline, child: Outline) -> tuple[Ints, Floats] | None:
    """If the child's units lie inside the parent's, say how they can stand in for the parent.

    Returns each child unit's parent, and the change in its effect that equals a unit change in
    each of the parent's terms: zero for a term that the child cannot reproduce.
    """
    assert parent.unit is not None
    assert child.unit is not None
    first = first_rows(child.unit)
    if not np.array_equal(parent.unit[first][child.unit], parent.unit):
        return None
    weights, spanned = project(child.z, np.c_[parent.z, np.ones(len(child.z))])
    transfer = np.zeros((len(first), child.z.shape[1], parent.z.shape[1]))
    for k, values in enumerate(parent.z.T):
        if spanned[k]:
            transfer[:, :, k] = weights[:, k]
        elif spanned[-1] and np.allclose(values[first][child.unit], values, rtol=0, atol=1e-12):
            transfer[:, :, k] = values[first, None] * weights[:, -1]
    return (parent.unit[first], transfer) if transfer.any() else None
