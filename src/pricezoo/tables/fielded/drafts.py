"""Write a long table as CSV, with a spec under which it reads back to the same levels."""

import json
import re
from collections.abc import Sequence

import pandas as pd

from pricezoo.errors import InputError, listing, suggestion
from pricezoo.tables import columns, tasks
from pricezoo.tables.csv_escaping import format_csv
from pricezoo.tables.fielded.long import attribute_names
from pricezoo.tables.fielded.sources import require
from pricezoo.tables.numerals import is_ambiguous, readings


def products(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that are not the none option's."""
    return table[table["none"] == 0] if "none" in table else table


def unanswered(table: pd.DataFrame) -> int:
    """Count the tasks in which nothing was chosen."""
    number = tasks.number_tasks(table, "respondent", "task")
    return int((table["chosen"].groupby(number).sum() == 0).sum())


def amounts(values: pd.Series) -> dict[str, pd.Series]:
    """Return the amounts that a factor's labels stand for, by decimal mark, if they all do."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return {}
    labels = values.cat.categories
    if not pd.api.types.is_string_dtype(labels) or labels.str.contains("%").any():
        return {}
    return {mark: pd.Series(own, labels) for mark, own in readings(pd.Series(labels)).items()}


def with_price(table: pd.DataFrame, given: str, decimal: str | None) -> tuple[pd.DataFrame, str]:
    """Turn the price attribute's labels into numbers; return the table and the column's name."""
    name = require(attribute_names(table), "attribute", given, "the table")
    if not isinstance((values := table[name]).dtype, pd.CategoricalDtype):
        return table, name
    if not (found := amounts(values)):
        raise InputError(
            f"--price needs every level of {name!r} to be labelled with an amount, such as $0.99, "
            f"but they are {listing(map(repr, values.cat.categories.tolist()), 12)}. Give amounts "
            "in --labels, or leave out --price."
        )
    if is_ambiguous(found) and decimal not in found:
        raise InputError(
            f"The prices {listing(map(repr, values.cat.categories))} could have a decimal point or "
            "a decimal comma. Say which, with --decimal."
        )
    prices = found.get(decimal or ".", next(iter(found.values())))
    return table.assign(**{name: values.astype(object).map(prices).astype(float)}), name


def spec_text(
    table: pd.DataFrame, terms: Sequence[str], price: str | None, holdout: Sequence[str]
) -> str:
    """Return the TOML spec of a choice model with those columns as its terms."""
    shown = products(table)
    formula = " + ".join(_term(name, shown[name]) for name in terms)
    options = {
        "model": "choice",
        "formula": f"chosen ~ {formula}",
        "respondent": "respondent",
        "task": "task",
        "price": price,
        "dual_response": "would_buy" if "would_buy" in table else None,
        "optional": [name for name in terms if shown[name].isna().any()],
        "unanswered": "drop" if unanswered(table) else None,
        "holdout": _holdout(table, holdout),
    }
    lines = [f"{key} = {json.dumps(v, ensure_ascii=False)}" for key, v in options.items() if v]
    return "\n".join([*lines, *["none = { none = 1 }"] * ("none" in table), ""])


def format_long_table(table: pd.DataFrame) -> bytes:
    """Return the table as CSV, with each factor's levels spelled as the model matches them."""
    factors = {
        str(name): values.cat.rename_categories(columns.spelling)
        for name, values in table.select_dtypes("category").items()
    }
    return format_csv(table.assign(**factors))


def _term(name: str, values: pd.Series) -> str:
    if re.search(r"[`\n]", name):
        raise InputError(f"A formula cannot name {name!r}. Remove its backtick or line break.")
    plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and name not in ("True", "False", "None")
    spelt = name if plain else f"`{name}`"
    if values.dtype.kind in "biuf" and name != "alternative":
        return spelt
    levels = [columns.spelling(level).casefold() for level in values.dropna().unique()]
    words = len({*levels}) == len(levels) and all(map(_is_word, levels))
    return spelt if words else f"C({spelt})"


def _is_word(level: str) -> bool:
    """Say whether a label would still be one if a formula named its column bare."""
    other = level in {*columns.MISSING_MARKS, "true", "false"} or readings(
        pd.Series([level.upper()])
    )
    return bool(re.search("[a-z]", level)) and not other


def _holdout(table: pd.DataFrame, given: Sequence[str]) -> list[columns.Level]:
    known = {str(level): level for level in columns.levels_of(table, "task")}
    if absent := [own for own in given if own not in known]:
        raise InputError(f"There is no task {absent[0]} to hold out. {suggestion('', known)}")
    if {*given} == {*known}:
        raise InputError("--holdout names every task. Leave some to fit.")
    return [known[own] for own in dict.fromkeys(given)]
