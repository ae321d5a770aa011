"""Effective samples per CPU second beside every peer, whole scripts, and the use of two cores."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import pandas as pd
import peers
import typer
from cases import CASES, USUAL, Case

_OURS = """
import sys, pathlib, cases
case = cases.CASES[sys.argv[1]](pathlib.Path(sys.argv[2]))
assert case.spec.fit(case.table, seed=1).converged
"""
_BAMBI = """
import sys, bambi, pandas
table = pandas.read_csv(sys.argv[2] + "/" + sys.argv[1] + ".csv")
model = bambi.Model({formula!r}, table, family={family!r})
model.fit(inference_method="nutpie", chains=4, random_seed=1, progressbar=False)
"""
_BESIDE_BAMBI, _SOONER_THAN_BAMBI = ("cheese", "contraception"), 5
_TWO_CORES, _TRUSTED_ESS = 1.7, 100


def _peer(job: tuple[Path, str, str]) -> dict[str, object]:
    folder, name, peer = job
    case = CASES[name](folder)
    found = peers.PEERS[peer](case, case.peers[peer])
    row = {"case": name, "peer": peer, "ESS": found.ess, "CPU s": found.seconds}
    typer.echo(row, err=True)
    return row | {"ESS/s": found.rate, "s to ESS 400": found.seconds_for(400)}


def _on_cores(case: Case, cores: set[int], seed: int) -> tuple[float, float, float]:
    """Return a fit's ESS per CPU second of sampling and of all stages, and its wall time."""
    every = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    started = time.perf_counter()
    fit = case.spec.fit(case.table, seed=seed, progress=False)
    seconds = time.perf_counter() - started
    os.sched_setaffinity(0, every)
    ess = fit.summary()["ess_bulk"].min()
    return ess / fit.timings["sample"], ess / sum(fit.timings.values()), seconds


def _script(script: str, name: str, folder: Path, **variables: str) -> list[float]:
    """Time a script that imports a package and fits, and then time it again."""
    seconds = []
    for _ in range(2):
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", script, name, folder.resolve()],
            cwd=Path(__file__).parent,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables,
            check=True,
            capture_output=True,
        )
        seconds.append(time.perf_counter() - started)
    return seconds


def _ours(name: str, folder: Path) -> dict[str, float]:
    case, cores = CASES[name](folder), sorted(os.sched_getaffinity(0))
    runs = [_on_cores(case, {*cores[:2]}, seed) for seed in (0, *peers.SEEDS)][1:]
    alone = [_on_cores(case, {cores[0]}, seed)[2] for seed in peers.SEEDS]
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = _script(_OURS, name, folder, NUMBA_CACHE_DIR=cache)
    row = {
        "pricezoo ESS/s": statistics.median(run[0] for run in runs),
        "with all stages": statistics.median(run[1] for run in runs),
        "fit s": statistics.median(run[2] for run in runs),
        "two cores": statistics.median(one / run[2] for one, run in zip(alone, runs, strict=True)),
        "script s": warm,
        "cold s": cold,
    }
    if name in _BESIDE_BAMBI:
        script = _BAMBI.format(
            formula=case.spec.formula, family=peers.BAMBI_FAMILIES[case.spec.model]
        )
        row["bambi s"] = _script(script, name, folder)[1]
    typer.echo(row, err=True)
    return row


def main(
    folder: Annotated[Path, typer.Argument(help="Where the data files are.")],
    names: Annotated[list[str] | None, typer.Argument(help="The cases to run.")] = None,
) -> None:
    """Print the tables, and exit with 1 if a target is missed.

    Peers run two at a time, so that both cores are busy, as they are under pricezoo's chains.
    """
    cases = {name: CASES[name](folder) for name in names or USUAL}
    table = pd.DataFrame([_ours(name, folder) for name in cases], list(cases))
    jobs = [(folder, name, peer) for name, case in cases.items() for peer in case.peers]
    context = multiprocessing.get_context("spawn")
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(2, context, max_tasks_per_child=1) as pool:
        theirs = pd.DataFrame(pool.map(_peer, jobs))
    theirs["trusted"] = theirs["ESS"] >= _TRUSTED_ESS
    best = theirs.loc[theirs.groupby("case")["ESS/s"].idxmax()].set_index("case")
    table = table.assign(
        best=best["peer"],
        trusted=best["trusted"],
        ratio=table["pricezoo ESS/s"] / best["ESS/s"],
        target=[case.target for case in cases.values()],
    )
    for shown in (theirs, table):
        typer.echo(shown.to_string(float_format="{:.4g}".format))
    misses = {
        "ratio": ~(table["ratio"] >= table["target"]),
        "script": table["script s"] * _SOONER_THAN_BAMBI > table.get("bambi s", float("inf")),
        "two cores": table["two cores"] < _TWO_CORES,
    }
    for target, missed in misses.items():
        typer.echo(f"{target}: missed on {', '.join(table.index[missed]) or 'no case'}")
    raise typer.Exit(int(any(missed.any() for missed in misses.values())))


if __name__ == "__main__":
    typer.run(main)
