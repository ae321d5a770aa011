"""A short Hamiltonian trajectory, for a vector whose posterior is close to normal."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import kernel

_MOST_LEAPS = 12
_ACCEPTANCE = 0.8


@kernel
def adapted(step: float, log_ratio: float, learning_rate: float) -> float:
    """Move a step size towards the one that gives the target acceptance."""
    chance = math.exp(min(log_ratio, 0.0)) if log_ratio > -50 else 0.0
    return step * math.exp(learning_rate * (chance - _ACCEPTANCE))


@kernel
def push(factor: Floats, momentum: Floats, force: Floats, time: float) -> None:
    """Kick a momentum, which is whitened by the mass's factor. `force` is overwritten."""
    la.solve_lower(factor, force)
    for k in range(len(momentum)):
        momentum[k] += time * force[k]


@kernel
def drift(factor: Floats, position: Floats, momentum: Floats, work: Floats, time: float) -> None:
    """Move a position along a whitened momentum."""
    la.copy(momentum, work)
    la.solve_upper(factor, work)
    for k in range(len(position)):
        position[k] += time * work[k]


@kernel
def _freely(
    factor: Floats, position: Floats, momentum: Floats, work: Floats, time: float, context: Any
) -> None:
    drift(factor, position, momentum, work, time)


def quarter_turn(
    log_density: Callable[[Floats, Floats, Any], float], move: Callable[..., None] = _freely
) -> Callable[..., bool]:
    """Make a kernel that proposes a change to a vector, and says whether it is accepted.

    `log_density(change, gradient, context)` sets the gradient. The kernel's `start` holds the
    curvature's lower half, zeros that become the change, and the gradient and log density there.
    Its `pace` holds an array of step sizes, the place of its own, the rate at which that adapts,
    and whether the curvature is exact. The leaps are those of `unit_step.draw_effects`, and `move`
    is `drift` with the context.
    """

    @kernel
    def follow(
        start: tuple[Floats, Floats, Floats, float],
        pace: tuple[Floats, int, float, bool],
        context: Any,
        rng: np.random.Generator,
    ) -> bool:
        (factor, change, force, height), (steps, place, learning_rate, exact) = start, pace
        count = len(change)
        momentum = la.vector_of(count)
        la.factorise(factor, 1e-15)
        for c in range(count):
            momentum[c] = rng.standard_normal()
        before = height - 0.5 * la.dot(momentum, momentum)
        kick = 1.0 if exact else steps[place] * (0.7 + 0.5 * rng.random())
        for leap in range(min(int(0.5 + math.pi / 4 / math.atan(kick)), _MOST_LEAPS)):
            push(factor, momentum, force, 2 * kick if leap else kick)
            move(factor, change, momentum, force, 2 * kick / (1 + kick * kick), context)
            height = log_density(change, force, context)
        push(factor, momentum, force, kick)
        log_ratio = height - 0.5 * la.dot(momentum, momentum) - before
        steps[place] = min(adapted(steps[place], log_ratio, learning_rate), 1.0)
        return log_ratio > -rng.standard_exponential()

    return follow
