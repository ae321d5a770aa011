"""Sample the PyMC model itself, with nutpie."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pricezoo.arrays import Floats
from pricezoo.errors import counted
from pricezoo.inference.membership import completed
from pricezoo.inference.relabelling import relabelled
from pricezoo.inference.runs import Monitor, Request, Run, draws_that_fit, judge
from pricezoo.inference.variables import variables_of
from pricezoo.models.spec import AnyDesign, AnyPriors, Spec

_ATTEMPTS = 4
_TOLERATED_DIVERGENCES = 0.005


class Nuts:
    """Compiles once. A run that falls short is repeated, longer or with smaller steps."""

    def __init__(self, spec: Spec, design: AnyDesign, priors: AnyPriors, monitor: Monitor) -> None:
        self.spec, self.design, self.variables = spec, design, variables_of(design, priors)
        with monitor.stage("compile", "Compiling the PyMC model"):
            import nutpie

            model = spec.graph(design, priors)
            self.compiled = nutpie.compile_pymc_model(model, var_names=self.variables.in_graph)

    def sample(self, outcome: Floats, request: Request, monitor: Monitor) -> Run:
        """Sample the posterior given a design's `outcome`."""
        observed = self.spec.observed_from(replace(self.design, outcome=outcome))
        compiled = self.compiled.with_data(observed=observed)
        draws, acceptance = request.draws, 0.9
        for _ in range(1 if request.exact else _ATTEMPTS):
            with monitor.stage("sample", "Sampling with NUTS", request.chains * (draws + 1000)):
                trace = _run(compiled, request, draws, acceptance, monitor)
            run = self._collect(trace, outcome, request, monitor)
            divergences = int(trace["sample_stats"]["diverging"].sum())
            if run.problems:
                draws *= 2
            if divergences > _TOLERATED_DIVERGENCES * trace["sample_stats"]["diverging"].size:
                run.problems.append(f"NUTS diverged in {counted(divergences, 'draw')}")
                acceptance = 1 - (1 - acceptance) / 5
            if not run.problems:
                break
        return run

    def _collect(
        self, trace: xr.DataTree, outcome: Floats, request: Request, monitor: Monitor
    ) -> Run:
        variables = self.variables
        arrays = relabelled({n: np.asarray(trace["posterior"][n]) for n in variables.in_graph})[0]
        population = variables.dataset({name: arrays[name] for name in variables.population})
        stride = -(-population.sizes["draw"] // draws_that_fit(variables, request.chains))
        thinned = {name: np.ascontiguousarray(own[:, ::stride]) for name, own in arrays.items()}
        if variables.summed_out:
            design = replace(self.design, outcome=outcome)
            thinned = completed(self.spec, design, variables, thinned, request.seed)
        kept = {name: thinned[name] for name in variables.units}
        units = variables.dataset(kept, stride) if kept else None
        stats = trace["sample_stats"].to_dataset().drop_attrs()
        plain = [n for n in stats if stats[n].dtype.kind in "biuf" and stats[n].ndim == 2]
        run = judge(variables, population, request, monitor)
        return replace(run, units=units, sample_stats=stats[plain])


def _run(compiled: Any, request: Request, draws: int, acceptance: float, monitor: Monitor) -> Any:
    import nutpie

    reported = 0

    def report(chains: list[Any]) -> None:
        nonlocal reported
        done = sum(chain.finished_draws for chain in chains)
        monitor.advance(done - reported)
        reported = done

    # In blocking mode nutpie answers Ctrl-C with a partial trace, which would pass for a result.
    handle = nutpie.sample(
        compiled,
        draws=draws,
        tune=1000,
        chains=request.chains,
        seed=request.seed,
        target_accept=acceptance,
        save_warmup=False,
        progress_bar=False,
        progress_callback=report,
        blocking=False,
    )
    try:
        return handle.wait()
    except KeyboardInterrupt:
        handle.cancel()
        raise
