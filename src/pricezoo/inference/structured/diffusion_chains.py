"""Tune and run the chains of the Bass model."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.engine import Engine, Join, compiled
from pricezoo.inference.structured.kernels.coef_priors import Shaped, shape_of
from pricezoo.inference.structured.kernels.diffusion import COMMON, Chain, Model, run
from pricezoo.inference.structured.kernels.layout import lines_by
from pricezoo.inference.structured.kernels.signals import new_signals
from pricezoo.inference.structured.planning import sweeps_per_draw
from pricezoo.models.bass import LEAST_SALES, adopted
from pricezoo.priors import Prior
from pricezoo.priors.diffusion import DiffusionPriors
from pricezoo.tables.launches import Launches

_WINDOW, _WINDOWS, _FIRST_SWEEPS = 50, 3, 4


class Raw(NamedTuple):
    """A `Chain`'s arrays, by chain and draw."""

    common: Floats
    own: Floats

    def joined(self, later: Self, join: Join, join_units: Join) -> Raw:
        """Return some of these draws, followed by later ones."""
        return Raw(*map(join, self, later, strict=True))


class DiffusionChains(Engine[Raw]):
    """The engine for `Bass`. Warm-up learns the axes of each product's posterior."""

    warm_up_draws = _WINDOW * (1 + _WINDOWS)

    def __init__(self, design: Launches, priors: DiffusionPriors, chains: int, seed: int) -> None:
        super().__init__(design, priors, chains, seed)
        lines, shapes = lines_by(design.product), [*map(shape_of, _listed(design, priors))]
        self.model = Model(
            first_line=lines.first,
            age=lines.rack(design.age),
            y=lines.rack(design.outcome),
            weight=lines.rack(np.ones(len(design.outcome))),
            outcome=np.array(design.outcome, float),
            counted=design.counted,
            least_sales=LEAST_SALES,
            ages=design.ages.astype(float),
            by_sales=np.array([str(name) in priors.sold for name in design.names]),
            priors=Shaped.of([own for own in shapes if own], np.zeros((0, 0))),
        )
        self.chains = [self._start(len(priors.common), rng) for rng in self.streams]
        self.directions = np.tile(np.eye(3) / 3, (len(design.names), 1, 1))
        self.planned_sweeps = _FIRST_SWEEPS

    @staticmethod
    def obstacle(design: Launches, priors: DiffusionPriors) -> str | None:
        """Say why this engine cannot take a model, if it cannot."""
        lacking = [prior for prior in _listed(design, priors) if not shape_of(prior)]
        return f"a parameter has the prior {lacking[0]}" if lacking else None

    def compile(self) -> None:
        """Compile the kernels or load them from the cache, in the calling thread."""
        arguments = self._calls(self._room(0))[0]
        self._run = compiled(run, arguments)

    def warm_up(self) -> None:
        """Find the posterior, and tune every step."""
        self.tune(self.advance(_WINDOW))

    def tune(self, raw: Raw) -> None:
        """Learn the directions in windows, and then the sweeps to a draw."""
        for _ in range(_WINDOWS):
            later = raw.own[:, raw.own.shape[1] // 3 :]
            apart = later - later.mean(axis=1, keepdims=True)
            spread = np.einsum("cdpi,cdpj->pij", apart, apart) / math.prod(apart.shape[:2])
            values, vectors = np.linalg.eigh(spread)
            self.directions[:] = vectors.mT * np.sqrt(np.maximum(values, 1e-16))[..., None]
            raw = self.advance(_WINDOW)
        watched = np.dstack([raw.common, raw.own.reshape(*raw.own.shape[:2], -1)])
        self.planned_sweeps = sweeps_per_draw(self.planned_sweeps, watched)

    def advance(self, draws: int, *, stride: int = 0, into: Raw | None = None) -> Raw:
        """Run every chain."""
        raw = into or self._room(draws)
        calls = self._calls(raw)
        self.run_threads(self._run, calls, [call[-2] for call in calls], draws)
        return raw

    def population(self, raw: Raw) -> dict[str, Floats]:
        """Return every variable."""
        speed, ratio, size = np.moveaxis(np.exp(raw.own), -1, 0)
        so_far = np.where(self.model.by_sales, adopted(speed, ratio, 0, self.model.ages), 1)
        common = dict(zip(COMMON, np.moveaxis(np.exp(raw.common), -1, 0), strict=False))
        innovation = speed / (1 + ratio)
        own = {"innovation": innovation, "imitation": innovation * ratio}
        return common | own | {"market_size": size / so_far}

    def units(self, raw: Raw, stride: int) -> dict[str, Floats]:
        """Return nothing: convergence is judged on every product."""
        return {}

    def _start(self, count: int, rng: np.random.Generator) -> Chain:
        priors = self.model.priors
        near = priors.mean * rng.lognormal(0, 0.3, len(priors.mean))
        logs = np.log(np.where((priors.lower < near) & (near < priors.upper), near, priors.mean))
        return Chain(logs[:count], np.c_[np.tile(logs[:2], (len(logs) - count, 1)), logs[count:]])

    def _calls(self, raw: Raw) -> list[tuple[Any, ...]]:
        return [
            (self.model, chain, self.directions, (common, own), self.sweeps, new_signals(), rng)
            for chain, common, own, rng in zip(self.chains, *raw, self.streams, strict=True)
        ]

    def _room(self, draws: int) -> Raw:
        return Raw(*(np.empty((len(self.chains), draws, *own.shape)) for own in self.chains[0]))


def _listed(design: Launches, priors: DiffusionPriors) -> list[Prior]:
    """Return the priors in the order that the kernels have them."""
    sizes = priors.sold | priors.market_size
    common = [priors.common[name] for name in COMMON if name in priors.common]
    return common + [sizes[str(name)] for name in design.names]
