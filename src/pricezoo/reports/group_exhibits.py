"""The pictures of a regression's groups."""

import numpy as np
import pandas as pd

from pricezoo.arrays import spaced
from pricezoo.checks.shrinkage import pooling
from pricezoo.decisions.assigning import ASSIGNED
from pricezoo.decisions.elasticities import elasticity
from pricezoo.errors import InputError
from pricezoo.inference.formula_fit import FormulaFit, require_fit
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.options import one_of
from pricezoo.reports import charts, panel_charts
from pricezoo.reports.exhibits import MEANS, Exhibit
from pricezoo.tables.design import Factor
from pricezoo.tables.indexes import first_rows

_MOST_MARKS, _MOST_PAIRS, _MOST_LEVELS = 300, 6, 8


def sloped(fit: FormulaFit) -> list[str]:
    """Name the factors whose groups have their own price slope."""
    return [
        bracket.name
        for bracket in fit.spec.parsed.varying
        if any(fit.spec.price in part.columns for part in bracket.terms.parts)
    ]


def leading_factor(fit: FormulaFit) -> str | None:
    """Name what can be priced apart: assigned classes, or the first factor with price slopes."""
    if fit.design.classes:
        return None if ASSIGNED in fit.data else ASSIGNED
    return next(iter([*sloped(fit), *(factor.name for factor in fit.design.factors)]), None)


def elasticities(fit: FormulaFit, by: str) -> Exhibit:
    """Plot the price elasticity for each level of a column or a factor, sorted."""
    table = elasticity(fit, by).sort_values("mean")
    caption = (
        f"{MEANS} Each averages over its rows, weighted by their expected outcome. Left of the "
        "dashed line at −1, a price cut goes with more revenue; right of it, a rise does. Revenue "
        "is not profit: costs are left out."
    )
    if by not in sloped(fit) and not (fit.design.classes and sloped(fit)):
        caption += f" The formula gives no {by} a price slope of its own."
    figure = charts.intervals(table, "price elasticity", reference=-1)
    return Exhibit(f"Elasticity by {by}", caption, figure, table)


def coefficients(fit: FormulaFit, by: str | None = None, term: str | None = None) -> Exhibit:
    """Plot one term's coefficient for each group, sorted. By default, the term with the price."""
    factor = _factor(fit, by)
    term = _term(fit, factor, term)
    table = _own(fit, factor, term).sort_values("mean")
    return Exhibit(f"{term} by {factor.name}", MEANS, charts.intervals(table, term), table)


def shrinkage(fit: FormulaFit, by: str | None = None, term: str | None = None) -> Exhibit:
    """Plot each group's coefficient against what its own rows alone would give."""
    factor = _factor(fit, by)
    term = _term(fit, factor, term)
    table = pooling(fit, factor.name).xs(term, level=1)
    known = table.dropna(subset="unpooled")
    if known.empty:
        raise InputError(f"No {factor.name} has rows enough for an estimate of its own.")
    # A few groups with little data would squeeze the rest into a line.
    low, high = np.quantile(known["unpooled"], [0.25, 0.75])
    near = known[known["unpooled"].between(low - 4 * (high - low), high + 4 * (high - low))]
    shown = near.iloc[spaced(len(near), _MOST_MARKS)]
    caption = (
        f"Each point is one {factor.name}; {len(shown):,} of {len(table):,} are drawn. On the "
        "dashed line, its own rows decide. The less they say, the more the others count."
    )
    figure = charts.against(
        shown["unpooled"], shown, "from its own rows alone", f"{term}, in this fit"
    )
    return Exhibit(f"How much each {factor.name} borrows from the others", caption, figure, table)


def group_effects(fit: FormulaFit, by: str | None = None) -> Exhibit:
    """Plot the groups' coefficients against the predictors that describe whole groups."""
    factor = _factor(fit, by)
    index = fit.design.rows.members[
        [own.name for own in fit.design.factors].index(factor.name)
    ].index
    first, facts = first_rows(index), {}
    for name in fit.spec.parsed.predictors:
        codes, levels = fit.data[name].factorize()
        numeric = fit.data[name].dtype.kind in "iuf"
        if (codes == codes[first][index]).all() and (numeric or len(levels) <= _MOST_LEVELS):
            facts[name] = (
                fit.data[name].iloc[first].set_axis(pd.Index(factor.levels, name=factor.name))
            )
    if not facts:
        raise InputError(f"No predictor in the formula describes a whole {factor.name}.")
    some, own = (
        spaced(len(first), _MOST_MARKS),
        {term: _own(fit, factor, term) for term in factor.terms},
    )
    pairs = [
        (x.iloc[some], table.iloc[some], term)
        for x in facts.values()
        for term, table in own.items()
    ]
    table = pd.concat(
        [*facts.values(), *(t["mean"].rename(term) for term, t in own.items())], axis=1
    )
    caption = f"Each point is the coefficient of one {factor.name}. {MEANS}"
    title = f"What explains differences by {factor.name}"
    return Exhibit(title, caption, panel_charts.scatters(pairs[:_MOST_PAIRS]), table)


def _factor(fit: FormulaFit, by: str | None) -> Factor:
    factors = {own.name: own for own in require_fit(fit, "plots").design.factors}
    if not factors:
        raise InputError("This plot needs groups, and the fit has none.")
    return factors[one_of("by", by or [*sloped(fit), *factors][0], *factors)]


def usual_term(fit: FormulaFit, factor: Factor) -> str:
    """Name a factor's term with the price, or else its last."""
    priced = [part.label for part in fit.spec.parsed.parts if fit.spec.price in part.columns]
    return next((own for own in factor.terms if own in priced), factor.terms[-1])


def _term(fit: FormulaFit, factor: Factor, term: str | None) -> str:
    return one_of("term", term or usual_term(fit, factor), *factor.terms)


def _own(fit: FormulaFit, factor: Factor, term: str) -> pd.DataFrame:
    draws = fit.posterior[factor.variable("coef")][..., factor.terms.index(term)]
    return estimates(np.ascontiguousarray(draws.T), pd.Index(factor.levels, name=factor.name), PROB)
