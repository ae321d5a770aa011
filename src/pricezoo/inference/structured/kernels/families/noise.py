"""A normal outcome's residual scales and autocorrelation, given sums over its residuals."""

import math
from typing import NamedTuple

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import inlined, kernel
from pricezoo.inference.structured.kernels.lanes import Lanes, looked_up, wide
from pricezoo.inference.structured.kernels.scales import draw_scale, scale_weights
from pricezoo.inference.structured.kernels.slicing import slice_sampler
from pricezoo.priors import ResolvedPriors
from pricezoo.tables.design import Design
from pricezoo.tables.indexes import combine, first_rows

_ROUNDS = 3
"""Sigma and rho depend on each other, and repeating their updates costs no pass over the rows."""


class NoiseCells(NamedTuple):
    """The combinations of noise level and gap in time that the rows have, and the priors."""

    level: Ints
    gap: Ints
    """0 for a row that follows no other."""
    rows: Floats
    observations: Floats
    """The weight of the table's rows in each cell, and in each level."""
    prior: Floats
    """The scale prior's weights: of the typical sigma if `nu` is positive, and else of each."""
    nu: float
    scales: Floats
    """Each level's prior scale; empty where it is the typical sigma."""
    lowest_rho: float
    highest_rho: float

    @classmethod
    def of_levels(cls, count: int) -> NoiseCells:
        """Return a cell for each of some levels, with no rows and a flat prior."""
        level, flat = np.arange(count), scale_weights(None)[None]
        return cls(level, 0 * level, 0.0 * level, 0.0 * level, flat, 0.0, np.zeros(0), 0.0, 0.0)


def noise_cells(design: Design, priors: ResolvedPriors) -> tuple[NoiseCells, Ints]:
    """Return the cells, and the one that each row is in."""
    assert priors.noise
    nothing = np.zeros(len(design.outcome), np.int64)
    level = design.rows.noise.index if design.rows.noise else nothing
    gap = design.series.gap if design.series else nothing
    cell = combine([level, gap])
    first, bounds = first_rows(cell), priors.rho.params if priors.rho else {}
    cells = NoiseCells(
        level=level[first],
        gap=gap[first],
        rows=np.bincount(cell, design.row_weights).astype(float),
        observations=np.bincount(level, design.row_weights).astype(float),
        prior=scale_weights(priors.noise.prior)[None],
        nu=priors.noise.nu or 0.0,
        scales=np.array(priors.noise.scales or [], float),
        lowest_rho=bounds.get("lower", 0.0),
        highest_rho=bounds.get("upper", 0.0),
    )
    return cells, cell


def first_nuisance(design: Design, cells: NoiseCells) -> Floats:
    """Return a large start for each level's sigma and the typical one, and then 0 for rho."""
    return np.r_[np.full(len(cells.observations) + 1, design.outcome.std()), 0.0]


@kernel
def carried_share(rho: float, gap: int) -> float:
    """Return how much of the residual before carries over a gap."""
    return rho**gap if gap else 0.0


@kernel
def innovations(cells: NoiseCells, nuisance: Floats) -> tuple[Floats, Floats]:
    """Return, by cell, the share of a residual that carries over and the precision of the rest."""
    carried, precision = la.vector_of(len(cells.gap)), la.vector_of(len(cells.gap))
    for c in range(len(carried)):
        carried[c] = carried_share(nuisance[-1], cells.gap[c])
        precision[c] = 1 / (nuisance[cells.level[c]] ** 2 * (1 - carried[c] ** 2))
    return carried, precision


@inlined
def of_cells(by_cell: Floats, cell: Ints, row: int) -> Lanes:
    """Return the value for each lane of a row."""
    return wide(by_cell[0]) if len(by_cell) == 1 else looked_up(by_cell, cell[row])


@kernel
def _squares(products: Floats, c: int, carried: float) -> float:
    """Return a cell's squared innovations, on the scale of the residuals."""
    squares = products[c, 0] - carried * (2 * products[c, 1] - carried * products[c, 2])
    return squares / (1 - carried * carried)


@kernel
def _rho_at(odds: float, cells: NoiseCells) -> float:
    return (cells.lowest_rho + cells.highest_rho * odds) / (1 + odds)


@kernel
def rho_density(odds: float, context: tuple[NoiseCells, Floats, Floats]) -> float:
    """Return the log density of rho, as the odds of its place between its bounds."""
    cells, products, sigma = context
    rho, level, gap, rows = _rho_at(odds, cells), cells.level, cells.gap, cells.rows
    value = -2 * math.log1p(odds)
    for c in range(len(gap)):
        if gap[c]:
            carried = carried_share(rho, gap[c])
            value -= rows[c] * math.log(1 - carried * carried) / 2
            value -= _squares(products, c, carried) / (2 * sigma[level[c]] ** 2)
    return value


_draw_odds = slice_sampler(rho_density)


@kernel
def draw_noise(
    cells: NoiseCells, products: Floats, nuisance: Floats, rng: np.random.Generator
) -> None:
    """Update each sigma, the typical sigma and rho."""
    if cells.highest_rho == cells.lowest_rho:
        _draw_sigma(cells, products, nuisance, rng)
        return
    odds = (nuisance[-1] - cells.lowest_rho) / (cells.highest_rho - nuisance[-1])
    if not 0 < odds < np.inf:  # A chain starts at 0, which the bounds may exclude.
        odds = 1.0
    for _ in range(_ROUNDS):
        odds = _draw_odds(odds, 0.3, (cells, products, nuisance), rng)
        nuisance[-1] = _rho_at(odds, cells)
        _draw_sigma(cells, products, nuisance, rng)


@kernel
def _draw_sigma(
    cells: NoiseCells, products: Floats, sigma: Floats, rng: np.random.Generator
) -> None:
    levels, nu = len(cells.observations), cells.nu
    if not levels:  # The levels' scales are another step's to draw.
        return
    squares = la.vector_of(levels)
    for c in range(len(cells.gap)):
        squares[cells.level[c]] += _squares(products, c, carried_share(sigma[-1], cells.gap[c]))
    for j in range(levels):
        if nu > 0:
            chi_square = 2 * rng.standard_gamma((cells.observations[j] + nu) / 2)
            sigma[j] = math.sqrt((squares[j] + prior_squares(cells, sigma, j)) / chi_square)
        else:
            likelihood = (-cells.observations[j], 0.0, squares[j] / 2)
            sigma[j] = draw_scale(sigma[j], cells.prior, 0, likelihood, rng)
    draw_typical(cells, sigma, rng)


@kernel
def prior_squares(cells: NoiseCells, sigma: Floats, level: int) -> float:
    """Return the sum of squares that a level's prior is worth, if `nu` is positive."""
    scale = cells.scales[level] if len(cells.scales) else sigma[len(cells.observations)]
    return cells.nu * scale * scale


@kernel
def draw_typical(cells: NoiseCells, sigma: Floats, rng: np.random.Generator) -> None:
    """Update the typical sigma, if the levels are pooled through one."""
    levels, precisions = len(cells.observations), 0.0
    if cells.nu > 0 and not len(cells.scales):
        for j in range(levels):
            precisions += 1 / (sigma[j] * sigma[j])
        likelihood = (cells.nu * levels, cells.nu * precisions / 2, 0.0)
        sigma[levels] = draw_scale(sigma[levels], cells.prior, 0, likelihood, rng)
