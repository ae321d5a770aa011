"""Counts, with or without overdispersion, in double precision so that large counts stay exact."""

import math
from typing import NamedTuple, Self

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import inlined, kernel
from pricezoo.inference.structured.kernels.families import row_effect
from pricezoo.inference.structured.kernels.families.protocol import LayerData, add_outer, offset_for
from pricezoo.inference.structured.kernels.families.row_effect import RowEffect
from pricezoo.inference.structured.kernels.lanes import Lanes, total, wide
from pricezoo.inference.structured.kernels.layout import Layout, deal
from pricezoo.inference.structured.kernels.racks import Rack, scratch
from pricezoo.inference.structured.kernels.scales import scale_log_density, scale_weights
from pricezoo.inference.structured.kernels.slicing import slice_sampler
from pricezoo.priors import ResolvedPriors
from pricezoo.tables.design import Design

_BATCH_ROWS = 32
LARGEST_ALPHA = 1e11
"""Past this the distribution is a Poisson, and differences of `lgamma` are rounding error."""


class Count(NamedTuple):
    """`nuisance` holds any dispersion, and then any residuals of `row_effect.py`."""

    x: Rack
    others: Rack
    offset: Rack
    y: Rack
    weight: Rack
    log_exposure: Rack
    first_row: Ints
    values: Floats
    tallies: Floats
    """The distinct counts, and the weight that each has in all."""
    prior: Floats
    prior_on_alpha: bool
    nuisance: Floats
    row_effect: RowEffect
    mean: Rack
    """Each row's, for the update of the dispersion; under a row effect, its logarithm."""
    quadratic: bool = False

    def for_chain(self, nuisance: Floats) -> Self:
        """Return a copy with its own offset and means."""
        mean, rows = Rack(float, self.y.shape[0] * bool(len(nuisance))), self.row_effect.log_y.shape
        own = RowEffect(*self.row_effect[:2], *(Rack(float, *rows) for _ in range(3)))
        return self._replace(offset=offset_for(self), nuisance=nuisance, mean=mean, row_effect=own)

    def opening(self) -> Self:
        """Return a normal approximation on log counts; far from the mode, `exp` is too steep."""
        return self._replace(quadratic=True)

    def prepare(self, coef: Rack, rng: np.random.Generator) -> None:
        """Load any row effects. The offset is read directly."""
        if len(self.row_effect.spot):
            row_effect.load(self.row_effect, self.y, self.nuisance)

    def log_likelihood(self, block: int, coef: Rack, gradient: Rack, valued: bool) -> Lanes:
        """Return each unit's log likelihood up to a term in alpha, and set its gradient."""
        pull, value, last = scratch(self.x, _BATCH_ROWS), wide(0.0), self.first_row[block + 1]
        racks, sd = _racks(self), _dispersion(self.nuisance)
        la.clear(gradient)
        for first in range(self.first_row[block], last, _BATCH_ROWS):
            count = min(_BATCH_ROWS, last - first)
            la.apply_rows(self.x, first, count, coef, pull)
            for row in range(count if valued else 0):
                own, pull[row], _ = _terms(racks, first + row, pull[row], sd, self.quadratic)
                value += own
            for row in range(0 if valued else count):
                _, pull[row], _ = _terms(racks, first + row, pull[row], sd, self.quadratic)
            la.add_rows(self.x, first, count, pull, gradient)
        return value

    def add_curvature(self, block: int, coef: Rack, own: Rack, shared: Rack) -> None:
        """Add each row's outer product times its second derivative."""
        racks, sd = _racks(self), _dispersion(self.nuisance)
        for row in range(self.first_row[block], self.first_row[block + 1]):
            _, _, bend = _terms(racks, row, la.dot(self.x[row], coef), sd, self.quadratic)
            add_outer(self.x[row], bend, own, shared)

    def draw_nuisance(self, coef: Rack, rng: np.random.Generator) -> None:
        """Update the dispersion, and any row effects."""
        if self.quadratic or not len(self.nuisance):
            return
        racks, first_row, lognormal = _racks(self), self.first_row, len(self.row_effect.spot) > 0
        for block in range(coef.shape[0]):
            for row in range(first_row[block], first_row[block + 1]):
                eta = _shifted(racks, row, la.dot(self.x[row], coef[block]))
                self.mean[row] = eta if lognormal else math.exp(eta)
        if lognormal:
            row_effect.draw_residuals(self.row_effect, self.y, self.mean, self.nuisance, rng)
        width = 10 / math.sqrt(4 + 16 * self.y.shape[0])
        self.nuisance[0] = _draw_dispersion(self.nuisance[0], width, self, rng)


