"""Move a parent layer's effects against those of the units inside it, leaving the fit unchanged.

Where the inner units' own data pin their totals down, the likelihood lets the parent move no
further than that. Here the inner effects act as the parent's data instead.
"""

import math

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels import density
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.lanes import WIDTH
from pricezoo.inference.structured.kernels.racks import Rack
from pricezoo.inference.structured.kernels.scales import scale_log_density
from pricezoo.inference.structured.kernels.slicing import slice_sampler
from pricezoo.inference.structured.kernels.state import Chain, Hierarchy, Link


@kernel
def draw_nested(
    link: Link,
    model: Hierarchy,
    chain: Chain,
    inner_model: Hierarchy,
    inner: Chain,
    rng: np.random.Generator,
) -> None:
    """Draw the parent's effects and stretch its sds; the inner effects take up both."""
    size, effect, transfer, seat = (
        len(chain.root),
        chain.now.effect,
        link.transfer,
        inner_model.seat,
    )
    seats, inner_effect, parent = effect.shape[0] * WIDTH, inner.now.effect, link.parent_seat
    # By seat: the inner effects' log density is pull'change - change'bend change / 2.
    pull, bend = la.matrix_of(seats, size), la.matrix_of(seats, size * size)
    change, precision = la.matrix_of(seats, size), density.effect_precision(inner_model, inner.root)
    for unit in range(len(seat)):
        for k in range(size):
            for a in range(len(precision)):
                weighted = 0.0
                for b in range(len(precision)):
                    weighted += precision[a, b] * transfer[unit, b, k]
                pull[parent[unit], k] += (
                    weighted * inner_effect[seat[unit] // WIDTH, a, seat[unit] % WIDTH]
                )
                for other in range(size):
                    bend[parent[unit], k * size + other] += weighted * transfer[unit, a, other]
    _draw_effects(link, model, chain, pull, bend, change, rng)
    for k in range(0 if model.conjugate else size):
        _stretch(link, model, chain, k, pull, bend, change, rng)
    for unit in range(len(seat)):
        for a in range(len(precision)):
            taken = 0.0
            for k in range(size):
                taken += transfer[unit, a, k] * change[parent[unit], k]
            inner_effect[seat[unit] // WIDTH, a, seat[unit] % WIDTH] -= taken


@kernel
def _shift(effect: Rack, seat: int, by: Floats, pull: Floats, bend: Floats, change: Floats) -> None:
    for k in range(len(by)):
        effect[seat // WIDTH, k, seat % WIDTH] += by[k]
        change[seat, k] += by[k]
        for other in range(len(by)):
            pull[seat, k] -= bend[seat, k * len(by) + other] * by[other]


@kernel
def _draw_effects(
    link: Link,
    model: Hierarchy,
    chain: Chain,
    pull: Floats,
    bend: Floats,
    change: Floats,
    rng: np.random.Generator,
) -> None:
    size, effect, movable = len(chain.root), chain.now.effect, link.movable
    precision = density.effect_precision(model, chain.root)
    factor, step = la.matrix_of(size, size), la.vector_of(size)
    for seat in model.seat:
        for k in range(size):
            step[k] = pull[seat, k]
            for other in range(size):
                step[k] -= precision[k, other] * effect[seat // WIDTH, other, seat % WIDTH]
                joined = bend[seat, k * size + other] + precision[k, other]
                factor[k, other] = joined if movable[k] and movable[other] else 1.0 * (k == other)
        la.factorise(factor, 1e-15)
        la.solve_lower(factor, step)
        for k in range(size):
            step[k] = step[k] + rng.standard_normal() if movable[k] else 0.0
        la.solve_upper(factor, step)
        _shift(effect, seat, step, pull, bend, change)


@kernel
def _stretch_density(sd: float, context: tuple[Floats, int, float, float, float, float]) -> float:
    weights, k, power, old, linear, square = context
    grown = sd / old - 1
    data = grown * (linear - grown * square / 2)
    return scale_log_density(weights, k, sd) + power * math.log(sd) + data


_draw_sd = slice_sampler(_stretch_density)


@kernel
def _stretch(
    link: Link,
    model: Hierarchy,
    chain: Chain,
    k: int,
    pull: Floats,
    bend: Floats,
    change: Floats,
    rng: np.random.Generator,
) -> None:
    """Scale one sd together with the effects that it governs, which frees it near zero."""
    size, effect, basis, root = len(chain.root), chain.now.effect, model.basis, chain.root
    for i in range(size):
        if basis[i, k] != 0 and not link.movable[i]:
            return
    own, step, linear, square = la.vector_of(len(pull)), la.vector_of(size), 0.0, 0.0
    for seat in model.seat:
        for i in range(size):
            own[seat] += model.inverse_basis[k, i] * effect[seat // WIDTH, i, seat % WIDTH]
        for i in range(size):
            linear += own[seat] * basis[i, k] * pull[seat, i]
            for j in range(size):
                square += own[seat] ** 2 * basis[i, k] * basis[j, k] * bend[seat, i * size + j]
    old = math.sqrt(la.dot(root[k], root[k]))
    context = (model.sd_weights, k, model.determinant_power + size - 1, old, linear, square)
    factor = _draw_sd(old, 1.0, context, rng) / old
    for j in range(size):
        root[k, j] *= factor
    for seat in model.seat:
        for i in range(size):
            step[i] = (factor - 1) * own[seat] * basis[i, k]
        _shift(effect, seat, step, pull, bend, change)
