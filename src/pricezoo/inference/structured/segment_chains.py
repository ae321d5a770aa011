"""What the engines for mixtures and for latent classes share."""

from abc import abstractmethod

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured import planning
from pricezoo.inference.structured.chains import Chains
from pricezoo.inference.structured.kernels.racks import Rack
from pricezoo.inference.structured.kernels.state import JOINT_LEAPS, SWEEPS_PER_JOINT
from pricezoo.inference.structured.outputs import Raw
from pricezoo.inference.structured.starting import Runner

_SETTLING, _STRIDE = (60, 100), 3
HELD_SWEEPS, _TRIAL_SWEEPS = 8, 36
_LEAPS_PER_SWEEP = 8
_HOPELESS = 6.0
"""A mode whose log likelihood is this far below another's has next to none of the posterior."""


class SegmentChains(Chains):
    """Chains whose first layer's units have labels."""

    warm_up_draws = Chains.warm_up_draws + sum(_SETTLING)
    unit_draws = (1000, 2000)
    first_planned = 1

    def tune(self, raw: Raw) -> None:
        """Tune as for normal layers, and then for longer: labels take time to settle."""
        least = self.planned_sweeps
        if len(self.target.strata) > self.first_planned:
            super().tune(raw)
        for counts in (runner.tunings[0].counts for runner in self.runners):
            # The plan knows nothing of labels, which need sweeps: half of the time goes to those.
            least_apart = -(-counts[JOINT_LEAPS] // _LEAPS_PER_SWEEP)
            counts[SWEEPS_PER_JOINT] = max(counts[SWEEPS_PER_JOINT], least_apart)
        for draws in _SETTLING:
            self.planned_sweeps = max(self.planned_sweeps, least)
            raw = self.advance(draws, stride=_STRIDE, memory=draws / 2)
            watched = self.watched(raw)[:, draws // 3 :]
            # Where chains are apart, more sweeps to a draw would not bring them together.
            within = watched - watched.mean(axis=1, keepdims=True)
            self.planned_sweeps = planning.sweeps_per_draw(self.planned_sweeps, within)
            self._rescue(raw)
        self.planned_sweeps = max(self.planned_sweeps, least)

    def best_of(self, starts: int) -> None:
        """Run briefly from each start in every chain, and go on from the best of them all."""
        alike = [self._snapshot(runner) for runner in self.runners]
        found: list[tuple[float, list[Floats]]] = []
        for start in range(starts):
            for runner, snapshot in zip(self.runners, alike, strict=True):
                self._restore(runner, snapshot)
                self.partition(runner, start)
            self.advance(HELD_SWEEPS // 2, opening=True, memory=2.0)
            heights = self.heights(self.advance(_TRIAL_SWEEPS, stride=_STRIDE, memory=2.0), _STRIDE)
            found += zip(heights.mean(axis=1), map(self._snapshot, self.runners), strict=True)
            found = sorted(found, key=lambda pair: -pair[0])[: len(self.runners)]
        for runner, (_, snapshot) in zip(self.runners, found, strict=False):
            self._restore(runner, snapshot)

    def _rescue(self, raw: Raw) -> None:
        """Move any chain that is stuck far below the best to where that one is."""
        if not (heights := self.heights(raw, _STRIDE)).size:
            return
        means, errors = heights.mean(axis=1), heights.std(axis=1) / np.sqrt(heights.shape[1])
        best = int(means.argmax())
        for place in np.flatnonzero(
            means[best] - means > _HOPELESS + np.hypot(errors, errors[best])
        ):
            self._restore(self.runners[place], self._snapshot(self.runners[best]))

    def _snapshot(self, runner: Runner) -> list[Floats]:
        return [array.copy() for array in self.state(runner)]

    def _restore(self, runner: Runner, snapshot: list[Floats]) -> None:
        for array, saved in zip(self.state(runner), snapshot, strict=True):
            array[:] = saved

    def state(self, runner: Runner) -> list[Floats]:
        """Return the arrays that hold a chain's position, where `heights` can compare chains."""
        return [runner.coef, runner.families[0].nuisance, runner.tunings[0].steps]

    def heights(self, raw: Raw, stride: int) -> Floats:
        """Return the log likelihood in each chain's later draws, if it has a closed form."""
        return np.zeros((len(self.runners), 0))

    @abstractmethod
    def partition(self, runner: Runner, start: int) -> None:
        """Give a chain labels to start from, which it keeps for `HELD_SWEEPS`."""

    @abstractmethod
    def watched(self, raw: Raw) -> Floats:
        """Return the quantities whose speed sets the sweeps to a draw, by chain and draw."""

    def label_rack(self, labels: Ints) -> Rack:
        """Lay out each unit's label."""
        rack = self.target.strata[0].layout.rack_units(labels + 1.0, float)
        rack.values -= 1
        return rack


def scattered_labels(points: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Label each point by the nearest of a few, which are chosen at random to lie far apart."""
    distances = [((points - rng.choice(points)) ** 2).sum(axis=1)]
    for _ in range(count - 1):
        chances = np.sqrt(np.min(distances, axis=0)) + 1e-12
        distances.append(
            ((points - rng.choice(points, p=chances / chances.sum())) ** 2).sum(axis=1)
        )
    return np.argmin(distances, axis=0)
