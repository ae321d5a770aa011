"""The market simulator: what a choice model says of products that were never shown together."""

import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from pricezoo.decisions.attribute_ranges import mark_extrapolated
from pricezoo.decisions.audience import Audience, Who, utilities
from pricezoo.decisions.prices import STEP, price_column, read_prices, require_smooth
from pricezoo.decisions.products import Products, list_shown_prices
from pricezoo.decisions.similarity import compute_coordinates, compute_odds_multipliers
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, crossed, estimates, labelled

_CURVE_POINTS = 13


@mark_unconverged
def shares(
    fit: FormulaFit,
    products: pd.DataFrame,
    *,
    line: Sequence[object] = (),
    by: str | None = None,
    prob: float = PROB,
    extrapolate: bool = False,
    **who: Unpack[Who],
) -> pd.DataFrame:
    """Return each product's share, on the index of `products`.

    In each draw, a share is the average over people of their own chances of choosing the product.

    Parameters
    ----------
    fit
        A fit of `Choice`.
    products
        One row per product on offer, with the attribute columns in their original units. To offer
        the none option, add a row that matches the spec's `none=`.
    line
        The labels of one seller's products. Their shares are corrected for similarity among them,
        so that a copy adds nothing to their total.
    by
        A column of the fitted table that sorts respondents into segments.
    prob
        The probability of the interval from `lower` to `upper`.
    extrapolate
        Whether to accept a numeric attribute far outside the range shown in the study: by over a
        third of its width, a price under half the lowest, or a 0/1 attribute outside 0 to 1.
        A result that depends on any value outside the range has the column `extrapolated`. For a
        price, that is the range shown for the product's own levels, if those differ in price.
    rule
        "preference", the default, takes the logit's own chances. Under "first_choice" each person
        takes their best product. "randomised_first_choice" first adds error to the part-worths, so
        that similar products compete mostly with each other.
    product_error
        For that last rule, the share of the error's variance that belongs to each product and not
        to its attributes. It is 0 by default, and 1 gives "preference".
    over
        "sample", the default, asks the fitted respondents. "population" asks new people with the
        same covariates, so the interval also allows for who happened to be sampled.
    weights
        A column of the fitted table that weights the respondents; by default, the spec's.
    """
    audience = Audience.of(fit, "shares", who, by)
    market = Products.of(fit, "shares", products, extrapolate=extrapolate)
    line_indices, pieces = market.owned(line, "line"), []
    is_corrected = len(line_indices) > 1 and audience.temperature > 0
    coordinates = compute_coordinates(fit, market)[line_indices] if is_corrected else None
    for worths in audience.worths(audience.affordable(fit.posterior)):
        utility = utilities(market.x, worths)
        probabilities = audience.chances(utility)
        if coordinates is not None:
            probabilities[line_indices] *= compute_odds_multipliers(
                utility[line_indices], coordinates
            )
            probabilities /= probabilities.sum(axis=0)
        pieces.append(audience.average(probabilities))
    draws = np.concatenate(pieces, axis=-1)
    table = estimates(draws.reshape(-1, draws.shape[-1]), audience.index(products.index), prob)
    return mark_extrapolated(table, market.has_extrapolation())


@mark_unconverged
def share_curve(
    fit: FormulaFit,
    products: pd.DataFrame,
    product: object,
    prices: object = None,
    *,
    by: str | None = None,
    prob: float = PROB,
    extrapolate: bool = False,
    **who: Unpack[Who],
) -> pd.DataFrame:
    """Return every product's share at each price of one `product`, named by its label.

    By default the `prices` span those that were shown for the product's own levels, such as its
    brand. The other options are those of `shares`.
    """
    audience = Audience.of(fit, "share_curve", who, by)
    market = Products.of(fit, "share_curve", products, extrapolate=extrapolate)
    price, product_index = price_column(fit, "share_curve"), market.place(product)
    if prices is None:
        prices = list_shown_prices(fit, market.compute_price_bounds(product_index), _CURVE_POINTS)
    values = read_prices(prices)
    market.ranges.validate_values(price, values, "prices")
    markets = market.varied(product_index, price, values)
    draws = audience.shares(audience.affordable(fit.posterior), markets).transpose(1, 2, 0, 3)
    index = audience.index(crossed(products.index, pd.Index(values, name="price")))
    is_extrapolated = market.is_price_extrapolated(product_index, np.resize(values, len(index)))
    table = estimates(draws.reshape(len(index), -1), index, prob)
    return mark_extrapolated(table, is_extrapolated | market.has_extrapolation(product_index))


