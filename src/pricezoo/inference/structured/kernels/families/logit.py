"""The multinomial logit, on differences from the chosen alternative. A win or a loss is one too."""

import math
from typing import NamedTuple, Self

import numpy as np

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import inlined, kernel
from pricezoo.inference.structured.kernels.families.protocol import LayerData, add_outer, offset_for
from pricezoo.inference.structured.kernels.lanes import Lanes, where, wide
from pricezoo.inference.structured.kernels.layout import Layout, deal
from pricezoo.inference.structured.kernels.racks import Rack, scratch, zero
from pricezoo.priors import ResolvedPriors
from pricezoo.tables.constraints import MARGIN, SHARPNESS
from pricezoo.tables.design import Design

_BATCH_ROWS = 64
"""Tasks are taken about this many rows at a time, which stay in the first-level cache."""


class Logit(NamedTuple):
    """Each row is an alternative that was passed over, less the one that was chosen."""

    x: Rack
    others: Rack
    offset: Rack
    weight: Rack
    """Its task's weight, in each row; 0 in padding."""
    first_task: Ints
    first_row: Ints
    tallest: int
    bent: Flags
    """The columns whose coefficients are bent to be positive. Without any, it is empty."""
    known: Rack
    """A known part of each row's utility. Without one, it is empty."""
    nuisance: Floats
    quadratic: bool = False

    def for_chain(self, nuisance: Floats) -> Self:
        """Return a copy with its own offset."""
        return self._replace(offset=offset_for(self))

    def opening(self) -> Self:
        """Return the logit itself, whose gradient is bounded."""
        return self

    def prepare(self, coef: Rack, rng: np.random.Generator) -> None:
        """Do nothing: the offset is read directly."""

    def log_likelihood(self, block: int, coef: Rack, gradient: Rack, valued: bool) -> Lanes:
        """Return each unit's log likelihood, and set its gradient."""
        x, first_row, batch = self.x, self.first_row, max(_BATCH_ROWS // self.tallest, 1)
        pull, value = scratch(x, batch * self.tallest), wide(0.0)
        natural, slopes = scratch(x, len(self.bent)), scratch(x, len(self.bent))
        used = _bend(self.bent, coef, natural, slopes)
        la.clear(gradient)
        last = self.first_task[block + 1]
        for task in range(self.first_task[block], last, batch):
            stop = min(task + batch, last)
            first, count = first_row[task], first_row[stop] - first_row[task]
            la.apply_rows(x, first, count, used, pull)
            value += _softmax(self, task, stop, pull, valued)
            la.add_rows(x, first, count, pull, gradient)
        for k in range(len(self.bent)):
            gradient[k] *= slopes[k]
        return value

    def add_curvature(self, block: int, coef: Rack, own: Rack, shared: Rack) -> None:
        """Add each task's covariance of the attributes under the choice probabilities."""
        x, first_row, columns = self.x, self.first_row, self.x.shape[1]
        pull, mean, apart = scratch(x, self.tallest), scratch(x, columns), scratch(x, columns)
        natural, slopes = scratch(x, len(self.bent)), scratch(x, len(self.bent))
        used = _bend(self.bent, coef, natural, slopes)
        for task in range(self.first_task[block], self.first_task[block + 1]):
            first, count = first_row[task], first_row[task + 1] - first_row[task]
            la.apply_rows(x, first, count, used, pull)
            _softmax(self, task, task + 1, pull, False)
            la.clear(mean)
            la.add_rows(x, first, count, pull, mean)
            chosen = self.weight[first]
            for k in range(columns):
                mean[k] /= -max(chosen, 1e-30)
            for j in range(count):
                chosen += pull[j]
                for k in range(columns):
                    apart[k] = x[first + j, k] - mean[k]
                for k in range(len(self.bent)):
                    apart[k] *= slopes[k]
                add_outer(apart, -pull[j], own, shared)
            for k in range(len(self.bent)):
                mean[k] *= slopes[k]
            add_outer(mean, max(chosen, 0.0), own, shared)

    def draw_nuisance(self, coef: Rack, rng: np.random.Generator) -> None:
        """Do nothing: a logit has no parameter of its own."""


@kernel
def _bend(bent: Flags, coef: Rack, natural: Rack, slopes: Rack) -> Rack:
    """Return the coefficients as `constraints.py` bends them, and set their derivatives."""
    for k in range(len(bent)):
        natural[k], slopes[k] = coef[k], 1.0
        if bent[k]:
            odds = math.exp(-SHARPNESS * max(coef[k], -coef[k]))
            natural[k] = max(coef[k], 0.0) + math.log(1.0 + odds) / SHARPNESS + MARGIN
            slopes[k] = where(coef[k] > 0.0, 1.0, odds) / (1.0 + odds)
    return natural if len(bent) else coef


@inlined
def _softmax(family: Logit, start: int, stop: int, utility: Rack, valued: bool) -> Lanes:
    """Return some tasks' log likelihood, and replace each utility by the derivative in it."""
    weight, offset, first_row = family.weight, family.offset, family.first_row
    base, value = first_row[start], zero(utility)
    for row in range(first_row[stop] - base if offset.shape[0] else 0):
        utility[row] += offset[0, base + row]
    for row in range(first_row[stop] - base if family.known.shape[0] else 0):
        utility[row] += family.known[base + row]
    if family.tallest == 1:  # Of two alternatives' odds against the best, one is always 1.
        for row in range(stop - start):
            own = utility[row]
            odds = math.exp(-max(own, -own))
            utility[row] = -weight[base + row] * where(own > 0.0, 1.0, odds) / (1.0 + odds)
            if valued:
                value -= weight[base + row] * (max(own, 0.0) + math.log(1.0 + odds))
        return value
    for task in range(start, stop):
        first, end = first_row[task] - base, first_row[task + 1] - base
        best = zero(utility)
        for row in range(first, end):
            best = max(best, utility[row])
        total = math.exp(-best)
        for row in range(first, end):
            utility[row] = where(weight[base + row] > 0.0, math.exp(utility[row] - best), 0.0)
            total += utility[row]
        share = -weight[base + first] / total
        for row in range(first, end):
            utility[row] *= share
        if valued:
            value -= weight[base + first] * (best + math.log(total))
    return value


def _laid_out(layout: Layout, x: Floats, others: Floats, weights: Floats) -> tuple[Logit, Layout]:
    """Build the family from values for each of the table's rows."""
    family = Logit(
        x=layout.rack_rows(x, np.float32),
        others=layout.rack_planes([others] if others.shape[1] else [], np.float32),
        offset=Rack(np.float32, 0, 0),
        weight=layout.rack_rows(weights, np.float32),
        first_task=layout.first_item,
        first_row=layout.first_row,
        tallest=int(np.diff(layout.first_row).max()),
        bent=np.zeros(0, bool),
        known=Rack(np.float32, 0),
        nuisance=np.zeros(0),
    )
    return family, layout


def choice_family(design: Design, priors: ResolvedPriors, data: LayerData) -> tuple[Logit, Layout]:
    """Lay out a choice design."""
    task = design.rows.task
    assert task is not None
    order, count, pieces = np.argsort(task, kind="stable"), len(task), []
    known = design.rows.offset
    given = data.x if known is None else np.c_[data.x, known]
    x = np.zeros((count * (1 + abs(design.second)), given.shape[1]))
    # A second answer is a task of its own, on a second copy of the rows that the first passed over.
    for copy, (mark, sign) in enumerate([(1, 1), (-1, design.second)][: 1 + abs(design.second)]):
        marked, chosen = design.outcome == mark, np.full(task.max() + 1, -1)
        chosen[task[marked]] = np.flatnonzero(marked)
        passed = order[((design.outcome != 1) & ~marked & (chosen[task] >= 0))[order]]
        x[copy * count : (copy + 1) * count] = sign * (given - given[chosen[task]])
        pieces.append((passed + copy * count, np.unique(task[passed], return_counts=True)[1]))
    source, heights = map(np.concatenate, zip(*pieces, strict=True))
    layout = deal(None if data.unit is None else np.resize(data.unit, len(x)), source, heights)
    weights = np.resize(design.row_weights, len(x))
    family, _ = _laid_out(layout, x[:, : data.x.shape[1]], data.others, weights)
    if known is not None:
        family = family._replace(known=layout.rack_rows(x[:, -1], np.float32))
    if design.constraints:
        bent = design.constraints.bent  # The engine has the varying columns first.
        varies = design.factors[0].loading.any(axis=1) if design.factors else np.ones_like(bent)
        family = family._replace(bent=np.r_[bent[varies], bent[~varies]])
    return family, layout


def binary_family(design: Design, priors: ResolvedPriors, data: LayerData) -> tuple[Logit, Layout]:
    """Lay out wins and losses: the outcome that did not happen is the alternative passed over."""
    sign = 1 - 2 * design.outcome[:, None]
    layout = deal(data.unit, np.arange(len(sign)))
    return _laid_out(layout, sign * data.x, sign * data.others, design.row_weights)
