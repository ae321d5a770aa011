"""One layer's sweep, and what the engine needs of a population that is not one normal."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels import density
from pricezoo.inference.structured.kernels.compiling import dispatched, kernel
from pricezoo.inference.structured.kernels.families.protocol import Family, add_curvature
from pricezoo.inference.structured.kernels.joint_step import draw_jointly
from pricezoo.inference.structured.kernels.lanes import total
from pricezoo.inference.structured.kernels.population_step import draw_centres, draw_covariance
from pricezoo.inference.structured.kernels.racks import scratch
from pricezoo.inference.structured.kernels.shared_step import draw_shared
from pricezoo.inference.structured.kernels.state import (
    JOINTS_ADAPTED,
    SWEEPS_DONE,
    SWEEPS_PER_JOINT,
    Chain,
    Hierarchy,
    Tuning,
)
from pricezoo.inference.structured.kernels.unit_step import draw_effects

type Memory = tuple[float, float]
"""If positive, how far back adaptation remembers: for the step sizes, and for the curvature."""


class Layer(NamedTuple):
    """One chain's view of one grouping factor, and where that factor's draws go."""

    family: Family
    model: Hierarchy
    chain: Chain
    tuning: Tuning
    roots: Floats
    effects: Floats


class Population(Protocol):
    """A named tuple with one chain's state, for the first layer. Its methods are compiled."""

    def sweep(self, layer: Layer, place: int, memory: Memory, rng: np.random.Generator) -> None:
        """Take each step once, in the layer at that place."""

    def summarise(self, layer: Layer, out: Floats, rng: np.random.Generator) -> None:
        """Write what is kept of every draw."""

    def detail(self, layer: Layer, out: Floats) -> None:
        """Write what is kept of the draws that keep their units."""


sweep = dispatched(Population.sweep)
summarise = dispatched(Population.summarise)
detail = dispatched(Population.detail)


class Normals(NamedTuple):
    """Every layer's effects are normal. Their state is all in the layers."""

    nothing: int = 0

    def sweep(self, layer: Layer, place: int, memory: Memory, rng: np.random.Generator) -> None:
        """Take each step once."""
        sweep_normal(layer, memory, rng)

    def summarise(self, layer: Layer, out: Floats, rng: np.random.Generator) -> None:
        """Write nothing more."""

    def detail(self, layer: Layer, out: Floats) -> None:
        """Write nothing more."""


@kernel
def sweep_normal(layer: Layer, memory: Memory, rng: np.random.Generator) -> None:
    """Take each step once, in a layer whose effects are normal."""
    family, model, chain, tuning = layer.family, layer.model, layer.chain, layer.tuning
    size = len(chain.root)
    begin_sweep(family, chain, tuning, memory)
    if joint_is_due(tuning):
        draw_jointly(family, model, chain, tuning, joint_learning_rate(tuning, memory), rng)
    population = density.effect_precision(model, chain.root)
    la.broadcast(population, chain.precision[0])
    if chain.now.coef.shape[1] > size:
        draw_shared(family, model, chain, tuning, population, learning_rate(memory), rng)
    if size:
        draw_effects(family, model, chain, tuning, learning_rate(memory), rng)
        draw_centres(model, chain, population, rng)
        draw_covariance(model, chain, memory[0] == 0, rng)


@kernel
def joint_is_due(tuning: Tuning) -> bool:
    """Say whether this sweep takes the joint step."""
    every = tuning.counts[SWEEPS_PER_JOINT]
    return bool(every > 0 and tuning.counts[SWEEPS_DONE] % every == 0)


@kernel
def joint_learning_rate(tuning: Tuning, memory: Memory) -> float:
    """Count a joint step, and return the rate at which its size adapts."""
    tuning.counts[JOINTS_ADAPTED] += 1
    return 3 / (2 + tuning.counts[JOINTS_ADAPTED]) ** 0.7 if memory[0] > 0 else 0.0


@kernel
def learning_rate(memory: Memory) -> float:
    """Return the rate at which step sizes adapt."""
    return 1 / math.sqrt(4 + memory[0]) if memory[0] > 0 else 0.0


@kernel
def begin_sweep(family: Family, chain: Chain, tuning: Tuning, memory: Memory) -> float:
    """Count a sweep, and move the stored curvature towards the current one. Return how far."""
    tuning.counts[SWEEPS_DONE] += 1
    if not (family.quadratic or memory[1] > 0):
        return 0.0
    weight = 1.0 if family.quadratic or tuning.counts[SWEEPS_DONE] == 1 else 1 / memory[1]
    size, columns = tuning.curvature.shape[1], chain.now.coef.shape[1]
    own, shared = scratch(family.x, (size, columns)), chain.sums
    for block in range(chain.now.coef.shape[0]):
        for i in range(size):
            la.clear(own[i])
        add_curvature(family, block, chain.now.coef[block], own, shared)
        stored = tuning.curvature[block]
        for i in range(size):
            for j in range(columns):
                stored[i, j] = (1 - weight) * stored[i, j] + weight * own[i, j]
    summed = tuning.shared_curvature
    for i in range(columns - size):
        for j in range(i + 1):
            summed[0, i, j] = (1 - weight) * summed[0, i, j] + weight * total(shared[i, j])
            summed[0, j, i], shared[i, j] = summed[0, i, j], 0.0
    return weight
