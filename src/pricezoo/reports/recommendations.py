"""The sentences and tables that recommend a price, once a report is given a cost."""

import pandas as pd

from pricezoo.decisions.product_search import best_price
from pricezoo.decisions.sales import Cost
from pricezoo.errors import InputError
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB
from pricezoo.reports.exhibits import Exhibit, Findings, amount, estimate
from pricezoo.tables import columns

COLUMN_CAPTION = (
    f"If the parameters were known, the best price would lie between “lower” and “upper” with "
    f"{PROB:.0%} probability. A price at a bound of the search is not a peak."
)


def recommend_product(fit: FormulaFit, cost: Cost, products: pd.DataFrame, found: Findings) -> None:
    """Add the best price for the first product."""
    on_sale = products.index[fit.spec.priced_rows(columns.require_table(products))]
    if on_sale.empty:
        raise InputError("The market holds only the none option. Add the product to price.")
    label = on_sale[0]
    table = best_price(fit, products, label, cost)
    best = table.iloc[0]
    advice = describe_price(best, f"the price of “{label}”", "shown")
    found.sentences.append(
        f"{describe_cost(cost)}, {advice} Its share would be "
        f"{estimate(best, '.1%', 'share')}, if the other products stay as they are."
    )
    found.exhibits.append(Exhibit("Recommended price", COLUMN_CAPTION, None, table))


def describe_cost(cost: Cost) -> str:
    """Return the phrase that opens a recommendation and names its cost."""
    return (
        f"At the costs in “{cost}”"
        if isinstance(cost, str)
        else f"At a unit cost of {amount(cost)}"
    )


def describe_price(best: pd.Series, subject: str, seen: str) -> str:
    """Return a sentence on one recommended price, followed by its note."""
    if best["at_bound"]:
        return (
            f"{subject} earns most at {amount(best['price'])}, which is the end of the prices "
            f"{seen}. {best['note']}"
        )
    return (
        f"{subject} earns most at {amount(best['price'])} ({PROB:.0%} interval "
        f"{amount(best['lower'])} to {amount(best['upper'])}). {best['note']}"
    ).strip()
