"""Add the price level columns of a coding to any table's rows, and to a fitted design."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from pricezoo.arrays import Floats, Ints
from pricezoo.tables.coding import Coding
from pricezoo.tables.design import Design, Factor, Rows
from pricezoo.tables.formula import Formula
from pricezoo.tables.indexes import first_rows
from pricezoo.tables.sums import compute_group_means


def append_price_levels(rows: Rows, formula: Formula, coding: Coding) -> Rows:
    """Return rows with the level columns after the formula's, and with the groups' `z_centers`."""
    x, centers = rows.x, {}
    factor_names = [varying.name for varying in formula.varying]
    for name, encoding in coding.price_levels.items():
        factor_index, fitted_count = factor_names.index(name), len(coding.groups[name])
        index = rows.members[factor_index].index
        row_counts = np.bincount(index, minlength=fitted_count)
        means = compute_group_means(x, index, group_count=len(row_counts))
        levels = encoding.compute_levels(means, row_counts, fitted_count)
        x = np.asfortranarray(np.c_[x, levels[index]])
        if encoding.center_weights:
            varying_count = rows.z[factor_index].shape[1]
            centers[name] = encoding.compute_centers(np.c_[means, levels], varying_count)
    return replace(rows, x=x, z_centers=centers)


def hold_price_levels(rows: Rows, original: Rows, coding: Coding) -> Rows:
    """Return rows that were coded at other prices, with the price levels of the `original` rows."""
    if coding.respondent_price_level and rows.covariates is not None:
        return replace(rows, covariates=original.covariates)
    if not coding.price_levels:
        return rows
    formula_count = rows.x.shape[1] - len(coding.price_level_terms)
    x = np.c_[rows.x[:, :formula_count], original.x[:, formula_count:]]
    return replace(rows, x=x, z_centers=original.z_centers)


def extend_design(design: Design) -> Design:
    """Add the level columns, which `design.rows` already holds, to the terms and the factors."""
    rows, labels = design.rows, design.coding.price_level_terms
    if not design.coding.price_levels:
        return design
    levels = rows.x[:, len(design.terms) :]
    factors = []
    for factor, members, z in zip(design.factors, rows.members, rows.z, strict=True):
        extended = _add_predictors(factor, levels, members.index, z)
        factors.append(_center_slopes(extended, rows, members.index, z, design.coding))
    return replace(
        design,
        terms=design.terms + labels,
        parents=design.parents + labels,
        basis=block_diag(design.basis, np.diag(np.mean(levels**2, axis=0) ** -0.5)),
        factors=tuple(factors),
    )


def _add_predictors(factor: Factor, levels: Floats, index: Ints, z: Floats) -> Factor:
    """Make each level column that is constant within the groups a predictor of their intercept."""
    by_group = levels[first_rows(index)]
    is_predictor = (by_group[index] == levels).all(axis=0) & (z[:, 0] == 1).all()
    predictor_of = is_predictor * (factor.predictors.shape[1] - 1 + is_predictor.cumsum())
    return replace(
        factor,
        loading=np.r_[factor.loading, np.outer(is_predictor, np.eye(len(factor.terms))[0])],
        predictors=np.c_[factor.predictors, by_group[:, is_predictor]],
        predictor_of=np.r_[factor.predictor_of, predictor_of],
    )


def _center_slopes(factor: Factor, rows: Rows, index: Ints, z: Floats, coding: Coding) -> Factor:
    """Standardize the varying price columns by their variation around the groups' centers."""
    if factor.name not in rows.z_centers:
        return factor
    basis, center_weights = factor.basis.copy(), np.zeros(factor.loading.shape)
    centered = z - rows.z_centers[factor.name][index]
    for column, weights in coding.price_levels[factor.name].center_weights.items():
        center_weights[: len(weights), column] = weights
        basis[column, column] *= z[:, column].std() / centered[:, column].std()
        basis[0, column] = -centered[:, column].mean() * basis[column, column]
    return replace(factor, basis=basis, center_weights=center_weights)
