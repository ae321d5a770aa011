"""Deal units, and their rows, into lanes.

Units of similar size share a block, so that little of a block is padding however unequal they are.
An item is what must stay together: a row, or the rows of one choice task.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels.lanes import WIDTH
from pricezoo.inference.structured.kernels.racks import Rack
from pricezoo.tables.tasks import places


@dataclass(frozen=True)
class Layout:
    """Where each unit and each item lies."""

    seat: Ints
    """Each unit's block times `WIDTH`, plus its lane."""
    first_item: Ints
    """Each block's first line of items, and then the number of lines."""
    first_row: Ints
    """The first row of each line of items, and then the number of rows."""
    source: Ints
    row: Ints
    lane: Ints
    """The table's rows that were dealt, and the rack row and lane of each."""

    @property
    def blocks(self) -> int:
        """The number of blocks."""
        return len(self.first_item) - 1

    @property
    def spots(self) -> Ints:
        """For each row that was dealt, in order: its rack row times `WIDTH`, plus its lane."""
        return (self.row * WIDTH + self.lane)[np.argsort(self.source)]

    def rack_rows(self, values: Floats, dtype: DTypeLike) -> Rack:
        """Lay out values given for the table's rows. Padding is zero."""
        rack = Rack(dtype, int(self.first_row[-1]), *values.shape[1:])
        rack.values[self.row, ..., self.lane] = values[self.source]
        return rack

    def rack_planes(self, planes: list[Floats], dtype: DTypeLike) -> Rack:
        """Lay out several like arrays, one after another. With none, the rack has three axes."""
        shape = (int(self.first_row[-1]), *planes[0].shape[1:]) if planes else (0, 0)
        rack = Rack(dtype, len(planes), *shape)
        for out, values in zip(rack.values, planes, strict=True):
            out[self.row, ..., self.lane] = values[self.source]
        return rack

    def index_rows(self, index: Ints) -> Ints:
        """Lay out whole numbers given for the table's rows, by row and lane."""
        laid_out = np.zeros((self.first_row[-1], WIDTH), np.int32)
        laid_out[self.row, self.lane] = index[self.source]
        return laid_out

    def rack_units(self, values: Floats, dtype: DTypeLike) -> Rack:
        """Lay out values by unit. Empty seats are zero."""
        rack = Rack(dtype, self.blocks, *values.shape[1:])
        rack.values[self.seat // WIDTH, ..., self.seat % WIDTH] = values
        return rack

    def by_unit(self, rack: Rack) -> Floats:
        """Undo `rack_units`."""
        return rack.values[self.seat // WIDTH, ..., self.seat % WIDTH].astype(float)


@dataclass(frozen=True)
class Lines:
    """Rows laid out so that each group's fill lines of their own. Line 0 is left empty."""

    first: Ints
    """Each group's first line, and then the number of lines."""
    spot: Ints
    """Each row's line times `WIDTH`, plus its lane."""

    def rack(self, values: Floats | Ints) -> Rack:
        """Lay out a value for each row. Padding is zero."""
        rack = Rack(float, int(self.first[-1]))
        rack.values.flat[self.spot] = values
        return rack


def lines_by(group: Ints) -> Lines:
    """Lay rows out for sums over one group at a time."""
    first = 1 + np.r_[0, np.cumsum(-(-np.bincount(group) // WIDTH))]
    return Lines(first, first[group] * WIDTH + places(group))


def deal(units: Ints | None, source: Ints, height: Ints | None = None) -> Layout:
    """Lay out some of a table's rows, which come in items of the given heights or else singly.

    Without units, the items are shared out evenly, so that the lanes are still full.
    """
    height = np.ones(len(source), np.int64) if height is None else height
    start = np.cumsum(height) - height
    evenly = np.arange(len(start)) % (WIDTH * (1 + len(start) // 4096))
    unit = evenly if units is None else units[source[start]]
    items = np.bincount(unit)
    by_size = np.lexsort((-np.bincount(unit, height), -items))
    seat = np.argsort(by_size)
    first_item = np.concatenate([[0], np.cumsum(items[by_size][::WIDTH])])
    tallest_first = np.argsort(-height, kind="stable")
    line = first_item[seat[unit] // WIDTH]
    line[tallest_first] += places(unit[tallest_first])
    line_height = np.zeros(first_item[-1], np.int64)
    np.maximum.at(line_height, line, height)
    first_row = np.concatenate([[0], np.cumsum(line_height)])
    item = np.repeat(np.arange(len(unit)), height)
    row = first_row[line][item] + np.arange(len(item)) - start[item]
    return Layout(seat, first_item, first_row, source, row, seat[unit][item] % WIDTH)
