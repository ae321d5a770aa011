"""The engine for a model whose first factor follows a mixture of normals."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.distributions import sd_and_corr
from pricezoo.inference.relabelling import relabelled
from pricezoo.inference.structured.kernels.racks import Rack
from pricezoo.inference.structured.kernels.scales import POWER, WEIGHTS, scale_weights
from pricezoo.inference.structured.kernels.segments.component_step import View
from pricezoo.inference.structured.kernels.segments.components import DEGREES, SD, Base, Components
from pricezoo.inference.structured.kernels.segments.mixture import Mixture
from pricezoo.inference.structured.kernels.state import Chain, Hierarchy, Tuning
from pricezoo.inference.structured.outputs import Raw
from pricezoo.inference.structured.segment_chains import (
    HELD_SWEEPS,
    SegmentChains,
    scattered_labels,
)
from pricezoo.inference.structured.starting import Runner
from pricezoo.priors import Prior, ResolvedPriors
from pricezoo.priors.mixtures import Bounded, ComponentPriors
from pricezoo.priors.vectors import Independent
from pricezoo.tables.design import Design

_NEGLIGIBLE = 0.05
"""A component that is expected to hold fewer units than this gets none in that sweep."""
_MOST_AT_FIRST = 8


class MixtureChains(SegmentChains):
    """Each chain starts from its own partition of the units."""

    blur: Floats | float = 0.0
    """A known covariance that adds to every component's."""

    def __init__(self, design: Design, priors: ResolvedPriors, chains: int, seed: int) -> None:
        super().__init__(design, priors, chains, seed)
        assert design.mixture
        assert priors.components
        self.mixture, self.frame = design.mixture, self.target.strata[0].frame
        self.runners = [self._started(runner, priors.components) for runner in self.runners]
        size, [first, *others] = len(self.frame), self.target.strata
        # The planner sees a typical component. A quadratic family mixes without the joint step.
        power = 1 - self._own(self.runners[0]).base.scales[DEGREES] - 2 * size
        model = first.hierarchy._replace(determinant_power=power, conjugate=True)
        self.target = replace(self.target, strata=[replace(first, hierarchy=model), *others])
        self.first_planned = int(first.family.quadratic)
        self.summary_size = SD + size + 1 + 2 * size * (size + 1)
        self.details_size = self.mixture.size * (1 + size * (size + 1))

    def open(self) -> Raw:
        """Find the posterior of one component, and then split its units up."""
        raw = super().open()
        for runner in self.runners:
            self.partition(runner, 0)
        return raw

    def partition(self, runner: Runner, start: int) -> None:
        """Group the units whose effects are near each other."""
        effects = self.target.strata[0].layout.by_unit(runner.chains[0].now.effect)
        count = (
            min(self.mixture.size, _MOST_AT_FIRST) if self.mixture.process else self.mixture.size
        )
        labels, own = scattered_labels(effects, count, runner.rng), self._own(runner)
        own.parts.label.values[:], own.frozen[0] = self.label_rack(labels).values, HELD_SWEEPS

    def state(self, runner: Runner) -> list[Floats]:
        """Return the arrays that hold a chain's position, if the mixture is its only layer."""
        own, effect = self._own(runner), runner.chains[0].now.effect
        parts = [array for array in own.parts if isinstance(array, np.ndarray)]
        return [
            *super().state(runner),
            own.base.scales,
            own.parts.label.values,
            effect.values,
            *parts,
        ]

    def watched(self, raw: Raw) -> Floats:
        """Return the quantities whose speed sets the sweeps to a draw, by chain and draw."""
        arrays, factor = self.population(raw), self.design.factors[0]
        names = "within_sd", factor.variable("sample_sd"), "effective_components"
        logs = [np.log(arrays[name]) for name in names]
        return np.dstack([arrays[factor.variable("sample_mean")], raw.nuisance, *logs])

    def population(self, raw: Raw) -> dict[str, Floats]:
        """Return the population-level variables, and perhaps some that the model lacks."""
        factor, size, frame = self.design.factors[0], len(self.frame), self.frame
        scales, squares, rest = np.split(raw.summary, [SD + size, SD + size + 1], axis=2)
        moments = rest.reshape(*rest.shape[:2], 2, size + 1, size)
        means = moments[..., 0, :]
        spreads = frame @ (moments[..., 1:, :] - means[..., None] * means[..., None, :]) @ frame.T
        (sd, corr), means = sd_and_corr(spreads + self.blur), means @ frame.T
        arrays, centre = super().population(raw), self._centre(raw.coef)
        scaled = frame @ self._own(self.runners[0]).base.basis
        return arrays | {
            "coef": arrays["coef"] + means[..., 0, :] @ factor.lift,
            factor.variable("sd"): sd[:, :, 0],
            factor.variable("corr"): corr[:, :, 0],
            factor.variable("sample_mean"): centre + means[..., 1, :],
            factor.variable("sample_sd"): sd[:, :, 1],
            "effective_components": 1 / squares[..., 0],
            "within_sd": np.sqrt(scales[..., SD:] ** 2 @ scaled.T**2),
            "separation": scales[..., 0],
            "concentration": scales[..., 1],
            "degrees": scales[..., 2],
        }

    def units(self, raw: Raw, stride: int) -> dict[str, Floats]:
        """Return the unit-level variables, and the components."""
        arrays = super().units(raw, stride)
        # The other factors' groups lie around the whole mixture's mean, and not its centre.
        coef = self.population(raw)["coef"][:, ::stride]
        for factor in self.design.factors[1:]:
            moved = coef - raw.coef[:, ::stride, : coef.shape[2]]
            arrays[factor.variable("coef")] += factor.population_part(moved)
        return arrays | relabelled(self.components(raw, stride))[0]

    def components(self, raw: Raw, stride: int) -> dict[str, Floats]:
        """Return the components, under the labels that the chains gave them."""
        count, size = self.mixture.size, len(self.frame)
        weights, rest = np.split(raw.details.astype(float), [count], axis=2)
        own = rest.reshape(*weights.shape, size + 1, size)
        roots, centre = self.frame @ own[..., 1:, :], self._centre(raw.coef[:, ::stride])
        sd, corr = sd_and_corr(roots @ roots.mT + self.blur)
        return {
            "component_weight": weights / weights.sum(axis=2, keepdims=True),
            "component_mean": centre[:, :, None] + own[..., 0, :] @ self.frame.T,
            "component_sd": sd,
            "component_corr": corr,
        }

    def _centre(self, coef: Floats) -> Floats:
        factor = self.design.factors[0]
        return (coef[..., : len(self.design.terms)] * factor.own_columns) @ factor.loading

    @staticmethod
    def _own(runner: Runner) -> Mixture:
        assert isinstance(runner.population, Mixture)
        return runner.population

    def _started(self, runner: Runner, priors: ComponentPriors) -> Runner:
        stratum, chain, size = self.target.strata[0], runner.chains[0], len(self.frame)
        layout, model, dtype = stratum.layout, stratum.hierarchy, chain.mean.values.dtype
        units, count = len(layout.seat), self.mixture.size
        effects = runner.rng.standard_normal((units, size)) @ chain.root.T
        chain.now.effect.values[:] = layout.rack_units(effects, dtype).values
        precision = Rack(dtype, layout.blocks, size, size)
        precision.values[:] = np.eye(size)[..., None]
        chain = chain._replace(mean=Rack(dtype, layout.blocks, size), precision=precision)
        constant = np.flatnonzero((model.predictor == 0) & (model.column < size))
        own = Mixture(
            base=_base(priors, self.frame, chain.root, process=self.mixture.process),
            parts=_components(
                self.label_rack(np.zeros(units, int)), count, size, _NEGLIGIBLE / units
            ),
            pair=_components(Rack(float, layout.blocks), 2, size, 0.0),
            anchor=Rack(dtype, layout.blocks, size),
            factors=Rack(dtype, count, size, size),
            single=_view(model, chain, runner.tunings[0]),
            centre=constant[np.argsort(model.column[constant])],
            steps=np.full(2, 0.5),
            frozen=np.array([2**62]),
        )
        return replace(runner, chains=[chain, *runner.chains[1:]], population=own)


