"""What the engine needs of a family."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels.compiling import dispatched, kernel
from pricezoo.inference.structured.kernels.lanes import Lanes
from pricezoo.inference.structured.kernels.racks import Rack


@dataclass(frozen=True)
class LayerData:
    """One layer's view of the table, from which a family is built."""

    x: Floats
    """The varying columns, and then the shared ones."""
    unit: Ints | None
    others: Floats
    other_units: list[Ints]
    """The varying columns of the other layers, and each row's unit in them."""


class Family(Protocol):
    """A named tuple of data in racks. The last four methods are compiled.

    A unit's `coef` holds its varying coefficients and then the ones that all units share.
    """

    @property
    def x(self) -> Rack:
        """The predictors, by row and column. Their precision is the engine's."""

    @property
    def others(self) -> Rack:
        """The other layers' columns, by plane, row and column. A second plane holds lags."""

    @property
    def offset(self) -> Rack:
        """What those add to the linear predictor, by plane and row. The engine fills it."""

    @property
    def quadratic(self) -> bool:
        """Whether the log likelihood is exactly quadratic in `coef`, given `nuisance`."""

    @property
    def nuisance(self) -> Floats:
        """The family's own parameters, which a chain's layers share. At first, a large start."""

    def for_chain(self, nuisance: Floats) -> Self:
        """Return a copy with its own working memory, sharing the data."""

    def opening(self) -> Self:
        """Return a likelihood under which a chain finds the posterior from far away."""

    def prepare(self, coef: Rack, rng: np.random.Generator) -> None:
        """Bring working memory up to date with `offset`, `nuisance` and every block's `coef`."""

    def log_likelihood(self, block: int, coef: Rack, gradient: Rack, valued: bool) -> Lanes:
        """Set each unit's gradient, and return its log likelihood in double precision.

        Unless `valued`, any finite value will do, which can save a logarithm per row.
        """

    def add_curvature(self, block: int, coef: Rack, own: Rack, shared: Rack) -> None:
        """Add the negative Hessian, through `add_outer`."""

    def draw_nuisance(self, coef: Rack, rng: np.random.Generator) -> None:
        """Update `nuisance`, given every block's `coef`."""


# Kernels cannot call methods, so they call these.
prepare = dispatched(Family.prepare)
log_likelihood = dispatched(Family.log_likelihood)
add_curvature = dispatched(Family.add_curvature)
draw_nuisance = dispatched(Family.draw_nuisance)


def offset_for(family: Family) -> Rack:
    """Return a new chain's `offset`."""
    return Rack(family.x.values.dtype, *family.others.shape[:2])


@kernel
def add_outer(x: Rack, weight: Lanes, own: Rack, shared: Rack) -> None:
    """Add a weighted outer product: its varying rows to `own`, and the lower rest to `shared`."""
    varying = own.shape[0]
    for i in range(varying):
        scaled = weight * x[i]
        for j in range(x.shape[0]):
            own[i, j] += scaled * x[j]
    for i in range(x.shape[0] - varying):
        scaled = weight * x[varying + i]
        for j in range(i + 1):
            shared[i, j] += scaled * x[varying + j]
