"""The records that the kernels work on, for one layer.

Unit j has the coefficients `centre_j + effect_j`. Each entry of `beta` adds to one column of the
centre, times one of the unit's predictors. Effects are normal around 0, and their covariance has
the square root `basis @ root`, where `root` is lower triangular.
"""

from typing import NamedTuple

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.inference.structured.kernels.coef_priors import Shaped
from pricezoo.inference.structured.kernels.racks import Rack


class Hierarchy(NamedTuple):
    """Everything above the likelihood. Chains share it."""

    seat: Ints
    predictors: Rack
    """By block and predictor. The first is 1 for a unit, and all are 0 in an empty seat."""
    gram: Floats
    """The predictors' cross products."""
    column: Ints
    predictor: Ints
    """For each entry of `beta`, its column and its predictor."""
    to_user: Floats
    from_user: Floats
    """Between `beta` and the user's coefficients, in which the layers agree."""
    prior_mean: Floats
    prior_precision: Floats
    shaped: Shaped
    """The priors for which those two only stand in."""
    tied: Ints
    """Each row picks entries of `beta` that count as an effect of weight `tie`."""
    basis: Floats
    inverse_basis: Floats
    # The prior on any square root B of the covariance S is proportional to
    # |det B|**determinant_power * exp(-trace(prior_scatter / S) / 2) * (a scale prior per sd).
    prior_scatter: Floats
    sd_weights: Floats
    conjugate: bool
    """Whether `sd_weights` are all zero, which leaves an inverse Wishart."""
    other_layers: Ints
    other_seats: Ints
    """For each other layer: its place, and the seat in it of each plane, row and lane here."""
    tie: float
    determinant_power: float
    """These come last, so that a kernel can replace them."""


class Link(NamedTuple):
    """A layer whose units lie inside another's. See `outlines.nesting`."""

    parent: int
    child: int
    parent_seat: Ints
    transfer: Floats
    movable: Flags
    """Which of the parent's terms the child can stand in for."""


class Units(NamedTuple):
    """The units' side of one point, by block."""

    effect: Rack
    coef: Rack
    gradient: Rack
    height: Rack
    """Each unit's log likelihood."""


class Tuning(NamedTuple):
    """What warm-up learns. Nothing in it changes afterwards."""

    curvature: Rack
    shared_curvature: Floats
    """The likelihood's average negative Hessian: each unit's varying rows, and the rest summed. The
    sums are by predictor: over all units, and then over any latent class's."""
    unit_step: Rack
    steps: Floats
    """The sizes of the shared step and the joint step."""
    counts: Ints
    """See the indices below."""
    beta_mass: Floats
    root_mass: Floats
    """Factors of the joint step's mass for `beta`, and for each column of the square root."""
    precision: Floats
    """The effects' typical precision, which those masses assume."""
    effect_mobility: Rack
    """One over the square root of the joint step's mass for each unit; 0 in an empty seat."""
    cushion: Floats
    """For each sd, the size below which the joint step stretches it."""


SHARED_STEP, JOINT_STEP = range(2)
SWEEPS_PER_JOINT, JOINT_LEAPS, SWEEPS_DONE, JOINTS_ADAPTED = range(4)


class Chain(NamedTuple):
    """One chain's position, with its working memory."""

    beta: Floats
    root: Floats
    now: Units
    trial: Units
    mean: Rack
    precision: Rack
    """Those of each unit's effect, by block; or in one block, if all units have the same."""
    standard: Rack
    momentum: Rack
    """The joint step's standardised effects, and their momentum."""
    shear: Rack
    """For the shared step: how each unit's effect offsets a change in each column."""
    sums: Rack
    """Lane-wise accumulators, with room for any square matrix that a step sums over units."""
