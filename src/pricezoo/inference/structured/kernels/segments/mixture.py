"""The sweep of a layer whose effects follow a mixture of normals. They include its means."""

from typing import NamedTuple

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels import density, layers
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.conjugate import draw_normal
from pricezoo.inference.structured.kernels.lanes import total, where
from pricezoo.inference.structured.kernels.layers import Layer, Memory
from pricezoo.inference.structured.kernels.racks import Rack
from pricezoo.inference.structured.kernels.segments import (
    base_step,
    carrying,
    components,
    labels,
    partitions,
)
from pricezoo.inference.structured.kernels.segments.component_step import (
    View,
    draw_component_jointly,
)
from pricezoo.inference.structured.kernels.segments.components import (
    CONCENTRATION,
    SEPARATION,
    Base,
    Components,
)
from pricezoo.inference.structured.kernels.shared_step import draw_shared
from pricezoo.inference.structured.kernels.state import SWEEPS_DONE, Chain
from pricezoo.inference.structured.kernels.unit_step import draw_effects

_SWEEPS_PER_REGROUPING = 8


class Mixture(NamedTuple):
    """One chain's mixture."""

    base: Base
    parts: Components
    pair: Components
    anchor: Rack
    factors: Rack
    """See `partitions.regroup` and `carrying.reallocate`."""
    single: View
    centre: Ints
    """The entry of `beta` that shifts each varying column in every unit."""
    steps: Floats
    frozen: Ints
    """One number: for how many more sweeps the labels stay as they were set."""

    def sweep(self, layer: Layer, place: int, memory: Memory, rng: np.random.Generator) -> None:
        """Take each step once. Any later layer is normal."""
        if place:
            layers.sweep_normal(layer, memory, rng)
            return
        family, chain, tuning, parts = layer.family, layer.chain, layer.tuning, self.parts
        _learn_anchor(layer, self.anchor, layers.begin_sweep(family, chain, tuning, memory))
        moving, done = len(parts.weights) > 1 and not self.frozen[0], tuning.counts[SWEEPS_DONE]
        self.frozen[0] = max(self.frozen[0] - 1, 0)
        if moving and not family.quadratic:
            components.allocate(parts, chain.now.effect, True, rng)
        components.tally(parts, chain.now.effect)
        if moving and done % _SWEEPS_PER_REGROUPING == 0:
            partitions.regroup(self.base, parts, self.pair, chain.now.effect, rng)
            if self.base.process:
                partitions.reorder(self.base, parts, rng)
            components.tally(parts, chain.now.effect)
        _draw_population(self, layer, rng)
        if moving:
            carrying.reallocate(layer, parts, self.anchor, self.factors, rng)
        rate, k = (
            layers.learning_rate(memory),
            int(parts.label[partitions.random_seat(parts.label, rng)]),
        )
        if layers.joint_is_due(tuning):
            own_rate = layers.joint_learning_rate(tuning, memory)
            draw_component_jointly(layer, self.single, self.base, parts, k, own_rate, rng)
        if done % 2 and not self.base.one_sd:
            carrying.stretch(layer, self.base, parts, (self.steps, rate), rng)
        else:
            carrying.shift(layer, self.base, parts, k, (self.steps, rate), rng)
        la.assign(parts.roots[k], chain.root)  # The planner takes it for a typical one.
        _deal_out(parts, chain)
        if len(chain.beta) > len(self.centre):
            draw_shared(family, layer.model, chain, tuning, chain.root, rate, rng)
        draw_effects(family, layer.model, chain, tuning, rate, rng)

    def summarise(self, layer: Layer, out: Floats, rng: np.random.Generator) -> None:
        """Write the scales, the sum of squared weights, then the mixture's and units' moments."""
        parts, effect, size = self.parts, layer.chain.now.effect, len(self.centre)
        prior, first = components.prior_scatter(self.base), len(self.base.scales) + 1
        mean, second = la.matrix_of(1, size), la.matrix_of(size, size)
        for k in range(len(parts.weights)):
            if not components.is_live(parts, k):
                components.draw_component(self.base, prior, parts, k, rng)
            own = la.square(parts.roots[k])
            for i in range(size):
                mean[0, i] += parts.weights[k] * parts.means[k, i]
                for j in range(size):
                    own[i, j] += parts.means[k, i] * parts.means[k, j]
                    second[i, j] += parts.weights[k] * own[i, j]
        la.copy(self.base.scales, out)
        out[first - 1] = la.dot(parts.weights, parts.weights)
        first = _moments(mean[0], second, 1.0, out, first)
        sums, squares = la.cross(layer.model.predictors, effect, 1), la.cross(effect, effect, size)
        _moments(sums[0], squares, 1 / len(layer.model.seat), out, first)

    def detail(self, layer: Layer, out: Floats) -> None:
        """Write the weights; then each component's mean and root, as `_moments` does."""
        parts, first = self.parts, len(self.parts.weights)
        la.copy(parts.weights, out)
        for k in range(len(parts.weights)):
            first = _moments(parts.means[k], parts.roots[k], 1.0, out, first)


