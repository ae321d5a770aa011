"""Each unit's normal likelihood as a quadratic, for layers that keep many rows to a unit.

Crossed factors stop the rows from being compressed beforehand. With these sums, a sweep reads
them once however many steps it takes.
"""

from typing import NamedTuple

from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.lanes import Lanes, wide
from pricezoo.inference.structured.kernels.racks import Rack, scratch


class UnitSums(NamedTuple):
    """By block; or empty. The quadratic is taken around a near point, so that nothing cancels."""

    anchor: Rack
    height: Rack
    slope: Rack
    bend: Rack

    @classmethod
    def room(cls, blocks: int, columns: int) -> UnitSums:
        """Return working memory."""
        shapes = (columns,), (), (columns,), (columns, columns)
        return cls(*(Rack(float, blocks, *shape) for shape in shapes))


@kernel
def restart(sums: UnitSums, block: int, coef: Rack) -> None:
    """Empty a block's sums, and anchor them at its coefficients."""
    la.copy(coef, sums.anchor[block])
    la.clear(sums.slope[block])
    sums.height[block] = 0.0
    for i in range(coef.shape[0]):
        la.clear(sums.bend[block, i])


@kernel
def add_row(sums: UnitSums, block: int, x: Rack, y: Lanes, precision: Lanes) -> None:
    """Add a row. Only the lower half of `bend` is kept."""
    residual, slope, bend = y - la.dot(x, sums.anchor[block]), sums.slope[block], sums.bend[block]
    sums.height[block] -= 0.5 * precision * residual * residual
    for i in range(x.shape[0]):
        scaled = precision * x[i]
        slope[i] += scaled * residual
        for j in range(i + 1):
            bend[i, j] += scaled * x[j]


@kernel
def log_likelihood(sums: UnitSums, block: int, coef: Rack, gradient: Rack) -> Lanes:
    """Return each unit's log likelihood, and set its gradient."""
    apart, bend, value = scratch(coef, coef.shape[0]), sums.bend[block], wide(sums.height[block])
    for i in range(coef.shape[0]):
        apart[i] = coef[i] - sums.anchor[block, i]
    for i in range(coef.shape[0]):
        gradient[i] = sums.slope[block, i]
        for j in range(coef.shape[0]):
            gradient[i] -= bend[max(i, j), min(i, j)] * apart[j]
        value += 0.5 * (sums.slope[block, i] + gradient[i]) * apart[i]
    return value


@kernel
def add_curvature(sums: UnitSums, block: int, own: Rack, shared: Rack) -> None:
    """Add `bend` as `add_outer` would have added the rows."""
    bend, varying = sums.bend[block], own.shape[0]
    for i in range(bend.shape[0]):
        for j in range(bend.shape[0] if i < varying else 0):
            own[i, j] += bend[max(i, j), min(i, j)]
        for j in range(varying, i + 1):
            shared[i - varying, j - varying] += bend[i, j]
