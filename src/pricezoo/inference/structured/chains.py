"""Tune and run the chains of a model with a formula."""

from typing import Any

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured import outputs, planning
from pricezoo.inference.structured.engine import Engine, compiled
from pricezoo.inference.structured.kernels.layers import Layer
from pricezoo.inference.structured.kernels.shelves import Shelver
from pricezoo.inference.structured.kernels.signals import new_signals
from pricezoo.inference.structured.kernels.state import Link
from pricezoo.inference.structured.kernels.sweep import Record, run
from pricezoo.inference.structured.outputs import Raw
from pricezoo.inference.structured.starting import start
from pricezoo.inference.structured.tails import Tails
from pricezoo.inference.structured.target import obstacle, target_of
from pricezoo.priors import ResolvedPriors
from pricezoo.tables.design import Design

_APPROXIMATE, _OPENING = 10, 30
_WINDOWS = (15, 25, 50)
_A_LINK = Link(0, 0, np.zeros(0, np.int64), np.zeros((0, 0, 0)), np.zeros(0, bool))


class Chains(Engine[Raw]):
    """The engine for every regression and choice model."""

    warm_up_draws = _OPENING + sum(_WINDOWS)
    obstacle = staticmethod(obstacle)
    first_planned = 0
    """The layers from this one on take the joint step."""
    summary_size = details_size = 0
    """How many numbers the first layer's `Population` writes."""

    def __init__(self, design: Design, priors: ResolvedPriors, chains: int, seed: int) -> None:
        super().__init__(design, priors, chains, seed)
        self.design, self.target = design, target_of(design, priors)
        self.runners = [start(self.target, rng) for rng in self.streams]
        self.tails = [Tails(stratum.hierarchy) for stratum in self.target.strata]

    def compile(self) -> None:
        """Compile the kernels or load them from the cache, in the calling thread."""
        raw = self.room(0, 0)
        self._shelve = Shelver(self._layers(0, raw, opening=False)[0])
        self._links = Shelver(_A_LINK)(self.target.links)
        arguments = self._arguments(
            0, self._layers(0, raw, opening=False), _records(raw, 0)[0], 0.0
        )
        self._run = compiled(run, arguments)

    def warm_up(self) -> None:
        """Find the posterior, and tune every step."""
        self.tune(self.open())

    def open(self) -> Raw:
        """Find the posterior."""
        family, outcome = self.target.strata[0].family, self.design.outcome
        for tails in self.tails:
            tails.loosen(np.sqrt(np.mean(outcome**2)) if self.design.family == "normal" else 2.0)
        if family.opening() is not family:
            self.advance(_APPROXIMATE, opening=True)
        return self.advance(_OPENING, memory=2.0)

    def tune(self, raw: Raw) -> None:
        """Tune in windows, each planned from the draws before it."""
        layers = {
            place: planning.Planner(stratum, [runner.tunings[place] for runner in self.runners])
            for place, stratum in enumerate(self.target.strata)
            if place >= self.first_planned
        }
        for draws in _WINDOWS:
            for tails in self.tails:
                tails.restore(raw.coef[:, -1])
            for place, planner in layers.items():
                planner.set_masses(raw.roots[place][:, raw.coef.shape[1] // 3 :])
            self.planned_sweeps = max(planner.set_mix() for planner in layers.values())
            if draws == _WINDOWS[-1]:  # By now the draws have settled enough to show their width.
                for place, planner in layers.items():
                    planner.set_mix(raw.roots[place])
            raw = self.advance(draws, memory=draws / 2)
        watched = [raw.coef, raw.nuisance]
        for place, planner in layers.items():
            planner.pool_steps()
            watched.append(np.log(planner.spreads(raw.roots[place])))
        self.planned_sweeps = planning.sweeps_per_draw(self.planned_sweeps, np.dstack(watched))

    def advance(
        self,
        draws: int,
        *,
        stride: int = 0,
        into: Raw | None = None,
        memory: float = 0.0,
        opening: bool = False,
    ) -> Raw:
        """Run every chain, keeping effects once in `stride` draws."""
        raw = into or self.room(draws, stride)
        records = _records(raw, stride)
        # The shelves point into these layers, so they are held until the threads have stopped.
        self._held = [self._layers(place, raw, opening) for place in range(len(records))]
        calls = [
            self._arguments(place, layers, record, memory)
            for place, (layers, record) in enumerate(zip(self._held, records, strict=True))
        ]
        self.run_threads(self._run, calls, [record.signals for record in records], draws)
        self._held = []
        return raw

    def population(self, raw: Raw) -> dict[str, Floats]:
        """Return the population-level variables, and perhaps some that the model lacks."""
        return outputs.population_arrays(self.design, self.target, raw)

    def units(self, raw: Raw, stride: int) -> dict[str, Floats]:
        """Return the unit-level variables."""
        return outputs.unit_arrays(self.design, raw, stride)

    def _layers(self, place: int, raw: Raw, opening: bool) -> list[Layer]:
        own = self.runners[place]
        families = [family.opening() if opening else family for family in own.families]
        outputs = [roots[place] for roots in raw.roots], [effects[place] for effects in raw.effects]
        return list(
            map(Layer, families, own.models, own.chains, own.tunings, *outputs, strict=True)
        )

    def _arguments(
        self, place: int, layers: list[Layer], record: Record, memory: float
    ) -> tuple[Any, ...]:
        own = self.runners[place]
        shelves = self._shelve(layers), self._links
        state = own.coef, own.population
        return (layers[0], _A_LINK), *shelves, state, record, self.sweeps, memory, own.rng

    def room(self, draws: int, stride: int) -> Raw:
        """Return arrays for that many draws."""
        chains, levels, strata = len(self.runners), self.target.levels, self.target.strata
        kept = -(-draws // stride) if stride else 0
        return Raw(
            coef=np.empty((chains, draws, len(self.runners[0].coef))),
            nuisance=np.empty((chains, draws, self.target.nuisances)),
            levels=np.empty((chains, kept, levels)),
            summary=np.empty((chains, draws, self.summary_size)),
            details=np.empty((chains, kept, self.details_size), np.float32),
            roots=[np.empty((chains, draws, *own.frame.shape)) for own in strata],
            effects=[
                np.empty((chains, kept, len(own.layout.seat), len(own.frame)), np.float32)
                for own in strata
            ],
        )


def _records(raw: Raw, stride: int) -> list[Record]:
    by_chain = zip(raw.coef, raw.nuisance, raw.levels, raw.summary, raw.details, strict=True)
    return [Record(*arrays, stride, new_signals()) for arrays in by_chain]
