"""What keeping the top brands does to a price slope of -25, and how far each remedy repairs it."""

import warnings
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from loky import get_reusable_executor

import pricezoo as pz

TRUTH, NOISES, KEPT = -25, (5, 40, 60), (100, 160)
RESULTS = Path(__file__).with_suffix(".csv")
SPEC = pz.Demand("sales ~ price")
METHODS = {
    "top": ("top", "none"),
    "top, weighted": ("top", "weights"),
    "top, truncated": ("top", "truncation"),
    "random": ("random", "none"),
    "proportional": ("proportional", "none"),
    "proportional, weighted": ("proportional", "weights"),
}


def market(noise: int, number: int, draws: int = 500) -> list[dict[str, object]]:
    """Simulate one market, and fit it under every rule."""
    seed, found = 100_000 * noise + number, []
    table = pz.examples.brand_sales(200, noise, seed)
    for kept in KEPT:
        for method, (rule, correction) in METHODS.items():
            options = {rule: kept, "correction": correction, "seed": seed + 50_000}
            with warnings.catch_warnings(action="ignore"):
                fit = SPEC.fit(pz.prune(SPEC, table, **options), seed=seed, chains=2, draws=draws)
            slopes = fit.posterior["coef"][:, 1]
            lower, upper = np.quantile(slopes, [0.05, 0.95])
            cell = {"noise": noise, "kept": kept, "method": method}
            found.append(cell | {"slope": slopes.mean(), "coverage_90": lower < TRUTH < upper})
    return found


def main(
    markets: Annotated[int, typer.Option(help="How many to simulate for each noise.")] = 200,
    out: Path = RESULTS,
) -> None:
    """Write the average posterior mean and the coverage in each cell, with standard errors."""
    executor = get_reusable_executor()
    runs = [executor.map(partial(market, noise), range(markets)) for noise in NOISES]
    rows = pd.DataFrame([row for run in runs for own in run for row in own])
    cells = rows.groupby(["noise", "kept", "method"], sort=False)
    table = cells.mean().join(cells.sem().add_suffix("_se")).round(3).assign(markets=markets)
    table.to_csv(out)
    typer.echo(table.to_string())


if __name__ == "__main__":
    typer.run(main)
