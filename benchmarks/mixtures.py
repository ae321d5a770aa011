"""Mixture populations on margarine: speed and densities beside bayesm, and held-out purchases."""

import subprocess
import warnings
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from peers import least_ess, peer_table
from scipy.special import ndtr

import pricezoo as pz

POPULATIONS = {1: pz.Mixture(1), 2: pz.Mixture(2), 5: pz.Mixture(5), 0: pz.DirichletProcess()}
"""By the number of components that `bayesm_mixture.R` takes."""
TARGET = 15
_ITERATIONS, _KEEP, _BURN_IN, _DRAWS = 200_000, 100, 200, 1500
_GRID = np.arange(-20, 10, 0.25)


def _spec(population: object, priors: str = "default") -> pz.Choice:
    formula = "chosen ~ T(brand, 'Parkay stick') + log(price)"
    return pz.Choice(
        formula, respondent="household", task="trip", population=population, priors=priors
    )


def _bayesm(table: pd.DataFrame, count: int, seed: int, runs: Path) -> tuple[np.ndarray, ...]:
    """Return one chain's CPU seconds, its units' means and sds by draw, and its shares below."""
    folder = runs / f"k{count}-s{seed}"
    if not (folder / "units.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        peer_table(_spec(None).design(table)).to_csv(runs / "table.csv", index=False)
        script = Path(__file__).with_name("bayesm_mixture.R")
        arguments = script, runs / "table.csv", folder, count, _ITERATIONS, _KEEP, seed
        printed = subprocess.check_output(["Rscript", *map(str, arguments)], text=True)
        (folder / "time").write_text(printed.split()[-1])
    units = np.loadtxt(folder / "units.csv", delimiter=",")[_BURN_IN:]
    parts = np.loadtxt(folder / "components.csv", delimiter=",")
    parts, size = parts[parts[:, 0] > _BURN_IN, 1:], int(np.sqrt(units.shape[1]))
    means, sds = parts[:, 1 : 1 + size], np.sqrt(parts[:, 1 + size :: size + 1])
    below = np.tensordot(parts[:, 0], ndtr((_GRID - means[..., None]) / sds[..., None]), 1)
    moments = np.c_[units[:, :size], np.sqrt(units[:, size :: size + 1])]
    return np.loadtxt(folder / "time"), moments, below / parts[:, 0].sum()


def _beside_bayesm(table: pd.DataFrame, count: int, runs: Path) -> dict[str, float]:
    chains = [_bayesm(table, count, seed, runs) for seed in (1, 2)]
    seconds, moments, below = map(np.array, zip(*chains, strict=True))
    fit = _spec(POPULATIONS[count], "bayesm").fit(table, seed=1, draws=_DRAWS)
    names = "household_sample_mean", "household_sample_sd"
    ess, peer = least_ess(np.dstack([fit.idata["posterior"][n] for n in names])), least_ess(moments)
    own = pz.population_density(fit, at=_GRID)["below"].to_numpy().reshape(below.shape[1:])
    gaps = abs(own - below.mean(axis=0)).max(axis=1)
    return {
        "peer ESS": peer,
        "peer s": seconds.sum(),
        "ESS": ess,
        "s": fit.timings["sample"],
        "ratio": ess / fit.timings["sample"] / (peer / seconds.sum()),
        "price gap": gaps[-1],
        "largest gap": gaps.max(),
        "between peer's chains": abs(below[0] - below[1]).max(),
    }


def _held_out(table: pd.DataFrame, population: object) -> dict[str, float]:
    """Fit with default settings, without the last purchase of each household that has several."""
    trips = table.groupby("household")["trip"]
    last = (table["trip"] == trips.transform("max")) & (trips.transform("nunique") > 1)
    fit = _spec(population).fit(table[~last], seed=1)
    scores = pz.holdout(fit, table[last])
    return {
        **scores["mean"].to_dict(),
        "se of log_score": scores.loc["log_score", "se"],
        "purchases": scores["count"].iloc[0],
        "converged": fit.converged,
        "s": fit.timings["sample"],
    }


def main(
    folder: Annotated[Path, typer.Argument(help="Where margarine_choices.csv is.")],
    runs: Annotated[Path, typer.Argument(help="Where bayesm's runs are kept, and reused from.")],
) -> None:
    """Print both tables, and exit with 1 if a ratio misses its target."""
    warnings.simplefilter("ignore", pz.ConvergenceWarning)
    table = pd.read_csv(folder / "margarine_choices.csv")
    beside = {repr(own): _beside_bayesm(table, count, runs) for count, own in POPULATIONS.items()}
    typer.echo(pd.DataFrame.from_dict(beside, orient="index").round(3).to_string())
    held = {repr(own): _held_out(table, own) for own in (pz.Pooled(), None, *POPULATIONS.values())}
    typer.echo(pd.DataFrame.from_dict(held, orient="index").round(3).to_string())
    raise typer.Exit(int(any(row["ratio"] < TARGET for row in beside.values())))


if __name__ == "__main__":
    typer.run(main)