type _Racks = tuple[Rack, Rack, Rack, Rack, Rack, Rack]


@kernel
def _racks(family: Count) -> _Racks:
    own = family.row_effect
    return family.y, family.weight, family.log_exposure, family.offset, own.base, own.pull


@kernel
def _dispersion(nuisance: Floats) -> float:
    return nuisance[0] if len(nuisance) else 0.0


@kernel
def _shifted(racks: _Racks, row: int, eta: Lanes) -> Lanes:
    log_exposure, offset = racks[2], racks[3]
    return eta + log_exposure[row] + offset[0, row] if offset.shape[0] else eta + log_exposure[row]


@inlined
def _terms(
    racks: _Racks, row: int, own: Lanes, sd: float, quadratic: bool
) -> tuple[Lanes, Lanes, Lanes]:
    """Return a row's log likelihood, its derivative and its negative second derivative."""
    y, weight, eta = racks[0][row], racks[1][row], _shifted(racks, row, own)
    inverse = sd * sd
    if quadratic:
        gap, bend = math.log(y + 0.5) - eta, weight / (1.0 / (y + 0.5) + inverse)
        return -0.5 * bend * gap * gap, bend * gap, bend
    if racks[4].shape[0]:
        pull = racks[5][row]
        effect, kept = racks[4][row] - pull * eta, 1.0 - sd * pull
        value, mean = row_effect.poisson_terms(y, eta + sd * effect)
        slope, bend = kept * (y - mean) + pull * effect, kept * kept * mean + pull * pull
        return weight * (value - 0.5 * effect * effect), weight * slope, weight * bend
    value, mean = row_effect.poisson_terms(y, eta)
    if inverse == 0:
        return weight * value, weight * (y - mean), weight * mean
    excess = 1.0 + mean * inverse
    damped = weight / excess
    value = weight * (y * min(eta, row_effect.LARGEST_ETA) - (y + 1 / inverse) * math.log(excess))
    return value, damped * (y - mean), damped * mean * (1.0 + y * inverse) / excess


@kernel
def dispersion_density(dispersion: float, family: Count) -> float:
    """Return the log density of the row effects' sd, or of 1 / sqrt(alpha), given the means."""
    own, prior = family.row_effect, scale_log_density(family.prior, 0, dispersion)
    if len(own.spot):
        return prior + row_effect.sd_likelihood(
            own, family.y, family.weight, family.mean, dispersion
        )
    inverse, summed = dispersion * dispersion, wide(0.0)
    alpha, values, tallies = 1 / inverse, family.values, family.tallies
    for row in range(family.y.shape[0]):
        excess = 1.0 + family.mean[row] * inverse
        summed -= family.weight[row] * (family.y[row] + alpha) * math.log(excess)
    value, log_alpha, log_gamma = total(summed), math.log(alpha), math.lgamma(alpha)
    for k in range(len(values)):
        value += tallies[k] * (math.lgamma(values[k] + alpha) - log_gamma - values[k] * log_alpha)
    if alpha > LARGEST_ALPHA:
        return -np.inf
    if family.prior_on_alpha:
        return value + scale_log_density(family.prior, 0, alpha) + 1.5 * log_alpha
    return value + prior


_draw_dispersion = slice_sampler(dispersion_density)


def count_family(design: Design, priors: ResolvedPriors, data: LayerData) -> tuple[Count, Layout]:
    """Lay out a design of counts."""
    layout = deal(data.unit, np.arange(len(data.x)))
    dispersion, offset = priors.dispersion, design.rows.offset
    spot, log_y = layout.source[:0], Rack(float, 0)
    if design.dispersion == "lognormal":
        spot = layout.spots
        log_y = layout.rack_rows(np.log(np.maximum(design.outcome, 1)), float)
    values, which = np.unique(design.outcome, return_inverse=True)
    family = Count(
        x=layout.rack_rows(data.x, float),
        others=layout.rack_planes([data.others] if data.others.shape[1] else [], float),
        offset=Rack(float, 0, 0),
        y=layout.rack_rows(design.outcome, float),
        weight=layout.rack_rows(design.row_weights, float),
        log_exposure=layout.rack_rows(0 * design.outcome if offset is None else offset, float),
        first_row=layout.first_item,
        values=values,
        tallies=np.bincount(which, design.row_weights).astype(float),
        prior=scale_weights(dispersion.prior if dispersion else None)[None],
        prior_on_alpha=bool(dispersion and dispersion.on == "alpha"),
        nuisance=np.r_[np.ones(1 if dispersion else 0), np.zeros(len(spot))],
        row_effect=RowEffect(spot, log_y, log_y, log_y, log_y),
        mean=Rack(float, 0),
    )
    return family, layout
