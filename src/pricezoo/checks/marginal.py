"""The likelihood of whole groups, with what belongs to each group alone integrated out.

Normal outcomes have a closed form. For the others, that form is applied to a local sum of squares
and corrected by importance sampling in mirrored pairs. A group's own residual scales are
integrated by importance sampling too.

Where the posterior has seen the group, the draw's own effects serve as one of the importance
samples. That makes the *reciprocal* of the estimate unbiased, which is what leaving the group out
needs, so noise in the integral shows in Pareto k and does not bias the score.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.checks.elimination import Elimination, Layer
from pricezoo.checks.log_prior import log_density, log_variance_density
from pricezoo.checks.quadratic import autocorrelated, local_squares, normal_squares
from pricezoo.checks.shared import covariance, lies_within
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.prediction import Posterior
from pricezoo.models.formula_spec import Predictor
from pricezoo.tables.design import Rows
from pricezoo.tables.indexes import combine, first_rows
from pricezoo.tables.sums import adder

_BATCH_CELLS = 1_000_000
_LARGEST_CELLS = 20_000_000
"""A group that would need more numbers than this takes the draws a few at a time."""
_WORK_CELLS = 20_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 400, 2000
_FEWEST_PAIRS, _MOST_PAIRS = 2, 4
_GUIDE_DRAWS = 48
_LEAST_CURVATURE = 1e-6
_SCALE_PROPOSAL = stats.t(7)


@dataclass(frozen=True)
class _Batch:
    rows: Ints
    group: Ints
    """Each row's group, numbered within the batch."""
    layers: list[Layer]
    predictor: Predictor
    """Without the effects that are to be integrated out."""


