"""The long table that every reader of a choice study returns."""

import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Ints
from pricezoo.errors import InputError, listing

KEYS = ("respondent", "task", "alternative")
RESERVED = (*KEYS, "chosen", "none", "would_buy")


def long_table(
    keys: tuple[object, object, object],
    attributes: pd.DataFrame,
    chosen: Flags,
    none: Flags,
    others: pd.DataFrame,
    would_buy: object = None,
) -> pd.DataFrame:
    """Put the parts, which have a row for each alternative, side by side in the usual order."""
    require_free([*attributes, *others])
    if not chosen.any():
        raise InputError("Nothing is chosen in any task. Check the column that has the choices.")
    marks: dict[str, object] = {"chosen": chosen.astype(np.int64)}
    if none.any():
        marks["none"] = none.astype(np.int64)
    if would_buy is not None:
        marks["would_buy"] = np.asarray(would_buy)
    ids = pd.DataFrame({name: np.asarray(own) for name, own in zip(KEYS, keys, strict=True)})
    parts = ids, attributes, pd.DataFrame(marks), others
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def require_free(names: list[str]) -> None:
    """Refuse names that the long table would have twice."""
    if twice := [name for name, count in Counter([*RESERVED, *names]).items() if count > 1]:
        raise InputError(
            f"The long table would have two columns called {listing(map(repr, twice))}. Rename "
            f"yours; the table's own are {', '.join(RESERVED)}."
        )


def attribute_names(table: pd.DataFrame) -> list[str]:
    """Return a long table's attributes, which stand between its keys and `chosen`."""
    return [*table.columns[len(KEYS) : table.columns.get_loc("chosen")]]


def coded(codes: Ints) -> pd.Categorical:
    """Return level codes as a factor, which is blank where 0 says that nothing was shown."""
    levels = np.unique(codes[codes > 0])
    return pd.Categorical.from_codes(
        np.where(codes > 0, np.searchsorted(levels, codes), -1), levels
    )


def refuse_twins(name: str, values: pd.Series) -> None:
    """Refuse two spellings of what seems to be one level."""
    first: dict[str, str] = {}
    for text in map(str, values.dropna().unique()):
        key = unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".")
        if (twin := first.setdefault(key, text)) != text:
            raise InputError(
                f"{name!r} has both {twin!r} and {text!r}. Spell them the same way or, if they "
                "are different levels, give them names that differ more."
            )


def varies_within(values: pd.Series, group: Ints) -> bool:
    """Say whether a column takes two values, or a value and a blank, in any one group."""
    return bool(pd.Series(values.factorize()[0]).groupby(group).nunique().max() > 1)
