"""Tables with one row for each task, and a column for each attribute of each alternative."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Ints
from pricezoo.errors import InputError, listing, suggestion
from pricezoo.tables import columns, tasks
from pricezoo.tables.answers import YES_OR_NO
from pricezoo.tables.error_cells import validate_no_error_cells
from pricezoo.tables.fielded import sources
from pricezoo.tables.fielded.long import long_table, refuse_twins
from pricezoo.tables.fielded.sources import Source, find, folded, refuse_rows
from pricezoo.tables.indexes import combine
from pricezoo.tables.needs import Needed

type _Layout = dict[str, dict[str, str]]
"""For each attribute, the column of each alternative that has it."""

_GAP = r"[\s_.:-]+"
_SHORT = r"(?i)[a-z]|\d+|(alt|alternative|option|concept)\d+"
"""What can only be an alternative's name, even if nobody chose it."""
_MOST_STRAY = 0.1
_AVAILABLE = ("available", "availability", "avail", "av")


def wide_to_long(
    table: Source,
    *,
    choice: str | None = None,
    respondent: str | None = None,
    task: str | None = None,
    alternatives: Sequence[object] | None = None,
    attributes: Sequence[str] | None = None,
    available: str | None = None,
    none: object = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Turn a table with one row for each task into the long table that `Choice` takes.

    Columns are named as `price_1`, `price.A` or `A_price` are. An attribute is blank for an
    alternative that has no column for it. Numbers stay numbers, and other columns are kept.

    Parameters
    ----------
    table
        A data frame, or a file of any kind that `read_table` reads.
    choice
        The column with the chosen alternative's name or number, blank if there was no answer.
    respondent, task
        The columns of ids, if their names are unusual. Without the first, each row is a
        respondent; without the second, each respondent's rows are numbered.
    alternatives
        Their names, in the order of their numbers. By default they are found from the header.
    attributes
        By default, all that the header has. Columns of any others are kept as they are.
    available
        What the 0/1 columns are called that say whether an alternative was offered, if not
        `available`, `avail` or `av`. One that was not offered gets no row.
    none
        The value of `choice` that means none of them. Every task then gets a none row.
    decimal, sheet
        As for `read_table`.
    """
    where = sources.described(table, "table")

    def roles(names: Iterable[str]) -> tuple[str, str | None, str | None]:
        picks = sources.require(names, "choice", choice, where)
        return picks, find(names, "respondent", respondent), find(names, "task", task)

    def settle(names: list[str]) -> Needed:
        return Needed(names, [*filter(None, roles(names))], [])

    wide = sources.read_source(table, [choice, respondent, task], settle, decimal, sheet)
    choice, respondent, task = ids = roles(wide)
    rest = [name for name in wide if name not in ids]
    said = wide[choice].astype(object).map(columns.spelling).str.strip()
    said = said.mask(columns.is_missing(wide, choice))
    declined = np.zeros(len(wide), bool)
    if none is not None:
        declined = (said.str.casefold() == columns.spelling(none).casefold()).to_numpy()
    if alternatives is None:
        names = _alternatives(rest, [*said[~declined].dropna().unique()], where)
    else:
        names = [columns.spelling(name) for name in sources.names_in(alternatives)]  # type: ignore[arg-type]
    layout = _layout(rest, names, where)
    offered, used = _offered(wide, layout, names, available, where)
    if attributes is not None:
        kept = [
            sources.require(layout, "attribute", a, where) for a in sources.names_in(attributes)
        ]
        layout = {name: layout[name] for name in kept}
    if not layout:
        raise InputError(f"{where} has no attribute columns, such as price_{names[0]}. Add them.")
    used += [column for own in layout.values() for column in own.values()]
    validate_no_error_cells(wide, used, where)
    picked = _picked(wide, choice, said.mask(declined), names, offered, where)
    stacked = {name: _stack(wide, own, names, offered, where) for name, own in layout.items()}
    for name, values in stacked.items():
        refuse_twins(name, values)
    people, task_ids = _ids(wide, respondent, task, where)

    shown = np.column_stack([offered, np.full(len(wide), none is not None)])
    row, place = np.nonzero(shown)
    numbered = all(name.isdecimal() for name in names)
    labels = [*map(int, names), max(map(int, names)) + 1] if numbered else [*names, "none"]
    cell = place * len(wide) + row
    return long_table(
        (people[row], task_ids[row], np.array(labels)[place]),
        pd.DataFrame({name: values.reindex(cell) for name, values in stacked.items()}),
        np.where(declined, len(names), picked)[row] == place,
        place == len(names),
        wide[[name for name in rest if name not in used]].iloc[row],
    )


def _split(column: str, alternative: str, joined: bool) -> str | None:
    """Return the attribute that a column holds for an alternative, if it is one of its columns."""
    name = _GAP.join(map(re.escape, re.split(_GAP, alternative)))
    pattern = rf"(.*\D){name}" if joined else rf"(.+?){_GAP}{name}|{name}{_GAP}(.+)"
    match = re.fullmatch(pattern, column, re.IGNORECASE)
    return next(filter(None, match.groups())) if match else None


def _pairs(header: list[str], names: list[str]) -> dict[str, tuple[str, str]]:
    """Return each column's attribute and alternative. `price1` counts only if no `price_1` does."""
    for joined in (False, True):
        found = {
            column: (attribute, name)
            for column in header
            for name in sorted(names, key=len)  # The longest name that fits has the last word.
            if (name.isdecimal() or not joined) and (attribute := _split(column, name, joined))
        }
        if len({name for _, name in found.values()}) >= min(len(names), 2):
            break
    return found


def _alternatives(header: list[str], said: list[str], where: str) -> list[str]:
    """Find the alternatives that were chosen by name, and those that have the same columns."""
    if not said:
        raise InputError(f"No alternative is ever chosen in {where}. Check choice= or --choice.")
    pairs = _pairs(header, said)
    found = {folded(name): name for _, name in pairs.values()}
    # Such a choice is refused later, by its row.
    misspelt = any(folded(own) not in {*found, *columns.MISSING_MARKS} for own in said)
    stems = "|".join(re.escape(attribute) for attribute, _ in pairs.values())
    pattern = rf"(?:{stems})(?:{_GAP}(.+)|(\d+))|(.+?){_GAP}(?:{stems})"
    if not pairs:  # The choices are numbers, and the alternatives have letters.
        pattern = rf".+{_GAP}([a-z])|([a-z]|[a-z]+\d+){_GAP}.+"
    others = {
        column: next(filter(None, match.groups()))
        for column in header
        if column not in pairs and (match := re.fullmatch(pattern, column, re.IGNORECASE))
    }
    counts = Counter(attribute for attribute, _ in _pairs(header, [*others.values()]).values())
    for column, name in others.items():
        if not pairs and counts[_split(column, name, False) or ""] < 2:
            continue
        if re.fullmatch(_SHORT, name) or (pairs and misspelt):
            found.setdefault(folded(name), name)
        elif pairs:
            raise InputError(
                f"Column {column!r} of {where} may belong to an alternative {name!r} that nobody "
                "chose. List the alternatives, with alternatives= or --alternatives."
            )
    names = [*found.values()]
    if len(names) < 2:
        raise InputError(
            f"Cannot match the choices {listing(map(repr, said))} to columns of {where}, named as "
            "price_1, price.A or A_price are. List the alternatives in the order of their "
            "numbers, with alternatives= or --alternatives."
        )
    if all(re.fullmatch(_SHORT, name) for name in names):
        return sorted(names, key=lambda name: (len(name), name.casefold()))
    return names


def _layout(header: list[str], names: list[str], where: str) -> _Layout:
    if len({*map(folded, names)}) < max(len(names), 2):
        raise InputError(f"A task needs two or more different alternatives, not {names}.")
    layout: _Layout = {}
    spelt: dict[str, str] = {}
    for column, (attribute, name) in _pairs(header, names).items():
        own = layout.setdefault(spelt.setdefault(folded(attribute), attribute), {})
        if own.setdefault(name, column) != column:
            raise InputError(f"{where} has both {own[name]!r} and {column!r}. Remove one.")
    if lacking := [name for name in names if not any(name in own for own in layout.values())]:
        raise InputError(
            f"No column of {where} belongs to the alternative {lacking[0]!r}, as "
            f"price_{lacking[0]} would. If it means none of them, name it in none= or --none-value."
        )
    return layout


def _offered(
    wide: pd.DataFrame, layout: _Layout, names: list[str], available: str | None, where: str
) -> tuple[Flags, list[str]]:
    """Take the availability columns out of the layout; return their values and their names."""
    usual = next((name for name in layout if folded(name) in _AVAILABLE), None)
    stem = sources.require(layout, "availability", available, where) if available else usual
    own, offered = layout.pop(stem) if stem else {}, np.ones((len(wide), len(names)), bool)
    for name, column in own.items():
        values = wide[column].astype(object).map(columns.spelling).str.lower().map(YES_OR_NO)
        remedy = "Write 1 where the alternative was offered, and 0 where it was not."
        refuse_rows(wide, values.isna().to_numpy(), where, f"{column!r} is not 0 or 1", remedy)
        offered[:, names.index(name)] = values.to_numpy(bool)
    refuse_rows(wide, ~offered.any(axis=1), where, "nothing is available", "Remove those tasks.")
    return offered, [*own.values()]


def _picked(
    wide: pd.DataFrame, choice: str, said: pd.Series, names: list[str], offered: Flags, where: str
) -> Ints:
    """Return the place of each task's chosen alternative, or -1."""
    places = dict.fromkeys(columns.MISSING_MARKS, -1)
    if not any(name.isdecimal() for name in names):
        places |= {str(place + 1): place for place in range(len(names))}
    named = {folded(name): place for place, name in enumerate(names)}
    found = said.fillna("").map(
        lambda own: (
            None
            if re.fullmatch(r"-\d+|\d+\.\d+", own)
            else named.get(folded(own), places.get(own.lower()))
        )
    )
    if (odd := found.isna().to_numpy()).any():
        problem = f"{choice!r} is {listing(map(repr, said[odd].unique()))}, which is no alternative"
        remedy = (
            f"{suggestion(said[odd].iloc[0], names)} Leave an unanswered task's cell blank, and "
            "name a value that means none of them in none= or --none-value."
        )
        refuse_rows(wide, odd, where, problem, remedy)
    picked: Ints = found.to_numpy(np.int64)
    absent = (picked >= 0) & ~offered[np.arange(len(wide)), picked]
    remedy = "Correct the choice or the availability."
    refuse_rows(wide, absent, where, "the chosen alternative is not available", remedy)
    return picked


def _stack(
    wide: pd.DataFrame, own: dict[str, str], names: list[str], offered: Flags, where: str
) -> pd.Series:
    """Return an attribute's cells, indexed as if the alternatives' columns were stacked."""
    parts = {}
    for name, column in own.items():
        place = names.index(name)
        if (filled := offered[:, place] & ~columns.is_missing(wide, column)).any():
            cells = wide[column].set_axis(np.arange(len(wide)) + place * len(wide))
            parts[column] = cells[filled], offered[:, place], filled
    if not parts:
        raise InputError(f"{listing(map(repr, own.values()))} are blank in {where}. Remove them.")
    values = pd.concat([cells for cells, _, _ in parts.values()])
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values
    if not any(cells.dtype.kind in "biuf" for cells, _, _ in parts.values()):
        _refuse_stray_text(wide, [*parts], where)
        values = values.map(columns.spelling)
        return values.astype(pd.CategoricalDtype(sorted(values.unique())))
    for column, (cells, shown, filled) in parts.items():
        remedy = "Fill it in, or mark the alternative as not offered, in a column such as av_1."
        refuse_rows(wide, shown & ~filled, where, f"{column!r} is blank", remedy)
        if cells.dtype.kind not in "biuf":
            words = pd.to_numeric(wide[column].astype(object), errors="coerce").isna().to_numpy()
            problem = f"{column!r} is text, where other alternatives have numbers"
            refuse_rows(wide, words & shown, where, problem, "Write them all in one way.")
    return values if values.dtype.kind in "iuf" else values.astype(float)


def _refuse_stray_text(wide: pd.DataFrame, names: list[str], where: str) -> None:
    """Refuse numbers that would pass for a factor's levels because of a few other cells."""
    for name in names:
        filled = ~columns.is_missing(wide, name)
        numeric = pd.to_numeric(wide[name].astype(object), errors="coerce").notna().to_numpy()
        if (words := filled & ~numeric).sum() < _MOST_STRAY * filled.sum():
            problem = f"{name!r} is {listing(map(repr, wide[name][words].unique()))}, among numbers"
            refuse_rows(wide, words, where, problem, "Correct those cells.")


def _ids(
    wide: pd.DataFrame, respondent: str | None, task: str | None, where: str
) -> tuple[np.ndarray, np.ndarray]:
    person = sources.identifiers(wide, respondent, where) if respondent else np.arange(len(wide))
    people = wide[respondent].to_numpy() if respondent else person + 1
    if task is None:
        return people, tasks.places(person) + 1
    own = sources.identifiers(wide, task, where)
    if respondent is None and own.max() + 1 < len(wide):
        sources.require(wide, "respondent", None, where)
    number = combine([person, own])
    remedy = "Remove the repeated rows, or give each task its own id."
    refuse_rows(wide, np.bincount(number)[number] > 1, where, "a task comes twice", remedy)
    return people, wide[task].to_numpy()
