"""Give a table that is long already, such as a scanner panel, the usual names and order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricezoo.errors import InputError
from pricezoo.tables import columns, tasks
from pricezoo.tables.error_cells import validate_no_error_cells
from pricezoo.tables.fielded import sources
from pricezoo.tables.fielded.long import long_table, refuse_twins, varies_within
from pricezoo.tables.needs import Needed


def read_panel(
    source: sources.Source,
    given: dict[str, str | None],
    attributes: Sequence[str] | None,
    factors: Sequence[str],
    decimal: str | None = None,
    sheet: str | None = None,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the long table, and the new names of the columns that were renamed.

    `given` has the user's names for the respondent, task, concept and choice. Attributes hold
    labels or numbers, and `factors` are labels whatever they hold.
    """
    where = sources.described(source, "table")

    def roles(names: list[str]) -> list[str]:
        needed = ("respondent", "task", "choice")
        return [sources.require(names, role, given[role], where) for role in needed]

    def settle(names: list[str]) -> Needed:
        *ids, choice = roles(names)
        return Needed([*ids, choice, *(attributes or names)], [*ids, *factors], [choice])

    table = sources.read_source(source, [*given.values(), *factors], settle, decimal, sheet)
    respondent, task, choice = ids = roles([*table])
    concept = sources.find(table, "concept", given["concept"])
    number = tasks.number_tasks(table, respondent, task)
    rest = [name for name in table if name not in ids]
    names = [sources.require(rest, "attribute", own, where) for own in attributes or ()]
    names = names or [n for n in rest if n != concept and varies_within(table[n], number)]
    if not names:
        raise InputError(f"No column of {where} varies within a task. Check --task.")
    validate_no_error_cells(table, [*names, concept, choice], where)
    values = table[names].copy()
    for name in names:
        if name in factors or columns.holds_labels(table, name):
            refuse_twins(name, table[name])
            values[name] = values[name].astype("category")
        else:
            columns.numbers(table, name)
    own_names = [name for name in rest if name not in names and name != "alternative"]
    long = long_table(
        (table[respondent], table[task], table[concept] if concept else tasks.places(number) + 1),
        values,
        tasks.zero_or_one(table, choice) == 1,
        np.zeros(len(table), bool),
        table[own_names],
    )
    return long, {respondent: "respondent", task: "task"}
