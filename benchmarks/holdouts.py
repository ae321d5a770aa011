"""Predict the same held-out choice tasks with pricezoo's defaults and with bayesm's."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import peers
import typer
from cases import camera

import pricezoo as pz

_ITERATIONS, _KEEP = 20_000, 20


def _camera(folder: Path) -> tuple[str, pd.DataFrame, list[int]]:
    case = camera(folder)
    return case.spec.formula, case.table, [15, 16]


def _training(folder: Path) -> tuple[str, pd.DataFrame, list[int]]:
    """Use effects coding, which suits bayesm's priors best, and which ours do not depend on."""
    table = pz.read_cho(folder / "sawtooth" / "Training.cho")
    attributes = table.select_dtypes("category").columns
    return "chosen ~ " + " + ".join(f"S({name})" for name in attributes), table, [14, 15]


STUDIES: dict[str, Callable[[Path], tuple[str, pd.DataFrame, list[int]]]] = {
    "camera": _camera,
    "Training": _training,
}


def _compared(formula: str, table: pd.DataFrame, tasks: list[int]) -> pd.DataFrame:
    spec = pz.Choice(formula, respondent="respondent", task="task", holdout=tasks)
    held, fit = spec.held_out(table), spec.fit(table, seed=1)
    given = peers.peer_table(spec.design(table)).assign(held=held.astype(int))
    chances = {
        "pricezoo": fit.predict(fit.held_out)["mean"].to_numpy(),
        "bayesm": peers.run_bayesm("choice", given, [_ITERATIONS, _KEEP, 0])[0],
    }
    rows, scores = given[held], {}
    for name, own in chances.items():
        best = own == pd.Series(own).groupby(rows["task"].to_numpy()).transform("max")
        by_row = pd.DataFrame({"hit rate": best * 1.0, "log score": np.log(own)})
        chosen = (rows["y"] == 1).to_numpy()
        scores[name] = by_row[chosen].groupby(rows["unit"].to_numpy()[chosen]).mean()
    gap = scores["pricezoo"] - scores["bayesm"]
    means = {name: own.mean() for name, own in scores.items()}
    return pd.DataFrame(means | {"difference": gap.mean(), "se": gap.sem()})


def main(
    folder: Annotated[Path, typer.Argument(help="Where the data files are.")],
    names: Annotated[list[str] | None, typer.Argument(help="The studies; by default, all.")] = None,
) -> None:
    """Print the table, and exit with 1 if pricezoo is more than two standard errors behind."""
    table = pd.concat({name: _compared(*STUDIES[name](folder)) for name in names or STUDIES})
    typer.echo(table.round(4).to_string())
    raise typer.Exit(int((table["difference"] < -2 * table["se"]).any()))


if __name__ == "__main__":
    typer.run(main)
