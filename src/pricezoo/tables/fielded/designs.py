"""A design, and a table with a row of answers for each respondent."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, counted, listing
from pricezoo.tables import columns, tasks
from pricezoo.tables.answers import YES_OR_NO
from pricezoo.tables.error_cells import validate_no_error_cells
from pricezoo.tables.fielded import sources
from pricezoo.tables.fielded.labels import Labels, labelled
from pricezoo.tables.fielded.long import coded, long_table
from pricezoo.tables.fielded.sources import Source, find, folded, refuse_rows, whole_numbers
from pricezoo.tables.indexes import combine, first_rows
from pricezoo.tables.needs import Needed

_STEMS = {
    "choices": ("choice", "chosen", "answer", "response", "cbcrandom", "cbc"),
    "would_buy": ("wouldbuy", "dualresponsenone", "dualresponse", "dualnone", "dual", "buy"),
    "tasks": ("task",),
}
_NOT_ATTRIBUTES = ("question", "pos", "position")
_FEWEST_ZEROS = 10
"""With fewer choices of 0 than this, the last concept may have gone unchosen by chance."""


@dataclass(frozen=True)
class _Design:
    """Tasks in order of version and task; `codes` has their concepts, one task after another."""

    where: str
    versioned: bool
    version: Ints
    task: Ints
    size: Ints
    codes: pd.DataFrame


def read_design(
    design: Source,
    answers: Source,
    labels: Labels | None = None,
    *,
    respondent: str | None = None,
    version: str | None = None,
    task: str | None = None,
    concept: str | None = None,
    attributes: Sequence[str] | None = None,
    choices: str | Sequence[str] | None = None,
    would_buy: str | Sequence[str] | None = None,
    yes: object = None,
    none: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Join a design to its answers, as the long table that `Choice` takes.

    A respondent's nth choice answers the nth task of their version or, where the answers have
    columns `task1`, `task2`, ..., the design's task of that number. In the result it is task n. A
    choice that is 0 or blank is unanswered. The answers' other columns are kept.

    Parameters
    ----------
    design
        A file or data frame with a row for each concept: version, task, concept, level codes.
    answers
        A file or data frame with a row for each respondent.
    labels
        As for `read_cho`. They are matched by name or, to `att1`, `att2`, ..., in order.
    respondent, version
        Columns of the answers, if their names are unusual. Without ids, the rows are numbered.
    task, concept
        Columns of the design, if their names are unusual.
    attributes
        The design's columns of level codes; by default all others but `Question` and `Position`.
    choices, would_buy
        The columns of choices, and of a dual response's answers: a list, or what their names have
        before the number. By default, names such as `choice1` and `would_buy1`.
    yes
        The answer that means "would buy", unless the answers are yes and no, or 1 and 0.
    none
        Whether every task had a none option, chosen by the number after the last concept's.
    decimal, sheet
        As for `read_table`, for the answers.
    """
    where = sources.described(answers, "answers")

    def settle(names: list[str]) -> Needed:
        ids = [*filter(None, [find(names, "respondent", respondent)])]
        numbers = [*_series(names, "choices", choices).values(), *_series(names, "tasks").values()]
        numbers += filter(None, [find(names, "version", version)])
        return Needed([*ids, *numbers], [*ids, *numbers], numbers)

    table = sources.read_source(answers, [respondent, version], settle, decimal, sheet)
    respondent, own_version = find(table, "respondent", respondent), find(table, "version", version)
    picks, buys = _series([*table], "choices", choices), _series([*table], "would_buy", would_buy)
    pointers = {n: c for n, c in _series([*table], "tasks").items() if c not in picks.values()}
    _check_series(table, picks, [buys, pointers], where)
    validate_no_error_cells(table, buys.values(), where)
    if none and buys:
        raise InputError("A dual response has no none option among its concepts. Leave out none.")
    if yes is not None and not buys:
        raise InputError("yes= is for a dual response. Name its columns, with would_buy=.")
    plan = _design(design, version, task, concept, attributes, none)
    if respondent:
        person = sources.identifiers(table, respondent, where)
        problem, remedy = f"{respondent!r} is repeated", "Keep one row for each respondent."
        refuse_rows(table, np.bincount(person)[person] > 1, where, problem, remedy)
    shown = _shown(table, plan, own_version, [*pointers.values()], len(picks), where)
    picked = _picked(table, [*picks.values()], np.where(shown < 0, 0, plan.size[shown]), where)

    row, place = np.nonzero(shown >= 0)
    sizes = plan.size[shown[row, place]]
    row, place = row.repeat(sizes), place.repeat(sizes)
    within = tasks.places(np.arange(len(sizes)).repeat(sizes))
    codes = plan.codes.iloc[(plan.size.cumsum() - plan.size)[shown[row, place]] + within]
    used = [respondent, *picks.values(), *buys.values(), *pointers.values()]
    long = long_table(
        (
            table[respondent].iloc[row] if respondent else row + 1,
            np.array([*picks])[place],
            within + 1,
        ),
        pd.DataFrame({name: coded(codes[name].to_numpy()) for name in codes}),
        picked[row, place] == within + 1,
        (codes == 0).all(axis=1).to_numpy(),
        table[[name for name in table if name not in used]].iloc[row],
        _would_buy(table, [*buys.values()], yes, picked > 0, where)[row, place] if buys else None,
    )
    return labelled(long, labels)


