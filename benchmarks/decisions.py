"""CPU time and memory of every question that a fit answers, at its usual size and at ten times.

Each fit has 1,000 draws at both sizes. Memory is the peak that the call itself allocates.
"""

import resource
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from growth import MOST_GROWTH, TIMES, launches
from threadpoolctl import threadpool_limits

import pricezoo as pz
from pricezoo import examples

type Question = Callable[[Any], object]

_MOST_PROCESS_MB = 2000
_LEAST_SECONDS, _LEAST_MB = 0.05, 2
"""Smaller figures are mostly noise, so growth is measured from these at least."""
_PRODUCTS = pd.DataFrame(
    {
        "brand": np.resize(["Aroma", "Brisk", "Crema"], 10),
        "organic": np.resize([0, 1], 10),
        "price": np.linspace(4, 7, 10),
    }
)
_FOLDER = tempfile.TemporaryDirectory()
_OUT = Path(_FOLDER.name)


@dataclass(frozen=True)
class Study:
    """A model, its table for any number of units, and what to ask of its fit."""

    spec: Any
    table: Callable[[int], pd.DataFrame]
    usual: int
    units: str
    questions: dict[str, Question]
    """Each is named by its function, and after a comma by any variant."""
    targets: dict[str, float] = field(default_factory=dict)
    """The most seconds that some questions may take at the larger size."""

    def fit(self, units: int) -> pz.Fit:
        """Fit a table with that many units."""
        return self.spec.fit(self.table(units), seed=1, draws=250, progress=False)


def _plain(*functions: Callable[..., object]) -> dict[str, Question]:
    return {function.__name__: function for function in functions}


def _saved(fit: pz.Fit) -> Path:
    if not (path := _OUT / f"{len(fit.data)}.nc").exists():
        fit.save(path)
    return path


_DEMAND = pz.Demand("log(units) ~ log(price) + (log(price) | store)", price="price")
_CHOICE = pz.Choice(
    "chosen ~ brand + organic + price",
    respondent="respondent",
    task="task",
    none={"brand": "none"},
    price="price",
)
_SHARES: Question = partial(pz.shares, products=_PRODUCTS)
_OPTIMAL: Question = partial(pz.optimal_price, cost=1.0, by="store")

