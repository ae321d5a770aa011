"""A map on which products lie close if the same people choose between them."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.decisions.attribute_ranges import mark_extrapolated
from pricezoo.decisions.audience import Audience, Who, utilities
from pricezoo.decisions.products import Products, attributes, shown, shown_levels
from pricezoo.errors import InputError, suggestion
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, labelled
from pricezoo.tables import columns

_DRAWS, _FEWEST, _MOST = 200, 3, 200


@dataclass(frozen=True)
class Map:
    """What `positioning` returns, in parts."""

    table: pd.DataFrame
    distances: pd.DataFrame
    explained: Floats
    """The share of the squared distances that each of the two axes shows."""


@mark_unconverged
def positioning(
    fit: FormulaFit,
    products: pd.DataFrame | None = None,
    *,
    attribute: str | None = None,
    prob: float = PROB,
    extrapolate: bool = False,
    **who: Unpack[Who],
) -> pd.DataFrame:
    """Map products by how closely they substitute for each other.

    When one product's price rises, another gains by the average over people of the product of
    their two chances. Scaled by the same average for each with itself, that is a cosine, whose
    distances are laid out by classical multidimensional scaling. Each draw's map is turned to fit
    the average one, so only distances mean anything, and not directions.

    The result has each product's `share`, its place as `x` and `y`, and its `nearest` rival.
    `shown` is how much of its squared distance from the centre the two axes hold. The columns
    `to …` are the full distances: 0 for products that draw on the same people alike, and √2 for
    ones that draw on different people.

    Parameters
    ----------
    fit
        A fit of `Choice` whose part-worths vary.
    products
        The market, as for `shares`, whose other options apply too.
    attribute
        Without products, map this attribute's levels on products that are otherwise alike. By
        default, the one with the most named levels.
    prob
        The probability of the intervals.
    extrapolate
        As in `shares`.
    """
    found = map_of(fit, products, attribute, prob, who, extrapolate=extrapolate)
    return pd.concat([found.table, found.distances.rename(columns="to {}".format)], axis=1)


def map_of(
    fit: FormulaFit,
    products: pd.DataFrame | None,
    attribute: str | None,
    prob: float,
    who: Who,
    *,
    extrapolate: bool,
) -> Map:
    """Do what `positioning` describes."""
    audience = Audience.of(fit, "positioning", who)
    if products is not None and attribute is not None:
        raise InputError("Give products or attribute=, not both.")
    if not fit.design.factors:
        raise InputError(
            "When everyone has the same part-worths, all products substitute in proportion to "
            "share, so there is no map. Fit without Pooled()."
        )
    table = _levels(fit, attribute) if products is None else products
    market = Products.of(fit, "positioning", table, extrapolate=extrapolate)
    priced, labels = market.priced, table.index[market.priced]
    if not _FEWEST <= len(labels) <= _MOST:
        raise InputError(f"A map takes {_FEWEST} to {_MOST} products, not {len(labels):,}.")
    shares, cosines = [], []
    for worths in audience.worths(fit.posterior.thinned(_DRAWS)):
        chances = audience.chances(utilities(market.x, worths))[priced]
        shares.append(audience.average(chances)[0].T)
        by_draw = chances.swapaxes(0, 1)
        together = (by_draw * np.asarray(audience.weights)) @ by_draw.mT
        lengths = np.sqrt(np.einsum("dii->di", together).clip(1e-300))
        cosines.append(together / lengths[:, None] / lengths[..., None])
    squares = (2 - 2 * np.concatenate(cosines)).clip(0) * (1 - np.eye(len(labels)))
    typical = squares.mean(axis=0)
    if typical.max() < 1e-9:
        raise InputError("These products differ in nothing that people value differently.")
    (whole, explained), places = _scaled(typical), _scaled(squares)[0]
    whole *= np.sign(whole[abs(whole).argmax(axis=0), np.arange(len(whole))])
    left, _, right = np.linalg.svd(places.mT @ whole)
    centre, (x, y) = whole[:, :2], (places @ left @ right)[..., :2].T
    nearest = labels[(typical + np.diag(np.full(len(labels), np.inf))).argmin(axis=1)]
    found = pd.concat([labelled("x", x, labels, prob), labelled("y", y, labels, prob)], axis=1)
    found.insert(0, "share", np.concatenate(shares).mean(axis=0))
    distances = pd.DataFrame(np.sqrt(typical), labels, labels)
    reach = typical.mean(axis=0) - typical.mean() / 2
    found = found.assign(x=centre[:, 0], y=centre[:, 1], nearest=list(nearest))
    found = found.assign(shown=(centre**2).sum(axis=1) / reach.clip(1e-300))
    return Map(mark_extrapolated(found, market.has_extrapolation()), distances, explained[:2])


def _scaled(squares: Floats) -> tuple[Floats, Floats]:
    """Turn squared distances into places on every axis, main one first, and the axes' shares."""
    centring = np.eye(squares.shape[-1]) - 1 / squares.shape[-1]
    values, vectors = np.linalg.eigh(-centring @ squares @ centring / 2)
    main = values[..., ::-1].clip(0)
    shares = main / values.sum(axis=-1, keepdims=True).clip(1e-300)
    return vectors[..., ::-1] * np.sqrt(main)[..., None, :], shares


def _levels(fit: FormulaFit, name: object) -> pd.DataFrame:
    """Return a product for each level of an attribute, with the commonest value of the others."""
    names, products = attributes(fit), shown(fit)
    if name is None:
        levels = fit.record.coding.levels
        counts = {c: len(levels.get(p.label, ())) for p in fit.spec.parsed.parts for c in p.columns}
        if counts[name := max(names, key=counts.__getitem__)] < _FEWEST:
            raise InputError(f"No attribute has {_FEWEST} named levels. Give the products to map.")
    if not isinstance(name, str) or name not in names:
        raise InputError(f"attribute= cannot be {name!r}. {suggestion(name, names)}")
    own = shown_levels(fit, name, _MOST)
    usual = {c: products.loc[~columns.is_missing(products, c), c].mode()[0] for c in names}
    return pd.DataFrame(usual | {name: own}, pd.Index(own, name=name))