def _series(
    names: list[str], kind: str, given: str | Sequence[str] | None = None
) -> dict[int, str]:
    """Return the columns that have one stem and a number, by their numbers."""
    if given is not None and not isinstance(given, str):
        found = [sources.require(names, kind, name, "the answers") for name in given]
        return dict(enumerate(found, 1))
    for stem in [folded(given)] if given else _STEMS[kind]:
        matches = [(re.fullmatch(rf"{re.escape(stem)}(\d+)", folded(name)), name) for name in names]
        if numbered := sorted((int(match[1]), name) for match, name in matches if match):
            if len(dict(numbered)) < len(numbered):
                raise InputError(
                    f"Two of {listing((repr(name) for _, name in numbered), 12)} have the same "
                    "number. Rename one."
                )
            return dict(numbered)
    if given is not None:
        return {1: sources.require(names, kind, given, "the answers")}
    return {}


def _check_series(
    table: pd.DataFrame, picks: dict[int, str], others: list[dict[int, str]], where: str
) -> None:
    if not picks:
        raise InputError(
            f"There are no columns choice1, choice2, ... in {where}, only "
            f"{listing(map(repr, table), 12)}. Name the choices, with choices= or --choice."
        )
    for own in others:
        if own and [*own] != [*picks]:
            raise InputError(
                f"In {where}, {listing(map(repr, own.values()), 12)} do not pair up with "
                f"{listing(map(repr, picks.values()), 12)}. Give each task one column of each."
            )


def _design(
    source: Source,
    version: str | None,
    task: str | None,
    concept: str | None,
    attributes: Sequence[str] | None,
    none: bool,
) -> _Design:
    where = sources.described(source, "design")
    table = sources.read_second(
        source, [task, concept], lambda names: Needed([], names, names, tuple(names))
    )
    version = find(table, "version", version if folded(version) in map(folded, table) else None)
    task = sources.require(table, "task", task, where)
    concept = sources.require(table, "concept", concept, where)
    rest = [name for name in table if name not in (version, task, concept)]
    names = [sources.require(rest, "attribute", own, where) for own in sources.names_in(attributes)]
    names = names or [name for name in rest if folded(name) not in _NOT_ATTRIBUTES]
    versions = whole_numbers(table, version, where) if version else np.ones(len(table), np.int64)
    validate_no_error_cells(table, [*names, task, concept], where)
    task_ids, places = whole_numbers(table, task, where), whole_numbers(table, concept, where)
    number = combine([np.unique(v, return_inverse=True)[1] for v in (versions, task_ids)])
    codes = sources.level_codes(table, names, where).reset_index(drop=True)
    empty = (codes == 0).all(axis=1).to_numpy()
    sources.check_concepts(table, number, places, empty, where)
    first, size = first_rows(number), np.bincount(number)
    if none:
        lacking = np.flatnonzero(np.bincount(number, empty) == 0)
        codes = codes.reindex(range(len(codes) + len(lacking)), fill_value=0)
        number, places = np.r_[number, lacking], np.r_[places, size[lacking] + 1]
    codes = codes.iloc[np.lexsort([places, number])]
    size = np.bincount(number)
    return _Design(where, bool(version), versions[first], task_ids[first], size, codes)


