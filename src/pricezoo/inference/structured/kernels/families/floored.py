"""The normal likelihood above a floor, below which rows are missing or pile up."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import inlined, kernel
from pricezoo.inference.structured.kernels.families.noise import (
    NoiseCells,
    draw_typical,
    first_nuisance,
    noise_cells,
    prior_squares,
)
from pricezoo.inference.structured.kernels.families.protocol import LayerData, add_outer, offset_for
from pricezoo.inference.structured.kernels.lanes import WIDTH, Lanes, looked_up, total, where, wide
from pricezoo.inference.structured.kernels.layout import Layout, deal, lines_by
from pricezoo.inference.structured.kernels.racks import Rack, scratch
from pricezoo.inference.structured.kernels.scales import scale_log_density
from pricezoo.inference.structured.kernels.slicing import slice_sampler
from pricezoo.priors import ResolvedPriors
from pricezoo.tables.design import Design

_KNEE, _TERMS = 4.0, 18
_TAIL = (
    Chebyshev.interpolate(
        lambda u: erfcx(_KNEE * (1 - u) / (1 + u) / math.sqrt(2)) / (1 + u), _TERMS - 1
    )
    .convert(kind=Polynomial)
    .coef
)
"""With t = knee / (knee + z), the normal tail beyond z is t exp(-z²/2) times this in 2t - 1."""
_LEAST_BEND = 0.02


class Levels(NamedTuple):
    """The rows again, with each noise level's on lines of their own, for the update of sigma."""

    first_line: Ints
    spot: Ints
    """For each of the family's rows and lanes: a line here times `WIDTH`, plus a lane."""
    y: Rack
    weight: Rack
    mean: Rack


class Floored(NamedTuple):
    """`nuisance` is as for `Normal`."""

    x: Rack
    others: Rack
    offset: Rack
    y: Rack
    weight: Rack
    first_row: Ints
    floor: float
    censored: bool
    cell: Ints
    cells: NoiseCells
    """Their `observations` are the rows that have a density: all but those that are censored."""
    levels: Levels
    nuisance: Floats
    inverse: Rack
    """One over each row's sigma."""
    quadratic: bool = False

    def for_chain(self, nuisance: Floats) -> Self:
        """Return a copy with its own working memory."""
        return self._replace(
            offset=offset_for(self),
            nuisance=nuisance,
            inverse=Rack(float, *self.y.shape),
            levels=self.levels._replace(mean=Rack(float, *self.levels.y.shape)),
        )

    def opening(self) -> Self:
        """Return the likelihood without its floor, whose draws are exact from anywhere."""
        return self._replace(quadratic=True)

    def prepare(self, coef: Rack, rng: np.random.Generator) -> None:
        """Give each row its sigma."""
        for row in range(self.y.shape[0]):
            self.inverse[row] = 1.0 / looked_up(self.nuisance, self.cell[row])

    def log_likelihood(self, block: int, coef: Rack, gradient: Rack, valued: bool) -> Lanes:
        """Return each group's log likelihood up to a term in sigma, and set its gradient."""
        x, y, weight, offset, value = self.x, self.y, self.weight, self.offset, wide(0.0)
        rule = _rule(self)
        la.clear(gradient)
        for row in range(self.first_row[block], self.first_row[block + 1]):
            own, slope, _ = _terms(y[row], _mean(x, offset, row, coef), self.inverse[row], rule)
            value += weight[row] * own
            slope *= weight[row]
            for k in range(x.shape[1]):
                gradient[k] += slope * x[row, k]
        return value

    def add_curvature(self, block: int, coef: Rack, own: Rack, shared: Rack) -> None:
        """Add each row's outer product times its second derivative."""
        for row in range(self.first_row[block], self.first_row[block + 1]):
            mean = _mean(self.x, self.offset, row, coef)
            _, _, bend = _terms(self.y[row], mean, self.inverse[row], _rule(self))
            add_outer(self.x[row], self.weight[row] * bend, own, shared)

    def draw_nuisance(self, coef: Rack, rng: np.random.Generator) -> None:
        """Update each sigma, and the typical one."""
        set_means(self, coef)
        sigma, densities = self.nuisance, self.cells.observations
        for level in range(len(densities)):
            width = 3 / math.sqrt(1 + densities[level])
            sigma[level] = _draw_sigma(sigma[level], width, (self, level), rng)
        draw_typical(self.cells, sigma, rng)


type _Rule = tuple[float, bool, bool]


@kernel
def _rule(family: Floored) -> _Rule:
    return family.floor, family.censored, family.quadratic


