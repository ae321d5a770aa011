"""The chances of a task's answers: a pick by the logit, and perhaps a second among the rest."""

from typing import Any

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.models.formula_spec import Predictor
from pricezoo.tables import tasks
from pricezoo.tables.design import Design


def shown(design: Design) -> Ints:
    """Return the row in each slot of each task; -1 where a task has fewer alternatives."""
    task = design.rows.task
    assert task is not None
    slot = tasks.places(task)
    rows = np.full((task.max() + 1, slot.max() + 1), -1)
    rows[task, slot] = np.arange(len(task))
    return rows


def possible_answers(design: Design) -> tuple[Ints, Ints]:
    """Return the rows that each possible answer names first and second, by task and answer.

    Where the first is -1 there is no such answer, and where the second is, it names only one row.
    """
    rows = shown(design)
    nothing = np.full_like(rows, -1)
    if design.second < 0:
        best, worst = np.nonzero(~np.eye(rows.shape[1], dtype=bool))
        return np.where(rows[:, worst] >= 0, rows[:, best], -1), rows[:, worst]
    if not design.second:
        return rows, nothing
    is_none = (rows >= 0) & (design.rows.x[rows, -1] == 1)
    products, none = np.where(is_none, -1, rows), np.where(is_none, rows, -1).max(axis=1)
    return np.c_[products, np.where(products >= 0, none[:, None], -1)], np.c_[nothing, products]


def answer_logits(design: Design, utility: Any) -> Any:
    """Return PyMC logits by task and possible answer, from utilities whose last axis is rows."""
    import pymc as pm
    import pytensor.tensor as pt

    first, second = possible_answers(design)
    logits = utility[..., pm.Data("shown", first, dims=("task", "slot"))]
    if design.second:
        rows = shown(design)[:, None]
        others = (rows >= 0) & (rows != first[..., None])
        rest = pt.where(others, design.second * utility[..., rows], -np.inf)
        again = design.second * utility[..., second] - pt.logsumexp(rest, axis=-1)
        logits += pt.where(second >= 0, again, 0)
    return pt.where(first >= 0, logits, -np.inf)


def per_task(reduction: np.ufunc, values: Floats, predictor: Predictor) -> Floats:
    """Reduce the rows of each task, and give the result to each of those rows."""
    starts = predictor.task_starts
    assert starts is not None
    sizes = np.diff(starts, append=len(values))
    reduced = values[starts]
    for slot in range(1, sizes.max()):  # Much faster than `reduceat`, which works down columns.
        has = np.flatnonzero(sizes > slot) if sizes.min() <= slot else slice(None)
        reduced[has] = reduction(reduced[has], values[starts[has] + slot])
    return reduced if len(starts) == 1 else np.repeat(reduced, sizes, axis=0)


def log_softmax(utility: Floats, predictor: Predictor) -> Floats:
    """Return each row's log chance within its task."""
    shifted = utility - per_task(np.maximum, utility, predictor)
    return shifted - np.log(per_task(np.add, np.exp(shifted), predictor))


def log_chances(predictor: Predictor, outcome: Floats, second: int) -> Floats:
    """Return the log chance of each task's answers, by task and draw."""
    values = log_softmax(predictor.eta, predictor)[outcome == 1]
    if second:
        assert predictor.task_starts is not None
        rest = np.where(outcome[:, None] == 1, -np.inf, second * predictor.eta)
        again = np.searchsorted(predictor.task_starts, np.flatnonzero(outcome < 0), "right") - 1
        values[again] += log_softmax(rest, predictor)[outcome < 0]
    return values


def guessing(design: Design) -> Floats:
    """Return the log chance of each task's answers, for someone who answers at random."""
    return -np.log((possible_answers(design)[0] >= 0).sum(axis=1))
