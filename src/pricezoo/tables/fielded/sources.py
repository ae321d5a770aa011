"""The tables of a study, given as files or data frames, and the roles of their columns."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Ints
from pricezoo.errors import InputError, listing, suggestion
from pricezoo.tables import columns
from pricezoo.tables.files import read_by_header
from pricezoo.tables.formats import NAME_A_SHEET
from pricezoo.tables.joining import join
from pricezoo.tables.needs import Needed
from pricezoo.tables.numerals import readings

type Source = str | Path | pd.DataFrame

USUAL_NAMES = {
    "respondent": (
        *("respondent", "respondentid", "respid", "resp", "respnum", "sysrespnum", "id"),
        *("caseid", "parentid", "responseid", "household", "person", "subject", "panelist"),
    ),
    "version": ("version", "sysversion", "cbcversion", "block"),
    "task": ("task", "taskid", "set", "choiceset", "sequence", "question", "trip"),
    "concept": ("concept", "alternative", "alt", "profile", "option", "sku"),
    "choice": ("choice", "chosen", "response", "answer", "selected"),
}
_FEWEST_ALIKE = 10
"""With fewer tasks of one size than this, a shorter last one may be meant."""


def folded(name: object) -> str:
    """Return a name without its case, spaces and separators."""
    return re.sub(r"[\s_.-]+", "", str(name).casefold())


def names_in(given: str | Iterable[str] | None) -> list[str]:
    """Return one name, several or none as a list."""
    return [given] if isinstance(given, str) else [*(() if given is None else given)]


def find(names: Iterable[str], role: str, given: str | None = None) -> str | None:
    """Return the column that the user gave for a role, or else one that has a usual name."""
    names = [*names]
    if given in names:
        return given
    by_folded = {folded(name): name for name in names[::-1]}
    if given is None:
        return next((by_folded[own] for own in USUAL_NAMES[role] if own in by_folded), None)
    if folded(given) not in by_folded:
        raise InputError(f"There is no {role} column {given!r}. {suggestion(given, names)}")
    return by_folded[folded(given)]


def require(names: Iterable[str], role: str, given: str | None, where: str) -> str:
    """Return a role's column, which must be there."""
    if (name := find(names := [*names], role, given)) is None:
        raise InputError(
            f"Cannot tell which column of {where} is the {role}, among "
            f"{listing(map(repr, names), 12)}. Name it, with {role}= or --{role}."
        )
    return name


