"""What a choice table records of each task: a pick, and perhaps a second answer.

A design's outcome is 1 in the row that was taken, and -1 in the row that a second answer names
among the rest: the worst, or the product that would be taken if none were not on offer.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, listing
from pricezoo.tables import columns, tasks
from pricezoo.tables.columns import Level
from pricezoo.tables.indexes import first_rows

YES_OR_NO = {"1": 1, "0": 0, "yes": 1, "no": 0, "y": 1, "n": 0, "true": 1, "false": 0}
"""The ways to write an answer of yes or no, in lower case."""


@dataclass(frozen=True)
class Answers:
    """The columns that hold the answers."""

    chosen: str
    respondent: str
    task: str
    none: tuple[str, Level] | None
    would_buy: str | None = None
    best_worst: bool = False

    @property
    def second(self) -> int:
        """The sign of utility in a second answer; 0 if there is none."""
        return -1 if self.best_worst else int(self.would_buy is not None)

    def number(self, table: pd.DataFrame) -> Ints:
        """Give each row its task's number."""
        return tasks.number_tasks(table, self.respondent, self.task)

    def is_none(self, table: pd.DataFrame) -> Flags:
        """Mark the rows of the none option. A table without its column has no such row."""
        if self.none is None or self.none[0] not in table.columns:
            return np.zeros(len(table), bool)
        name, value = self.none
        return columns.holds(table, name, [1, True] if value == 1 else [value])

    def answered(self, table: pd.DataFrame) -> Flags:
        """Mark the rows of the tasks that have an answer. An empty cell counts as 0."""
        blank = columns.is_missing(table, self.chosen)
        filled = table.assign(**{self.chosen: table[self.chosen].astype(object).mask(blank, 0)})
        marks, task = self._marks(filled), self.number(table)
        needed = (1, -1) if self.best_worst else (1,)
        return np.all([np.bincount(task, marks == mark)[task] > 0 for mark in needed], axis=0)

    def outcomes(self, table: pd.DataFrame) -> Floats:
        """Check the tasks, and return a design's outcome."""
        task, marks = self.number(table), self._marks(table)
        self.refuse(
            table,
            np.bincount(task)[task] == 1,
            "There is only one row in {tasks}. The table needs a row per alternative; for pairs "
            "given as differences, use paired_to_long().",
        )
        kinds = {1: "best", -1: "worst"} if self.best_worst else {1: "chosen"}
        for mark, word in kinds.items():
            count = np.bincount(task, marks == mark)[task]
            self.refuse(
                table,
                count > 1,
                f"More than one row is {word} in {{tasks}}. Keep one choice per task, and check "
                "that respondent= and task= together tell the tasks apart.",
            )
            remedy = (
                "; if they mean 'none of these', give each task a row for that and name it in none="
            )
            self.refuse(
                table,
                count == 0,
                f"No row is {word} in {{tasks}}. To leave such tasks out, pass unanswered='drop'"
                f"{'' if self.second else remedy}.",
            )
        none = self.is_none(table)
        self.refuse(table, np.bincount(task, none)[task] > 1, "There are two none rows in {tasks}.")
        if self.would_buy is None:
            return marks
        self.refuse(
            table,
            none & (marks == 1),
            "The none row is chosen in {tasks}. With dual_response=, mark the preferred product as "
            f"chosen, and put 0 in {self.would_buy!r}.",
        )
        buys = self._buys(table, task, marks)[task]
        self.refuse(table, none & np.isnan(buys), f"{self.would_buy!r} is empty in {{tasks}}.")
        return np.where(buys == 0, none - marks, marks)

    def with_none_rows(self, table: pd.DataFrame, predictors: list[str]) -> pd.DataFrame:
        """Give a none row to each task whose second question was answered, if it lacks one.

        The row keeps the predictors that describe a whole task or respondent.
        """
        assert self.none
        (name, value), task = self.none, self.number(table)
        lacking = ~np.isnan(self._buys(table, task, self._marks(table)))
        lacking &= np.bincount(task, self.is_none(table)) == 0
        table = table if name in table else table.assign(**{name: 0})
        added = table.iloc[first_rows(task)[lacking]].copy()
        if added.empty:
            return table
        if isinstance(table[name].dtype, pd.CategoricalDtype):
            levels = dict.fromkeys([*table[name].cat.categories, value])
            table = table.assign(**{name: table[name].cat.set_categories([*levels])})
            added[name] = pd.Series(value, added.index, table[name].dtype)
        else:
            added[name] = value
        varies = table[predictors].groupby(task).nunique(dropna=False).max() > 1
        for own in {*varies.index[varies], str(self.would_buy)} - {name}:
            added[own] = added[own].mask(np.ones(len(added), bool))
        added[self.chosen] = np.zeros(len(added), int)
        return pd.concat([table.assign(**{self.chosen: self._marks(table).astype(int)}), added])

    def refuse(self, table: pd.DataFrame, which: Flags, problem: str) -> None:
        """Refuse the tasks of any marked rows, naming them in place of `{tasks}`."""
        if which.any():
            named = tasks.name_tasks(table, self.respondent, self.task, which)
            raise InputError(problem.replace("{tasks}", named, 1))

    def _marks(self, table: pd.DataFrame) -> Floats:
        if not self.best_worst:
            return tasks.zero_or_one(table, self.chosen)
        values = columns.numbers(table, self.chosen)
        if (bad := ~np.isin(values, [-1, 0, 1])).any():
            raise InputError(
                f"Column {self.chosen!r} must be 1 for the best item, -1 for the worst and 0 for "
                f"the others, but has {values[bad][0]:g} in {columns.rows(table, bad)}."
            )
        return values

    def _buys(self, table: pd.DataFrame, task: Ints, marks: Floats) -> Floats:
        """Return each task's second answer, from its chosen row; NaN where that is empty."""
        name = str(self.would_buy)
        given, values = ~columns.is_missing(table, name), np.full(len(table), np.nan)
        found = columns.membership(table[given], name, ())
        if odd := [word for word in found.new if word.strip().casefold() not in YES_OR_NO]:
            raise InputError(
                f"Column {name!r} must say 1 or 0, or yes or no, but has {listing(map(repr, odd))}."
            )
        meanings = np.array([YES_OR_NO[word.strip().casefold()] for word in found.new])
        values[given] = meanings[found.index]
        buys = np.full(task.max() + 1, np.nan)
        buys[task[marks == 1]] = values[marks == 1]
        answered = np.bincount(task, marks == 1)[task] > 0
        self.refuse(
            table,
            answered & (values > np.nan_to_num(buys, nan=-1)[task]),
            f"In {{tasks}}, the chosen row does not hold the task's answer in {name!r}. Put it in "
            "that row, or in all of the task's rows.",
        )
        return buys