STUDIES = {
    "demand": Study(
        _DEMAND,
        lambda stores: examples.weekly_panel(stores, 1, 55),
        100,
        "stores × 50 weeks",
        _plain(pz.icc, pz.loo, pz.pooling, pz.prior_sensitivity, pz.r_squared, pz.vif)
        | {
            "loo, by store": partial(pz.loo, leave_out="store", refits=0),
            "compare": pz.compare,
            "holdout": lambda fit: pz.holdout(fit, fit.data),
            "elasticity": partial(pz.elasticity, by="store"),
            "optimal_price": _OPTIMAL,
            "pricing_gain": partial(pz.pricing_gain, cost=1.0, by="store"),
            "price_change": partial(pz.price_change, change=0.05, cost=1.0, by="store"),
            "price_curve": partial(pz.price_curve, cost=1.0, by="store"),
            "price_curve, of changes": partial(pz.price_curve, changes=np.linspace(-0.2, 0.2, 9)),
            "prune": lambda fit: pz.prune(fit.spec, fit.data, "store", cumulative=0.8),
            "predict": lambda fit: fit.predict(),
            "summary": lambda fit: fit.summary("store_coef"),
            "save": lambda fit: fit.save(_OUT / "fit.nc"),
            "load": lambda fit: pz.load(_saved(fit)),
            "report": partial(pz.report, path=_OUT / "report.html", cost=1.0),
            "export": lambda fit: pz.export(fit.data, _OUT / "table.csv"),
        },
    ),
    "chain": Study(
        _DEMAND,
        lambda stores: examples.weekly_panel(stores, 1, 22),
        1000,
        "stores × 20 weeks",
        {"optimal_price": _OPTIMAL},
        {"optimal_price": 30},
    ),
    "bids": Study(
        pz.WinLoss(
            "stage ~ log(price / cost) + repeat_buyer + (log(price / cost) | customer)",
            win="Won",
            price="price",
        ),
        lambda quotes: examples.bids(quotes // 8)[:quotes],
        2000,
        "quotes",
        {
            "optimal_bid": lambda fit: pz.optimal_bid(fit, fit.data, "cost"),
            "price_for_chance": lambda fit: pz.price_for_chance(fit, fit.data, 0.5),
            "win_curve": lambda fit: pz.win_curve(fit, fit.data),
            "pipeline": lambda fit: pz.pipeline(fit, fit.data, "cost"),
            "optimal_price": partial(pz.optimal_price, cost="cost"),
            "loo, by customer": partial(pz.loo, leave_out="customer", refits=0),
        },
    ),
    "choice": Study(
        _CHOICE,
        lambda respondents: examples.coffee_conjoint(respondents, 12),
        300,
        "respondents × 12 tasks",
        _plain(pz.elasticity, pz.importance, pz.loo, pz.part_worths, pz.pooling, pz.positioning)
        | _plain(pz.respondent_utilities, pz.root_likelihood)
        | {
            "counts": lambda fit: pz.counts(fit.spec, fit.data),
            "holdout": lambda fit: pz.holdout(fit, fit.data, pooled=False),
            "shares": _SHARES,
            "shares, randomised first choice": partial(_SHARES, rule="randomised_first_choice"),
            "share_curve": partial(pz.share_curve, products=_PRODUCTS, product=0),
            "share_elasticities": partial(pz.share_elasticities, products=_PRODUCTS),
            "source_of_share": partial(pz.source_of_share, products=_PRODUCTS, new=0),
            "willingness_to_pay": partial(pz.willingness_to_pay, products=_PRODUCTS, base=0),
            "willingness_to_pay, by respondent": partial(
                pz.willingness_to_pay, products=_PRODUCTS, base=0, by="respondent"
            ),
            "price_premium": lambda fit: pz.price_premium(fit, _PRODUCTS, 0, {"organic": 1}),
            "best_price": partial(pz.best_price, products=_PRODUCTS, product=0, cost=2.0),
            "best_price, by age": lambda fit: pz.best_price(fit, _PRODUCTS, 0, 2.0, by="age"),
            "best_products": partial(pz.best_products, competitors=_PRODUCTS, size=3, cost=2.0),
        },
    ),
    "market": Study(
        _CHOICE, examples.coffee_conjoint, 100, "respondents", {"shares": _SHARES}, {"shares": 1}
    ),
    "maxdiff": Study(
        pz.MaxDiff("answer ~ feature", respondent="respondent", task="task"),
        examples.feature_maxdiff,
        300,
        "respondents × 6 tasks",
        _plain(pz.item_scores),
    ),
    "ratings": Study(
        pz.ScaleUsage(
            ["overall", "quality", "range", "value", "support", "delivery", "wait"], points=10
        ),
        examples.satisfaction_survey,
        500,
        "raters × 7 items",
        _plain(pz.item_means, pz.item_correlations, pz.response_styles, pz.corrected_scores)
        | {
            "drivers": partial(pz.drivers, overall="overall"),
            "lift_table": partial(pz.lift_table, outcome="spend", items="overall"),
            "correlation_level": partial(pz.correlation_level, progress=False),
        },
    ),
    "classes": Study(
        pz.Demand(
            "log(units) ~ log(price) + display + (log(price) | customer)",
            population=pz.LatentClasses(3),
        ),
        examples.three_segments,
        300,
        "customers × 8 weeks",
        _plain(pz.segments, pz.membership, pz.profiles)
        | {
            "three_step": partial(pz.three_step, covariates="log(income)"),
            "compare_classes": lambda fit: pz.compare_classes(
                fit.spec, fit.data, [2, 3], seed=1, progress=False
            ),
        },
    ),
    "clusters": Study(
        pz.Clusters("log(basket) + log(visits) + deal_index", population=pz.Mixture(3)),
        examples.shoppers,
        600,
        "customers",
        _plain(pz.segments, pz.population_density)
        | {"pair_density": partial(pz.pair_density, terms=["log(basket)", "deal_index"])},
    ),
    "launches": Study(
        pz.Bass("units", time="quarter", product="product"),
        launches,
        4,
        "products",
        _plain(pz.outlook, pz.forecast),
    ),
}


def _untimed() -> set[str]:
    """Return the public decisions and checks that no study asks for."""
    homes = {name: getattr(getattr(pz, name), "__module__", "") for name in pz.__all__}
    stages = "pricezoo.decisions.", "pricezoo.checks."
    asked = {name.split(",")[0] for study in STUDIES.values() for name in study.questions}
    return {name for name, home in homes.items() if home.startswith(stages)} - asked


def _measure(question: Question, fit: pz.Fit) -> tuple[float, float]:
    """Return CPU seconds and peak MB. Tracing slows a call, so it has a run of its own."""
    tracemalloc.start()
    question(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    started = time.process_time()
    question(fit)
    return time.process_time() - started, peak / 1e6


def _row(study: Study, name: str, fits: list[pz.Fit]) -> bool:
    """Print one question's figures, and say whether they pass."""
    question = study.questions[name]
    question(fits[0])  # Imports and compiled kernels load once, and do not count.
    small, large = np.array([_measure(question, fit) for fit in fits])
    growth = large / np.maximum(small, [_LEAST_SECONDS, _LEAST_MB])
    faults = ["OVER LINEAR"] * bool(growth.max() > MOST_GROWTH)
    faults += ["OVER ITS TARGET"] * bool(large[0] > study.targets.get(name, np.inf))
    typer.echo(
        f"  {name:<34}{small[0]:7.2f}{large[0]:7.2f} s ×{growth[0]:4.1f}"
        f"{small[1]:8.0f}{large[1]:6.0f} MB ×{growth[1]:4.1f}  {', '.join(faults)}".rstrip()
    )
    return not faults


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help="Studies or functions; by default, all.")
    ] = None,
) -> None:
    """Exit with 1 if a question grows faster than its input, misses a target, or is not asked."""
    if missing := _untimed():
        sys.exit(f"No study asks for {', '.join(sorted(missing))}.")
    passed = []
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        for title, study in STUDIES.items():
            asked = [q for q in study.questions if not names or {title, q.split(",")[0]} & {*names}]
            if asked:
                sizes = study.usual, TIMES * study.usual
                typer.echo(f"{title}: {sizes[0]:,} and {sizes[1]:,} {study.units}")
                fits = [study.fit(size) for size in sizes]
                passed += [_row(study, name, fits) for name in asked]
    if not passed:
        sys.exit(f"No study or function is named {' or '.join(names or ())}.")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    typer.echo(f"The process took {time.process_time():.0f} s, and at most {peak:,} MB.")
    raise typer.Exit(int(not all(passed) or peak > _MOST_PROCESS_MB))


if __name__ == "__main__":
    typer.run(main)
