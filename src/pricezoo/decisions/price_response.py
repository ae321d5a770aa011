"""Expected sales when each group of rows is given one price, for any number of prices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.decisions.sales import Sales
from pricezoo.decisions.thinning import affordable
from pricezoo.errors import InputError
from pricezoo.inference.prediction import Posterior
from pricezoo.models.formula_spec import Predictor
from pricezoo.tables.design import Rows
from pricezoo.tables.formula import term_columns, term_name
from pricezoo.tables.indexes import combine, first_rows
from pricezoo.tables.matrix import expand
from pricezoo.tables.sums import accumulate

_PART_NUMBERS, _BLOCK_NUMBERS, _ROWS_CODED = 200_000, 30_000, 200_000
_MOST_NUMBERS, _FEWEST_DRAWS = 6_000_000, 200
"""Draws are thinned to keep all cells × draws near this."""


@dataclass(frozen=True)
class Part:
    """Some whole groups, as cells: sets of rows whose linear predictors move alike with price."""

    sales: Sales
    price: str
    groups: slice
    first: Ints
    """One row of each cell. The cells are in the order of their groups."""
    features: Floats
    """That row's columns that depend on price, at its own price."""
    slopes: Floats
    """Their coefficients, by cell, column and draw."""
    eta: Floats
    units: Floats
    """The sum of the cell's weights, or under a log link, of its expected units at that price."""
    cost: Floats
    """The same, with each row counted by its cost."""
    moving: Ints
    """The places of those columns, in `_side_by_side`."""
    sigma: Floats
    """The residual scale by cell and draw, where `units` does not already allow for it."""

    @property
    def size(self) -> int:
        """The number of groups."""
        return int(self.groups.stop - self.groups.start)

    def totals(self, prices: Floats) -> Floats:
        """Return units and their cost, by place, group and draw, at prices by group and place."""
        totals = np.zeros((2, prices.shape[1], self.size, self.slopes.shape[2]))
        for places, cells, group, expected in self._blocks(prices):
            for total, weights in zip(totals, (self.units, self.cost), strict=True):
                _add(total[places], group, weights[cells, None] * expected)
        return totals

    def profits(self, prices: Floats) -> Floats:
        """Return revenue less cost, as `totals` returns each. Searches spend their time here."""
        total = np.zeros((prices.shape[1], self.size, self.slopes.shape[2]))
        for places, cells, group, expected in self._blocks(prices):
            margins = prices[group, places, None] * self.units[cells, None]
            margins -= self.cost[cells, None]
            expected *= margins
            _add(total[places], group, expected)
        return total

    def _blocks(self, prices: Floats) -> Iterator[tuple[slice, slice, Ints, Floats]]:
        """Yield some places, some cells, their groups, and what multiplies their `units`."""
        sales, (count, _, draws) = self.sales, self.slopes.shape
        group = sales.group[self.first] - self.groups.start
        block, many = max(_BLOCK_NUMBERS // draws, 1), max(_ROWS_CODED // count, 1)
        for start in range(0, prices.shape[1], many):
            places = slice(start, start + many)
            change = self._coded(prices[group, places]) - self.features[:, None]
            step = max(block // change.shape[1], 1)
            for cells in (slice(first, first + step) for first in range(0, count, step)):
                moved = change[cells] @ self.slopes[cells]
                if sales.spec.link != "log":
                    moved += self.eta[cells, None]
                predictor = Predictor(moved, self.sigma[cells, None] if self.sigma.size else 0.0)
                yield places, cells, group[cells], sales.spec.expected(predictor)

    def _coded(self, prices: Floats) -> Floats:
        """Return `features` by cell and place, at prices by cell and place."""
        sales, formula = self.sales, self.sales.spec.parsed
        table = sales.table[formula.predictors].iloc[self.first.repeat(prices.shape[1])]
        table = table.assign(**{self.price: prices.ravel()})
        try:
            x = np.hstack(
                [expand(terms, sales.coding, table).values for terms in formula.sums[::-1]]
            )
        except InputError as error:
            raise InputError(
                f"The formula cannot take every price from {prices.min():g} to {prices.max():g}, "
                f"so change bounds= or prices=. {error}"
            ) from None
        return x[:, self.moving].reshape(*prices.shape, -1)


class Responses:
    """Splits the groups into parts that fit in memory, which all use the same `posterior`."""

    def __init__(self, sales: Sales, posterior: Posterior, price: str, costs: Floats) -> None:
        self.sales, self.price, self.costs = sales, price, costs
        self.cell = _cells(sales, price, costs)
        self.first = first_rows(self.cell)
        # Within a cell, every row is first moved to the price of the one that stands for it.
        self.rows = sales.recoded(price, sales.numbers(price)[self.first][self.cell])
        posterior = affordable(posterior, len(self.first), _MOST_NUMBERS, _FEWEST_DRAWS)
        self.posterior = sales.affordable(posterior)

    def parts(self) -> Iterator[Part]:
        """Yield the parts, in the order of the groups."""
        sales, order = self.sales, np.argsort(self.cell, kind="stable")
        moving = np.flatnonzero(_follows_price(sales, self.price))
        features = _side_by_side(self.rows)[np.ix_(self.first, moving)]
        probes = [_probe(self.rows, place) for place in moving.tolist()]
        cell_starts = np.searchsorted(sales.group[self.first], np.arange(len(sales.labels) + 1))
        row_starts = np.searchsorted(self.cell[order], cell_starts)
        size = max(_PART_NUMBERS // self.posterior.size, 1)
        cuts = np.unique(cell_starts[:-1] // size, return_index=True)[1].tolist()
        for ends in pairwise([*cuts, len(sales.labels)]):
            cells = slice(*cell_starts[[*ends]])
            first = self.first[cells]
            slopes = np.stack([self.posterior.predictor(p, first).eta for p in probes], axis=1)
            sums = self._sums(cells, order[slice(*row_starts[[*ends]])], size)
            sigma: Floats = np.zeros(0)
            if sales.spec.link == "censored":
                sigma = self.posterior.predictor(self.rows, first).sigma + 0 * sums[0]
            yield Part(
                sales,
                self.price,
                slice(*ends),
                first,
                features[cells],
                slopes,
                *sums,
                moving,
                sigma,
            )

    def _sums(self, cells: slice, rows: Ints, batch: int) -> tuple[Floats, Floats, Floats]:
        """Return `eta`, `units` and `cost` of some cells, which hold those rows."""
        spec, posterior, place = self.sales.spec, self.posterior, self.cell - cells.start
        factors = [self.sales.weights, self.sales.weights * self.costs]
        weights = [np.bincount(place[rows], factor[rows])[:, None] for factor in factors]
        sums = np.zeros((2 if spec.link == "log" else 1, len(weights[0]), posterior.size))
        for some in np.split(rows, range(batch, len(rows), batch)):
            predictor = posterior.predictor(self.rows, some)
            values = spec.expected(predictor) if spec.link == "log" else predictor.eta
            for total, factor in zip(sums, factors, strict=False):
                accumulate(total, place[some], factor[some], values)
        if spec.link == "log":
            return np.zeros_like(weights[0]), sums[0], sums[1]
        return sums[0] / weights[0], weights[0], weights[1]


def _cells(sales: Sales, price: str, costs: Floats) -> Ints:
    """Give each row the number of its cell, in the order of the groups."""
    formula, keys = sales.spec.parsed, [sales.group]
    if sales.spec.link in ("logit", "censored"):
        return combine([sales.group, np.arange(len(sales.group))])
    keys += [] if sales.rows.classes is None else [sales.rows.classes]
    keys += [pd.factorize(costs)[0]] * (sales.spec.link == "identity")
    brackets = zip((own.terms for own in formula.varying), sales.rows.members, strict=True)
    for terms, members in [(formula.common, None), *brackets]:
        for term in terms.terms:
            if price in (names := term_columns(term)):
                keys += [pd.factorize(sales.table[name])[0] for name in sorted(names - {price})]
                keys += [members.index] if members else []
    return combine(keys)


def _follows_price(sales: Sales, price: str) -> list[bool]:
    """Mark the columns of `_side_by_side` whose terms read the price."""
    formula, marks = sales.spec.parsed, []
    for terms in formula.sums[::-1]:
        priced = {term_name(t) for t in terms.terms if price in term_columns(t)}
        marks += [name in priced for name in expand(terms, sales.coding, sales.table[:0]).terms]
    return marks


def _side_by_side(rows: Rows) -> Floats:
    """Put the common columns last, since the price levels that end them never move."""
    return np.hstack([rows.x, *rows.z][::-1])


def _probe(rows: Rows, place: int) -> Rows:
    """Return rows whose linear predictor is the coefficient of one column of `_side_by_side`."""
    widths = np.cumsum([own.shape[1] for own in (rows.x, *rows.z)[::-1]])
    pieces = np.split(np.eye(widths[-1])[place], widths[:-1])
    x, *z = (np.broadcast_to(piece, (len(rows.x), len(piece))) for piece in pieces[::-1])
    return replace(rows, x=x, z=tuple(z), offset=None, noise=None)


def _add(totals: Floats, group: Ints, values: Floats) -> None:
    """Add values by cell, place and draw to totals by place, group and draw. Groups are sorted."""
    if group[-1] - group[0] + 1 == len(group):
        totals[:, group[0] : group[-1] + 1] += values.swapaxes(0, 1)
        return
    for own, some in zip(
        np.unique(group), np.split(values, np.flatnonzero(np.diff(group)) + 1), strict=True
    ):
        totals[:, own] += some.sum(axis=0)
