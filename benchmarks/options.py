"""A simulated problem for each model and each common option, at any multiple of its usual size."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from growth import launches

import pricezoo as pz
from pricezoo.models.spec import Spec

type Problem = tuple[Spec, Callable[[int], pd.DataFrame]]


def _panel(times: int) -> pd.DataFrame:
    """Return 80 stores' weekly sales, with a shock that each week deals to all of them."""
    table = pz.examples.weekly_panel(stores=80 * times, customers=1, weeks=52, seed=11)
    rng = np.random.default_rng(0)
    shock = rng.normal(0, 0.15, 53)[pd.factorize(table["week"], sort=True)[0]]
    return table.assign(
        units=table["units"] * np.exp(shock),
        region=pd.factorize(table["store"])[0] % (8 * times),
        copies=rng.integers(1, 4, len(table)),
    )


def _floored(times: int) -> pd.DataFrame:
    return _panel(times).query(f"units > {_FLOOR}")


def _example(maker: Callable[..., pd.DataFrame], units: int) -> Callable[[int], pd.DataFrame]:
    return lambda times: maker(units * times, seed=11)


_FLOOR = 6
_TERMS = "log(price) + (log(price) | store)"
_demand = partial(pz.Demand, f"log(units) ~ {_TERMS}")
_weekly = partial(pz.Demand, f"log(units) ~ {_TERMS} + (1 | week)")
_orders = partial(pz.Orders, f"orders ~ {_TERMS}", exposure="days")
_segments = partial(pz.Demand, "log(units) ~ log(price) + (log(price) | customer)")
_WHO = {"respondent": "respondent", "task": "task"}
_choice = partial(pz.Choice, "chosen ~ brand + organic + price", none={"brand": "none"}, **_WHO)
_clusters = partial(pz.Clusters, "log(basket) + log(visits) + deal_index")
_coffee = _example(pz.examples.coffee_conjoint, 300)
_customers = _example(pz.examples.three_segments, 300)
_shoppers = _example(pz.examples.shoppers, 600)
_ITEMS = ["overall", "quality", "range", "value", "support", "delivery", "wait"]
_NEGATIVE = pz.Prior("TruncatedNormal", mu=-1, sigma=1, upper=0)

PROBLEMS: dict[str, Problem] = {
    "demand": (_demand(), _panel),
    "demand_bayesm": (_demand(priors="bayesm"), _panel),
    "demand_noise_by": (_demand(noise_by="store"), _panel),
    "demand_weights": (_demand(weights="copies"), _panel),
    "demand_nested": (pz.Demand(f"log(units) ~ {_TERMS} + (1 | region)"), _panel),
    "demand_crossed": (_weekly(), _panel),
    "demand_time": (_demand(time="week"), _panel),
    "demand_time_crossed": (_weekly(time="week"), _panel),
    "demand_truncated": (_demand(truncated_below=_FLOOR), _floored),
    "demand_censored": (_demand(censored_below=_FLOOR), _panel),
    "demand_censored_noise_by": (_demand(censored_below=_FLOOR, noise_by="store"), _panel),
    "demand_student_prior": (_demand(priors={"coef": pz.Prior("StudentT", nu=3, sigma=5)}), _panel),
    "demand_negative_prior": (_demand(priors={"log(price)": _NEGATIVE}), _panel),
    "demand_classes": (_segments(population=pz.LatentClasses(3)), _customers),
    "demand_mixture": (_segments(population=pz.Mixture(3)), _customers),
    "demand_process": (_segments(population=pz.DirichletProcess()), _customers),
    "win_loss": (pz.WinLoss(f"regular ~ {_TERMS}"), _panel),
    "win_loss_crossed": (pz.WinLoss(f"regular ~ {_TERMS} + (1 | week)"), _panel),
    "orders_lognormal": (_orders(), _panel),
    "orders_negative_binomial": (_orders(dispersion="negative_binomial"), _panel),
    "orders_poisson": (_orders(dispersion="none"), _panel),
    "choice": (_choice(), _coffee),
    "choice_pooled": (_choice(population=pz.Pooled()), _coffee),
    "choice_covariates": (_choice(covariates="age", fixed=["organic"]), _coffee),
    "choice_constraints": (_choice(constraints={"price": "negative"}), _coffee),
    "choice_classes": (_choice(population=pz.LatentClasses(2)), _coffee),
    "choice_mixture": (_choice(population=pz.Mixture(2)), _coffee),
    "choice_dual_response": (
        pz.Choice("chosen ~ brand + storage + price", dual_response="would_buy", **_WHO),
        _example(pz.examples.phone_conjoint, 300),
    ),
    "maxdiff": (pz.MaxDiff("answer ~ feature", **_WHO), _example(pz.examples.feature_maxdiff, 300)),
    "scale_usage": (
        pz.ScaleUsage(_ITEMS, points=10),
        _example(pz.examples.satisfaction_survey, 500),
    ),
    "clusters": (_clusters(population=pz.Mixture(3)), _shoppers),
    "clusters_process": (_clusters(population=pz.DirichletProcess()), _shoppers),
    "bass": (
        pz.Bass("units", time="quarter", product="product"),
        lambda times: launches(4 * times),
    ),
}
