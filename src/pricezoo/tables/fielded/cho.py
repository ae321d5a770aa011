"""Parse the text of a Sawtooth .cho file."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from pricezoo.errors import InputError, counted
from pricezoo.tables.fielded.long import coded, long_table

_WHOLE = re.compile(r"[0-9]{1,18}")
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_DUAL_RESPONSE = 2


def is_cho(path: Path) -> bool:
    """Say whether a file's name is that of a .cho file, which may be gzipped."""
    return path.name.lower().endswith((".cho", ".cho.gz"))


class _Lines:
    """The lines that are not empty, taken one at a time."""

    def __init__(self, path: Path, text: str) -> None:
        numbered = enumerate(text.split("\n"), 1)
        self._left = [(number, line) for number, line in numbered if line.strip()][::-1]
        self.path, self.number = path, 0

    def __bool__(self) -> bool:
        return bool(self._left)

    def take(self, count: int, what: str, pattern: re.Pattern[str] = _WHOLE) -> list[str]:
        """Return the next line's numbers, of which there must be `count`."""
        if not self._left:
            raise InputError(
                f"{self.path} ends after line {self.number}, before {what}. The file is cut "
                "short, or a count in it is too high. Export it again."
            )
        self.number, line = self._left.pop()
        words = line.split()
        if len(words) != count or not all(map(pattern.fullmatch, words)):
            raise self.fault(
                f"should be {what}, as {counted(count, 'number')} between spaces, but is "
                f"{line.strip()[:60]!r}. Correct it, or the count above it."
            )
        return words

    def whole(self, count: int, what: str) -> list[int]:
        """Return the next line's whole numbers."""
        return [*map(int, self.take(count, what))]

    def fault(self, problem: str) -> InputError:
        """Return an error about the line that was taken last."""
        return InputError(f"Line {self.number} of {self.path} {problem}")


def cho_table(path: Path, text: str) -> pd.DataFrame:
    """Return the long table, with the attributes `att1`, `att2`, ... as codes."""
    lines = _Lines(path, text)
    if not lines:
        raise InputError(f"{path} is empty. Export it again.")
    rows: list[list[int]] = []
    extras: dict[int, list[str]] = {}
    shape = None
    while lines:
        person, extra, width, tasks, none = lines.whole(
            5, "a respondent's header (id, extra variables, attributes, tasks, none flag)"
        )
        shape = shape or (extra, width)
        _check_header(lines, person, (extra, width), shape, tasks, none)
        if person in extras:
            raise lines.fault(f"repeats respondent {person}. Remove one, or give it another id.")
        what = f"the extra variables of respondent {person}"
        extras[person] = lines.take(extra, what, _DECIMAL) if extra else []
        for task in range(1, tasks + 1):
            rows += _task(lines, person, task, width, bool(none))
    person_ids, task_ids, concepts, chosen, is_none, seconds, *codes = np.array(rows).T
    facts = pd.DataFrame([*extras.values()], index=[*extras]).apply(pd.to_numeric)
    facts = facts.rename(columns=lambda place: f"extra{place + 1}").loc[person_ids]
    facts.insert(0, "seconds", seconds)
    attributes = pd.DataFrame({f"att{k}": coded(own) for k, own in enumerate(codes, 1)})
    return long_table((person_ids, task_ids, concepts), attributes, chosen > 0, is_none > 0, facts)


def _check_header(
    lines: _Lines,
    person: int,
    shape: tuple[int, int],
    first: tuple[int, int],
    tasks: int,
    none: int,
) -> None:
    if none == _DUAL_RESPONSE:
        raise lines.fault(
            "has the none flag 2, dual response, which is not read from .cho files. Export the "
            "design and the answers as tables, for read_design() or `pricezoo convert --design`."
        )
    if none > _DUAL_RESPONSE:
        raise lines.fault(
            f"should be a respondent's header, but its none flag is {none}, not 0 or 1. Correct "
            "it, or the count of tasks in the header before it."
        )
    if shape != first:
        raise lines.fault(
            f"gives respondent {person} {shape[0]} extra variables and {shape[1]} attributes, but "
            f"the first has {first[0]} and {first[1]}. Keep each study in a file of its own."
        )
    if not (tasks and shape[1]):
        lacking = "attributes" if tasks else "tasks"
        raise lines.fault(f"gives respondent {person} no {lacking}. Remove that respondent.")


def _task(lines: _Lines, person: int, task: int, width: int, none: bool) -> Iterator[list[int]]:
    name = f"respondent {person}'s task {task}"
    count, depth = lines.whole(2, f"the concept count and depth of {name}")
    if depth != 1 or count + none < 2:
        raise lines.fault(
            f"gives {name} {counted(count, 'concept')} and a depth of {depth}. Only one choice "
            "among several can be read. Export first choices, or correct the count above it."
        )
    concepts = [lines.whole(width, f"concept {k + 1} of {name}") for k in range(count)]
    choice, seconds = lines.whole(2, f"the choice and seconds of {name}")
    if choice > count + none:
        remedy = (
            "Correct it" if choice > count + 1 else "If that means none, set the none flag to 1"
        )
        raise lines.fault(f"chooses concept {choice}, but {name} has {count}. {remedy}.")
    for place, codes in enumerate(concepts + [[0] * width] * none, 1):
        yield [person, task, place, place == choice, place > count, seconds, *codes]
