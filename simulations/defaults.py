"""Do the default priors leave the price effect to the data? Writes defaults.csv.

Without varying effects, the posterior mean is compared with maximum likelihood. With them, the 90%
interval is compared with the true effect within a group.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from maximum_likelihood import estimate_price_effect
from ordinary_tables import (
    FIXED_LAYOUTS,
    MODELS,
    VARYING_LAYOUTS,
    simulate_fixed_case,
    simulate_varying_case,
)

import pricezoo as pz
from pricezoo.inference.executors import as_finished, executing

LAYOUTS = (*FIXED_LAYOUTS, *VARYING_LAYOUTS)
MAX_RELATIVE_ERROR = 0.2
"""The data identify an effect if its standard error is below this fraction of it."""
MAX_GAP = 0.3
"""In standard errors, between the posterior mean and maximum likelihood."""


def score_case(key: tuple[str, str, int]) -> dict[str, object]:
    """Simulate and fit the table of a model, a layout and a replicate number."""
    model, layout, replicate = key
    rng = np.random.default_rng([MODELS.index(model), LAYOUTS.index(layout), replicate])
    simulate = simulate_fixed_case if layout in FIXED_LAYOUTS else simulate_varying_case
    case = simulate(model, layout, rng)
    with warnings.catch_warnings(action="ignore", category=pz.ConvergenceWarning):
        warnings.simplefilter("ignore", pz.ApproximationWarning)
        fit = case.spec.fit(case.table, seed=replicate, progress=False)
        effect = fit.summary().loc["coef[log(price)]"]
    scores = {
        "model": model,
        "layout": layout,
        "replicate": replicate,
        "converged": fit.converged,
        "covered": effect["lower"] < case.truth < effect["upper"],
        "relative_error": effect["mean"] / case.truth - 1,
    }
    if layout in VARYING_LAYOUTS:
        return scores
    estimate, standard_error = estimate_price_effect(model, case.spec.formula, case.table)
    if not standard_error < MAX_RELATIVE_ERROR * abs(estimate):
        return scores
    gap = abs(effect["mean"] - estimate) / standard_error
    is_nearer = abs(effect["mean"] - case.truth) < abs(estimate - case.truth)
    return scores | {"gap": gap, "failed": not (gap < MAX_GAP or is_nearer)}


def summarize_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each model and layout."""
    return scores.groupby(["model", "layout"]).agg(
        tables=("converged", "size"),
        converged=("converged", "sum"),
        coverage=("covered", "mean"),
        relative_bias=("relative_error", "mean"),
        identified=("gap", "count"),
        largest_gap=("gap", "max"),
        failed=("failed", lambda is_failed: is_failed.eq(True).sum()),
    )


def main(fixed_count: int = 25, varying_count: int = 50) -> None:
    """Print and write the results of that many tables for each model and layout."""
    keys = [
        (model, layout, replicate)
        for model in MODELS
        for layout in LAYOUTS
        for replicate in range(fixed_count if layout in FIXED_LAYOUTS else varying_count)
    ]
    with executing(None) as pool:
        scores = pd.DataFrame(as_finished(pool, score_case, keys))
    table = summarize_scores(scores).round(3)
    table.to_csv(Path(__file__).with_name("defaults.csv"))
    typer.echo(table.to_string())


if __name__ == "__main__":
    typer.run(main)