def _view(model: Hierarchy, chain: Chain, tuning: Tuning) -> View:
    size, count, dtype = len(chain.root), len(chain.beta), chain.mean.values.dtype
    blocks, mark = model.predictors.shape
    predictors, square = Rack(dtype, blocks, mark + 1), np.zeros((count + size, count + size))
    predictors.values[:, :mark] = model.predictors.values
    return (
        model._replace(
            predictors=predictors,
            column=np.r_[model.column, np.arange(size)],
            predictor=np.r_[model.predictor, np.full(size, mark)],
            prior_mean=np.zeros(count + size),
            prior_precision=square,
            prior_scatter=np.zeros((size, size)),
            tied=count + np.arange(size)[None],
        ),
        chain._replace(
            beta=np.zeros(count + size),
            root=chain.root.copy(),
            now=chain.trial,
            sums=Rack(dtype, 1, count + size),
        ),
        tuning._replace(
            beta_mass=square.copy(),
            root_mass=np.zeros((size, size)),
            effect_mobility=Rack(dtype, blocks),
        ),
    )


def _components(label: Rack, count: int, size: int, least_weight: float) -> Components:
    shapes = dict.fromkeys(("counts", "weights", "log_determinants"), (count,)) | {
        **dict.fromkeys(("sums", "means"), (count, size)),
        **dict.fromkeys(("squares", "roots", "whitenings", "precisions"), (count, size, size)),
    }
    arrays: dict[str, Any] = {name: np.zeros(shape) for name, shape in shapes.items()}
    return Components(label=label, least_weight=least_weight, **arrays)


def _base(priors: ComponentPriors, frame: Floats, root: Floats, *, process: bool) -> Base:
    """Lay the priors out, and start the sds from a root of the effects' covariance."""
    size, sd = len(frame), priors.sd
    basis = np.linalg.inv(frame)
    if isinstance(sd, Independent):
        basis = np.eye(size) if np.array_equal(sd.matrix, frame) else basis @ sd.matrix
    own = sd.priors if isinstance(sd, Independent) else [sd] * size
    scalars = [priors.separation, priors.concentration, priors.degrees, *own]
    weights, bounds = np.zeros((len(scalars), WEIGHTS)), np.zeros((len(scalars), 3))
    scales = np.r_[np.ones(SD), np.linalg.norm(np.linalg.solve(basis, root), axis=1)]
    for row, prior in enumerate(scalars):
        if isinstance(prior, Prior):
            weights[row], bounds[row] = scale_weights(prior), (0, math.inf, 0)
        elif isinstance(prior, Bounded):
            weights[row, POWER], bounds[row] = prior.power, (prior.low, prior.high, prior.taper)
            scales[row] = math.sqrt(prior.low * prior.high)
        else:
            scales[row] = prior
    one_sd, inverse = not isinstance(sd, Independent), np.linalg.inv(basis)
    return Base(scales, weights, bounds, basis, inverse, float(priors.lent), one_sd, process)
