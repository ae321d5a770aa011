"""Shorten choice tasks by sampling their alternatives, with McFadden's correction."""

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError
from pricezoo.models.choice import Choice
from pricezoo.models.populations import Pooled
from pricezoo.options import choose_seed, whole_number
from pricezoo.pruning.popularity import Items, require_prunable
from pricezoo.tables import selection, tasks

_PRIOR_PICKS = 0.5
"""Added to every item's picks, so that each can be drawn."""


def sample_alternatives(
    spec: Choice,
    data: pd.DataFrame,
    size: int,
    by: str | None = None,
    *,
    seed: int | None = None,
) -> pd.DataFrame:
    """Return each task's chosen alternative and a sample of the rest, at most `size` in all.

    Without `by`, the rest have equal chances. With it, they are drawn with replacement, in
    proportion to how often their level of that column is chosen; the column `pruned_offset` then
    holds the correction, which a fit adds to each utility. Held-out tasks stay whole.
    """
    if not isinstance(require_prunable(spec, "sample_alternatives"), Choice) or spec.dual_response:
        raise InputError("sample_alternatives() needs a Choice spec, without dual_response=.")
    size, rng = whole_number("size", size, 2), np.random.default_rng(choose_seed(seed))
    table = spec.usable(data)
    if selection.OFFSET in table:
        raise InputError("These alternatives are a sample already. Start from the whole table.")
    task, chosen = spec.table.answers.number(table), spec.outcomes(table) == 1
    whole = spec.held_out(table) | (np.bincount(task) <= size)[task]
    if whole.all():
        return table.copy()
    done = f"Each task kept its chosen alternative and up to {size - 1:,} others, drawn "
    if by is None:
        order = np.argsort(np.where(chosen, -1, rng.random(len(table))))
        rows = np.empty(len(table), bool)
        rows[order] = tasks.places(task[order]) < size
        done += "with equal chances, which needs no correction."
    else:
        items = Items.of(spec, table, by)
        each = (items.sold + _PRIOR_PICKS) / np.bincount(items.item)
        odds = items.by_row(each, float(each.mean()))
        counts = _counts(task, odds, chosen, size - 1, rng)
        rows = counts > 0
        rows &= (np.bincount(task, rows) > 1)[task]  # A task left with its pick alone says nothing.
        offset = np.where(whole, 0, np.log(np.maximum(counts, 1) / odds))
        table = table.assign(**{selection.OFFSET: offset})
        done += f"by the popularity of their {by}. The likelihood corrects for that."
    if not isinstance(spec.population, Pooled):
        done += " The sample also says a little about each respondent, which the fit ignores."
    return selection.recorded(table[rows | whole], done)


def _counts(task: Ints, odds: Floats, chosen: Flags, draws: int, rng: np.random.Generator) -> Ints:
    """Count how often each row is drawn from its task. The chosen one counts once more."""
    order, count = np.argsort(task, kind="stable"), task.max() + 1
    edges = (odds / np.bincount(task, odds)[task])[order].cumsum()
    places = np.searchsorted(edges, np.arange(count)[:, None] + rng.random((count, draws)))
    ends = np.bincount(task).cumsum()[:, None]
    places = places.clip(np.r_[[[0]], ends[:-1]], ends - 1)  # The sums are rounded.
    return np.bincount(order[places].ravel(), minlength=len(task)) + chosen
