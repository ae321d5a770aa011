"""What a product is worth in money: to a respondent, and against competitors."""

import math
from typing import Unpack

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.decisions.attribute_ranges import Interval, mark_extrapolated
from pricezoo.decisions.audience import Audience, Who, utilities
from pricezoo.decisions.prices import STEP, Bounds, price_column, read_bounds, require_smooth
from pricezoo.decisions.products import Products
from pricezoo.decisions.rivals import TIE
from pricezoo.decisions.searching import highest_reaching
from pricezoo.errors import InputError, suggestion
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.tables import columns

_SEARCH_DRAWS = 1000


@mark_unconverged
def willingness_to_pay(
    fit: FormulaFit,
    products: pd.DataFrame,
    base: object,
    *,
    by: str | None = None,
    weights: str | None = None,
    prob: float = PROB,
    extrapolate: bool = False,
) -> pd.DataFrame:
    """Return what each product is worth over `base`, in the price column's units.

    `base` is one product: its attributes, or the label of a row of `products`.

    For one respondent this is a ratio: the gain in utility, at the base's price, over the utility
    of one unit of money there. Ratios have no useful mean when a price coefficient may be near
    zero. So `median` is the posterior median of the median respondent's ratio, `lower` and `upper`
    bound that, and `wrong_sign` is the chance that a respondent prefers a higher price; it is NaN
    if a constraint fixes the sign.

    The study measures no value larger than the difference between its highest and lowest price.
    `beyond_range` is the share of respondents for whom that difference does not offset the product,
    and `at_bound` the probability that the median respondent's ratio exceeds it. A median beyond
    it is reported as that limit, with "at least" or "at most" in the column `bound`, and an
    interval that passes it is open on that side. `extrapolate=True` returns the ratios unlimited.
    `by`, `weights` and `extrapolate` are otherwise as in `shares`.
    """
    name = "willingness_to_pay"
    audience = Audience.of(fit, name, {"weights": weights}, by)
    price = require_smooth(fit, price_column(fit, name))
    base_table = columns.require_table(_base(fit, products, base), [price])
    reference = Products.of(fit, name, base_table, extrapolate=extrapolate)
    if (own := reference.numbers(price)[0]) == 0:
        raise InputError(f"The base product needs a {price!r} other than 0.")
    facts = reference.facts.names  # The same person judges the base and each product.
    offered = columns.require_table(products).drop(columns=facts, errors="ignore")
    offered = offered.assign(**{price: own}, **reference.stated(facts))
    offers = Products.of(fit, name, offered, extrapolate=extrapolate)
    nudged = own * np.array([math.exp(-STEP), math.exp(STEP)])
    cheaper, dearer = reference.varied(0, price, nudged)
    x = np.r_[(cheaper - dearer) / (nudged[1] - nudged[0]), offers.x - reference.x]
    max_difference = reference.ranges.shown[price].width
    medians, wrong, beyond_range = [], [], []
    for worths in audience.worths(fit.posterior):
        utility = utilities(x, worths)
        medians.append(audience.median(utility[1:] / utility[0]))
        wrong.append(audience.average(1.0 * (utility[0] <= 0)))
        is_beyond_range = abs(utility[1:]) > max_difference * utility[0].clip(0) + TIE
        beyond_range.append(audience.average(1.0 * is_beyond_range))
    draws, index = np.concatenate(medians, axis=2), audience.index(products.index)
    draws, supported = draws.reshape(len(index), -1), Interval(-max_difference, max_difference)
    table = _medians(draws, index, prob)
    table = table if extrapolate else _censor_estimates(table, supported)
    wrong_sign = np.concatenate(wrong, axis=1).mean(1).repeat(len(products))
    table = table.assign(
        wrong_sign=np.nan if price in audience.spec.table.constraints else wrong_sign,
        beyond_range=np.concatenate(beyond_range, axis=2).mean(axis=2).ravel(),
        at_bound=supported.is_outside(draws).mean(axis=1),
    )
    is_extrapolated = np.resize(offers.is_extrapolated, len(index)) | reference.has_extrapolation()
    is_extrapolated |= supported.is_outside(_get_finite_estimates(table)).any(axis=1)
    return mark_extrapolated(table, is_extrapolated)


