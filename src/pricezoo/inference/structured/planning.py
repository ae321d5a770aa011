"""Choose the joint step's masses and the mix of steps, from counts and never from the clock.

The plan treats each unit's likelihood as normal. In each direction of the population, it then
knows how much a sweep gains and how long a trajectory must be.
"""

import statistics

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels.state import (
    JOINT_LEAPS,
    JOINT_STEP,
    JOINTS_ADAPTED,
    SWEEPS_PER_JOINT,
    Tuning,
)
from pricezoo.inference.structured.kernels.unit_step import LEAPS
from pricezoo.inference.structured.target import Stratum

_LEAP_CHOICES = np.unique(np.geomspace(1, 300, 22).round())[:, None, None]
_SWEEP_CHOICES = np.unique(np.geomspace(1, 200, 14).round())[None, :, None]
_LEAST_JOINT_SHARE = 0.04
_DRAWS_PER_INDEPENDENT = 3.0
_MOST_SWEEPS = 200
_ROOTS_USED = 48


class Planner:
    """Tunes one layer, alike in every chain."""

    def __init__(self, stratum: Stratum, tunings: list[Tuning]) -> None:
        self.stratum, self.tunings = stratum, tunings
        self.model, self.size = stratum.hierarchy, len(stratum.frame)
        self._probes: Floats = np.eye(self.size)

    def set_masses(self, roots: Floats) -> None:
        """Set the joint step's masses from the learnt curvature and draws of the root."""
        if not self.size:
            return
        model, size, layout = self.model, self.size, self.stratum.layout
        curvature = np.mean([layout.by_unit(tuning.curvature) for tuning in self.tunings], axis=0)
        shared = np.mean([tuning.shared_curvature[0] for tuning in self.tunings], axis=0)
        covariance = _typical(roots)
        root, inverse = np.linalg.cholesky(covariance), np.linalg.inv(covariance)
        full = model.basis @ root
        # The information in each unit, and the share of its effect that its own data determine.
        information = full.T @ curvature[..., :size] @ full
        reliability = np.eye(size) - np.linalg.inv(np.eye(size) + information)
        effect_mass = 1 + np.linalg.norm(information, axis=(1, 2))
        if self.stratum.family.quadratic:  # The joint step integrates the effects out.
            unwhiten = np.linalg.inv(full)
            whitened = full.T @ curvature
            sheared = whitened - reliability @ whitened
            shared = shared - np.tensordot(
                whitened[..., size:], sheared[..., size:], ([0, 1], [0, 1])
            )
            curvature, information, effect_mass = unwhiten.T @ sheared, reliability, 0 * effect_mass
        prior = abs(model.determinant_power) / 2 + 1
        directions = np.linalg.eigh(reliability.mean(axis=0))[1]
        reliable = np.einsum("ki,jki->ji", directions, reliability @ directions)
        self._probes = directions.T @ np.linalg.inv(root)
        self._marginal = (reliable**2).sum(axis=0) + prior
        self._complete = len(reliable) + prior
        self._joint = np.diag(directions.T @ information.sum(axis=0) @ directions) + 2 * prior
        self._effect_mass = float(np.median(effect_mass))

        root_mass = model.basis.T @ curvature[..., :size].sum(axis=0) @ model.basis
        root_mass += 2 * prior * inverse
        cushion = np.sqrt(np.diag(np.linalg.inv(root_mass))) * (0 if model.conjugate else 2)
        beta_factor, root_factor = (
            _factor(self._beta_mass(curvature, shared, inverse)),
            _factor(root_mass),
        )
        mobility = layout.rack_units(np.maximum(effect_mass, 1) ** -0.5, float).values
        for tuning in self.tunings:
            tuning.beta_mass[:], tuning.root_mass[:] = beta_factor, root_factor
            tuning.effect_mobility.values[:] = mobility
            tuning.cushion[:], tuning.precision[:] = cushion, inverse
            tuning.counts[JOINTS_ADAPTED] //= 3

    def spreads(self, roots: Floats) -> Floats:
        """Return each draw's sd in the plan's directions, relative to the typical one."""
        return np.linalg.norm(self._probes @ roots, axis=3)

    def pool_steps(self) -> float:
        """Give every chain their average joint step, and return it."""
        step = statistics.geometric_mean(tuning.steps[JOINT_STEP] for tuning in self.tunings)
        for tuning in self.tunings:
            tuning.steps[JOINT_STEP] = step
        return step

    def set_mix(self, roots: Floats | None = None) -> int:
        """Set the mix that moves the slowest direction furthest per gradient.

        Draws of the root can show a direction to be wider than the plan had it. Returns how many
        sweeps should make one draw.
        """
        if not self.size:
            return 1
        marginal, step = self._marginal, self.pool_steps()
        if roots is not None:
            seen = self.spreads(roots).var(axis=(0, 1))
            marginal = np.clip(1 / (2 * seen + 1e-12), marginal / 8, marginal)
        centred_rate = marginal / (2 * self._complete - marginal)
        # A trajectory of length t turns a direction of sd w through the angle t / w.
        reach = np.sqrt(self._joint / (2 * marginal) + self._effect_mass)
        joint_rate = 0.6 * np.tan(np.minimum(_LEAP_CHOICES * step / reach, np.pi / 2) / 2) ** 2
        gain = (_SWEEP_CHOICES * centred_rate + joint_rate).min(axis=2, keepdims=True)
        joint_cost = _LEAP_CHOICES + 2
        cost = _SWEEP_CHOICES * (1.5 if self.stratum.family.quadratic else LEAPS + 1.5) + joint_cost
        worth = np.where(joint_cost >= _LEAST_JOINT_SHARE * cost, gain / cost, 0)
        leaps, sweeps, _ = np.unravel_index(worth.argmax(), worth.shape)
        for tuning in self.tunings:
            tuning.counts[SWEEPS_PER_JOINT] = _SWEEP_CHOICES[0, sweeps, 0]
            tuning.counts[JOINT_LEAPS] = _LEAP_CHOICES[leaps, 0, 0]
        per_draw = _SWEEP_CHOICES[0, sweeps, 0] / gain[leaps, sweeps, 0] / _DRAWS_PER_INDEPENDENT
        return int(np.clip(per_draw + 0.5, 1, _MOST_SWEEPS))

    def _beta_mass(self, curvature: Floats, shared: Floats, inverse: Floats) -> Floats:
        """Return the curvature of `beta` that follows from the units'."""
        model, size, columns = self.model, self.size, curvature.shape[2]
        predictors = self.stratum.layout.by_unit(model.predictors)
        summed = np.zeros((predictors.shape[1],) * 2 + (columns,) * 2)
        for place, predictor in enumerate(predictors.T):
            summed[place, :, :size] = np.tensordot(
                predictors * predictor[:, None], curvature, (0, 0)
            )
        summed[..., size:, :size] = summed[..., :size, size:].mT
        summed[0, 0, size:, size:] = shared
        own = summed[model.predictor[:, None], model.predictor, model.column[:, None], model.column]
        mass = model.prior_precision + own
        for entries in model.tied:
            mass[np.ix_(entries, entries)] += model.tie * inverse
        return mass


