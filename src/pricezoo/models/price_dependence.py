"""Find what depends on the price in a way that decisions would miss.

A decision changes the price column and evaluates the formula again. Every other column keeps its
values, and the outcome is multiplied by the price to give revenue.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.tables import columns
from pricezoo.tables.expressions import evaluate
from pricezoo.tables.validation.accept import format_accept
from pricezoo.tables.validation.column_cache import ColumnCache
from pricezoo.tables.validation.column_names import is_revenue_name
from pricezoo.tables.validation.derived_columns import PriceTable
from pricezoo.tables.validation.price_relations import Derivation, NumericColumn

_FORMULA_TOKEN = re.compile(r"""(`[^`]*`|'[^']*'|"[^"]*"|[^\W\d][\w.]*)""")


def find_price_dependence(spec: FormulaSpec, table: pd.DataFrame) -> str | None:
    """Return why a fit of `spec` to `table` cannot support a price decision, or None."""
    if spec.price is None:
        return None
    table = table if (is_priced := spec.priced_rows(table)).all() else table[is_priced]
    if (values := columns.coerce_numbers(table, spec.price)) is None:
        return None
    price = NumericColumn(spec.price, values)
    prices = PriceTable(ColumnCache(table), price, spec.columns, spec.factor_columns)
    if "revenue_outcome" not in spec.accept and (cause := _describe_revenue(spec, prices)):
        option = format_accept("revenue_outcome", spec.accept)
        return f"{cause} If the outcome is a quantity, fit with {option}."
    if "derived_price_columns" not in spec.accept:
        for cause in _describe_derived_columns(spec, prices):
            option = format_accept("derived_price_columns", spec.accept)
            return f"{cause} If it should stay fixed when the price changes, fit with {option}."
    return None


def _describe_derived_columns(spec: FormulaSpec, prices: PriceTable) -> Iterator[str]:
    price = prices.price.name
    for role, name in spec.fixed_roles:
        is_copy = name != price and (prices.find_derivation(name) or prices.find_bands(name))
        if name == price or is_copy:
            source = f"was computed from {price!r}" if is_copy else "is the price"
            yield (
                f"Column {name!r} {source}, so it cannot be {role}: a decision changes the price "
                f"only in the formula's terms. Remove it there, and keep {price!r} in a term such "
                f"as log({columns.quote_name(price)})."
            )
    for name in spec.parsed.predictors:
        if name != price and (
            derivation := prices.find_derivation(name) or prices.find_bands(name)
        ):
            yield _describe_term(spec, name, derivation)


def _describe_term(spec: FormulaSpec, name: str, derivation: Derivation) -> str:
    expression = derivation.expression
    formula = _substitute_column(spec.formula, name, expression)
    remedy = f'Fit the formula "{formula}".'
    if derivation.is_banded or name in spec.label_columns:
        base = expression if expression.isidentifier() else f"({expression})"
        remedy = f"Remove it. For a curved response, add the term I({base} ** 2)."
    elif derivation.missing_column:
        remedy = f'Add the column {derivation.missing_column}, and fit the formula "{formula}".'
    relation = "holds intervals of" if derivation.is_banded else "equals"
    return (
        f"Column {name!r} {relation} {expression}, but a decision would change "
        f"{spec.price!r} and keep {name!r} fixed. {remedy}"
    )


def _describe_revenue(spec: FormulaSpec, prices: PriceTable) -> str | None:
    if (node := spec.quantity_node) is None:
        return None
    price, names, table = prices.price, spec.response.columns, prices.cache.table
    outcome = NumericColumn(names[0], evaluate(node, table, {}))
    effect = "so a decision would count the price twice."
    if price.name in names:
        doubled = table[list(names)].assign(**{price.name: 2 * price.values})
        if np.allclose(evaluate(node, doubled, {}), 2 * outcome.values):
            return (
                f"The outcome {spec.response.label!r} is proportional to {price.name!r}, {effect} "
                "Remove the price from the left of the formula."
            )
        return None
    if len(names) > 1:  # Such as revenue per visitor, whose first column decides.
        outcome = NumericColumn(names[0], columns.numbers(table, names[0]))
    if quantity := prices.find_quantity_column(outcome):
        cause, replacement = f"is {price.name!r} times {quantity!r}", columns.quote_name(quantity)
    elif is_revenue_name(outcome.name) or prices.is_price_multiple(outcome.values):
        cause = "is an amount of money"
        replacement = " / ".join(map(columns.quote_name, (outcome.name, price.name)))
    else:
        return None
    formula = _substitute_column(spec.formula, outcome.name, replacement)
    return (
        f'The outcome {outcome.name!r} {cause}, {effect} Fit the quantity sold, as in "{formula}".'
    )


def _substitute_column(formula: str, name: str, expression: str) -> str:
    """Return `formula` with the formula text `expression` in place of column `name`."""
    tokens = _FORMULA_TOKEN.split(formula)
    is_term = re.fullmatch(r"`[^`]*`|\w+(\([\w`/ ]*\))?", expression)
    for index in range(1, len(tokens), 2):
        before, after = tokens[index - 1].strip(), tokens[index + 1].strip()
        if tokens[index].strip("`") == name and not after.startswith("("):
            is_argument = index > 1 and before == "(" and after.startswith(")")
            tokens[index] = expression if is_term or is_argument else f"I({expression})"
    return "".join(tokens)