@kernel
def _moments(vector: Floats, matrix: Floats, scale: float, out: Floats, first: int) -> int:
    """Write a vector and then a matrix's rows, scaled, and return the next free place."""
    size = len(vector)
    for i in range(size):
        out[first + i] = scale * vector[i]
        for j in range(size):
            out[first + (i + 1) * size + j] = scale * matrix[i, j]
    return first + size * (size + 1)


@kernel
def _learn_anchor(layer: Layer, anchor: Rack, weight: float) -> None:
    now, curvature = layer.chain.now, layer.tuning.curvature
    for block in range(anchor.shape[0] if weight else 0):
        for i in range(anchor.shape[1]):
            own = now.gradient[block, i] + la.dot(curvature[block, i], now.coef[block])
            anchor[block, i] = (1 - weight) * anchor[block, i] + weight * own


@kernel
def _draw_population(own: Mixture, layer: Layer, rng: np.random.Generator) -> None:
    """Update all that lies above the effects. Empty components come last, from their prior."""
    base, parts = own.base, own.parts
    base_step.draw_scale(base, parts.counts, CONCENTRATION, (0.0, 0.0, 0.0), rng)
    partitions.draw_weights(parts, base.scales[CONCENTRATION], base.process, rng)
    prior = components.prior_scatter(base)
    for k in range(len(parts.counts)):
        if parts.counts[k]:
            components.draw_component(base, prior, parts, k, rng)
    _recentre(own, layer, rng)
    base_step.draw_base(base, parts, rng)
    prior = components.prior_scatter(base)
    for k in range(len(parts.counts)):
        if components.is_live(parts, k) and not parts.counts[k]:
            components.draw_component(base, prior, parts, k, rng)


@kernel
def _recentre(own: Mixture, layer: Layer, rng: np.random.Generator) -> None:
    """Draw the centre given the occupied components' means. They and the effects absorb it."""
    parts, centre, model, chain = own.parts, own.centre, layer.model, layer.chain
    size, tie = len(centre), own.base.scales[SEPARATION] ** -2
    pull, change = la.vector_of(len(chain.beta)), la.vector_of(size)
    precision = la.matrix_of(size, size)
    density.normal_prior(model, chain.beta, precision, pull)
    for i in range(size):
        change[i] = pull[centre[i]]
        for j in range(size):
            precision[i, j] = model.prior_precision[centre[i], centre[j]]
            for k in range(len(parts.counts)):
                if parts.counts[k]:
                    precision[i, j] += tie * parts.precisions[k, i, j]
                    change[i] += tie * parts.precisions[k, i, j] * parts.means[k, j]
    draw_normal(precision, change, rng)
    for i in range(size):
        chain.beta[centre[i]] += change[i]
        for k in range(len(parts.counts)):
            parts.means[k, i] -= change[i]
        for block in range(chain.now.effect.shape[0]):
            chain.now.effect[block, i] -= change[i] * model.predictors[block, 0]


@kernel
def _deal_out(parts: Components, chain: Chain) -> None:
    """Give each unit its component's mean and precision. An empty seat keeps what it has."""
    for k in range(len(parts.weights)):
        for block in range(parts.label.shape[0] if components.is_live(parts, k) else 0):
            inside = labels.is_in(parts.label[block], k)
            if total(inside):
                mean, precision = chain.mean[block], chain.precision[block]
                for i in range(mean.shape[0]):
                    mean[i] = where(inside > 0.5, parts.means[k, i], mean[i])
                    for j in range(mean.shape[0]):
                        own = parts.precisions[k, i, j]
                        precision[i, j] = where(inside > 0.5, own, precision[i, j])
