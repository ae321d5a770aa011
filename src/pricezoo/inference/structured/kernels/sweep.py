"""The loop that a chain runs: every step of every layer in turn, and the recording of draws."""

from typing import NamedTuple

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels import density
from pricezoo.inference.structured.kernels.compiling import entry, kernel
from pricezoo.inference.structured.kernels.families.protocol import (
    draw_nuisance,
    prepare,
)
from pricezoo.inference.structured.kernels.lanes import WIDTH
from pricezoo.inference.structured.kernels.layers import Layer, Population, detail, summarise, sweep
from pricezoo.inference.structured.kernels.nested_step import draw_nested
from pricezoo.inference.structured.kernels.racks import gather, zero
from pricezoo.inference.structured.kernels.shelves import Shelf, take
from pricezoo.inference.structured.kernels.signals import DRAWS_DONE, STOP
from pricezoo.inference.structured.kernels.state import Link


class Record(NamedTuple):
    """Where one chain writes the draws that belong to no layer."""

    coef: Floats
    nuisance: Floats
    """The family's parameters, after those that belong to levels."""
    levels: Floats
    summary: Floats
    details: Floats
    """What the `Population` writes."""
    stride: int
    """`levels`, `details` and effects are kept for one draw in this many; with 0, for none."""
    signals: Ints


@entry
def run(
    like: tuple[Layer, Link],
    layers: Shelf,
    links: Shelf,
    state: tuple[Floats, Population],
    record: Record,
    sweeps: int,
    memory: float,
    rng: np.random.Generator,
) -> None:
    """Fill the record, with `sweeps` to a draw. `state` starts with the user's coefficients.

    With a positive `memory`, adapt over about that many draws as it goes.
    """
    _run(take(layers, 0, like[0]), like[1], (layers, links), state, record, sweeps, memory, rng)


@kernel
def _run(
    first: Layer,
    a_link: Link,
    shelves: tuple[Shelf, Shelf],
    state: tuple[Floats, Population],
    record: Record,
    sweeps: int,
    memory: float,
    rng: np.random.Generator,
) -> None:
    (layers, links), (coef, population) = shelves, state
    alone, stale = len(layers) == 1, True
    for draw in range(len(record.coef)):
        for done in range(sweeps):
            if record.signals[STOP]:
                return
            for place in range(len(layers)):
                layer = take(layers, place, first)
                if stale:
                    _catch_up(layer, layers, coef, alone and (draw > 0 or done > 0), rng)
                sweep(population, layer, place, (memory * sweeps, 0.0 if done else memory), rng)
                if not alone or done == sweeps - 1:
                    la.multiply(layer.model.to_user, layer.chain.beta, coef)
                if place == len(layers) - 1:
                    draw_nuisance(layer.family, layer.chain.now.coef, rng)
            for place in range(len(links)):
                link = take(links, place, a_link)
                outer, inner = take(layers, link.parent, first), take(layers, link.child, first)
                draw_nested(link, outer.model, outer.chain, inner.model, inner.chain, rng)
            stale = not alone or first.family.quadratic or len(first.family.nuisance) > 0
        summarise(population, first, record.summary[draw], rng)
        if record.stride and draw % record.stride == 0:
            detail(population, first, record.details[draw // record.stride])
        _write(first, layers, coef, record, draw)


@kernel
def _catch_up(
    layer: Layer, layers: Shelf, coef: Floats, has_coef: bool, rng: np.random.Generator
) -> None:
    """Bring a layer up to date with what the rest of the chain has done."""
    family, model, chain = layer.family, layer.model, layer.chain
    if not has_coef:
        la.multiply(model.from_user, coef, chain.beta)
    for plane in range(family.offset.shape[0]):
        _set_offset(layer, layers, plane)
    for block in range(0 if has_coef else chain.now.coef.shape[0]):
        density.set_coef(model, block, chain.beta, chain.now)
    prepare(family, chain.now.coef, rng)
    for block in range(chain.now.coef.shape[0]):
        density.evaluate(family, model, block, chain.beta, chain.now, True)


@kernel
def _set_offset(layer: Layer, layers: Shelf, plane: int) -> None:
    z, offset, column = layer.family.others[plane], layer.family.offset[plane], 0
    for other in range(len(layer.model.other_layers)):
        effect = take(layers, layer.model.other_layers[other], layer).chain.now.effect
        seats = layer.model.other_seats[other, plane]
        for row in range(offset.shape[0]):
            summed = offset[row] if other else zero(offset)
            for k in range(effect.shape[1]):
                summed += z[row, column + k] * gather(effect, k, seats[row])
            offset[row] = summed
        column += effect.shape[1]


@kernel
def _write(first: Layer, layers: Shelf, coef: Floats, record: Record, draw: int) -> None:
    levels, nuisance, stride = record.levels.shape[1], first.family.nuisance, record.stride
    with_units = stride > 0 and draw % stride == 0
    la.copy(coef, record.coef[draw])
    la.copy(nuisance[levels : levels + record.nuisance.shape[1]], record.nuisance[draw])
    if with_units and len(record.levels):
        la.copy(nuisance[:levels], record.levels[draw // stride])
    for place in range(len(layers)):
        layer = take(layers, place, first)
        la.assign(layer.chain.root, layer.roots[draw])
        out, seat, effect = layer.effects, layer.model.seat, layer.chain.now.effect
        for unit in range(out.shape[1] if with_units else 0):
            for k in range(out.shape[2]):
                out[draw // stride, unit, k] = effect[seat[unit] // WIDTH, k, seat[unit] % WIDTH]
    record.signals[DRAWS_DONE] += 1