@inlined
def _mean(x: Rack, offset: Rack, row: int, coef: Rack) -> Lanes:
    own = la.dot(x[row], coef)
    return own + offset[0, row] if offset.shape[0] else own


@inlined
def _log_cdf(z: Lanes) -> tuple[Lanes, Lanes]:
    """Return the logarithm of the normal distribution function, and its derivative."""
    t, series = _KNEE / (_KNEE + max(z, -z)), wide(0.0)
    for k in range(_TERMS):
        series = series * (2.0 * t - 1.0) + _TAIL[_TERMS - 1 - k]
    bell = math.exp(-0.5 * z * z)
    # Below 0 the bell is taken out of both, where it would underflow.
    mass = where(z > 0.0, 1.0 - t * series * bell, t * series)
    value = math.log(mass) - where(z > 0.0, 0.0, 0.5 * z * z)
    return value, where(z > 0.0, bell, 1.0) / (math.sqrt(2 * math.pi) * mass)


@inlined
def _terms(y: Lanes, mean: Lanes, inverse: Lanes, rule: _Rule) -> tuple[Lanes, Lanes, Lanes]:
    """Return a row's log likelihood, its derivative and its negative second derivative."""
    floor, censored, quadratic = rule
    residual, height = (y - mean) * inverse, (mean - floor) * inverse
    value, slope, bend = -0.5 * residual * residual, residual, wide(1.0)
    if not quadratic:
        z = -height if censored else height
        log_mass, hazard = _log_cdf(z)
        if censored:
            value, slope = where(y > floor, value, log_mass), where(y > floor, slope, -hazard)
            bend = where(y > floor, bend, hazard * (hazard + z))
        else:
            value, slope, bend = value - log_mass, slope - hazard, bend - hazard * (hazard + z)
    return value, slope * inverse, max(bend, _LEAST_BEND) * (inverse * inverse)


@kernel
def set_means(family: Floored, coef: Rack) -> None:
    """Give `levels` each row's mean."""
    levels, own = family.levels, scratch(family.x, 1)
    for block in range(coef.shape[0]):
        for row in range(family.first_row[block], family.first_row[block + 1]):
            own[0] = _mean(family.x, family.offset, row, coef[block])
            for lane in range(WIDTH):
                line, place = divmod(levels.spot[row, lane], WIDTH)
                levels.mean[line, place] = own[0, lane]


@kernel
def sigma_density(sigma: float, context: tuple[Floored, int]) -> float:
    """Return the log density of one level's sigma, given the means."""
    (family, level), summed = context, wide(0.0)
    own, cells, rule, inverse = family.levels, family.cells, _rule(family), wide(1 / sigma)
    for line in range(own.first_line[level], own.first_line[level + 1]):
        summed += own.weight[line] * _terms(own.y[line], own.mean[line], inverse, rule)[0]
    value = total(summed) - cells.observations[level] * math.log(sigma)
    if cells.nu == 0:
        return value + scale_log_density(cells.prior, 0, sigma)
    squares = prior_squares(cells, family.nuisance, level)
    return value - (cells.nu + 1) * math.log(sigma) - squares / (2 * sigma * sigma)


_draw_sigma = slice_sampler(sigma_density)


def _levels(design: Design, level: Ints, layout: Layout) -> Levels:
    lines = lines_by(level)
    y, weight = lines.rack(design.outcome), lines.rack(design.row_weights)
    return Levels(lines.first, layout.index_rows(lines.spot), y, weight, Rack(float, 0))


def floored_family(
    design: Design, priors: ResolvedPriors, data: LayerData
) -> tuple[Floored, Layout]:
    """Lay out a regression design that has a floor."""
    assert design.floor
    layout, (floor, censored) = deal(data.unit, np.arange(len(data.x))), design.floor
    cells, level = noise_cells(design, priors)
    densities = np.bincount(level, design.row_weights * ((design.outcome > floor) | (not censored)))
    family = Floored(
        x=layout.rack_rows(data.x, float),
        others=layout.rack_planes([data.others] if data.others.shape[1] else [], float),
        offset=Rack(float, 0, 0),
        y=layout.rack_rows(design.outcome, float),
        weight=layout.rack_rows(design.row_weights, float),
        first_row=layout.first_item,
        floor=floor,
        censored=censored,
        cell=layout.index_rows(level),
        cells=cells._replace(observations=densities.astype(float)),
        levels=_levels(design, level, layout),
        nuisance=first_nuisance(design, cells),
        inverse=Rack(float, 0),
    )
    return family, layout
