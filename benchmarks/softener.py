"""Every fabric softener on the shelf, without pruning: time, and fit to the forecast weeks."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

import pandas as pd
import typer

import pricezoo as pz

FORMULA = "chosen ~ brand + form + formula + size + log(price) + display + feature"
POPULATIONS = {"pooled": pz.Pooled(), "two classes": pz.LatentClasses(2), "hierarchical": None}
LAST_FITTED_WEEK = 643


def main(folder: Annotated[Path, typer.Argument(help="Where softener.csv.gz is.")]) -> None:
    """Print a line for each population."""
    table = pd.read_csv(folder / "softener.csv.gz")
    fitted = table["week"] <= LAST_FITTED_WEEK
    for name, population in POPULATIONS.items():
        spec = pz.Choice(FORMULA, respondent="household", task="trip", population=population)
        start = perf_counter()
        fit = spec.fit(table[fitted], seed=1)
        seconds, scores = perf_counter() - start, pz.holdout(fit, table[~fitted])
        typer.echo(f"{name}: {fit.timings['sample']:.1f} CPU s, {seconds:.1f} wall. {fit.verdict}")
        typer.echo(scores.round(4).to_string())


if __name__ == "__main__":
    typer.run(main)
