"""The normal likelihood, on rows compressed so that a sweep's cost does not grow with them.

Rows fall into noise cells, by noise level and by their gap in time from the row before. With
AR(1) residuals, each row less rho**gap times the one before is again an independent regression.
"""

from typing import NamedTuple, Self

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import inlined, kernel
from pricezoo.inference.structured.kernels.families import decoupling, unit_sums
from pricezoo.inference.structured.kernels.families.decoupling import Pairs
from pricezoo.inference.structured.kernels.families.noise import (
    NoiseCells,
    draw_noise,
    first_nuisance,
    innovations,
    noise_cells,
    of_cells,
)
from pricezoo.inference.structured.kernels.families.protocol import LayerData, add_outer, offset_for
from pricezoo.inference.structured.kernels.families.unit_sums import UnitSums
from pricezoo.inference.structured.kernels.lanes import WIDTH, Lanes, total, wide
from pricezoo.inference.structured.kernels.layout import Layout, deal
from pricezoo.inference.structured.kernels.racks import Rack, scratch
from pricezoo.priors import ResolvedPriors
from pricezoo.tables.design import Design
from pricezoo.tables.indexes import combine
from pricezoo.tables.sums import compress


class Normal(NamedTuple):
    """`nuisance` holds each noise level's sigma, then the typical sigma, then rho."""

    stored_x: Rack
    stored_y: Rack
    """By plane: each row and, with AR(1) residuals, the row before it."""
    others: Rack
    first_row: Ints
    cell: Ints
    """The noise cell of each row and lane."""
    cells: NoiseCells
    nuisance: Floats
    offset: Rack
    x: Rack
    y: Rack
    precision: Rack
    """The independent regression that `prepare` makes."""
    sums: UnitSums
    pairs: Pairs
    quadratic: bool = True

    def for_chain(self, nuisance: Floats) -> Self:
        """Return a copy with its own working regression."""
        (rows, columns), blocks = self.x.shape, len(self.first_row) - 1
        return self._replace(
            nuisance=nuisance,
            offset=offset_for(self),
            x=Rack(float, rows, columns) if self.stored_x.shape[0] > 1 else self.x,
            y=Rack(float, rows),
            precision=Rack(float, rows),
            sums=UnitSums.room(blocks * (rows > 2 * blocks * (columns + 1)), columns),
            pairs=self.pairs._replace(residual=Rack(float, rows * bool(len(self.pairs.spot)))),
        )

    def opening(self) -> Self:
        """Return the family itself, whose draws are exact from anywhere."""
        return self

    def prepare(self, coef: Rack, rng: np.random.Generator) -> None:
        """Make the independent regression."""
        by_cell, paired = innovations(self.cells, self.nuisance), len(self.pairs.spot) > 0
        if paired:
            _set_residuals(self, coef)
            decoupling.decouple(self.pairs, by_cell, self.y, self.precision, rng)
        x, y, precision, summed = self.x, self.y, self.precision, self.sums.height.shape[0] > 0
        for block in range(coef.shape[0]):
            if summed:
                unit_sums.restart(self.sums, block, coef[block])
            for row in range(self.first_row[block], self.first_row[block + 1]):
                if paired:
                    own, weight = y[row] + la.dot(x[row], coef[block]), precision[row]
                else:
                    own, weight = _innovation(self, row, by_cell)
                if summed:
                    unit_sums.add_row(self.sums, block, x[row], own, weight)
                else:
                    y[row], precision[row] = own, weight

    def log_likelihood(self, block: int, coef: Rack, gradient: Rack, valued: bool) -> Lanes:
        """Return each group's log likelihood up to a term in `nuisance`, and set its gradient."""
        if self.sums.height.shape[0]:
            return unit_sums.log_likelihood(self.sums, block, coef, gradient)
        x, first_row, value = self.x, self.first_row, wide(0.0)
        la.clear(gradient)
        for row in range(first_row[block], first_row[block + 1]):
            residual = self.y[row] - la.dot(x[row], coef)
            pull = self.precision[row] * residual
            value -= 0.5 * pull * residual
            for k in range(x.shape[1]):
                gradient[k] += pull * x[row, k]
        return value

    def add_curvature(self, block: int, coef: Rack, own: Rack, shared: Rack) -> None:
        """Add each row's outer product over its variance."""
        if self.sums.height.shape[0]:
            unit_sums.add_curvature(self.sums, block, own, shared)
            return
        for row in range(self.first_row[block], self.first_row[block + 1]):
            add_outer(self.x[row], self.precision[row], own, shared)

    def draw_nuisance(self, coef: Rack, rng: np.random.Generator) -> None:
        """Draw the residual scales and the autocorrelation."""
        draw_noise(self.cells, residual_products(self, coef), self.nuisance, rng)


