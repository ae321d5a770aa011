"""Time and peak memory of converged fits to large tables, beside lme4 where it has the model."""

import multiprocessing
import resource
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import pricezoo as pz
from pricezoo.models.formula_spec import FormulaSpec

_COMMON = "log(price) + promotion"
_TERMS = f"{_COMMON} + (log(price) | customer)"
_WORTHS = 20


def customers(count: int = 30_000, rows_each: int = 6) -> pd.DataFrame:
    """Return simulated rows with an outcome for each family."""
    rng = np.random.default_rng(0)
    customer = np.repeat(np.arange(count), rows_each)
    log_price, promotion = rng.normal(0, 0.4, len(customer)), rng.integers(0, 2, len(customer))
    level, slope = rng.normal([0.5, -1.5], [0.7, 0.6], (count, 2))[customer].T
    eta = level + slope * log_price + 0.3 * promotion
    return pd.DataFrame(
        {
            "customer": customer,
            "price": np.exp(log_price),
            "promotion": promotion,
            "units": np.exp(rng.normal(eta, 0.4)),
            "won": rng.logistic(eta) > 0,
            "orders": rng.poisson(np.exp(rng.normal(eta, 0.4))),
        }
    )


def _crossed() -> pd.DataFrame:
    """Return 100,000 rows on 500 stores and 100 brands, each with a level and a slope."""
    rng, count = np.random.default_rng(0), 100_000
    store, brand, promotion = (rng.integers(0, levels, count) for levels in (500, 100, 2))
    log_price = rng.normal(1, 0.2, count) + rng.normal(0, 0.3, 100)[brand]
    own = rng.normal([6, -2], [0.6, 0.3], (500, 2))[store]
    level, slope = (own + rng.normal(0, [0.8, 0.4], (100, 2))[brand]).T
    units = np.exp(rng.normal(level + slope * log_price + 0.3 * promotion, 0.4))
    facts = {"store": store, "brand": brand, "promotion": promotion}
    return pd.DataFrame(facts | {"price": np.exp(log_price), "units": units})


def _choices() -> pd.DataFrame:
    """Return 10,000 respondents' picks among 4 alternatives in 12 tasks."""
    rng, shape = np.random.default_rng(0), (10_000, 12, 4)
    x = rng.integers(0, 2, (*shape, _WORTHS))
    worths = rng.normal(0, 0.7, _WORTHS) + rng.normal(0, 0.7, (shape[0], _WORTHS))
    utility = np.einsum("rtak,rk->rta", x, worths) + rng.gumbel(size=shape)
    respondent, task, _ = np.indices(shape).reshape(3, -1)
    chosen = (utility == utility.max(axis=2, keepdims=True)).ravel()
    table = pd.DataFrame(x.reshape(-1, _WORTHS)).add_prefix("x")
    return table.assign(respondent=respondent, task=task, chosen=chosen)


@dataclass(frozen=True)
class Problem:
    """A model, its table and its limits."""

    spec: FormulaSpec
    table: Callable[[], pd.DataFrame] = customers
    most_mb: int = 2000
    share_of_lme4: float | None = None


def _by_store_and_brand(terms: str) -> Problem:
    formula = f"log(units) ~ {_COMMON} + ({terms} | store) + ({terms} | brand)"
    return Problem(pz.Demand(formula), _crossed, share_of_lme4=1)


_DEMAND = pz.Demand(f"log(units) ~ {_TERMS}")
_ALL_WORTHS = "chosen ~ " + " + ".join(f"x{k}" for k in range(_WORTHS))
PROBLEMS = {
    "million": Problem(_DEMAND, partial(customers, 10_000, 100), share_of_lme4=0.5),
    "crossed_levels": _by_store_and_brand("1"),
    "crossed_slopes": _by_store_and_brand("log(price)"),
    "demand": Problem(_DEMAND),
    "win_loss": Problem(pz.WinLoss(f"won ~ {_TERMS}")),
    "negative_binomial": Problem(pz.Orders(f"orders ~ {_TERMS}", dispersion="negative_binomial")),
    "orders": Problem(pz.Orders(f"orders ~ {_TERMS}")),
    "choice": Problem(pz.Choice(_ALL_WORTHS, respondent="respondent", task="task"), _choices, 4000),
}


def _lme4(formula: str, table: pd.DataFrame) -> float:
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "table.csv"), index=False)
        command = ["Rscript", Path(__file__).with_name("lme4.R"), formula, file]
        return float(subprocess.check_output(command))


def _passes(name: str) -> bool:
    """Print one problem's figures, and say whether they are within its limits."""
    problem = PROBLEMS[name]
    table, started = problem.table(), time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=pz.ConvergenceWarning):
        problem.spec.fit(table[:480], draws=1, progress=False)  # Loading counts for neither side.
    loading, started = time.perf_counter() - started, time.perf_counter()
    fit = problem.spec.fit(table, seed=1, progress=False)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    line = f"{name:<20}{seconds:7.1f} s, after {loading:.1f} to load;{peak:6} MB  {fit.verdict}"
    passed = fit.converged and peak < problem.most_mb
    if problem.share_of_lme4:
        theirs = _lme4(problem.spec.formula, table)
        line += f" lme4 took {theirs:.1f} s."
        passed &= seconds <= problem.share_of_lme4 * theirs
    typer.echo(line + " MISSED" * (not passed))
    return passed


def main(names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Fit each in a process of its own, and exit with 1 if one misses a limit."""
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        passed = list(pool.map(_passes, names or PROBLEMS))
    raise typer.Exit(int(not all(passed)))


if __name__ == "__main__":
    typer.run(main)