@mark_unconverged
def share_elasticities(
    fit: FormulaFit,
    products: pd.DataFrame,
    *,
    by: str | None = None,
    prob: float = PROB,
    extrapolate: bool = False,
    **who: Unpack[Who],
) -> pd.DataFrame:
    """Return the percentage change in each `share_of` when each `price_of` rises by 1%.

    Own elasticities are the rows in which the two agree. The options are those of `shares`.
    """
    name = "share_elasticities"
    audience = Audience.of(fit, name, who, by)
    market = Products.of(fit, name, products, extrapolate=extrapolate)
    price = require_smooth(fit, price_column(fit, name))
    if not audience.temperature:
        raise InputError("First choices move in steps. Use rule='preference', or a product_error=.")
    priced, prices = np.flatnonzero(market.priced), market.numbers(price)
    if not len(priced):
        raise InputError("The none option has no price. Add a product to the market.")
    steps = np.array([math.exp(STEP), math.exp(-STEP)])
    ends = np.array([market.varied(k, price, prices[k] * steps)[:, k] for k in priced.tolist()])
    slopes, pieces = (ends[:, 0] - ends[:, 1]) / (2 * STEP * audience.temperature), []
    for worths in audience.worths(audience.affordable(fit.posterior)):
        chances, found = audience.chances(utilities(market.x, worths)), []
        # What a product gains from its own price, it takes from all in proportion to their chances.
        for place, gained in zip(priced, chances[priced] * utilities(slopes, worths), strict=True):
            found.append(-audience.average(chances * gained))
            found[-1][:, place] += audience.average(gained)
        pieces.append(np.stack(found, axis=2) / audience.average(chances)[:, :, None])
    draws = np.concatenate(pieces, axis=-1)
    labels = products.index.to_flat_index()
    index = audience.index(crossed(labels.rename("share_of"), labels[priced].rename("price_of")))
    table = estimates(draws.reshape(len(index), -1), index, prob)
    return mark_extrapolated(table, market.has_extrapolation())


@mark_unconverged
def source_of_share(
    fit: FormulaFit,
    products: pd.DataFrame,
    new: object,
    *,
    by: str | None = None,
    prob: float = PROB,
    extrapolate: bool = False,
    **who: Unpack[Who],
) -> pd.DataFrame:
    """Say where the share of the `new` product, or of a list of them, comes from.

    Each other product has its share `before` and `after`, and its `loss`. `mean` is the fraction of
    the new share that it supplies; if all lost in proportion, that would equal `before`. The other
    options are those of `shares`.
    """
    name = "source_of_share"
    audience = Audience.of(fit, name, who, by)
    market = Products.of(fit, name, products, extrapolate=extrapolate)
    old = np.setdiff1d(np.arange(len(products)), market.places(new, "new"))
    if not 0 < len(old) < len(products):
        raise InputError("new= must name some of the products, and not all.")
    posterior, index = audience.affordable(fit.posterior), audience.index(products.index[old])
    before = audience.shares(posterior, market.x[None, old])[0]
    after = audience.shares(posterior, market.x[None])[0][:, old]
    taken = (before - after).sum(axis=1, keepdims=True)
    # In a draw where nobody switches, the limit is taken to be proportional.
    fraction = np.divide(before - after, taken, out=before.copy(), where=taken > 1e-12)
    before, after, fraction = (own.reshape(len(index), -1) for own in (before, after, fraction))
    levels = pd.DataFrame({"before": before.mean(axis=1), "after": after.mean(axis=1)}, index)
    parts = labelled("loss", before - after, index, prob), estimates(fraction, index, prob)
    return mark_extrapolated(pd.concat([levels, *parts], axis=1), market.has_extrapolation())
