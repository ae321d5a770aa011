"""The linear predictor of any rows, a batch at a time. Every prediction goes through here."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr
from scipy.special import log_softmax

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.inference.distributions import (
    Distribution,
    components_in,
    covariance_root,
    drawn_labels,
)
from pricezoo.inference.variables import end_to_end
from pricezoo.models.formula_spec import Predictor
from pricezoo.tables.design import PRICE_LEVEL_COEF, Design, Factor, Rows, uncenter_effects

_BATCH_CELLS = 500_000


@dataclass(frozen=True)
class Posterior:
    """Joint draws of every variable, with the chains end to end."""

    design: Design
    draws: xr.Dataset
    seed: int
    _distributions: dict[str, Distribution] = field(default_factory=dict, init=False, repr=False)

    @property
    def size(self) -> int:
        """The number of draws."""
        return self.draws.sizes["chain"] * self.draws.sizes["draw"]

    def __getitem__(self, name: str) -> Floats:
        """Return a variable by draw. `coef` and `class_coef` span all of `design.terms`."""
        values = end_to_end(self.draws, name)
        if name not in ("coef", "class_coef") or PRICE_LEVEL_COEF not in self.draws:
            return values
        shared = end_to_end(self.draws, PRICE_LEVEL_COEF)
        shared = shared if name == "coef" else shared[:, None].repeat(values.shape[1], axis=1)
        return np.concatenate([values, shared], axis=-1)

    @property
    def labels(self) -> Ints:
        """Each fitted unit's latent class, from 0, by draw and unit."""
        return self[self.design.factors[0].variable("class")].astype(np.int8, copy=False) - 1

    @property
    def latent(self) -> Posterior:
        """The same draws, with the population's moments as they are before any constraints."""
        if "latent_coef" not in self.draws:
            return self
        names = {"coef": "coef"} | {
            factor.variable(name): name for factor in self.design.factors for name in ("sd", "corr")
        }
        draws = self.draws.assign({own: self.draws[f"latent_{n}"] for own, n in names.items()})
        return replace(self, draws=draws)

    def thinned(self, most: int) -> Posterior:
        """Keep at most about that many draws, evenly spaced."""
        step = -(-self.size // most)
        return (
            self if step == 1 else replace(self, draws=self.draws.thin(draw=step).copy(deep=True))
        )

    def pieces(self, count: int) -> Iterator[Posterior]:
        """Split the draws. Each piece gets its own seed for the levels that it has not seen."""
        if count <= 1:
            yield self
            return
        length = self.draws.sizes["draw"]
        for place, some in enumerate(np.array_split(np.arange(length), min(count, length))):
            draws = self.draws.isel(draw=slice(some[0], some[-1] + 1)).copy(deep=True)
            yield replace(self, draws=draws, seed=self.seed + place)

    def distribution(self, factor: Factor, some: slice = slice(None)) -> Distribution:
        """Return how a factor's groups lie around the population's mean, in some draws."""
        if self.design.mixture and factor.name == self.design.factors[0].name:
            return components_in(self.draws, some).centred()
        sd, corr = (self[factor.variable(name)][some, None] for name in ("sd", "corr"))
        return Distribution(np.ones_like(sd[..., 0]), 0 * sd, covariance_root(sd, corr))

    def centres(self, factor: Factor, units: slice = slice(None)) -> Floats:
        """Return what the population expects of fitted groups, by draw, group and term."""
        centres = replace(factor, predictors=factor.predictors[units]).population_part(self["coef"])
        if self.design.rows.covariates is not None:
            centres += self.design.rows.covariates[units] @ self["covariate_coef"] @ factor.loading
        return centres

    def compute_effects(self, factor: Factor) -> Floats:
        """Return the fitted groups' draws from `distribution`, by draw, group and term."""
        centers = self.design.rows.z_centers.get(factor.name)
        deviations = self[factor.variable("coef")] - self.centres(factor)
        return deviations if centers is None else uncenter_effects(deviations, -centers)

    def log_shares(self, traits: Floats, some: slice = slice(None)) -> Floats:
        """Return the log chance of each latent class, by class, unit and draw, given traits."""
        odds = self["membership_coef"][some].T
        return log_softmax(odds[:, :1] + traits @ odds[:, 1:], axis=0)

    def is_new(self, rows: Rows) -> Flags:
        """Mark the rows that belong to a group that the fit has not seen."""
        new = np.zeros(len(rows.x), bool)
        for factor, members in zip(self.design.factors, rows.members, strict=True):
            new |= members.index >= len(factor.levels)
        if rows.noise:
            new |= rows.noise.index >= self["sigma"].shape[1]
        return new

    def batches(self, rows: Rows) -> Iterator[Ints]:
        """Yield row numbers in batches that fit in cache. A task's rows stay together."""
        keys = [members.index for members in rows.members[:1]]
        order = np.lexsort(
            [np.arange(len(rows.x)), *([rows.task] if rows.task is not None else keys)]
        )
        starts = np.arange(len(order)) if rows.task is None else _starts(rows.task[order])
        wanted = np.arange(0, len(order), max(_BATCH_CELLS // self.size, 1))
        cuts = np.unique(starts[np.searchsorted(starts, wanted, side="right") - 1])
        yield from np.split(order, cuts[1:])

    def predictor(self, rows: Rows, batch: Ints) -> Predictor:
        """Return the linear predictor of one batch, by row and draw."""
        eta, sigma = (
            self._classed(rows, batch) if self.design.classes else self._grouped(rows, batch)
        )
        if rows.offset is not None:
            eta += rows.offset[batch, None]
        return Predictor(eta, sigma, None if rows.task is None else _starts(rows.task[batch]))

    def _classed(self, rows: Rows, batch: Ints) -> tuple[Floats, Floats | float]:
        member = self._classes(rows, batch) if rows.classes is None else rows.classes[batch, None]
        eta, x = np.zeros((len(batch), self.size)), rows.x[batch]
        for k, coef in enumerate(self["class_coef"].swapaxes(0, 1)):
            if (inside := member == k).any():
                own = x @ coef.T
                eta += own if inside.all() else np.multiply(own, inside, out=own)
        if not self.design.scaled_classes:
            return eta, self._sigma(rows, batch)
        sigma = self["class_sigma"]
        return eta, sigma.ravel().take(member + np.arange(0, sigma.size, sigma.shape[1]))

    def _classes(self, rows: Rows, batch: Ints) -> Ints:
        """Return each row's latent class, from 0, by row and draw."""
        [factor], [members] = self.design.factors, rows.members
        units, which = np.unique(members.index[batch], return_inverse=True)
        known, unseen = _split(factor, units)
        classes = self[factor.variable("class")][:, known].T - 1
        if len(unseen):
            traits = np.zeros((len(unseen), 0)) if rows.traits is None else rows.traits[unseen]
            luck = [self._stream(factor.name, members.new[u]).random(self.size) for u in unseen]
            classes = np.r_[classes, drawn_labels(np.exp(self.log_shares(traits)), np.array(luck))]
        return classes[which].astype(np.int8, copy=False)

    def _grouped(self, rows: Rows, batch: Ints) -> tuple[Floats, Floats | float]:
        eta = rows.x[batch] @ self["coef"].T
        for place, (z, members) in enumerate(zip(rows.z, rows.members, strict=True)):
            units, starts, order = _runs(members.index[batch])
            deviations = self._deviations(self.design.factors[place], units, members.new, rows)
            if len(units) * 8 < len(batch):
                for deviation, own in zip(deviations, np.split(order, starts[1:]), strict=True):
                    eta[own] += z[batch[own]] @ deviation
            else:
                unit = np.searchsorted(units, members.index[batch])
                eta += np.einsum("rk,rkd->rd", z[batch], deviations[unit])
        return eta, self._sigma(rows, batch)

    def _deviations(self, factor: Factor, units: Ints, new: tuple[str, ...], rows: Rows) -> Floats:
        """Return some groups' departures from the population, by group, term and draw."""
        known, unseen = _split(factor, units)
        centre = replace(factor, predictors=factor.predictors[known]).population_part(self["coef"])
        deviations = self[factor.variable("coef")][:, known] - centre
        if len(unseen):
            if factor.name not in self._distributions:
                self._distributions[factor.name] = self.latent.distribution(factor)
            shape = self.size, len(factor.terms)
            streams = [self._stream(factor.name, new[unit]) for unit in unseen]
            normal = np.stack([rng.standard_normal(shape) for rng in streams], 1)
            uniform = np.stack([rng.random(self.size) for rng in streams], 1)
            fresh = self._distributions[factor.name].deviations(normal, uniform)
            if factor.name in rows.z_centers:
                fresh = uncenter_effects(fresh, rows.z_centers[factor.name][units[len(known) :]])
            if rows.covariates is not None:
                fresh += rows.covariates[unseen] @ self["covariate_coef"] @ factor.loading
            if constraints := self.design.constraints:
                latent, loading = self["latent_coef"], factor.loading
                fresh = constraints.of_units(fresh + (latent @ loading)[:, None], latent, loading)
                fresh -= (self["coef"] @ loading)[:, None]
            deviations = np.concatenate([deviations, fresh], axis=1)
        return np.ascontiguousarray(deviations.transpose(1, 2, 0))

    def _sigma(self, rows: Rows, batch: Ints) -> Floats | float:
        if "sigma" not in self.draws:
            return self["dispersion"] if "dispersion" in self.draws else 0.0
        sigma = self["sigma"]
        if rows.noise is None:
            return sigma
        levels, which = np.unique(rows.noise.index[batch], return_inverse=True)
        count = sigma.shape[1]
        own = np.ascontiguousarray(sigma[:, np.minimum(levels, count - 1)].T)
        for place in np.flatnonzero(levels >= count):  # In each draw, a known level stands in.
            rng = self._stream("sigma", rows.noise.new[levels[place] - count])
            own[place] = sigma[np.arange(self.size), rng.integers(count, size=self.size)]
        return own[which]

    def _stream(self, factor: str, level: str) -> np.random.Generator:
        """Return a new group's own random stream, the same whatever else is in the table."""
        digest = hashlib.sha256(repr((self.seed, factor, level)).encode()).digest()
        return np.random.default_rng(int.from_bytes(digest))


def _split(factor: Factor, units: Ints) -> tuple[Ints, Ints]:
    """Return the groups that the fit has seen, and the others' places among the new ones."""
    count = len(factor.levels)
    return units[units < count], units[units >= count] - count


def _starts(values: Ints) -> Ints:
    return np.flatnonzero(np.diff(values, prepend=-1))


def _runs(index: Ints) -> tuple[Ints, Ints, Ints]:
    """Return an index's distinct values, and where each one starts in the order that sorts it."""
    order = np.argsort(index, kind="stable")
    starts = _starts(index[order])
    return index[order[starts]], starts, order