@inlined
def _less_offset(family: Normal, plane: int, row: int) -> Lanes:
    y, offset = family.stored_y, family.offset
    return y[plane, row] - offset[plane, row] if offset.shape[0] else y[plane, row]


@inlined
def _residual(family: Normal, plane: int, row: int, coef: Rack) -> Lanes:
    return _less_offset(family, plane, row) - la.dot(family.stored_x[plane, row], coef)


@inlined
def _innovation(family: Normal, row: int, by_cell: tuple[Floats, Floats]) -> tuple[Lanes, Lanes]:
    """Return a row's independent outcome and its precision, and set its predictors."""
    y, stored_x = _less_offset(family, 0, row), family.stored_x
    if stored_x.shape[0] > 1:
        carried = of_cells(by_cell[0], family.cell, row)
        y -= carried * _less_offset(family, 1, row)
        for k in range(family.x.shape[1]):
            family.x[row, k] = stored_x[0, row, k] - carried * stored_x[1, row, k]
    return y, of_cells(by_cell[1], family.cell, row)


@kernel
def _set_residuals(family: Normal, coef: Rack) -> None:
    for block in range(coef.shape[0]):
        for row in range(family.first_row[block], family.first_row[block + 1]):
            family.pairs.residual[row] = _residual(family, 0, row, coef[block])


@kernel
def residual_products(family: Normal, coef: Rack) -> Floats:
    """Sum, in each noise cell: residuals squared, times the one before, and that one squared."""
    first_row, cell, planes = family.first_row, family.cell, family.stored_x.shape[0]
    products, residual = la.matrix_of(len(family.cells.gap), 3), scratch(family.x, 2)
    if len(family.pairs.spot):
        _set_residuals(family, coef)
        decoupling.add_products(family.pairs, products)
        return products
    squares, alike = wide(0.0), len(products) == 1
    for block in range(coef.shape[0]):
        for row in range(first_row[block], first_row[block + 1]):
            for plane in range(planes):
                residual[plane] = _residual(family, plane, row, coef[block])
            if alike:
                squares += residual[0] * residual[0]
                continue
            for lane in range(WIDTH):
                products[cell[row, lane], 0] += residual[0, lane] * residual[0, lane]
            for lane in range(WIDTH if planes > 1 else 0):
                products[cell[row, lane], 1] += residual[0, lane] * residual[1, lane]
                products[cell[row, lane], 2] += residual[1, lane] * residual[1, lane]
    products[0, 0] += total(squares)
    return products


def normal_family(design: Design, priors: ResolvedPriors, data: LayerData) -> tuple[Normal, Layout]:
    """Lay out a regression design."""
    cells, cell = noise_cells(design, priors)
    plane = np.c_[data.x, data.others, design.outcome] * np.sqrt(design.row_weights)[:, None]
    units = [unit for unit in (data.unit, *data.other_units) if unit is not None]
    series, table = design.series, plane
    if series and data.unit is not None and not series.keeps(data.unit):
        layout = deal(data.unit, np.arange(len(table)))
        paired = layout.spots, layout.spots[series.previous], cell
    else:
        if series:
            table = np.c_[plane, plane[series.previous]]
            units += [unit[series.previous] for unit in data.other_units]
        layout = deal(data.unit, compress(table, combine([cell, *units])))
        paired = cell[:0], cell[:0], cell[:0]
    planes, columns = np.hsplit(table, table.shape[1] // plane.shape[1]), data.x.shape[1]
    family = Normal(
        stored_x=layout.rack_planes([own[:, :columns] for own in planes], float),
        stored_y=layout.rack_planes([own[:, -1] for own in planes], float),
        others=layout.rack_planes([p[:, columns:-1] for p in planes if data.other_units], float),
        first_row=layout.first_item,
        cell=layout.index_rows(cell),
        cells=cells,
        nuisance=first_nuisance(design, cells),
        offset=Rack(float, 0, 0),
        x=layout.rack_rows(table[:, :columns], float),
        y=Rack(float, 0),
        precision=Rack(float, 0),
        sums=UnitSums.room(0, 0),
        pairs=Pairs(*paired, Rack(float, 0)),
    )
    return family, layout
