"""How a fit's columns were coded, so that any later table is coded the same way."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from formulae.terms.call_resolver import LazyVariable
from pydantic import BaseModel

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, listing, suggestion
from pricezoo.tables import columns
from pricezoo.tables.columns import Level, Membership
from pricezoo.tables.expressions import Part, evaluate, learn_moments
from pricezoo.tables.indexes import combine, first_rows
from pricezoo.tables.price_level_encoding import PriceLevelEncoding
from pricezoo.tables.term_labels import validate_distinct_labels

MOST_LEVELS = 2000
"""A common term gets a dense column per level; factors with more belong after a `|`."""


class Coding(BaseModel, frozen=True):
    """Everything that was learnt from the fitted table and is needed to read another."""

    levels: dict[str, list[Level]] = {}
    """The levels of each categorical part, by its label."""
    moments: dict[str, tuple[float, float]] = {}
    """The centre and scale of each `center` or `scale` call."""
    groups: dict[str, list[Level]] = {}
    """The levels of each grouping factor."""
    covariate_means: list[float] = []
    """The average respondent's covariates."""
    blanks: dict[str, float] = {}
    """The parts that may be empty. Such a cell counts as this number, or as the average level."""
    price_levels: dict[str, PriceLevelEncoding] = {}
    """The groups' price levels, by grouping factor."""
    respondent_price_level: PriceLevelEncoding | None = None
    """For choices with a none option: the respondents' price levels, if they differ."""

    @property
    def price_level_terms(self) -> list[str]:
        """The labels of the price level columns, which follow the formula's own columns."""
        return [label for encoding in self.price_levels.values() for label in encoding.labels]

    def is_blank(self, part: Part, table: pd.DataFrame) -> Flags:
        """Mark the rows in which a part is empty, if it may be."""
        names = part.columns if part.label in self.blanks else ()
        return np.any(
            [np.zeros(len(table), bool), *(columns.is_missing(table, n) for n in names)], 0
        )

    def values(self, part: Part, table: pd.DataFrame) -> Floats:
        """Return a numeric part's values."""
        if not (blank := self.is_blank(part, table)).any():
            return evaluate(part.node, table, self.moments)
        values = np.full(len(table), self.blanks[part.label])
        values[~blank] = evaluate(part.node, table[~blank], self.moments)
        return values

    def contrasted(self, part: Part, table: pd.DataFrame, contrasts: Floats) -> Floats:
        """Return a categorical part's columns, given each level's row of them."""
        blank, codes = self.is_blank(part, table), np.full(len(table), len(contrasts))
        codes[~blank] = self.codes(part, table[~blank] if blank.any() else table).index
        return np.r_[contrasts, contrasts.mean(axis=0, keepdims=True)].T[:, codes].T

    def codes(self, part: Part, table: pd.DataFrame) -> Membership:
        """Return a categorical part's level in each row, refusing levels that are new."""
        levels = self.levels[part.label]
        found = columns.membership(table, part.columns[0], levels)
        if found.new:
            raise InputError(
                f"Column {part.columns[0]!r} has {listing(map(repr, found.new))} in "
                f"{columns.rows(table, found.index >= len(levels))}, which the fit has not seen. "
                + suggestion(found.new[0], levels)
            )
        return found

    def members(self, names: Sequence[str], table: pd.DataFrame) -> Membership:
        """Return each row's level of the grouping factor made of those columns."""
        name = ":".join(names)
        return columns.membership(_combined(table, names), name, self.groups[name])


def learn_parts(parts: Sequence[Part], whole: pd.DataFrame, optional: Sequence[str] = ()) -> Coding:
    """Learn the levels and moments of a formula's parts. `optional` columns may have gaps."""
    levels: dict[str, list[Level]] = {}
    moments: dict[str, tuple[float, float]] = {}
    blanks: dict[str, float] = {}
    for part in parts:
        name, table = part.columns[0], whole
        for own in {*part.columns} & {*optional}:
            table, blanks[part.label] = table[~columns.is_missing(table, own)], 0.0
            if table.empty:
                raise InputError(f"{part.label!r} is empty in every row. Remove the term.")
            if marks := [
                v for v in table[own].unique() if str(v).strip().lower() in columns.MISSING_MARKS
            ]:
                raise InputError(
                    f"The optional attribute {own!r} has {marks[0]!r}, which could be a level or a "
                    "gap. Leave the cell empty where it does not apply, or rename the level."
                )
        bare = isinstance(part.node, LazyVariable)
        if not (part.contrast or (bare and columns.holds_labels(table, name))):
            moments |= learn_moments(part, table)
            if part.label in blanks:
                blanks[part.label] = float(evaluate(part.node, table, moments).mean())
            continue
        found = levels[part.label] = columns.levels_of(table, name)
        if len(found) == 1:
            raise InputError(
                f"{part.label!r} never varies: it is {found[0]!r} in every row. Remove the term."
            )
        if len(found) > MOST_LEVELS:
            raise InputError(
                f"{part.label!r} has {len(found):,} levels, and a term may have {MOST_LEVELS:,}. "
                f"Make it a grouping factor, as in (1 | {name})."
            )
        if part.baseline is not None and part.baseline not in map(str, found):
            hint = suggestion(part.baseline, found)
            raise InputError(f"Column {name!r} has no level {part.baseline!r}. {hint}")
    validate_distinct_labels([(part,) for part in parts], levels)
    return Coding(levels=levels, moments=moments, blanks=blanks)


def learn_group(names: Sequence[str], table: pd.DataFrame) -> list[Level]:
    """Return the levels of a grouping factor made of one column or several."""
    return columns.levels_of(_combined(table, names), ":".join(names))


def levels_in(table: pd.DataFrame, names: Sequence[str], label: str) -> tuple[pd.Index, Ints]:
    """Return the combinations of some columns that occur, under a label, and each row's."""
    levels = learn_group(names, table)
    index = Coding(groups={":".join(names): levels}).members(names, table).index
    return pd.Index(levels, name=label), index


def _combined(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return a table whose column `a:b` labels each combination of the columns a and b."""
    if len(names) == 1:
        return table
    levels = [columns.levels_of(table, name) for name in names]
    codes = [columns.membership(table, *pair).index for pair in zip(names, levels, strict=True)]
    index = combine(codes)
    first = first_rows(index)
    # Escaping keeps ("a:b", "c") apart from ("a", "b:c").
    texts = [[str(v).replace("\\", "\\\\").replace(":", "\\:") for v in found] for found in levels]
    labels = [":".join(t[c[row]] for t, c in zip(texts, codes, strict=True)) for row in first]
    combined = pd.Categorical.from_codes(index, pd.Index(labels))
    return pd.DataFrame({":".join(names): combined}, index=table.index)
