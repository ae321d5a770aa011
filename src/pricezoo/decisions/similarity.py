"""A correction of the logit for similar products in one seller's line.

The logit gives each product an independent error, so a copy of a product adds share. Here each
person's best product in the line has its full odds. The odds of each other one are multiplied by
its dissimilarity, from 0 to 1, to the most similar product in the line that the person prefers.
"""

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.decisions.products import Products
from pricezoo.decisions.rivals import TIE
from pricezoo.inference.formula_fit import FormulaFit

_MIN_EIGENVALUE, _MAX_CLONE_DISSIMILARITY = 1e-9, 1e-40


def compute_coordinates(fit: FormulaFit, products: Products) -> Floats:
    """Whiten products' terms, so that pairs in the study have a mean squared distance of 1."""
    shown_x = fit.design.rows.x[fit.spec.priced_rows(fit.data)]
    term_count, is_varying = shown_x.shape[1], np.ptp(shown_x, axis=0) > 0
    x = products.x[:, :term_count].copy()
    x[:, products.facts.twinned] += products.x[:, term_count:]
    shown_x = shown_x[:, is_varying]
    eigenvalues, eigenvectors = np.linalg.eigh(np.atleast_2d(np.corrcoef(shown_x, rowvar=False)))
    is_retained = eigenvalues > _MIN_EIGENVALUE
    scales = np.sqrt(2 * is_retained.sum() * eigenvalues[is_retained])
    return x[:, is_varying] / shown_x.std(axis=0) @ eigenvectors[:, is_retained] / scales


def compute_dissimilarities(first: Floats, second: Floats) -> Floats:
    """Return `min(distance, 1) ** 4` between coordinates, shape (first, second).

    With the power 2, a copy that differs in one minor feature keeps enough odds to win a search.
    """
    return np.minimum(((first[:, None] - second) ** 2).sum(axis=2), 1) ** 2


def compute_odds_multipliers(utility: Floats, coordinates: Floats) -> Floats:
    """Return the factor on the odds of each product in a line, in the shape of `utility`.

    The first axis of both arguments is the line's products. Exact copies split their odds.
    """
    dissimilarities, multipliers = compute_dissimilarities(coordinates, coordinates), []
    for product_utility, row in zip(utility, dissimilarities, strict=True):
        multiplier, is_clone = np.ones_like(product_utility), row <= _MAX_CLONE_DISSIMILARITY
        for index in np.flatnonzero(~is_clone & (row < 1)):
            is_preferred = utility[index] > product_utility + TIE
            np.minimum(multiplier, 1 - is_preferred * (1 - row[index]), out=multiplier)
        multipliers.append(multiplier / is_clone.sum())
    return np.reshape(multipliers, utility.shape)
