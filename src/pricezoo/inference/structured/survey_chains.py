"""Tune and run the chains of a scale-usage model."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.distributions import sd_and_corr
from pricezoo.inference.structured.engine import Engine, Join, compiled
from pricezoo.inference.structured.kernels.signals import new_signals
from pricezoo.inference.structured.kernels.survey.sweep import Record, run
from pricezoo.inference.structured.planning import sweeps_per_draw
from pricezoo.inference.structured.survey_target import model_of, obstacle, start
from pricezoo.priors.survey import SurveyPriors
from pricezoo.tables.survey import Survey

_FIRST_SWEEPS = 6
_OPENING, _WINDOW = 50, 70
_UNITS = ("shift", "scale", "score")


@dataclass(frozen=True)
class Raw:
    """A `Record` whose arrays are by chain."""

    arrays: Record

    def joined(self, later: Raw, join: Join, join_units: Join) -> Raw:
        """Return some of these draws, followed by later ones."""
        parts = zip(Record._fields, self.arrays, later.arrays, strict=True)
        return Raw(Record(*((join_units if n in _UNITS else join)(a, b) for n, a, b in parts)))


class SurveyChains(Engine[Raw]):
    """The engine for `ScaleUsage`."""

    warm_up_draws = _OPENING + _WINDOW
    unit_draws = (200, 1000)
    obstacle = staticmethod(obstacle)
    flat_level: ClassVar[bool] = False

    def __init__(self, survey: Survey, priors: SurveyPriors, chains: int, seed: int) -> None:
        super().__init__(survey, priors, chains, seed)
        self.survey, self.model = survey, model_of(survey, priors, flat_level=self.flat_level)
        self.chains = [start(priors, self.model, rng) for rng in self.streams]
        self.planned_sweeps = _FIRST_SWEEPS

    def compile(self) -> None:
        """Compile the kernels or load them from the cache, in the calling thread."""
        arguments = self._calls(self._room(0, 0), 0, adapt=False)[0]
        self._run = compiled(run, arguments)

    def warm_up(self) -> None:
        """Find the posterior, and tune every step."""
        self.tune(self.advance(_OPENING, adapt=True))

    def tune(self, raw: Raw) -> None:
        """Adapt the steps, and set the sweeps to a draw from the slowest parameter."""
        drawn = self.advance(_WINDOW, adapt=True).arrays
        watched = np.dstack([drawn.mean, drawn.usage, drawn.cutpoints])
        self.planned_sweeps = sweeps_per_draw(self.planned_sweeps, watched)

    def advance(
        self, draws: int, *, stride: int = 0, into: Raw | None = None, adapt: bool = False
    ) -> Raw:
        """Run every chain, keeping the respondents' variables once in `stride` draws."""
        raw = into or self._room(draws, stride)
        calls = self._calls(raw, stride, adapt=adapt)
        self.run_threads(self._run, calls, [call[-2] for call in calls], draws)
        return raw

    def population(self, raw: Raw) -> dict[str, Floats]:
        """Return the population-level variables, and perhaps some that the model lacks."""
        drawn = raw.arrays
        level, rest, link, log_sd = np.moveaxis(drawn.usage, -1, 0)
        along = drawn.weights / np.sqrt(level)[..., None]
        sd, corr = sd_and_corr(np.linalg.inv(drawn.within + along[..., None] * along[..., None, :]))
        shift_sd = np.sqrt(rest + link**2)
        return {
            "item_mean": drawn.mean,
            "item_sd": sd / np.exp(log_sd**2)[..., None],
            "item_corr": corr,
            "shift_sd": shift_sd,
            "log_scale_sd": log_sd.copy(),
            "usage_corr": link / shift_sd,
            "curvature": drawn.shape.sum(axis=-1),
            "cutpoints": drawn.cutpoints,
        }

    def units(self, raw: Raw, stride: int) -> dict[str, Floats]:
        """Return the unit-level variables."""
        return {name: getattr(raw.arrays, name) for name in _UNITS}

    def _calls(self, raw: Raw, stride: int, *, adapt: bool) -> list[tuple[Any, ...]]:
        records = map(Record._make, zip(*raw.arrays, strict=True))
        return [
            (self.model, chain, record, (self.sweeps, stride, adapt), new_signals(), rng)
            for chain, record, rng in zip(self.chains, records, self.streams, strict=True)
        ]

    def _room(self, draws: int, stride: int) -> Raw:
        chains, kept = len(self.chains), -(-draws // stride) if stride else 0
        count, items = self.survey.answered.shape
        names = [name for name in Record._fields if name not in _UNITS]
        shapes = [getattr(self.chains[0], name).shape for name in names]
        population = [np.empty((chains, draws, *shape)) for shape in shapes]
        sizes = [(count,), (count,), (count, items)]
        return Raw(Record(*population, *(np.empty((chains, kept, *s), np.float32) for s in sizes)))


class FlatLevelChains(SurveyChains):
    """The same, with flat priors on all that decides between common liking and the shift.

    It takes priors of the default form.
    """

    flat_level = True
