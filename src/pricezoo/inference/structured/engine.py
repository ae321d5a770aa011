"""What the structured sampler needs of a set of chains, and the threads that they run on."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, ClassVar, Protocol, Self

import numba
import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels.signals import DRAWS_DONE, STOP

type Join = Callable[[Floats, Floats], Floats]

_STACK_BYTES = 128 << 20
"""The kernels keep matrices of all columns by the varying ones on the stack."""


def compiled(entry: Any, arguments: tuple[Any, ...]) -> Callable[..., None]:
    """Compile an entry point, or load it. Holding the result spares each call the typing."""
    return entry.compile(tuple(map(numba.typeof, arguments)))


class Draws(Protocol):
    """Arrays by chain and draw, in an engine's own terms."""

    def joined(self, later: Self, join: Join, join_units: Join) -> Self:
        """Combine each array with its later part, by the function for its level."""


class Engine[R: Draws](ABC):
    """Chains that are tuned together and otherwise run apart, so cores do not change the draws.

    Their threads last for a `with` block.
    """

    warm_up_draws: ClassVar[int]
    unit_draws: ClassVar[tuple[int, int] | None] = None
    """The fewest and the most to keep, over all chains, while the population keeps every draw.
    Without these, all variables are thinned alike."""

    def __init__(self, design: Any, priors: Any, chains: int, seed: int) -> None:
        seeds = np.random.SeedSequence(seed).spawn(chains)
        self.streams = [np.random.Generator(np.random.SFC64(own)) for own in seeds]
        self.on_progress: Callable[[int], None] = lambda draws: None
        self.planned_sweeps = self.thinning = 1
        self.sweeps_done = 0
        self._pool = ThreadPoolExecutor(min(chains, os.cpu_count() or 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._pool.shutdown()

    @property
    def sweeps(self) -> int:
        """The number of sweeps to a draw."""
        return self.planned_sweeps * self.thinning

    def run_threads(
        self, run: Callable[..., None], calls: Sequence[Any], signals: list[Ints], draws: int
    ) -> None:
        """Call a kernel once for each chain, and wait. Ctrl-C stops them within a sweep."""
        try:
            usual = threading.stack_size(_STACK_BYTES)
            jobs = [self._pool.submit(run, *arguments) for arguments in calls]
            threading.stack_size(usual)
            reported, running = 0, True
            while running:
                running = bool(wait(jobs, timeout=0.1).not_done)
                done = sum(int(own[DRAWS_DONE]) for own in signals)
                self.on_progress(done - reported)
                reported = done
        finally:
            for own in signals:
                own[STOP] = 1
        for job in jobs:
            job.result()
        self.sweeps_done += draws * self.sweeps

    @staticmethod
    @abstractmethod
    def obstacle(design: Any, priors: Any, /) -> str | None:
        """Say why this engine cannot take a model, if it cannot."""

    @abstractmethod
    def compile(self) -> None:
        """Compile the kernels or load them from the cache, in the calling thread."""

    @abstractmethod
    def warm_up(self) -> None:
        """Find the posterior, and tune every step."""

    @abstractmethod
    def tune(self, raw: R) -> None:
        """Tune again, starting from what some draws show."""

    @abstractmethod
    def advance(self, draws: int, *, stride: int = 0, into: R | None = None) -> R:
        """Run every chain, keeping unit-level draws once in `stride` draws; with 0, never."""

    @abstractmethod
    def population(self, raw: R) -> dict[str, Floats]:
        """Return the population-level variables, and perhaps some that the model lacks."""

    @abstractmethod
    def units(self, raw: R, stride: int) -> dict[str, Floats]:
        """Return the unit-level variables."""
