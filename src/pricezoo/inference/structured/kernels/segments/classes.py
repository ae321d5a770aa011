"""The sweep of a layer of latent classes.

Given the labels, it is a pooled regression in which unit predictor k + 1 marks class k, so the
shared step draws all its coefficients.
"""

import math
from typing import NamedTuple

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels import density, layers
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.families.noise import NoiseCells, draw_noise
from pricezoo.inference.structured.kernels.families.protocol import log_likelihood, prepare
from pricezoo.inference.structured.kernels.hamiltonian import quarter_turn
from pricezoo.inference.structured.kernels.lanes import WIDTH, total, where, wide
from pricezoo.inference.structured.kernels.layers import Layer, Memory
from pricezoo.inference.structured.kernels.racks import Rack, scratch, zero
from pricezoo.inference.structured.kernels.segments import labels
from pricezoo.inference.structured.kernels.shared_step import draw_shared


class Classes(NamedTuple):
    """One chain's latent classes."""

    label: Rack
    shares: Rack
    """Each unit's share of the population."""
    traits: Rack
    gram: Floats
    """What predicts membership, in coordinates with standard normal priors; its cross products."""
    odds: Floats
    """Each class's coefficients on those, one class after another."""
    steps: Floats
    sigma: Floats
    cells: NoiseCells
    """The classes' residual scales, as a normal family has its levels', or else nothing. With
    them, the family has a level for each unit, which takes its class's scale."""
    rows: Rack
    variance: Rack
    """The weight of each unit's rows, and the residual variance that the family has for it."""
    frozen: Ints
    """One number: for how many more sweeps the labels stay as they were set."""

    def sweep(self, layer: Layer, place: int, memory: Memory, rng: np.random.Generator) -> None:
        """Take each step once."""
        family, model, chain, tuning = layer.family, layer.model, layer.chain, layer.tuning
        if not self.frozen[0]:
            _allocate(self, layer, rng)
        self.frozen[0] = max(self.frozen[0] - 1, 0)
        _deal_out(self, layer)
        prepare(family, chain.now.coef, rng)
        for block in range(self.label.shape[0]):
            density.evaluate(family, model, block, chain.beta, chain.now, True)
        layers.begin_sweep(family, chain, tuning, memory)
        _sum_curvature(model.predictors, tuning.curvature, tuning.shared_curvature)
        rate = layers.learning_rate(memory)
        draw_shared(family, model, chain, tuning, chain.root, rate, rng)
        if len(self.sigma):
            _draw_sigma(self, layer, rng)
            _deal_out(self, layer)
        _draw_odds(self, model.predictors, rate, rng)

    def summarise(self, layer: Layer, out: Floats, rng: np.random.Generator) -> None:
        """Write each class's size, then `odds`, then `sigma`."""
        count = _count(self)
        chances = scratch(self.label, count)
        for k in range(count):
            out[k] = 0.0
        for block in range(self.label.shape[0]):
            _log_odds(self.traits[block], self.odds, chances)
            labels.normalise(chances)
            for k in range(count):
                out[k] += total(chances[k] * self.shares[block])
        la.copy(self.odds, out[count:])
        la.copy(self.sigma, out[count + len(self.odds) :])

    def detail(self, layer: Layer, out: Floats) -> None:
        """Write each unit's label."""
        for unit, seat in enumerate(layer.model.seat):
            out[unit] = self.label[seat // WIDTH, seat % WIDTH]


@kernel
def _count(own: Classes) -> int:
    return len(own.odds) // len(own.gram)


@kernel
def _log_odds(traits: Rack, odds: Floats, out: Rack) -> None:
    for k in range(out.shape[0]):
        out[k] = 0.0
        for i in range(traits.shape[0]):
            out[k] += odds[k * traits.shape[0] + i] * traits[i]


@kernel
def _allocate(own: Classes, layer: Layer, rng: np.random.Generator) -> None:
    family, model, beta, count = layer.family, layer.model, layer.chain.beta, _count(own)
    coef, unused = scratch(family.x, (count, family.x.shape[1])), layer.chain.trial.gradient[0]
    chances = scratch(own.label, count)
    for k in range(count):
        for c in range(len(beta)):
            if model.predictor[c] == 0 or model.predictor[c] == k + 1:
                coef[k, model.column[c]] = beta[c]
    for block in range(own.label.shape[0]):
        _log_odds(own.traits[block], own.odds, chances)
        for k in range(count):
            height = log_likelihood(family, block, coef[k], unused, True)
            if len(own.sigma):
                height *= own.variance[block] * own.sigma[k] ** -2
                height -= own.rows[block] * math.log(own.sigma[k])
            chances[k] += height
        labels.normalise(chances)
        own.label[block] = where(own.label[block] > -0.5, labels.pick(chances, rng), -1.0)


@kernel
def _deal_out(own: Classes, layer: Layer) -> None:
    """Give each unit its class's predictor and residual scale."""
    model = layer.model
    for block in range(own.label.shape[0]):
        for k in range(_count(own)):
            model.predictors[block, k + 1] = labels.is_in(own.label[block], k)
    for unit in range(len(model.seat) if len(own.sigma) else 0):
        block, lane = divmod(model.seat[unit], WIDTH)
        layer.family.nuisance[unit] = sigma = own.sigma[int(own.label[block, lane])]
        own.variance[block, lane] = sigma * sigma


@kernel
def _sum_curvature(predictors: Rack, curvature: Rack, out: Floats) -> None:
    for k in range(len(out)):
        for i in range(curvature.shape[1]):
            for j in range(i + 1):
                summed = zero(curvature)
                for block in range(curvature.shape[0]):
                    summed += predictors[block, k] * curvature[block, i, j]
                out[k, i, j] = out[k, j, i] = total(summed)


@kernel
def _draw_sigma(own: Classes, layer: Layer, rng: np.random.Generator) -> None:
    products, height = la.matrix_of(_count(own), 3), layer.chain.now.height
    for k in range(len(products)):
        rows, squares = wide(0.0), wide(0.0)
        for block in range(own.label.shape[0]):
            rows += layer.model.predictors[block, k + 1] * own.rows[block]
            squares -= layer.model.predictors[block, k + 1] * height[block] * own.variance[block]
        own.cells.observations[k], products[k, 0] = total(rows), 2 * total(squares)
    draw_noise(own.cells, products, own.sigma, rng)


@kernel
def odds_density(change: Floats, gradient: Floats, context: tuple[Classes, Rack]) -> float:
    """Return the log density of `odds` after a change, given the labels, and set its gradient."""
    own, predictors = context
    count, size, odds = _count(own), len(own.gram), la.vector_of(len(change))
    chances, sums, summed = scratch(own.label, count), scratch(own.label, len(odds)), wide(0.0)
    la.clear(sums)
    for c in range(len(odds)):
        odds[c] = own.odds[c] + change[c]
        gradient[c] = -odds[c]
    for block in range(own.label.shape[0]):
        _log_odds(own.traits[block], odds, chances)
        for k in range(count):
            summed += predictors[block, k + 1] * chances[k]
        summed -= predictors[block, 0] * labels.normalise(chances)
        for k in range(count):
            for i in range(size):
                sums[k * size + i] += (predictors[block, k + 1] - chances[k]) * own.traits[block, i]
    density.drain(sums, gradient)
    return total(summed) - 0.5 * la.dot(odds, odds)


_follow = quarter_turn(odds_density)


@kernel
def _draw_odds(own: Classes, predictors: Rack, rate: float, rng: np.random.Generator) -> None:
    """Update `odds`. The mass is its curvature if every unit had the classes' current shares."""
    count, size, entries = _count(own), len(own.gram), len(own.odds)
    shares, units, mass = la.vector_of(count), 0.0, la.matrix_of(entries, entries)
    for k in range(count):
        shares[k] = 1.0
        for block in range(predictors.shape[0]):
            shares[k] += total(predictors[block, k + 1])
        units += shares[k]
    for c in range(entries):
        for other in range(c + 1):
            k, m = c // size, other // size
            weight = shares[k] / units * ((k == m) - shares[m] / units)
            mass[c, other] = (c == other) + weight * own.gram[c % size, other % size]
    change, force, context = la.vector_of(entries), la.vector_of(entries), (own, predictors)
    height = odds_density(change, force, context)
    if _follow((mass, change, force, height), (own.steps, 0, rate, False), context, rng):
        for c in range(entries):
            own.odds[c] += change[c]