def sweeps_per_draw(sweeps: int, draws: Floats) -> int:
    """Revise the sweeps to a draw, from the slowest of some quantities by chain and draw."""
    jumps, variance = (np.diff(draws, axis=1) ** 2).mean(axis=(0, 1)), draws.var(axis=(0, 1))
    moving = jumps > 0
    # For an AR(1) series, this is its integrated autocorrelation time.
    slowest = np.max(4 * variance[moving] / jumps[moving] - 1, initial=1)
    return int(np.clip(sweeps * min(slowest, 30) / _DRAWS_PER_INDEPENDENT + 0.3, 1, _MOST_SWEEPS))


def _typical(roots: Floats) -> Floats:
    """Return the geometric mean of covariances, which a few large draws do not dominate."""
    roots = roots.reshape(-1, *roots.shape[2:])
    roots = roots[:: max(len(roots) // _ROOTS_USED, 1)]
    frame = np.linalg.cholesky((roots @ roots.mT).mean(axis=0))
    white = np.linalg.inv(frame) @ roots
    values, vectors = np.linalg.eigh(white @ white.mT)
    logs = (vectors * np.log(np.maximum(values, 1e-4))[:, None]) @ vectors.mT
    values, vectors = np.linalg.eigh(logs.mean(axis=0))
    return (frame @ vectors * np.exp(values)) @ (frame @ vectors).T


def _factor(mass: Floats) -> Floats:
    """Return a mass matrix's factor as the kernels store it.

    Curvature summed in single precision can fall just short of positive definite.
    """
    scale = np.sqrt(np.abs(np.diag(mass)))
    values, vectors = np.linalg.eigh(mass / scale / scale[:, None])
    factor = scale[:, None] * np.linalg.cholesky(
        (vectors * np.maximum(np.abs(values), 1e-12)) @ vectors.T
    )
    np.fill_diagonal(factor, 1 / np.diag(factor))
    return factor
