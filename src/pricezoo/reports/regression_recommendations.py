"""The sentences and tables that recommend prices or bids in a regression's report."""

import pandas as pd

from pricezoo.decisions.bids import optimal_bid, pipeline
from pricezoo.decisions.grouping import grouping_columns
from pricezoo.decisions.optimal_prices import PricingProblem, compare_recommendations
from pricezoo.decisions.price_search import Recommendation
from pricezoo.decisions.price_support import find_separating_factor
from pricezoo.decisions.sales import Cost, Sales
from pricezoo.errors import counted
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB
from pricezoo.inference.saved_table import drop_unrelated_index
from pricezoo.reports.exhibits import Exhibit, Findings, amount, estimate, number, spoken
from pricezoo.reports.group_exhibits import leading_factor, sloped
from pricezoo.reports.price_exhibits import describe_quantity
from pricezoo.reports.recommendations import COLUMN_CAPTION, describe_cost, describe_price
from pricezoo.tables import columns

_MAX_QUOTE_COUNT = 500
_CAPTION = (
    f"{COLUMN_CAPTION} “current_price” is the mean current price, weighted by expected units. "
    "“gain” is the expected added profit over the fitted rows. Exports have more columns."
)
_COMPARISON_COLUMNS = ("mean", "lower", "upper", "gain_over_today", "gain", "keep_current")
_COMPARISON_CAPTION = (
    "Expected total profit over the fitted rows. The one price is searched in the range that all "
    "groups have in common. “gain” is over that price, and “keep_current” counts the prices that "
    "stay as they are."
)


def recommend_prices(fit: FormulaFit, cost: Cost, findings: Findings, quantity: str | None) -> None:
    """Add each group's recommended price, and a comparison with one price for all rows."""
    sales = _select_pricing_groups(fit, quantity)
    problem = PricingProblem(fit, sales, cost)
    grouped = problem.recommend_group_prices(PROB)
    page_columns = ("current_price", "price", "lower", "upper", "gain", "chance_better", "note")
    findings.exhibits.append(
        Exhibit("Recommended prices", _CAPTION, None, grouped.table, page_columns)
    )
    if sales.labels.names == [None]:
        findings.sentences.append(f"{describe_cost(cost)}, {_describe_single_price(grouped)}")
        return
    single = problem.recommend_single_price(PROB)
    comparison = compare_recommendations(single, grouped, PROB)
    group_name = " and ".join(spoken(str(name)) for name in sales.labels.names)
    grouped_row = comparison.iloc[-1]
    comparison_text = f"By comparison, {_describe_single_price(single)}"
    if not single.table["keep_current"].item():
        has_gain = grouped_row["gain_upper"] > 0
        gain = f"{estimate(grouped_row, '.2f', 'gain')} more" if has_gain else "no more"
        comparison_text += f" A price for each {group_name} would earn {gain} than that one price."
    findings.sentences += [
        f"{describe_cost(cost)}, {_describe_group_prices(grouped, grouped_row, group_name)}",
        comparison_text,
        f"Each {group_name} is priced alone. If customers switch from one to another, changing "
        "several prices together will not earn the sum of their gains.",
    ]
    title = "One price against group prices"
    findings.exhibits.append(
        Exhibit(title, _COMPARISON_CAPTION, None, comparison, _COMPARISON_COLUMNS)
    )


def _select_pricing_groups(fit: FormulaFit, quantity: str | None) -> Sales:
    """Group the fitted rows by the leading factor, and any factor that separates price levels."""
    leading = leading_factor(fit)
    by = [leading] if leading else []
    # A factor without price slopes gives way to the products, if those differ in price level.
    is_replaceable = leading not in sloped(fit) and not fit.design.classes
    while True:
        sales = Sales.of(fit, by or None, None, quantity)
        if (name := find_separating_factor(fit, sales)) is None:
            return sales
        names = [*([] if is_replaceable else by), name]
        by = list(dict.fromkeys(grouping_columns(fit.spec, names, fit.data)))
        is_replaceable = False


