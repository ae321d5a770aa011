"""Update what a mixture's components have in common, given the occupied ones."""

import math

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.scales import scale_log_density
from pricezoo.inference.structured.kernels.segments.components import (
    CONCENTRATION,
    DEGREES,
    HIGH,
    LOW,
    SD,
    SEPARATION,
    TAPER,
    Base,
    Components,
)
from pricezoo.inference.structured.kernels.segments.partitions import log_partition
from pricezoo.inference.structured.kernels.slicing import slice_sampler

type _Likelihood = tuple[float, float, float]
"""Three sums over the components, whose meaning depends on the scale."""


@kernel
def _log_density(s: float, context: tuple[Base, Floats, int, _Likelihood]) -> float:
    base, counts, row, (first, second, third) = context
    if not base.bounds[row, LOW] < s < base.bounds[row, HIGH]:
        return -np.inf
    value = scale_log_density(base.priors, row, s)
    if base.bounds[row, TAPER]:
        value += base.bounds[row, TAPER] * math.log(base.bounds[row, HIGH] - s)
    if row == CONCENTRATION:
        return value + log_partition(counts, s, base.process)
    if row != DEGREES:
        return value + first * math.log(s) - second * s * s - third / (s * s)
    size = len(base.basis)
    for i in range(size):
        value += first * ((s + size - 1) / 2 * math.log((s + base.lent) / 2))
        value -= first * math.lgamma((s + i) / 2)
    return value + s * (second - third)


_slice = slice_sampler(_log_density)


@kernel
def draw_scale(
    base: Base, counts: Floats, row: int, likelihood: _Likelihood, rng: np.random.Generator
) -> None:
    """Update one of the scales, unless it is fixed."""
    if base.bounds[row, LOW] < base.bounds[row, HIGH]:
        base.scales[row] = _slice(base.scales[row], 0.7, (base, counts, row, likelihood), rng)


@kernel
def draw_base(base: Base, parts: Components, rng: np.random.Generator) -> None:
    """Update the separation, the sds and the degrees of freedom."""
    size, scales, counts = len(base.basis), base.scales, parts.counts
    occupied = distance = log_determinants = 0.0
    precisions, white = la.vector_of(size), la.vector_of(size)
    for k in range(len(counts)):
        if counts[k]:
            la.multiply(parts.whitenings[k], parts.means[k], white)
            occupied, distance = occupied + 1, distance + la.dot(white, white)
            whitening = la.transposed(la.product(parts.whitenings[k], base.basis))
            for i in range(size):
                precisions[i] += la.dot(whitening[i], whitening[i])
            log_determinants += parts.log_determinants[k]
    draw_scale(base, counts, SEPARATION, (-size * occupied, 0.0, distance / 2), rng)
    power, weight = (scales[DEGREES] + size - 1) * occupied, (scales[DEGREES] + base.lent) / 2
    summed = trace = 0.0
    for i in range(size):
        summed += precisions[i]
        if not base.one_sd:
            draw_scale(base, counts, SD + i, (power, weight * precisions[i], 0.0), rng)
    if base.one_sd:
        draw_scale(base, counts, SD, (size * power, weight * summed, 0.0), rng)
    root = la.cholesky(la.square(base.basis))
    for i in range(size):
        scales[SD + i] = scales[SD if base.one_sd else SD + i]
        log_determinants += occupied * math.log(scales[SD + i] * root[i, i])
        trace += scales[SD + i] ** 2 * precisions[i] / 2
    draw_scale(base, counts, DEGREES, (occupied, log_determinants, trace), rng)
