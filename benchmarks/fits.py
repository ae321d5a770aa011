"""CPU time and memory of a fit with each option, at its usual size and at ten times."""

import tracemalloc
import warnings
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from growth import MOST_GROWTH, TIMES
from options import PROBLEMS

import pricezoo as pz
from pricezoo.models.spec import Spec

_PATIENCE, _SHORT_RUN = 3, 100
"""A fit that takes more seconds than this at its usual size has a short run at the larger one."""


def _measure(spec: Spec, table: pd.DataFrame, draws: int | None) -> tuple[pz.Fit, list[float]]:
    """Return a fit with its CPU seconds, its milliseconds to a sweep and a short run's peak MB.

    Tracing memory slows the kernels, so it has a run of its own.
    """
    fit = spec.fit(table, seed=1, draws=draws, progress=False)
    tracemalloc.start()
    spec.fit(table, seed=1, chains=1, draws=_SHORT_RUN, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    sweeps = fit.idata["posterior"].attrs.get("sweeps", np.nan) * fit.draws.sizes["chain"]
    return fit, [fit.timings["sample"], 1000 * fit.timings["sample"] / sweeps, peak / 1e6]


def _passes(name: str) -> bool:
    """Print one option's figures, and say whether they pass."""
    spec, table = PROBLEMS[name]
    spec.fit(table(1), seed=1, draws=1, progress=False)  # Imports and kernels do not count.
    first, small = _measure(spec, table(1), None)
    draws = _SHORT_RUN if small[0] > _PATIENCE else None
    second, large = _measure(spec, table(TIMES), draws)
    growth = np.divide(large, small)[1:]
    faults = {
        "NUTS": first.sampler == "nuts",
        "UNCONVERGED": not (first.converged and (second.converged or draws)),
        "OVER LINEAR": growth.max() > MOST_GROWTH,
    }
    found = [fault for fault, holds in faults.items() if holds]
    seconds = f"{small[0]:7.2f}{np.nan if draws else large[0]:7.1f} s"
    sweep, memory = f"{small[1]:8.3f} ms ×{growth[0]:4.1f}", f"{small[2]:5.1f} MB ×{growth[1]:4.1f}"
    typer.echo(f"{name:<26}{len(first.data):7,} rows{seconds}{sweep}{memory} {', '.join(found)}")
    return not found


def main(names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Exit with 1 if an option needs NUTS, does not converge, or grows faster than its input."""
    with warnings.catch_warnings(action="ignore", category=pz.ConvergenceWarning):
        passed = [_passes(name) for name in names or PROBLEMS]
    raise typer.Exit(int(not all(passed)))


if __name__ == "__main__":
    typer.run(main)
