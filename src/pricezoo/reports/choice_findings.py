"""What a report says about a choice model."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from pricezoo.decisions.assigning import CLASS
from pricezoo.decisions.elasticities import elasticity
from pricezoo.decisions.market import shares
from pricezoo.decisions.products import Products, shown
from pricezoo.decisions.unit_costs import ProductCost, read_unit_costs
from pricezoo.errors import InputError, counted, listing
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.reports import choice_exhibits as show
from pricezoo.reports import study_exhibits
from pricezoo.reports.exhibits import Exhibit, Findings, elasticity_sentence, estimate
from pricezoo.reports.group_exhibits import elasticities
from pricezoo.reports.positioning_exhibit import positioning
from pricezoo.reports.recommendations import recommend_product
from pricezoo.reports.segment_findings import add_segments

_MOST_NAMED = 12


def choice_findings(
    fit: FormulaFit, cost: ProductCost | None = None, products: pd.DataFrame | None = None
) -> Findings:
    """Work out everything that the report shows of the posterior."""
    found = Findings("Choice model", fit.spec.formula)
    if products is not None:
        market = Products.of(fit, "shares", products)
        if cost is not None:
            recommend_product(fit, _get_first_cost(market, cost), products, found)
        if market.has_extrapolation():
            found.sentences.append(
                "The results for this market extrapolate beyond the study: "
                f"{market.describe_extrapolation()}."
            )
    weight, levels = show.importance(fit), show.part_worths(fit)
    leading = weight.table["mean"].head(3)
    named = ", then ".join(f"{name} ({share:.0%})" for name, share in leading.items())
    best = (_favourite(name, levels.table.loc[name, "mean"]) for name in leading.index)
    found.sentences.append(
        f"Over the levels shown, choice is driven most by {named}. The average respondent "
        f"prefers products {'; '.join(best)}."
    )
    found.sentences += _cautions(fit)
    found.exhibits += [weight, levels]
    add_segments(fit, found)
    if fit.design.classes:
        found.show(show.class_importance, fit)
    elif fit.design.factors and not fit.design.mixture:
        found.show(show.heterogeneity, fit)
    if fit.design.covariates:
        found.show(show.covariate_effects, fit)
    if fit.spec.price:
        _price_response(fit, found)
    if fit.spec.price or products is not None:
        _market(fit, cost, products, found)
    if products is None or not found.show(positioning, fit, products):
        found.show(positioning, fit)
    _add_study(fit, found)
    found.sentences.append(
        "Shares are of preference among the products on offer. Where prices were observed, and not "
        "set by an experiment, the response to price is an association."
    )
    return found


def maxdiff_findings(fit: FormulaFit) -> Findings:
    """Work out everything that the report of a `MaxDiff` shows of the posterior."""
    found, scores = Findings("MaxDiff", fit.spec.formula), study_exhibits.item_scores(fit)
    table = scores.table
    found.sentences += [
        f"Of the {len(table):,} items, “{table.index[0]}” scores highest, at "
        f"{estimate(table.iloc[0], '.1f')}, and “{table.index[-1]}” lowest, at "
        f"{estimate(table.iloc[-1], '.1f')}. The scores sum to 100.",
        f"The chance that “{table.index[0]}” leads among these respondents is "
        f"{table['chance_first'].iloc[0]:.0%}. Scores are relative: they do not show whether any "
        "item matters at all.",
    ]
    found.exhibits.append(scores)
    add_segments(fit, found)
    if fit.design.covariates:
        found.show(show.covariate_effects, fit)
    _add_study(fit, found)
    return found


def _get_first_cost(market: Products, cost: ProductCost) -> float | str:
    """Reduce a mapping of costs to that of the first product, which the report prices."""
    if not isinstance(cost, Mapping):
        return cost
    return float(read_unit_costs(market, np.flatnonzero(market.priced)[:1], cost, "cost").sum())


def _favourite(name: str, worths: pd.Series) -> str:
    best = worths.idxmax()
    if set(worths.index) == {0, 1}:
        return f"{'with' if best else 'without'} {name}"
    return f"whose {name} is " + (f"“{best}”" if isinstance(best, str) else f"{best:,.10g}")


def _cautions(fit: FormulaFit) -> Iterator[str]:
    """Point out codings that fit well, but distort the attributes' importance."""
    products, price = shown(fit), fit.spec.price
    flags = products.loc[:, products.isin([0, 1]).all()].astype(float)
    apart = (flags.T @ flags == 0).any()
    if apart.any():
        yield (
            f"Some of {listing(apart.index[apart], _MOST_NAMED)} never appear together, but each "
            "is weighed as an attribute of its own. If they are levels of one attribute, put them "
            "in one column to see its importance."
        )
    free = (products[price] == 0).sum() if price and price in products else 0
    if free:
        yield (
            f"A price of 0, in {counted(free, 'row')}, counts as a free product, which adds to "
            "the importance of price. If it means buying nothing, say so with none= in the spec."
        )


def _price_response(fit: FormulaFit, found: Findings) -> None:
    try:
        overall = elasticity(fit).iloc[0]
    except InputError as reason:
        found.sentences.append(f"There is no elasticity to report. {reason}")
        return
    response = "share for that product, while its rivals' prices stay"
    found.sentences.append(elasticity_sentence(overall, response, "in the tasks shown, "))
    if fit.design.classes:
        found.show(elasticities, fit, CLASS)


def _market(
    fit: FormulaFit, cost: ProductCost | None, products: pd.DataFrame | None, found: Findings
) -> None:
    market = show.first_task(fit) if products is None else products
    caption = "The study's first task stands in for a market; give the report products for yours."
    share_names = {name: f"share_{name}" for name in ("mean", "lower", "upper")}
    table = pd.concat([market, shares(fit, market).rename(columns=share_names)], axis=1)
    if fit.design.classes and CLASS not in fit.data:
        each = shares(fit, market, by=CLASS)["mean"].to_numpy().reshape(-1, len(market))
        table = table.assign(**{f"in class {k}": own for k, own in enumerate(each, 1)})
    found.exhibits.append(Exhibit("The market", caption * (products is None), None, table))
    if fit.spec.price:
        found.exhibits.append(curves := show.share_curves(fit, market, cost))
        found.slider = show.share_slider(curves.table, market[fit.spec.price])


def _add_study(fit: FormulaFit, found: Findings) -> None:
    """Say how well the fit predicts, and who may have answered at random."""
    if len(fit.held_out):
        _add_held_out(fit, found)
    if fit.design.factors:
        found.exhibits.append(study_exhibits.root_likelihood(fit))
    found.exhibits.append(study_exhibits.counts(fit))


def _add_held_out(fit: FormulaFit, found: Findings) -> None:
    try:
        found.exhibits.append(held := study_exhibits.held_out(fit))
    except InputError as error:
        found.sentences.append(f"The held-out tasks cannot be scored. {error}")
        return
    hits = held.table.loc["hit_rate"]
    pooled = f" and {hits['pooled']:.0%} if all had the same tastes" if "pooled" in hits else ""
    found.sentences.append(
        f"In the {hits['count']:,.0f} held-out tasks, the fit picks the respondent's choice "
        f"{hits['mean']:.0%} of the time, against {hits['chance']:.0%} by guessing{pooled}."
    )
