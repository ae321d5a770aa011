"""What a report says about demand, orders and bids."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricezoo.decisions.assigning import CLASS
from pricezoo.decisions.elasticities import elasticity
from pricezoo.decisions.sales import Cost, read_quantities
from pricezoo.errors import InputError, listing
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.reports import group_exhibits, price_exhibits
from pricezoo.reports.exhibits import Findings, elasticity_sentence, estimate, number
from pricezoo.reports.regression_recommendations import recommend_bids, recommend_prices
from pricezoo.reports.segment_findings import add_segments
from pricezoo.reports.trellis import trellis

_MOST_SLOPES, _MOST_TERMS = 5, 3


@dataclass(frozen=True)
class _Words:
    """A family's vocabulary. In `scale`, `{}` stands for the formula's left-hand side."""

    title: str
    response: str
    outcome: str
    scale: str


_WORDS = {
    "normal": _Words("Demand model", "quantity sold", "sales", "{}"),
    "binary": _Words(
        "Win-loss model",
        "chance of winning (relative to that chance, not in percentage points)",
        "wins",
        "the log odds of winning",
    ),
    "count": _Words("Orders model", "number of orders", "orders", "the log of expected {}"),
}


def regression_findings(
    fit: FormulaFit, cost: Cost | None = None, quantity: str | None = None
) -> Findings:
    """Work out everything that the report shows of the posterior."""
    words = _WORDS[fit.design.family]
    found = Findings(words.title, fit.spec.formula)
    read_quantities(fit.spec, fit.data, quantity)  # An invalid column raises, and omits no section.
    if cost is not None:
        recommend = recommend_bids if fit.design.family == "binary" else recommend_prices
        recommend(fit, cost, found, quantity)
    priced = fit.spec.price is not None and _price_response(fit, found, words)
    if not priced:
        _slopes(fit, found, words)
    add_segments(fit, found)
    moved = "price" if priced else "the predictors"
    found.sentences.append(
        "These are associations in the table. They are effects only if nothing left out of the "
        f"model moved both {moved} and {words.outcome}."
    )
    if fit.spec.price is None:
        found.omissions["Price response"] = "The spec names no price column with price=."
    elif curves := found.show(price_exhibits.price_curves, fit, cost, quantity):
        found.slider = price_exhibits.price_slider(fit, cost, curves.table, quantity)
    if fit.design.classes:
        found.show(trellis, fit)
        return found
    for factor in [] if priced and group_exhibits.sloped(fit) else fit.design.factors:
        if len(factor.terms) > _MOST_TERMS:
            found.omissions[f"Coefficients ({factor.name})"] = (
                f"Only the first {_MOST_TERMS} terms are plotted. For "
                f"{listing(factor.terms[_MOST_TERMS:])}, call plots.coefficients()."
            )
        for term in factor.terms[:_MOST_TERMS]:
            found.show(group_exhibits.coefficients, fit, factor.name, term)
    group_sections = (group_exhibits.shrinkage, group_exhibits.group_effects)
    for make in (trellis, *(group_sections if fit.design.factors else ())):
        found.show(make, fit)
    return found


def _price_response(fit: FormulaFit, found: Findings, words: _Words) -> bool:
    """Report the elasticity, and say whether there is one."""
    try:
        overall = elasticity(fit).iloc[0]
        names = group_exhibits.sloped(fit) or [factor.name for factor in fit.design.factors]
        names = [CLASS] * (CLASS not in fit.data) if fit.design.classes else names
        by_group = [group_exhibits.elasticities(fit, name) for name in names]
    except InputError as reason:
        found.sentences.append(f"There is no elasticity to report. {reason}")
        return False
    found.sentences.append(elasticity_sentence(overall, words.response))
    if overall["lower"] < 0 < overall["upper"]:
        found.sentences.append("The interval includes 0, so even the direction is uncertain.")
    elif overall["probably_positive"]:
        found.sentences.append("That is the wrong way round: price probably follows demand here.")
    for exhibit in by_group:
        table = exhibit.table
        if np.ptp(ends := table["mean"].iloc[[0, -1]]) >= 0.005:
            found.exhibits.append(exhibit)
            found.sentences.append(
                f"By {table.index.name}, it runs from {number(ends.iloc[0])} for “{ends.index[0]}” "
                f"to {number(ends.iloc[1])} for “{ends.index[1]}”. {_revenue(table)}"
            )
    return True


def _revenue(table: pd.DataFrame) -> str:
    """Count the groups by the side of −1 on which their whole interval lies."""
    below, above = (table["upper"] < -1).sum(), (table["lower"] > -1).sum()
    counts = {
        "a small price cut goes with more expected revenue": below,
        "a small price rise goes with more expected revenue": above,
        "the data do not show which way revenue would move": len(table) - below - above,
    }
    if max(counts.values()) == len(table):
        return f"In all {len(table):,}, {max(counts, key=counts.__getitem__)}."
    cases = [f"in {count:,} of them, {case}" for case, count in counts.items() if count]
    return f"Of the {len(table):,}: {'; '.join(cases)}."


def _slopes(fit: FormulaFit, found: Findings, words: _Words) -> None:
    terms = pd.Index(fit.design.formula_terms, name="term")
    table = estimates(fit.posterior["coef"].T[: len(terms)], terms, PROB)
    slopes = table.drop(index="Intercept", errors="ignore")
    scale = words.scale.format(fit.spec.response.label)
    if slopes.empty:
        found.sentences.append(f"The average of {scale} is {estimate(table.iloc[0], '#.3g')}.")
        return
    found.sentences.append(
        f"The coefficients are changes in {scale}, per unit of each term.{_baselines(fit)}"
    )
    found.sentences += [
        f"{term}: {estimate(row, '#.3g')}." for term, row in slopes.head(_MOST_SLOPES).iterrows()
    ]
    if len(slopes) > _MOST_SLOPES:
        found.sentences.append("The rest are under Parameters.")


def _baselines(fit: FormulaFit) -> str:
    """Say what each factor's levels are compared with."""
    against = [
        f"the average level of {part.label}"
        if part.contrast == "sum"
        else f"{part.label} = {level}"
        for part in fit.spec.parsed.parts
        if part.label in fit.design.parents
        for level in fit.record.coding.levels.get(part.label, ())
        if f"{part.label}[{level}]" not in fit.design.terms
    ]
    return f" Levels are compared with {listing(dict.fromkeys(against))}." if against else ""
