"""The joint step, for one component of a mixture.

With its own units, a component is a normal layer whose mean is tied to its covariance. A `view` of
the layer says so: its `beta` ends in that mean, and nothing else in it can move.
"""

import numpy as np

from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.joint_step import draw_jointly
from pricezoo.inference.structured.kernels.lanes import total
from pricezoo.inference.structured.kernels.layers import Layer
from pricezoo.inference.structured.kernels.racks import zero
from pricezoo.inference.structured.kernels.segments import components, labels
from pricezoo.inference.structured.kernels.segments.components import (
    DEGREES,
    SEPARATION,
    Base,
    Components,
)
from pricezoo.inference.structured.kernels.state import Chain, Hierarchy, Tuning
from pricezoo.inference.structured.kernels.unit_step import keep

type View = tuple[Hierarchy, Chain, Tuning]
"""Its last unit predictor marks the component. Its current point is the layer's trial point."""


@kernel
def draw_component_jointly(
    layer: Layer,
    view: View,
    base: Base,
    parts: Components,
    k: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> None:
    """Update a component's mean and covariance together with its units' standardised effects."""
    (stored, chain, tuning), now = view, layer.chain.now
    first, size, mark = len(layer.chain.beta), len(chain.root), stored.predictors.shape[1] - 1
    tie, power = base.scales[SEPARATION] ** -2, 1 - base.scales[DEGREES] - 2 * size
    model = Hierarchy(*(stored[:-2] + (tie, power)))  # noqa: RUF005
    la.assign(components.prior_scatter(base), model.prior_scatter)
    la.copy(layer.chain.beta, chain.beta)
    la.copy(parts.means[k], chain.beta[first:])
    la.assign(parts.roots[k], chain.root)
    for block in range(now.effect.shape[0]):
        model.predictors[block, mark] = inside = labels.is_in(parts.label[block], k)
        tuning.effect_mobility[block] = inside * layer.tuning.effect_mobility[block]
        for i in range(size):
            chain.now.effect[block, i] = inside * (now.effect[block, i] - parts.means[k, i])
    _set_masses(layer.tuning, model, tuning)
    if not draw_jointly(layer.family, model, chain, tuning, learning_rate, rng):
        return
    la.copy(chain.beta[first:], parts.means[k])
    components.set_root(parts, k, chain.root)
    for block in range(now.effect.shape[0]):
        for i in range(size):
            chain.now.effect[block, i] += parts.means[k, i]
        keep(model.predictors[block, mark] > 0.5, block, chain.now, now)


@kernel
def _set_masses(whole: Tuning, model: Hierarchy, tuning: Tuning) -> None:
    """Do as `Planner.set_masses` does, for the marked units. The layer's own `beta` keeps none."""
    curvature, typical, mark = whole.curvature, whole.precision, model.predictors.shape[1] - 1
    size, first = len(typical), len(tuning.beta_mass) - len(typical)
    mean_mass = la.matrix_of(size, size)
    for i in range(size):
        for j in range(i + 1):
            summed = zero(curvature)
            for block in range(curvature.shape[0]):
                summed += model.predictors[block, mark] * curvature[block, i, j]
            mean_mass[i, j] = total(summed) + model.tie * typical[i, j]
            tuning.root_mass[i, j] = total(summed) + (2 - model.determinant_power) * typical[i, j]
    la.factorise(mean_mass, 1e-9)
    la.factorise(tuning.root_mass, 1e-9)
    for i in range(size):
        la.copy(mean_mass[i], tuning.beta_mass[first + i, first:])
