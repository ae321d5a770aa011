"""What a sampler is asked for, how it reports on its way, and what it returns."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import pandas as pd
import xarray as xr
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from pricezoo.arrays import Floats
from pricezoo.inference.diagnostics import Criteria, diagnose, separate_modes
from pricezoo.inference.variables import Variables
from pricezoo.options import choose_seed, whole_number

UNIT_MEMORY = 400_000_000
"""The bytes that unit-level draws may take."""


@dataclass(frozen=True)
class Request:
    """How much to sample. Without `exact`, `draws` per chain is only the first attempt."""

    seed: int
    chains: int = 4
    draws: int = 1000
    exact: bool = False
    criteria: Criteria = field(default_factory=Criteria)

    @classmethod
    def of(cls, seed: int | None, chains: int, draws: int | None) -> Request:
        """Check the user's options."""
        return cls(
            seed=choose_seed(seed),
            chains=whole_number("chains", chains, 1),
            draws=cls.draws if draws is None else whole_number("draws", draws, 1),
            exact=draws is not None,
        )


@dataclass(frozen=True)
class Run:
    """A sampler's result. `units` may hold only some of the draws of `population`."""

    population: xr.Dataset
    units: xr.Dataset | None
    diagnostics: pd.DataFrame
    problems: list[str]
    sample_stats: xr.Dataset | None = None
    split: bool = False
    """Whether the chains sit in different modes, which is then the first problem."""


class Monitor:
    """Counts CPU seconds by stage, and shows a progress bar if it has one."""

    def __init__(self, bar: Progress | None = None) -> None:
        self.timings = dict.fromkeys(("prepare", "compile", "sample", "diagnose"), 0.0)
        self._bar = bar
        self._task = bar.add_task("") if bar else None

    @contextmanager
    def stage(self, name: str, description: str, total: int | None = None) -> Iterator[None]:
        """Charge the block's CPU time to a stage."""
        if self._bar and self._task is not None:
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task(description, total=total)
        started = time.process_time()
        yield
        self.timings[name] += time.process_time() - started

    def advance(self, steps: int) -> None:
        """Move the bar on."""
        if self._bar and self._task is not None:
            self._bar.advance(self._task, steps)


@contextmanager
def monitoring(progress: bool | None) -> Iterator[Monitor]:
    """Yield a monitor. Unless told, it shows a bar only where a person is watching."""
    console = Console(stderr=True)
    if progress is False or (progress is None and not (console.is_terminal or console.is_jupyter)):
        yield Monitor()
        return
    parts = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(
        *parts, console=console, transient=console.is_terminal, refresh_per_second=5
    ) as bar:
        yield Monitor(bar)


class Sampler(Protocol):
    """A way to sample one model, for its own outcome or for others on the same rows."""

    def sample(self, outcome: Floats, request: Request, monitor: Monitor) -> Run:
        """Sample the posterior given a design's `outcome`."""


def judge(variables: Variables, population: xr.Dataset, request: Request, monitor: Monitor) -> Run:
    """Diagnose the population-level draws."""
    with monitor.stage("diagnose", "Checking convergence"):
        labels, draws = variables.scalars(population, list(variables.population))
        table = diagnose(labels, draws)
        modes = separate_modes(table, draws) if variables.labelled else []
    return Run(population, None, table, modes + request.criteria.problems(table), split=bool(modes))


def draws_that_fit(variables: Variables, chains: int, fewest: int = 1000) -> int:
    """Return how many unit-level draws per chain stay within memory, or `fewest` in all."""
    return max(UNIT_MEMORY // max(4 * variables.unit_size, 1), fewest) // chains + 1
