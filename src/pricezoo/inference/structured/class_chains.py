"""The engine for latent classes."""

from dataclasses import replace

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.membership import class_units, unit_log_likelihood
from pricezoo.inference.prediction import Posterior
from pricezoo.inference.relabelling import relabelled
from pricezoo.inference.structured import outputs
from pricezoo.inference.structured.kernels.families.noise import NoiseCells
from pricezoo.inference.structured.kernels.families.normal import Normal
from pricezoo.inference.structured.kernels.racks import Rack
from pricezoo.inference.structured.kernels.segments.classes import Classes
from pricezoo.inference.structured.outputs import Raw
from pricezoo.inference.structured.segment_chains import (
    HELD_SWEEPS,
    SegmentChains,
    scattered_labels,
)
from pricezoo.inference.structured.starting import Runner
from pricezoo.inference.variables import variables_of
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.priors import ResolvedPriors
from pricezoo.tables.design import Design


class ClassChains(SegmentChains):
    """The chains try many partitions of the units, and go on from the best."""

    def __init__(
        self, spec: FormulaSpec, design: Design, priors: ResolvedPriors, chains: int, seed: int
    ) -> None:
        assert design.classes
        assert priors.membership_coef
        self.spec, self.classes, self.variables = spec, design.classes, variables_of(design, priors)
        self.trait_basis = priors.membership_coef.matrix * priors.membership_coef.moments()[1]
        [factor], [members] = design.factors, design.rows.members
        by_unit = replace(design, noise_by=factor.name, rows=replace(design.rows, noise=members))
        priors = priors.model_copy(update={"coef": priors.coef.by_class(design.classes)})
        super().__init__(by_unit if design.scaled_classes else design, priors, chains, seed)
        self.design = design
        self.runners = [self._started(runner) for runner in self.runners]
        own = self._own(self.runners[0])
        self.summary_size = self.classes.size + len(own.odds) + len(own.sigma)
        self.details_size = len(factor.levels)

    def room(self, draws: int, stride: int) -> Raw:
        """Return arrays for draws. Units' scales that are only their classes' are not kept."""
        raw = super().room(draws, stride)
        return replace(raw, levels=raw.levels[:, :0].copy()) if self.design.scaled_classes else raw

    def open(self) -> Raw:
        """Fit classes that are all alike, and then try each start."""
        raw = super().open()
        self._points = self._leanings(self.runners[0])
        self.best_of(self.classes.starts if self.classes.size > 1 else 0)
        return raw

    def partition(self, runner: Runner, start: int) -> None:
        """Group the units whose rows pull the same way; one time in four, at random."""
        labels, own = (
            scattered_labels(self._points, self.classes.size, runner.rng),
            self._own(runner),
        )
        labels = runner.rng.permutation(labels) if start % 4 == 3 else labels
        own.label.values[:], own.frozen[0] = self.label_rack(labels).values, HELD_SWEEPS

    def watched(self, raw: Raw) -> Floats:
        """Return the quantities whose speed sets the sweeps to a draw, by chain and draw."""
        return np.dstack([raw.coef, raw.nuisance, raw.summary[..., : self.classes.size]])

    def population(self, raw: Raw) -> dict[str, Floats]:
        """Return the population-level variables, relabelled, and some that the model lacks."""
        return relabelled(self._arrays(raw))[0]

    def units(self, raw: Raw, stride: int) -> dict[str, Floats]:
        """Return the unit-level variables."""
        arrays, order = relabelled(self._arrays(raw))
        assert order is not None
        new = np.argsort(order[:, ::stride]).astype(np.int8)
        labels = np.take_along_axis(new, raw.details.astype(np.int8), axis=2)
        own = class_units(self.design, labels, arrays["class_coef"][:, ::stride])
        return {"sigma": raw.levels, **own}

    def _arrays(self, raw: Raw) -> dict[str, Floats]:
        count, traits = self.classes.size, len(self.trait_basis)
        sizes, odds, sigma = np.split(raw.summary, [count, count * (1 + traits)], axis=2)
        odds, own = odds.reshape(*sizes.shape, traits), raw.coef[..., self.classes.entries]
        own = self.design.constraints.natural(own) if self.design.constraints else own
        arrays = outputs.nuisance_arrays(self.design, raw) | {
            "coef": np.einsum("cdk,cdkt->cdt", sizes, own),
            "class_size": sizes,
            "class_coef": own,
            "membership_coef": self.trait_basis @ (odds - odds.mean(axis=2, keepdims=True)).mT,
        }
        if self.design.scaled_classes:
            arrays |= {"class_sigma": sigma[..., :count], "sigma_typical": sigma[..., count]}
        return arrays

    def heights(self, raw: Raw, stride: int) -> Floats:
        """Return the log likelihood in each chain's later draws."""
        later = slice(raw.coef.shape[1] // 2, None, stride)
        arrays = self.variables.split_coefficients(self._arrays(raw))
        last = {name: arrays[name][:, later] for name in self.variables.population}
        if self.design.noise_by:
            levels = [runner.families[0].nuisance[: self.target.levels] for runner in self.runners]
            last["sigma"] = np.array(levels)[:, None].repeat(last["coef"].shape[1], axis=1)
        posterior = Posterior(self.design, self.variables.dataset(last), 0)
        with np.errstate(all="ignore"):
            totals = unit_log_likelihood(self.spec, posterior).sum(axis=0)
        return np.nan_to_num(totals.reshape(len(self.runners), -1), nan=-1e100, neginf=-1e100)

    def _leanings(self, runner: Runner) -> Floats:
        """Return how each unit's own rows would move the coefficients, with a little shrinkage."""
        layout, size = self.target.strata[0].layout, len(self.design.factors[0].terms)
        curvature = layout.by_unit(runner.tunings[0].curvature)[:, :size, :size]
        gradient = layout.by_unit(runner.chains[0].now.gradient)[:, :size, None]
        usual = (
            curvature.mean(axis=0) + 1e-6 * np.eye(size) * curvature.max() + 1e-12 * np.eye(size)
        )
        return np.linalg.solve(curvature + usual, gradient)[..., 0] @ np.linalg.cholesky(usual)

    def state(self, runner: Runner) -> list[Floats]:
        """Return the arrays that hold a chain's position."""
        own = self._own(runner)
        racks = own.label, own.variance, runner.tunings[0].curvature
        return [*super().state(runner), own.odds, own.sigma, *(rack.values for rack in racks)]

    @staticmethod
    def _own(runner: Runner) -> Classes:
        assert isinstance(runner.population, Classes)
        return runner.population

    def _started(self, runner: Runner) -> Runner:
        [family], [model], [tuning] = runner.families, runner.models, runner.tunings
        layout, count, design = self.target.strata[0].layout, self.classes.size, self.design
        traits, columns = self.classes.predictors @ self.trait_basis, family.x.shape[1]
        cells, sigma = NoiseCells.of_levels(0), np.zeros(0)
        if design.scaled_classes:
            assert isinstance(family, Normal)
            cells = NoiseCells.of_levels(count)._replace(
                prior=family.cells.prior, nu=family.cells.nu
            )
            sigma = np.r_[np.full(count + 1, family.nuisance[0]), 0.0]
            family = family._replace(cells=family.cells._replace(observations=np.zeros(0)))
        own = Classes(
            label=self.label_rack(runner.rng.permutation(len(traits)) % count),
            shares=layout.rack_units(self.classes.shares, float),
            traits=layout.rack_units(traits, float),
            gram=traits.T @ traits,
            odds=np.zeros(count * traits.shape[1]),
            steps=np.full(1, 0.5),
            sigma=sigma,
            cells=cells,
            rows=layout.rack_units(
                np.bincount(design.rows.members[0].index, design.weights) * 1.0, float
            ),
            variance=Rack(float, layout.blocks),
            frozen=np.array([2**62]),
        )
        dtype = family.x.values.dtype
        predictors = layout.rack_units(layout.by_unit(model.predictors), dtype)
        tuning = tuning._replace(
            curvature=Rack(dtype, layout.blocks, columns, columns),
            shared_curvature=np.zeros((1 + count, columns, columns)),
        )
        model = model._replace(predictors=predictors)
        return replace(runner, families=[family], models=[model], tunings=[tuning], population=own)
