"""Expand terms into the columns of a design matrix."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.tables.coding import Coding
from pricezoo.tables.expressions import Part
from pricezoo.tables.formula import Term, Terms, term_name

INTERCEPT = "Intercept"
MAX_COLUMN_COUNT, _MAX_CELL_COUNT = 2500, 500_000_000

type Encoder = Callable[[Part, bool], dict[str, Floats]]
"""Gives a part's labelled columns; the flag asks a categorical part for one column per level."""


@dataclass(frozen=True)
class Matrix:
    """A design matrix. Each column is the product of some labelled pieces."""

    values: Floats
    terms: list[str]
    """The term that each column belongs to."""
    products: list[tuple[str, ...]]
    pieces: dict[str, Floats]

    @property
    def labels(self) -> list[str]:
        """The columns' names, as `formulae` spells them."""
        return [":".join(pieces) or INTERCEPT for pieces in self.products]


def expand(
    terms: Terms, coding: Coding, table: pd.DataFrame, encode: Encoder | None = None
) -> Matrix:
    """Build the matrix. As in R, a factor loses a level where the term without it is present."""
    _validate_size(count_columns(terms, coding), len(table))
    encode = cache(encode or _users_encoder(coding, table))
    products: list[tuple[str, ...]] = [()] if terms.intercept else []
    names = [INTERCEPT for _ in products]
    pieces: dict[str, Floats] = {}
    columns: list[list[Floats]] = [[] for _ in products]
    for term, every_level in _choose_codings(terms, coding):
        encoded = list(map(encode, term, every_level, strict=True))
        for coded in encoded:
            pieces |= coded
        for combination in product(*(coded.items() for coded in encoded)):
            products.append(tuple(label for label, _ in combination))
            columns.append([values for _, values in combination])
            names.append(term_name(term))
    values = np.empty((len(table), len(columns)), order="F")
    for place, factors in enumerate(columns):
        values[:, place] = math.prod(factors)
    return Matrix(values, names, products, pieces)


def count_columns(terms: Terms, coding: Coding) -> dict[str, int]:
    """Return each term's number of columns in `expand`, by term name, without building them."""
    counts = Counter({INTERCEPT: 1} if terms.intercept else {})
    for term, every_level in _choose_codings(terms, coding):
        counts[term_name(term)] += math.prod(
            len(coding.levels[part.label]) - (not is_full)
            for part, is_full in zip(term, every_level, strict=True)
            if part.label in coding.levels
        )
    return counts


def _choose_codings(terms: Terms, coding: Coding) -> list[tuple[Term, list[bool]]]:
    """Pair each term with a flag for each part: whether it is a factor that keeps every level."""
    present = {frozenset(term) for term in terms.terms}
    if terms.intercept:
        present.add(frozenset())
    term_codings = []
    for term in terms.terms:
        margins = {part: frozenset(term) - {part} for part in term if part.label in coding.levels}
        term_codings.append((term, [p in margins and margins[p] not in present for p in term]))
        present.update(margins.values())  # With every level, a factor spans the term without it.
    return term_codings


def _validate_size(column_counts: dict[str, int], row_count: int) -> None:
    column_count = sum(column_counts.values())
    if column_count > MAX_COLUMN_COUNT or column_count * row_count > _MAX_CELL_COUNT:
        largest_term = max(column_counts, key=column_counts.__getitem__)
        raise InputError(
            f"With {largest_term!r} the formula has {column_count:,} coefficients for "
            f"{row_count:,} rows. The limits are {MAX_COLUMN_COUNT:,}, and {_MAX_CELL_COUNT:,} for "
            "the two multiplied. Make a factor with many levels a group, as in (1 | store)."
        )


def _users_encoder(coding: Coding, table: pd.DataFrame) -> Encoder:
    def encode(part: Part, every_level: bool) -> dict[str, Floats]:
        if part.label not in coding.levels:
            return {part.label: coding.values(part, table)}
        levels = [str(level) for level in coding.levels[part.label]]
        by_default = levels[-1] if part.contrast == "sum" else levels[0]
        omitted = None if every_level else levels.index(part.baseline or by_default)
        contrasts = np.eye(len(levels))
        if omitted is not None:
            contrasts[omitted] = -float(part.contrast == "sum")
            contrasts, levels = (
                np.delete(contrasts, omitted, 1),
                levels[:omitted] + levels[omitted + 1 :],
            )
        values = coding.contrasted(part, table, contrasts).T
        return {f"{part.label}[{level}]": own for level, own in zip(levels, values, strict=True)}

    return encode