def read_source(
    source: Source,
    likely: Iterable[str | None],
    settle: Callable[[list[str]], Needed],
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Return a study's table, in which each column has a name of its own."""

    def checked(names: list[str]) -> Needed:
        if all(re.fullmatch(r"[\d.]+", name) for name in names):
            raise InputError(f"{described(source, 'table')} has no header. Name its columns.")
        if twice := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
            raise InputError(
                f"{described(source, 'table')} has more than one column {twice[0]!r}. Rename or "
                "remove one."
            )
        return settle(names)

    if isinstance(source, str | Path):
        return read_by_header(Path(source), [*filter(None, likely)], checked, decimal, sheet)
    table = columns.require_table(source).rename(columns=str)
    checked([*table])
    return table


def read_second(
    source: Source, likely: Iterable[str | None], settle: Callable[[list[str]], Needed]
) -> pd.DataFrame:
    """Return a table of labels, a design or facts, for which no option names a sheet."""
    try:
        return read_source(source, likely, settle)
    except InputError as error:
        remedy = "Save the table in a file of its own."
        raise InputError(str(error).replace(NAME_A_SHEET, remedy)) from None


def described(source: object, kind: str) -> str:
    """Name a table in a message."""
    return str(source) if isinstance(source, str | Path) else f"the {kind}"


def refuse_rows(table: pd.DataFrame, which: Flags, where: str, problem: str, remedy: str) -> None:
    """Stop if any row is marked, and name the rows."""
    if which.any():
        raise InputError(f"In {columns.rows(table, which)} of {where}, {problem}. {remedy}")


def blank(table: pd.DataFrame, name: str) -> Flags:
    """Mark the empty cells of a column of codes, and those such as `NA`."""
    marked = table[name].astype("str").str.strip().str.lower().isin(columns.MISSING_MARKS)
    return columns.is_missing(table, name) | marked.to_numpy()


def whole_numbers(
    table: pd.DataFrame, name: str, where: str, empty: int | None = None, remedy: str = ""
) -> Ints:
    """Return a column of codes, from 0 up. Blank cells are `empty`, or else refused."""
    gaps = blank(table, name)
    if empty is None:
        refuse_rows(table, gaps, where, f"{name!r} is blank", remedy or "Fill those cells.")
    cells = table[name].astype(object).mask(gaps, empty or 0)
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    if np.isnan(values).any() and len(found := readings(cells.astype("str"))) == 1:
        [values] = found.values()
    bad = ~((values >= 0) & (values < 2**53) & (values == np.floor(values)))
    odd = listing(repr(columns.spelling(cell)) for cell in cells[bad].unique())
    problem = f"{name!r} is {odd}, where a whole number from 0 up is needed"
    refuse_rows(table, bad, where, problem, remedy or "Correct those cells.")
    return values.astype(np.int64)


def identifiers(table: pd.DataFrame, name: str, where: str) -> Ints:
    """Give each id a number, in order of appearance."""
    refuse_rows(table, columns.is_missing(table, name), where, f"{name!r} is blank", "Fill it in.")
    result: Ints = table[name].factorize()[0]
    return result


def level_codes(table: pd.DataFrame, names: Sequence[str], where: str) -> pd.DataFrame:
    """Return the attributes' codes. A row that is blank throughout is all 0, as a none row is."""
    if not names:
        raise InputError(f"{where} has no attribute. Name them, with attributes= or --attributes.")
    empty = np.all([blank(table, name) for name in names], axis=0)
    remedy = (
        "Give each level's code, or 0 for one that was not shown. If the column is no attribute, "
        "list those that are, with attributes= or --attributes."
    )
    codes = pd.DataFrame(0, index=table.index, columns=[*names])
    for name in names:
        codes.loc[~empty, name] = whole_numbers(table[~empty], name, where, remedy=remedy)
    return codes


def check_concepts(table: pd.DataFrame, task: Ints, concept: Ints, none: Flags, where: str) -> None:
    """Refuse tasks that repeat or lack a concept, and a last one that is cut short."""
    size = np.bincount(task)
    twice = pd.DataFrame({"task": task, "concept": concept}).duplicated(keep=False).to_numpy()
    remedy = "Remove the repeated rows, or give a second respondent, version or task its own id."
    refuse_rows(table, twice, where, "a task has the same concept twice", remedy)
    problem = "a task's concepts are not numbered 1, 2, ... without a gap"
    gaps = np.isin(task, task[(concept < 1) | (concept > size[task])])
    refuse_rows(table, gaps, where, problem, "Check their ids, and restore any missing row.")
    refuse_rows(table, size[task] == 1, where, "a task has one concept", "Restore the others.")
    problem = "a task has two concepts without any level, of which one at most is the none option"
    refuse_rows(table, none & (np.bincount(task, none)[task] > 1), where, problem, "Remove one.")
    others = np.delete(size, task[-1])
    if len(others) >= _FEWEST_ALIKE and others.min() == others.max() > size[task[-1]]:
        problem = f"the last task has fewer than the {others[0]} concepts of every other"
        remedy = "The file seems cut short. Export it again or, if that is meant, move the task up."
        refuse_rows(table, task == task[-1], where, problem, remedy)


def with_facts(table: pd.DataFrame, facts: Source | None, on: str | None) -> pd.DataFrame:
    """Add a second table, with a row for each respondent, to a long table."""
    if facts is None:
        if on is not None:
            raise InputError("on= names the key of a second table. Give that table in join=.")
        return table

    def key(names: list[str]) -> str:
        if (name := find(names, "respondent", on)) is None:
            raise InputError(
                f"Cannot tell which column of {described(facts, 'second table')} has the "
                "respondents' ids. Name it, with on= or --on."
            )
        return name

    known = read_second(facts, [on], lambda names: Needed([key(names)], [key(names)], []))
    return join(table, known.rename(columns={key([*known]): "respondent"}), "respondent")
