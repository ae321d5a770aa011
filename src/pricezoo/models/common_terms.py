"""The common terms in a PyMC graph: the formula's, followed by the groups' price levels."""

import pymc as pm
import pytensor.tensor as pt

from pricezoo.models.spec import Tensor
from pricezoo.tables.design import PRICE_LEVEL_COEF, PRICE_LEVEL_DIM, Design


def register_coefficients(design: Design, values: Tensor) -> Tensor:
    """Add `coef` and any `price_level_coef`, and return them as one vector over `design.terms`."""
    if not design.coding.price_level_terms:
        return pm.Deterministic("coef", values, dims="term")
    count = len(design.formula_terms)
    coef = pm.Deterministic("coef", values[:count], dims="term")
    level_coef = pm.Deterministic(PRICE_LEVEL_COEF, values[count:], dims=PRICE_LEVEL_DIM)
    return pt.concatenate([coef, level_coef])


def register_design_matrix(design: Design) -> Tensor:
    """Add `x` and any `price_levels`, and return them as one matrix over `design.terms`."""
    count = len(design.formula_terms)
    x = pm.Data("x", design.rows.x[:, :count], dims=("row", "term"))
    if not design.coding.price_level_terms:
        return x
    levels = pm.Data("price_levels", design.rows.x[:, count:], dims=("row", PRICE_LEVEL_DIM))
    return pt.concatenate([x, levels], axis=1)
