"""Choose the columns of a formula that hold prices, and check each of them for unit errors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricezoo.tables.formula import Formula
from pricezoo.tables.validation.accept import CheckName
from pricezoo.tables.validation.column_cache import ColumnCache, Grouping
from pricezoo.tables.validation.column_names import is_price_name, split_words
from pricezoo.tables.validation.price_outliers import validate_prices

_AMOUNT_WORDS = frozenset({"cost", "cogs", "msrp", "rrp", "list", "rival", "competitor"})
_MAX_RATIO_SCALE = np.log(1.75)
"""The maximum upper quartile of the log distance from a column's usual ratio to the price."""
_MIN_RANK_CORRELATION = 0.7
_MAX_NUMERIC_LEVEL_COUNT = 5
_SAMPLE_SIZE = 2000


def validate_price_columns(
    table: pd.DataFrame,
    formula: Formula,
    price: str | None,
    *,
    groupings: Sequence[Grouping],
    label_columns: Sequence[str],
    time: str | None,
    allow_zero: bool,
    accept: Sequence[CheckName],
) -> None:
    """Raise `InputError` for outliers or mixed units in `price` or a predictor that is like it."""
    if "price_outliers" in accept:
        return
    cache = ColumnCache(table)
    grouped = (name for grouping in groupings for name in grouping)
    model_columns = list(dict.fromkeys([*formula.predictors, *grouped]))
    prices = [name for name in formula.predictors if name == price or is_price_name(name)]
    # A period explains no price level: a change of units affects whole periods.
    periods = {n for n in cache.get_column_names() if n == time or cache.is_period(n)} - {*prices}
    predictors = [name for name in model_columns if name not in periods]
    labels = tuple(name for name in predictors if name in label_columns)
    candidates = [name for name in predictors if name not in (*prices, *labels)]
    controls = [name for name in candidates if _is_price_like(cache, name, prices, formula)]
    excluded = {*model_columns, *periods, *(formula.response.columns if formula.response else ())}
    factors = [n for n in predictors if n in labels or _has_few_levels(cache, n)]
    groupings = [tuple(n for n in names if n not in periods) for names in [*groupings, labels]]
    groupings += [(name,) for name in factors if name not in (*prices, *controls)]
    for name in [*prices, *controls]:
        validate_prices(
            cache,
            name,
            predictors=[other for other in predictors if other != name],
            groupings=[names for names in dict.fromkeys(groupings) if names and name not in names],
            other_prices=[other for other in prices if other != name],
            controls=[other for other in controls if other != name],
            unused_columns=[other for other in cache.get_column_names() if other not in excluded],
            allow_zero=allow_zero or name != price,
            accept=accept,
        )


def _has_few_levels(cache: ColumnCache, name: str) -> bool:
    """Return whether column `name` holds labels, or so few numbers that it acts as a factor."""
    values = cache.get_numbers(name)
    return values is None or all(
        len(pd.unique(rows)) <= _MAX_NUMERIC_LEVEL_COUNT for rows in (values[:_SAMPLE_SIZE], values)
    )


def _is_price_like(cache: ColumnCache, name: str, prices: Sequence[str], formula: Formula) -> bool:
    """Return whether column `name` is positive, and shares a term with a price or tracks one."""
    if not prices or (logs := cache.get_logs(name)) is None:
        return False
    if any(name in part.columns and {*prices} & {*part.columns} for part in formula.parts):
        return True
    rows = np.random.default_rng(0).choice(len(logs), min(len(logs), _SAMPLE_SIZE), replace=False)
    for price in prices:
        if (values := cache.get_numbers(price)) is None:
            continue
        with np.errstate(all="ignore"):
            pair = pd.DataFrame({"control": logs[rows], "price": np.log(values[rows])})
            log_ratio = pair["control"] - pair["price"]
            is_steady = (abs(log_ratio - log_ratio.median()) <= _MAX_RATIO_SCALE).mean() >= 0.75
        is_correlated = pair.corr("spearman").to_numpy()[0, 1] >= _MIN_RANK_CORRELATION
        is_amount = not _AMOUNT_WORDS.isdisjoint(split_words(name))
        # Any two of these suffice, since a change of units can break either of the first two.
        if sum(map(bool, (is_steady, is_correlated, is_amount))) >= 2:
            return True
    return False