class Marginal:
    """A fit's likelihood by group, for any partition of its rows."""

    def __init__(self, fit: FormulaFit, group: Ints) -> None:
        self._fit, self._group, self._rng = fit, group, np.random.default_rng(fit.record.seed)
        rows, series = fit.design.rows, fit.design.series
        indexes = [members.index for members in rows.members]
        finest_first = sorted(range(len(indexes)), key=lambda place: -indexes[place].max())
        self._inside = [place for place in finest_first if lies_within(indexes[place], group)]
        self._own_noise = rows.noise is not None and lies_within(rows.noise.index, group)
        self._nested: list[int] = []
        self._slots: dict[int, Ints] = {}
        """Factors that cross within a group: each row's level, numbered within its group."""
        for place in self._inside:
            chained = all(lies_within(indexes[p], indexes[place]) for p in self._nested)
            if chained and (series is None or series.keeps(indexes[place])):
                self._nested.append(place)
            else:
                level = combine([group, indexes[place]])
                lowest = np.full(group.max() + 1, len(group))
                np.minimum.at(lowest, group, level)
                self._slots[place] = level - lowest[group]
        self._guide = fit.posterior.thinned(_GUIDE_DRAWS)

    def thinned(self, posterior: Posterior, rows: int) -> Posterior:
        """Keep as many draws as can be afforded for that many rows."""
        return posterior.thinned(int(np.clip(_WORK_CELLS // rows, _FEWEST_DRAWS, _MOST_DRAWS)))

    def log_likelihood(
        self, posterior: Posterior, wanted: Flags, held_out: Rows | None = None
    ) -> Floats:
        """Return the wanted groups' log likelihood, by group and draw.

        For a posterior that has not seen them, `held_out` is the fit's table in its own coding.
        """
        group, task = self._group, self._fit.design.rows.task
        order = np.lexsort([group] if task is None else [task, group])
        order = order[wanted[group[order]]]
        cost = self._costs()[wanted]
        pairs = 2 * _WORK_CELLS // (len(order) * posterior.size)
        pairs = int(np.clip(pairs, _FEWEST_PAIRS, _MOST_PAIRS))
        starts, columns = np.flatnonzero(np.diff(group[order], prepend=-1)), []
        for some in posterior.pieces(math.ceil(cost.max() * posterior.size / _LARGEST_CELLS)):
            cuts = np.flatnonzero(np.diff(cost.cumsum() * some.size // _BATCH_CELLS)) + 1
            priors = {place: self._prior(some, place) for place in self._inside}
            values = []
            for rows in np.split(order, starts[cuts]):
                batch = self._batch(some, held_out or self._fit.design.rows, rows, priors)
                integral = self._normal if self._fit.is_normal else self._corrected
                values.append(integral(some, batch, pairs, seen=held_out is None))
            columns.append(np.concatenate(values))
        return np.concatenate(columns, axis=1)

    def _costs(self) -> Floats:
        """Return roughly how many numbers each group needs per draw."""
        rows = self._fit.design.rows
        width = 1 + sum(
            rows.z[place].shape[1] * (self._slots[place].max() + 1 if place in self._slots else 1)
            for place in self._inside
        )
        unit = rows.members[self._nested[0]].index if self._nested else self._group
        units = np.bincount(self._group[first_rows(unit)])
        return np.bincount(self._group) * (2.0 + width) + units * width**2

    def _prior(self, posterior: Posterior, place: int) -> tuple[Floats, Floats]:
        precision = np.linalg.inv(covariance(posterior, self._fit.design.factors[place]))
        return precision.transpose(1, 2, 0), np.linalg.slogdet(precision)[1]

    def _batch(
        self,
        posterior: Posterior,
        coded: Rows,
        rows: Ints,
        priors: dict[int, tuple[Floats, Floats]],
    ) -> _Batch:
        design, group = self._fit.design, combine([self._group[rows]])
        columns = {p: coded.center_z(p, design.factors[p].name, rows) for p in self._inside}
        layers = [
            Layer(combine([coded.members[p].index[rows]]), columns[p], *priors[p])
            for p in self._nested
        ]
        for place, slots in self._slots.items():
            z = columns[place]
            slot = slots[rows, None]
            layers += [Layer(group, z * (slot == s), *priors[place]) for s in range(slot.max() + 1)]
        outside = [place for place in range(len(coded.z)) if place not in self._inside]
        factors = tuple(posterior.design.factors[place] for place in outside)
        rest = replace(
            coded,
            z=tuple(coded.z[place] for place in outside),
            members=tuple(coded.members[place] for place in outside),
        )
        without = replace(posterior, design=replace(posterior.design, factors=factors))
        predictor = without.predictor(rest, rows)
        if design.rows.covariates is not None and self._inside:
            people = design.rows.members[0].index[rows]
            products = design.rows.covariates[people, :, None] * design.rows.x[rows, None]
            effects = posterior["covariate_coef"].reshape(posterior.size, -1)
            shift = products.reshape(len(rows), -1) @ effects.T
            predictor = replace(predictor, eta=predictor.eta + shift)
        return _Batch(rows, group, layers, predictor)

    def _normal(self, posterior: Posterior, batch: _Batch, pairs: int, *, seen: bool) -> Floats:
        noise = self._fit.design.rows.noise
        if noise is None or not self._own_noise:
            return self._given_scale(posterior, batch, batch.predictor.sigma)
        levels, level = np.unique(noise.index[batch.rows], return_inverse=True)
        known = np.log(self._fit.posterior["sigma"][:, levels])
        centre, width = known.mean(axis=0)[:, None], known.std(axis=0)[:, None]
        add, estimates = adder(batch.group[first_rows(level)]), []
        for sample in range(2 * pairs):
            if seen and sample == 0:
                standard = (np.log(posterior["sigma"][:, levels].T) - centre) / width
            else:
                standard = _SCALE_PROPOSAL.rvs((len(levels), posterior.size), self._rng)
            sigma = np.exp(centre + width * standard)
            proposal = _SCALE_PROPOSAL.logpdf(standard) - np.log(width * sigma)
            ratio = add @ (self._scale_prior(posterior, levels, sigma) - proposal)
            estimates.append(self._given_scale(posterior, batch, sigma[level]) + ratio)
        return logsumexp(estimates, axis=0) - math.log(len(estimates))

    def _scale_prior(self, posterior: Posterior, levels: Ints, sigma: Floats) -> Floats:
        noise = self._fit.priors.noise
        assert noise
        if noise.nu is None:
            assert noise.prior
            return log_density(noise.prior, sigma)
        scale = np.array(noise.scales)[levels, None] if noise.scales else posterior["sigma_typical"]
        return log_variance_density(noise.nu, scale, sigma) + np.log(2 * sigma)

    def _given_scale(self, posterior: Posterior, batch: _Batch, sigma: Floats | float) -> Floats:
        design, rows = self._fit.design, batch.rows
        squares = normal_squares(design.outcome[rows], sigma)
        weights = design.row_weights[rows, None]
        if design.series:
            order = np.argsort(rows)
            previous = order[np.searchsorted(rows, design.series.previous[rows], sorter=order)]
            squares = autocorrelated(squares, previous, design.series.gap[rows], posterior["rho"])
        constant = adder(batch.group) @ (weights * np.log(squares.precision / (2 * math.pi))) / 2
        squares = replace(squares, precision=squares.precision * weights)
        solved = Elimination(batch.layers, squares, batch.predictor.eta, batch.group)
        return constant + solved.log_integral

    def _corrected(self, posterior: Posterior, batch: _Batch, pairs: int, *, seen: bool) -> Floats:
        spec, design, rows = self._fit.spec, self._fit.design, batch.rows
        outcome, weights = design.outcome[rows], design.row_weights[rows, None]
        add, starts = adder(batch.group), batch.predictor.task_starts
        add_observations = add * weights.T
        if starts is not None:
            add_observations = adder(batch.group[starts]) * weights[starts].T

        def exact(eta: Floats) -> Floats:
            return add_observations @ spec.log_likelihood(
                replace(batch.predictor, eta=eta), outcome
            )

        if not batch.layers:
            return exact(batch.predictor.eta)
        guide = self._guide.predictor(design.rows, rows)
        squares = local_squares(spec, guide, outcome, _LEAST_CURVATURE)
        squares = replace(squares, precision=squares.precision * weights)
        solved = Elimination(batch.layers, squares, batch.predictor.eta, batch.group)
        centre, ratios = batch.predictor.eta + solved.effects(), []
        for pair in range(pairs):
            own = seen and pair == 0
            away = (
                posterior.predictor(design.rows, rows).eta - centre
                if own
                else solved.effects(self._rng)
            )
            ratios += [
                exact(eta) + add @ squares.whiten(squares.target - eta) ** 2 / 2
                for eta in (centre + away, centre - away)
            ]
        return solved.log_integral + logsumexp(ratios, axis=0) - math.log(len(ratios))
