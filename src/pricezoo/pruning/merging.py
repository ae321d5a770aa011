"""Merge the items that a rule passes over into one."""

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats
from pricezoo.errors import InputError
from pricezoo.models.choice import Choice
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.tables import columns, selection
from pricezoo.tables.coding import learn_parts
from pricezoo.tables.validation.accept import format_accept

OTHER = "other"
_LEAST_SHARE = 1e-9


def merged(
    spec: FormulaSpec, table: pd.DataFrame, by: str, rest: Flags, shares: Floats
) -> pd.DataFrame:
    """Rename the `rest`; for `Choice`, make them one alternative in each task."""
    if by in spec.parsed.predictors and not _is_label(spec, table, by):
        raise InputError(f"The formula takes {by!r} as a number, which cannot be “{OTHER}”.")
    if (
        spec.price
        and by in spec.label_columns + spec.parsed.predictors
        and not isinstance(spec, Choice)
    ):
        _validate_price_levels(spec, table[rest], by, spec.price)
    given = table[by]
    names = given.astype(object).map(columns.spelling, na_action="ignore").mask(rest, OTHER)
    if isinstance(given.dtype, pd.CategoricalDtype):
        order = dict.fromkeys([*map(columns.spelling, given.cat.categories), OTHER])
        names = names.astype(pd.CategoricalDtype([*order])).cat.remove_unused_categories()
    table = table.assign(**{by: names})
    rest = (names == OTHER).to_numpy(bool) & spec.priced_rows(table)  # With any earlier "other".
    return _one_per_task(spec, table, rest, shares) if isinstance(spec, Choice) else table


def _validate_price_levels(spec: FormulaSpec, rest: pd.DataFrame, by: str, price: str) -> None:
    """Refuse to merge items whose price terms differ more between them than within them."""
    if "price_levels" in spec.accept:
        return
    parts = [part for part in spec.parsed.parts if price in part.columns]
    coding, items = learn_parts(parts, rest), columns.membership(rest, by, ()).index
    for part in parts:
        if part.label in coding.levels or items.max() + 1 == len(rest):
            continue
        values = pd.Series(coding.values(part, rest))
        within_squares = ((values - values.groupby(items).transform("mean")) ** 2).sum()
        if within_squares / (len(rest) - items.max() - 1) < values.var() / 2:
            raise InputError(
                f"The levels of {by!r} that would become “{OTHER}” differ in {part.label!r}, and a "
                "fit would take those differences for price changes. Fit the whole table, use "
                f"rest='drop', or give the spec {format_accept('price_levels', spec.accept)}."
            )


def _one_per_task(spec: Choice, table: pd.DataFrame, rest: Flags, shares: Floats) -> pd.DataFrame:
    """Average the numbers by share, and take the labels of the most popular."""
    if spec.dual_response:
        raise InputError("rest='other' does not cover dual_response=. Use rest='drop'.")
    if selection.OFFSET in table:
        raise InputError("rest='other' cannot merge sampled alternatives. Merge, and then sample.")
    task, weight = spec.table.answers.number(table), np.maximum(shares, _LEAST_SHARE) * rest
    order = np.lexsort((-weight, task))
    stands = np.zeros(len(table), bool)
    stands[order[np.diff(task[order], prepend=-1) > 0]] = True
    stands &= rest
    chosen = spec.outcomes(table)
    taken = np.where(rest, np.bincount(task, chosen * rest)[task], chosen)
    changed = {spec.response.label: taken.astype(int)}
    for name in spec.parsed.predictors:
        if not _is_label(spec, table, name):
            given = ~columns.is_missing(table, name)
            values, own = columns.numbers_where(table, name, given), weight * given
            with np.errstate(invalid="ignore"):
                average = np.bincount(task, own * values) / np.bincount(task, own)
            changed[name] = np.where(stands, average[task], np.where(given, values, np.nan))
    rows = stands | ~rest
    return table.assign(**changed)[rows & (np.bincount(task, rows) > 1)[task]]


def _is_label(spec: FormulaSpec, table: pd.DataFrame, name: str) -> bool:
    given = table[~columns.is_missing(table, name)]
    return name in spec.label_columns or columns.holds_labels(given, name)