def _shown(
    table: pd.DataFrame,
    plan: _Design,
    version: str | None,
    pointers: list[str],
    count: int,
    where: str,
) -> Ints:
    """Return the design's task for each respondent and choice, or -1 where none was shown."""
    known, first, sizes = np.unique(plan.version, return_index=True, return_counts=True)
    by_task = pd.Index(plan.task)
    if version and plan.versioned:
        versions = whole_numbers(table, version, where)
        absent = ~np.isin(versions, known)
        problem = f"{version!r} is {listing(np.unique(versions[absent]))}, which {plan.where} lacks"
        refuse_rows(table, absent, where, problem, "Give the whole design that was fielded.")
    elif len(known) == 1 or (pointers and by_task.is_unique):
        versions = np.full(len(table), known[0])
    else:
        raise InputError(
            f"There are {len(known)} versions in {plan.where}, but no column of {where} says who "
            "saw which. Name it, with version= or --version."
        )
    if not pointers:
        own = np.searchsorted(known, versions)
        wrong = sizes[own] != count
        problem = (
            f"there are {counted(count, 'choice')} for a version that has "
            f"{listing(np.unique(sizes[own][wrong]))} tasks in {plan.where}"
        )
        remedy = "Give each task a column, or say which were shown in columns task1, task2, ..."
        refuse_rows(table, wrong, where, problem, remedy)
        return first[own][:, None] + np.arange(count)
    pairs, shown = pd.MultiIndex.from_arrays([plan.version, plan.task]), []
    for name in pointers:
        gaps, wanted = sources.blank(table, name), whole_numbers(table, name, where, 0)
        if (version and plan.versioned) or not by_task.is_unique:
            found = pairs.get_indexer(pd.MultiIndex.from_arrays([versions, wanted]))
        else:
            found = by_task.get_indexer(wanted)
        absent = (found < 0) & ~gaps
        problem = f"{name!r} is {listing(np.unique(wanted[absent]))}, no task of that version"
        refuse_rows(table, absent, where, problem, f"Check that {plan.where} is what was fielded.")
        shown.append(np.where(gaps, -1, found))
    nothing = np.max(shown, axis=0) < 0
    refuse_rows(table, nothing, where, "no task was shown", "Remove those respondents.")
    return np.column_stack(shown)


def _picked(table: pd.DataFrame, names: list[str], size: Ints, where: str) -> Ints:
    """Return the concept that each respondent chose in each task, or 0."""
    remedy = "Give the chosen concept's number, or 0 or a blank for no answer."
    picked = np.column_stack([whole_numbers(table, name, where, 0, remedy) for name in names])
    for name, own, most in zip(names, picked.T, size.T, strict=True):
        problem = f"{name!r} answers a task whose number is blank"
        refuse_rows(table, (own > 0) & (most == 0), where, problem, "Fill in the task.")
        over = own > most
        problem = f"{name!r} is {listing(np.unique(own[over]))}, beyond the task's last concept"
        hint = " If that is a none option, pass none=True or --none."
        refuse_rows(table, over, where, problem, remedy + hint * bool((own == most + 1).any()))
    gaps = np.column_stack([sources.blank(table, name) for name in names])
    zeros = (picked == 0) & ~gaps
    if zeros.sum() >= _FEWEST_ZEROS and not (picked == size)[size > 0].any():
        problem = "a choice is 0, and nobody chose a task's last concept"
        remedy = "If concepts count from 0, add 1 to each choice. Otherwise make the zeros blank."
        refuse_rows(table, zeros.any(axis=1), where, problem, remedy)
    return picked


def _would_buy(
    table: pd.DataFrame, names: list[str], yes: object, answered: Flags, where: str
) -> Floats | Ints:
    """Return 1 or 0 for each respondent and task; an unanswered task may have neither."""

    def word(cell: object) -> str:
        return columns.spelling(cell).strip().casefold()

    gaps = np.column_stack([sources.blank(table, name) for name in names])
    words = table[names].astype(object).map(word).to_numpy(object)
    meanings, said = YES_OR_NO, sorted({*words[~gaps]})
    if yes is not None:
        if word(yes) not in said or len(said) > 2:
            raise InputError(
                f"The would-buy answers in {where} are {listing(map(repr, said))}, but should be "
                f"{yes!r} and one other. Correct them, or yes= or --yes."
            )
        meanings = {own: int(own == word(yes)) for own in said}
    values = np.where(gaps, np.nan, np.vectorize(lambda w: meanings.get(w, np.nan), [float])(words))
    for place, name in enumerate(names):
        problem, remedy = f"{name!r} is blank after a choice", "Fill it in, or blank the choice."
        refuse_rows(table, (gaps & answered)[:, place], where, problem, remedy)
        odd = (np.isnan(values) & ~gaps)[:, place]
        problem = f"{name!r} is {listing(map(repr, table[name][odd].astype(str).unique()))}"
        remedy = "Write yes and no, or name the answer that means would buy, with yes= or --yes."
        refuse_rows(table, odd, where, problem, remedy)
    return values if gaps.any() else values.astype(np.int64)