def _describe_single_price(recommendation: Recommendation) -> str:
    row = recommendation.table.iloc[0]
    if pd.isna(row["candidate_price"]):
        return (
            "one price for all rows cannot be recommended: their observed price ranges do not "
            "overlap, so any one price would extrapolate."
        )
    if row["keep_current"]:
        return (
            "no one price for all rows beats the current prices. The best, "
            f"{amount(row['candidate_price'])}, would change expected profit by "
            f"{number(row['candidate_gain'])}."
        )
    return (
        f"{describe_price(row, 'one price for all rows', 'observed')} Over the fitted rows, it "
        f"would add {estimate(row, '.2f', 'gain')} to expected profit."
    )


def _describe_group_prices(grouped: Recommendation, totals: pd.Series, group_name: str) -> str:
    table = grouped.table
    changed = table[~table["keep_current"]]
    if changed.empty:
        return f"keep the current prices: no single price for a {group_name} beats them."
    low, high = amount(changed["price"].min()), amount(changed["price"].max())
    current_profit = grouped.current_total.mean()
    share = f", or {totals['gain_over_today'] / current_profit:.1%}" if current_profit > 0 else ""
    text = (
        f"{len(changed):,} of the {len(table):,} prices by {group_name} should change, "
        f"{f'to {low}' if low == high else f'to between {low} and {high}'}, within the "
        "prices observed for each. Over the fitted rows, that would add "
        f"{estimate(totals, '.2f', 'gain_over_today')} to expected profit{share}."
    )
    if keep_count := len(table) - len(changed):
        text += f" For the remaining {keep_count:,}, keep the current prices."
    if bound_count := changed["at_bound"].sum():
        text += (
            f" For {bound_count:,} of the {len(changed):,}, the recommended price is no peak, but "
            "the end of those observed."
        )
    if outside_count := (changed["outside"] > 0).sum():
        text += f" For {outside_count:,}, it extrapolates in some rows; see the table's notes."
    return text


def recommend_bids(fit: FormulaFit, cost: Cost, findings: Findings, quantity: str | None) -> None:
    """Add how the recommended bids differ from those that were made."""
    quotes = drop_unrelated_index(fit.spec, fit.data, fit.spec.columns)
    if len(quotes) > _MAX_QUOTE_COUNT:
        quotes = quotes.sample(_MAX_QUOTE_COUNT, random_state=fit.record.seed % 2**32).sort_index()
    table = optimal_bid(fit, quotes, cost, quantity=quantity).drop(columns="new_group")
    table.insert(0, "quoted", columns.numbers(quotes, str(fit.spec.price)))
    scope = f"{'a sample of ' * (len(quotes) < len(fit.data))}{counted(len(quotes), 'quote')}"
    if (bound_count := int(table["at_bound"].sum())) > len(quotes) / 2:
        text = (
            f"no bid can be recommended. For {bound_count:,} of {scope}, the expected margin has "
            "no peak, and is highest at the end of the prices observed. That can happen when "
            "sellers quoted more where they expected to win; a price test would settle it."
        )
    else:
        change = (table["price"] / table["quoted"]).median() - 1
        before, after = (
            pipeline(fit, quotes, cost, to=prices, quantity=quantity).loc["all", "margin"]
            for prices in (None, table["price"])
        )
        text = (
            f"the best bid is typically {abs(change):.0%} {'above' if change > 0 else 'below'} "
            f"what was quoted. Over {scope}, the expected margin would go from "
            f"{number(before['mean'])} to {estimate(after, '.2f')}."
        )
        if bound_count:
            text += (
                f" For {bound_count:,} of them it is no peak, but the end of the prices observed."
            )
        text += describe_quantity(fit, quantity)
    findings.sentences.append(f"{describe_cost(cost)}, {text}")
    page_columns = ("quoted", "price", "lower", "upper", "win_chance", "gain", "note")
    findings.exhibits.append(Exhibit("Recommended bids", COLUMN_CAPTION, None, table, page_columns))