@mark_unconverged
def price_premium(
    fit: FormulaFit,
    products: pd.DataFrame,
    product: object,
    changes: dict[str, object],
    bounds: Bounds | None = None,
    *,
    prob: float = PROB,
    extrapolate: bool = False,
    **who: Unpack[Who],
) -> pd.DataFrame:
    """Return the price rise at which a changed product has the share that it had before.

    `median`, `lower` and `upper` are of that rise. `at_bound` is the probability that it lies
    beyond the prices searched. A median beyond them is reported as that limit, with "at least" or
    "at most" in the column `bound`, and an interval that passes them is open on that side. `share`
    is the share that is held, and `share_changed` is what the change wins at the old price.

    Parameters
    ----------
    fit, products, prob, extrapolate
        As in `shares`, whose other options apply too.
    product
        The label of the product that changes.
    changes
        Its new attributes, such as `{"organic": 1}`.
    bounds
        The lowest and highest price to search. By default, those that were shown for the changed
        product's levels, and its own.
    """
    name = "price_premium"
    audience = Audience.of(fit, name, who)
    market = Products.of(fit, name, products, extrapolate=extrapolate)
    price, place = require_smooth(fit, price_column(fit, name)), market.place(product)
    attributes = [own for own in fit.spec.parsed.predictors if own != price and own in products]
    if not isinstance(changes, dict) or not changes or len(products) < 2:
        raise InputError("This needs a competitor, and changes= such as {'organic': 1}.")
    for key in changes.keys() - attributes:
        raise InputError(f"changes= cannot name {key!r}. {suggestion(key, attributes)}")
    table = products.astype(dict.fromkeys(changes, object))
    for key, value in changes.items():
        table.iloc[place, table.columns.get_loc(key)] = value
    changed = Products.of(fit, name, table, extrapolate=extrapolate)
    own = market.numbers(price)[place]
    if not changed.priced[place]:
        raise InputError("changes= turns the product into the none option, which has no price.")
    seen = np.append(changed.compute_price_bounds(place), own)
    low, high = (seen.min(), seen.max()) if bounds is None else read_bounds(bounds)
    market.ranges.validate_values(price, np.array([low, high]), "bounds")
    posterior = fit.posterior.thinned(_SEARCH_DRAWS)
    before, after = audience.shares(posterior, np.stack([market.x, changed.x]))[:, 0, place]

    def chances(prices: Floats) -> Floats:
        rivals, offers = np.delete(market.x, place, 0), changed.varied(place, price, prices[0])
        share, _ = audience.contest(posterior, rivals, np.zeros(len(rivals)), offers[:, place])
        return share[:, None]

    prices = highest_reaching(chances, before, np.array([low]), np.array([high]), rounds=0).by_draw
    premiums = _medians(prices - own, products.index[[place]], prob)
    premiums = _censor_estimates(premiums, Interval(low - own, high - own)).assign(
        at_bound=np.isin(prices, [low, high]).mean(),
        share=before.mean(),
        share_changed=after.mean(),
    )
    has_outside_price = changed.is_price_extrapolated(
        place, own + _get_finite_estimates(premiums)
    ).any()
    return mark_extrapolated(
        premiums,
        bool(has_outside_price) or market.has_extrapolation() or changed.has_extrapolation(),
    )


def _base(fit: FormulaFit, products: pd.DataFrame, base: object) -> pd.DataFrame:
    if isinstance(base, pd.Series | dict):
        return pd.DataFrame([base])
    if isinstance(base, pd.DataFrame):
        table = base
    else:
        table = products.iloc[Products.of(fit, "", products, extrapolate=True).places(base, "base")]
    if len(table) != 1:
        raise InputError("base must be one product, such as products.iloc[0].")
    return table


def _censor_estimates(table: pd.DataFrame, limits: Interval) -> pd.DataFrame:
    """Replace each of `median`, `lower` and `upper` that reaches a limit by a one-sided bound."""
    median, lower, upper = table[["median", "lower", "upper"]].to_numpy().T
    censored = table.assign(
        median=median.clip(limits.low, limits.high),
        lower=np.where(lower <= limits.low, -np.inf, np.minimum(lower, limits.high)),
        upper=np.where(upper >= limits.high, np.inf, np.maximum(upper, limits.low)),
    )
    bound = np.select([median >= limits.high, median <= limits.low], ["at least", "at most"], "")
    if (bound != "").any():
        censored.insert(0, "bound", bound)
    return censored


def _get_finite_estimates(table: pd.DataFrame) -> Floats:
    """Return `median`, `lower` and `upper`, with NaN for the open end of an interval."""
    values = table[["median", "lower", "upper"]].to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def _medians(draws: Floats, index: pd.Index, prob: float) -> pd.DataFrame:
    table = estimates(draws, index, prob).rename(columns={"mean": "median"})
    return table.assign(median=np.median(draws, axis=1))
