"""Refuse labels that differ only in case, whitespace or Unicode normalization."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import pandas as pd

from pricezoo.errors import InputError, counted
from pricezoo.tables import columns
from pricezoo.tables.columns import Level, Membership
from pricezoo.tables.validation.accept import CheckName, format_accept

# Whitespace between digits is significant: "1 23" and "12 3" are different labels.
_INSIGNIFICANT_SPACE = re.compile(r"(?<!\d) | (?!\d)")


def normalize_label(label: str) -> str:
    """Return the key on which similar labels are equal. `"007"` and `"7"` have different keys."""
    if not label.isascii():
        decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", label).casefold())
        label = "".join(char for char in decomposed if unicodedata.category(char) != "Cf")
    return _INSIGNIFICANT_SPACE.sub("", " ".join(label.casefold().split()))


def validate_labels(table: pd.DataFrame, name: str, accept: Sequence[CheckName] = ()) -> None:
    """Raise `InputError` if column `name` has similar labels, unless `accept` allows them."""
    values = columns.column(table, name)
    if "similar_labels" in accept or values.dtype.kind in "biufmMc":
        return
    labels = [columns.spelling(value) for value in values.dropna().unique().tolist()]
    if not (pairs := _find_similar_pairs(labels)):
        return
    masks = {label: columns.holds(table, name, [label]) for label in pairs[0]}
    rare, common = sorted(masks, key=lambda label: masks[label].sum())
    first, second = (_quote_label(label, pairs[0]) for label in (common, rare))
    more = f" It has {counted(len(pairs) - 1, 'more such pair')}." if len(pairs) > 1 else ""
    raise InputError(
        f"Column {name!r} has both {first} and {second}, which differ only in case, whitespace or "
        f"Unicode normalization; the second is in {columns.rows(table, masks[rare])}.{more} "
        "Spell them the same way or, if they are different levels "
        f"such as case-sensitive ids, add {format_accept('similar_labels', accept)} to the spec."
    )


def validate_new_labels(
    table: pd.DataFrame,
    name: str,
    levels: Sequence[Level],
    membership: Membership,
    accept: Sequence[CheckName] = (),
) -> None:
    """Raise `InputError` if a new level of factor `name` is similar to any other of its levels."""
    if "similar_labels" in accept or not membership.new:
        return
    labels = [*map(str, levels), *membership.new]
    for pair in _find_similar_pairs(labels):
        if (index := labels.index(pair[1])) >= len(levels):
            other, new = (_quote_label(label, pair) for label in pair)
            raise InputError(
                f"{name!r} has the new level {new} in "
                f"{columns.rows(table, membership.index == index)}, which differs from {other} "
                "only in case, whitespace or Unicode normalization. Spell them the same way or, if "
                f"it is a different level, fit with {format_accept('similar_labels', accept)}."
            )


def _find_similar_pairs(labels: Iterable[str]) -> list[tuple[str, str]]:
    """Return `(earlier, later)` for each label with an earlier label's key. Blanks are missing."""
    first_by_key: dict[str, str] = {}
    pairs = []
    for label in labels:
        if (key := normalize_label(label)) and first_by_key.setdefault(key, label) != label:
            pairs.append((first_by_key[key], label))
    return pairs


def _quote_label(label: str, pair: tuple[str, str]) -> str:
    """Quote `label`, with escapes if both labels of `pair` would be displayed identically."""
    is_equivalent = unicodedata.normalize("NFC", pair[0]) == unicodedata.normalize("NFC", pair[1])
    return ascii(label) if is_equivalent else repr(label)
