"""Sawtooth's layouts that hold a whole study in one file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pricezoo.errors import InputError, listing
from pricezoo.tables.error_cells import validate_no_error_cells
from pricezoo.tables.fielded import sources
from pricezoo.tables.fielded.cho import cho_table
from pricezoo.tables.fielded.labels import Labels, labelled
from pricezoo.tables.fielded.long import coded, long_table, varies_within
from pricezoo.tables.fielded.sources import Source, folded, refuse_rows
from pricezoo.tables.files import read_text
from pricezoo.tables.indexes import combine
from pricezoo.tables.needs import Needed

_PLACES = {"respondent": 0, "task": 1, "concept": 2, "choice": -1}
_POSITION = ("pos", "position")


def read_cho(path: str | Path, labels: Labels | None = None) -> pd.DataFrame:
    """Read a Sawtooth .cho file as the long table that `Choice` takes.

    Each task's time is kept as `seconds`, and the extra variables as `extra1`, `extra2`, ...

    Parameters
    ----------
    path
        The file.
    labels
        A file or data frame with a column of labels for each attribute, or with the columns
        attribute, code and label; or `{attribute: labels}`. Attributes come in the file's order.
        Without labels they are `att1`, `att2`, ..., and their levels are the codes.
    """
    if not isinstance(path, str | Path):
        raise InputError(f"read_cho() takes a file's path, not a {type(path).__name__}.")
    return labelled(cho_table(Path(path), read_text(Path(path))), labels)


def read_single_csv(
    path: Source,
    labels: Labels | None = None,
    *,
    respondent: str | None = None,
    task: str | None = None,
    concept: str | None = None,
    choice: str | None = None,
    attributes: Sequence[str] | None = None,
    join: Source | None = None,
    on: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read Sawtooth's single CSV, a row for each concept, as the long table that `Choice` takes.

    A concept whose codes are all 0 is the none option.

    Parameters
    ----------
    path
        A file of any kind that `read_table` reads, or a data frame.
    labels
        As for `read_cho`. They are matched by name or, to `att1`, `att2`, ..., in order.
    respondent, task, concept, choice
        The columns of ids, and the 0/1 response. By default those with a usual name, or else the
        first three and the last.
    attributes
        The columns of level codes. By default, all that vary within a task, except `pos` or
        `position`. The others are kept, after `chosen`.
    join, on
        A table with a row for each respondent, and its column of ids.
    decimal, sheet
        As for `read_table`.
    """
    where = sources.described(path, "table")
    given = {"respondent": respondent, "task": task, "concept": concept, "choice": choice}

    def settle(names: list[str]) -> Needed:
        person, *numbers = _roles(names, given, where)
        return Needed([person], [person, numbers[0]], [*numbers[1:], *names])

    table = sources.read_source(path, given.values(), settle, decimal, sheet)
    respondent, task, concept, choice = roles = _roles([*table], given, where)
    number = combine([sources.identifiers(table, name, where) for name in roles[:2]])
    rest = [name for name in table if name not in roles]
    names = [sources.require(rest, "attribute", own, where) for own in sources.names_in(attributes)]
    names = names or [
        name
        for name in rest
        if folded(name) not in _POSITION and varies_within(table[name], number)
    ]
    validate_no_error_cells(table, [*names, concept, choice], where)
    codes = sources.level_codes(table, names, where)
    none = (codes == 0).all(axis=1).to_numpy()
    places = sources.whole_numbers(table, concept, where)
    sources.check_concepts(table, number, places, none, where)
    remedy = (
        "Write 1 for the chosen concept and 0 for the others, or name the column that does, with "
        "choice= or --choice. A table with one row for each task is for wide_to_long() or --wide."
    )
    chosen = sources.whole_numbers(table, choice, where, 0, remedy)
    odd = listing(np.unique(chosen[chosen > 1]))
    refuse_rows(table, chosen > 1, where, f"{choice!r} is {odd}", remedy)
    twice = (chosen > 0) & (np.bincount(number, chosen)[number] > 1)
    refuse_rows(table, twice, where, "one task has several choices", "Keep one for each task.")
    long = long_table(
        (table[respondent], table[task], places),
        pd.DataFrame({name: coded(codes[name].to_numpy()) for name in names}),
        chosen > 0,
        none,
        table[[name for name in rest if name not in names]],
    )
    return sources.with_facts(labelled(long, labels), join, on)


def _roles(names: list[str], given: dict[str, str | None], where: str) -> list[str]:
    """Return the columns of the respondent, the task, the concept and the response."""
    found = {role: sources.find(names, role, own) for role, own in given.items()}
    if len(names) > len(_PLACES):
        roles = [found[role] or names[place] for role, place in _PLACES.items()]
        if len({*roles}) == len(roles):
            return roles
    raise InputError(
        f"{where} should have the columns respondent, task, concept, level codes and response, but "
        f"has {listing(map(repr, names), 12)}. Name them, with --respondent, --task, --concept and "
        "--choice or their keywords. For other layouts, see --design, --wide and --long."
    )
