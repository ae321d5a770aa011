"""A table of ratings, with a row per respondent and a column per item, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, counted, listing, suggestion
from pricezoo.tables import columns
from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import MISSING_MARKS, Level

NO_ANSWER = MISSING_MARKS | {
    "n.a.",
    "not applicable",
    "does not apply",
    "doesn't apply",
    "don't know",
    "dont know",
    "do not know",
    "dk",
    "no opinion",
    "no answer",
    "refused",
    "prefer not to say",
    "prefer not to answer",
}
"""What counts as no answer, unless it is one of the scale's points."""
_NONE, _OUTSIDE = -1, -2
_DECIMALS = 6
"""Numbers match to this many, so that 3 * 0.1 is the point 0.3, in single precision too."""


@dataclass(frozen=True)
class Survey:
    """Ratings ready to be fitted."""

    coding: Coding
    items: list[str]
    points: list[Level]
    answered: Flags
    """By respondent and item."""
    outcome: Floats
    """The place on the scale, from 0, of each answer in turn, respondent by respondent."""

    @property
    def respondents(self) -> list[Level]:
        """Their labels, in the table's order."""
        return self.coding.groups["respondent"]

    @property
    def values(self) -> Floats:
        """Each point as a number: its own, if the points rise evenly, or else 1, 2, 3 and so on."""
        steps = np.diff(own := np.array([_number(point) for point in self.points]))
        if steps[0] > 0 and np.allclose(steps, steps[0]):
            return own
        return np.arange(1.0, len(self.points) + 1)

    @property
    def even_cutpoints(self) -> Floats:
        """The cutpoints midway between the values."""
        return (self.values[1:] + self.values[:-1]) / 2

    @property
    def places(self) -> Ints:
        """`outcome` by respondent and item, with the number of points for no answer."""
        places = np.full(self.answered.shape, len(self.points))
        places[self.answered] = self.outcome
        return places

    @property
    def ratings(self) -> Floats:
        """The answers' values by respondent and item, with NaN for no answer."""
        return np.append(self.values, np.nan)[self.places]

    @property
    def coords(self) -> dict[str, list[Level]]:
        """The labels of every dimension of the posterior."""
        return {
            "item": [*self.items],
            "other_item": [*self.items],
            "cutpoint": [f"{below}|{above}" for below, above in pairwise(self.points)],
            "respondent": self.respondents,
        }


def read_survey(
    table: pd.DataFrame, items: Sequence[str], points: Sequence[Level], respondent: str | None
) -> Survey:
    """Check and code the answers."""
    places = np.column_stack([_places(table, item, points) for item in items])
    answered = places >= 0
    for item in np.array(items)[~answered.any(axis=0)]:
        raise InputError(f"Nobody answered {str(item)!r}. Leave it out of the items.")
    if len(np.unique(places[answered])) == 1:
        raise InputError(
            f"Every answer is {points[int(places.max())]!r}, so there is nothing to fit."
        )
    coding = Coding(groups={"respondent": _respondents(table, respondent)})
    return Survey(coding, list(items), list(points), answered, places[answered].astype(float))


def point_key(value: object) -> str:
    """Return the text by which an answer is matched to a point, whatever its case and spacing."""
    if np.isnan(number := _number(value)):
        return " ".join(str(value).replace("\u2019", "'").casefold().split())
    return columns.spelling(round(number, _DECIMALS))


def _number(value: object) -> float:
    """Read a number, even one written as text. Anything else is NaN."""
    return float(pd.to_numeric(str(value).strip().replace("\u2212", "-"), errors="coerce"))


def _places(table: pd.DataFrame, item: str, points: Sequence[Level]) -> Ints:
    known = dict.fromkeys(NO_ANSWER, _NONE) | {point_key(p): k for k, p in enumerate(points)}
    values = columns.column(table, item)
    codes, distinct = values.factorize()
    found = [known.get(point_key(value), _OUTSIDE) for value in distinct]
    places: Ints = np.array([*found, _NONE])[codes]
    if (outside := places == _OUTSIDE).any():
        strays = [columns.spelling(value) for value in values[outside].unique()]
        raise InputError(
            f"Column {item!r} has {listing(map(repr, strays))} in {columns.rows(table, outside)}, "
            f"outside the scale from {points[0]!r} to {points[-1]!r}. {_remedy(strays, points)}"
        )
    return places


def _remedy(strays: list[str], points: Sequence[Level]) -> str:
    blank = "Correct those cells, or empty them if they mean no answer."
    if isinstance(points[0], str):
        return f"{suggestion(strays[0], points)} {blank}"
    if "0" in strays and points[0] == 1:
        return f"{blank} If the scale starts at 0, list its points, as in points=[0, 1, 2, 3, 4]."
    if not any(letter.isdigit() for letter in strays[0]):
        return f"{blank} If the answers are labels, list them in order in points=."
    return blank


def _respondents(table: pd.DataFrame, name: str | None) -> list[Level]:
    """Label the rows by a column; else by the table's index, or by their place if that repeats."""
    if name is None:
        labels = table.index if table.index.is_unique else pd.RangeIndex(len(table))
        if pd.api.types.is_integer_dtype(labels) and not labels.hasnans:
            return labels.tolist()
        return [columns.spelling(label) for label in labels]
    levels = columns.levels_of(table, name)
    index = columns.membership(table, name, levels).index
    if (repeated := np.bincount(index)[index] > 1).any():
        twice = list(dict.fromkeys(levels[place] for place in index[repeated]))
        raise InputError(
            f"Each respondent has one row, but {name!r} repeats {counted(len(twice), 'value')} "
            f"({listing(twice)}) in {columns.rows(table, repeated)}. Give each item a column."
        )
    return [levels[place] for place in index]
