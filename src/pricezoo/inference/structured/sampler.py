"""Run an engine's chains until they have converged, or their budget has run out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.inference.diagnostics import least_ess
from pricezoo.inference.runs import Monitor, Request, Run, draws_that_fit, judge
from pricezoo.inference.structured.engine import Engine, Join
from pricezoo.inference.variables import Variables, variables_of
from pricezoo.models.spec import AnyDesign, AnyPriors

BUDGET = 40
"""Sampling stops once it has taken this many times its first attempt's sweeps."""
PATIENCE = 6
"""Or this many, if the chains then sit in different modes."""
_MAX_BUDGET_EXTENSION = 4
"""The budget grows by this factor for chains that it would bring to the required ESS."""
_MOST_DRAWS = 8000
"""Past this many draws over all chains, longer chains are thinned."""
_FEWEST_TO_JUDGE = 2000
"""With fewer draws, even independent ones, some R-hat among hundreds passes its limit by chance.
If memory holds no more of the unit-level variables, longer chains thin only those."""
_LARGE_TABLE = 50_000
_BADLY_MIXED = 1.1


@dataclass(frozen=True)
class Structured:
    """The structured sampler, for one model."""

    engine: Callable[[Any, Any, int, int], Engine[Any]]
    design: AnyDesign
    priors: AnyPriors

    def sample(self, outcome: Floats, request: Request, monitor: Monitor) -> Run:
        """Sample the posterior given a design's `outcome`."""
        design = replace(self.design, outcome=outcome)
        variables = variables_of(design, self.priors)
        with monitor.stage("prepare", "Preparing"):
            chains = self.engine(design, self.priors, request.chains, request.seed)
            chains.on_progress = monitor.advance
        with monitor.stage("compile", "Compiling (only the first run takes long)"):
            chains.compile()

        def judged() -> Run:
            with monitor.stage("diagnose", "Collecting draws"):
                arrays = variables.split_coefficients(chains.population(progress.raw))
                draws = variables.dataset({name: arrays[name] for name in variables.population})
            return judge(variables, draws.assign_attrs(sweeps=chains.sweeps_done), request, monitor)

        with chains:
            progress = _Progress(chains, request, variables, len(outcome) > _LARGE_TABLE, monitor)
            run, first = judged(), 0 if request.exact else chains.sweeps_done
            while run.problems and chains.sweeps_done < first * _get_budget(run, request):
                progress.extend(run.diagnostics)
                run = judged()
        with monitor.stage("diagnose", "Collecting draws"):
            arrays = chains.units(progress.raw, progress.stride)
            kept = {name: arrays[name] for name in variables.units}
            units = variables.dataset(kept, progress.stride) if kept else None
        return replace(run, units=units)


def _get_budget(run: Run, request: Request) -> int:
    """Return the limit on sweeps, as a multiple of the first attempt's."""
    if run.split:
        return PATIENCE
    is_reachable = least_ess(run.diagnostics).min() * _MAX_BUDGET_EXTENSION >= request.criteria.ess
    return BUDGET * (_MAX_BUDGET_EXTENSION if is_reachable else 1)


class _Progress:
    """The draws so far, of which one in `stride` has its unit-level variables."""

    def __init__(
        self,
        chains: Engine[Any],
        request: Request,
        variables: Variables,
        large: bool,
        monitor: Monitor,
    ) -> None:
        """Warm up, and make the first attempt."""
        self.chains, self.request, self.monitor = chains, request, monitor
        most = self.room = draws_that_fit(variables, request.chains)
        if chains.unit_draws:
            room = draws_that_fit(variables, request.chains, chains.unit_draws[0])
            most, self.room = _MOST_DRAWS, min(room, -(-chains.unit_draws[1] // request.chains))
        with monitor.stage("sample", "Warming up", request.chains * chains.warm_up_draws):
            chains.warm_up()
        # On a large table, a check costs little beside the draws that it may save.
        wanted = request.draws // (2 if large else 1)
        self.draws = request.draws if request.exact else min(wanted, most)
        chains.thinning = max(wanted // self.draws, 1)
        self.most = max(_MOST_DRAWS // request.chains, self.draws)
        if most * request.chains >= _FEWEST_TO_JUDGE:
            self.most = min(self.most, most)
        self.stride = math.ceil(self.draws / self.room)
        with monitor.stage("sample", "Sampling", request.chains * self.draws):
            self.raw = chains.advance(self.draws, stride=self.stride)

    def extend(self, table: pd.DataFrame) -> None:
        """Run on, for as long as the diagnostics suggest."""
        chains, count = self.chains, self.request.chains
        if not table["r_hat"].max(skipna=False) < _BADLY_MIXED:
            # The chains may not have arrived, or were tuned elsewhere: all so far becomes warm-up.
            total = count * (chains.warm_up_draws + self.draws)
            with self.monitor.stage("sample", "Tuning again", total):
                chains.thinning *= 2
                chains.tune(self.raw)
                self.raw = chains.advance(self.draws, stride=self.stride, into=self.raw)
            return
        growth = float(np.clip(1.25 * self.request.criteria.ess / least_ess(table).min(), 1.5, 4))
        step = math.ceil(self.draws * growth / self.most)
        chains.thinning *= step
        draws = math.ceil(self.draws // step * growth)
        # A multiple of the old stride, so that the draws which keep their units had them before.
        stride = self.stride * math.ceil(draws / self.room / self.stride)
        kept = self.draws // step // stride * stride
        with self.monitor.stage("sample", "Sampling further", count * (draws - kept)):
            later = chains.advance(draws - kept, stride=stride)
        joins = _after(kept, step), _after(kept // stride, step * stride // self.stride)
        self.raw, self.draws, self.stride = self.raw.joined(later, *joins), draws, stride


def _after(count: int, step: int) -> Join:
    """Return a function that puts new draws after `count` old ones, taken at intervals."""
    return lambda old, new: np.concatenate([old[:, : count * step : step], new], axis=1)
