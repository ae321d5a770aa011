"""Do decision intervals cover, and do multilevel prices earn more? Writes decisions.csv.

Each market has 20 stores with their own level and elasticity, and few weeks of sales. It is fitted
under the default priors, which know nothing of how the truth is drawn, and under priors that match
it. Only the second must cover at exactly the nominal rate.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import pricezoo as pz
from pricezoo.arrays import Floats
from pricezoo.inference.executors import as_finished, executing

STORES, WEEKS, COST, NOISE = 20, 12, 1.5, 0.25
BOUNDS = (2.0, 4.5)
FORMULA = "log(units) ~ log(price / 3) + (log(price / 3) | store)"
MATCHING = {
    "log(price / 3)": pz.Prior("Normal", mu=-2.2, sigma=0.25),
    "store_sd[log(price / 3)]": pz.Prior("Gamma", alpha=12, beta=30),
    "store_corr": pz.Prior("LKJ", eta=100),
}
SPECS = {
    "default priors": pz.Demand(FORMULA, price="price"),
    "matching priors": pz.Demand(FORMULA, price="price", priors=MATCHING),
}


def best_price(elasticity: Floats) -> Floats:
    """Return the price that maximises profit under a constant elasticity, within the bounds."""
    elastic = np.minimum(elasticity, -1 - 1e-9)
    return np.clip(COST * elastic / (1 + elastic), *BOUNDS)


def market(priors: str, seed: int) -> dict[str, float]:
    """Simulate and fit one market, and score the decisions against the truth."""
    rng = np.random.default_rng(seed)
    level = rng.normal(4, 0.5, (STORES, 1))
    elasticity = rng.normal(rng.normal(-2.2, 0.25), rng.gamma(12, 1 / 30), (STORES, 1))
    prices = 3 * rng.lognormal(0, 0.15, (STORES, WEEKS))

    def units(price: Floats) -> Floats:
        return np.exp(level + elasticity * np.log(price / 3) + NOISE**2 / 2) * np.ones(WEEKS)

    def profit(price: Floats) -> Floats:
        return ((price - COST) * units(price)).sum(axis=1)

    sold = units(prices) * rng.lognormal(-(NOISE**2) / 2, NOISE, prices.shape)
    store = np.arange(STORES).repeat(WEEKS)
    table = pd.DataFrame({"store": store, "price": prices.ravel(), "units": sold.ravel()})
    fit = SPECS[priors].fit(table, seed=seed, progress=False)
    optimal = pz.optimal_price(fit, COST, "store", BOUNDS)
    chosen, ideal = optimal[["price"]].to_numpy(), best_price(elasticity)
    chosen = np.where(optimal[["keep_current"]], prices, chosen)
    rise = pz.price_change(fit, 0.1, cost=COST).loc["all", "profit"]
    intervals = {
        "elasticity by store": (pz.elasticity(fit, "store"), "", elasticity[:, 0]),
        "overall elasticity": (
            pz.elasticity(fit),
            "",
            np.average(elasticity[:, 0], weights=units(prices).sum(axis=1)),
        ),
        "profit from a 10% rise": (rise, "", (profit(1.1 * prices) - profit(prices)).sum()),
        "best price by store": (optimal, "", ideal[:, 0]),
        "profit at the chosen price": (optimal, "profit_", profit(chosen)),
        "gain at the chosen price": (optimal, "gain_", profit(chosen) - profit(prices)),
    }
    scores = {
        f"90% coverage: {name}": np.mean(
            (own[f"{key}lower"] <= truth) & (truth <= own[f"{key}upper"])
        )
        for name, (own, key, truth) in intervals.items()
    }
    x, y = np.log(prices), np.log(sold)
    pooled = np.polyfit(x.ravel(), y.ravel(), 1)[0]
    apart = np.array([[np.polyfit(*pair, 1)[0]] for pair in zip(x, y, strict=True)])
    methods = {
        "multilevel": chosen,
        "pooled least squares": best_price(np.full((STORES, 1), pooled)),
        "per-store least squares": best_price(apart),
    }
    for name, price in methods.items():
        scores[f"share of profit lost: {name}"] = 1 - profit(price).sum() / profit(ideal).sum()
    return scores


def main(markets: int = 500) -> None:
    """Print and write each score's mean over the markets, with its standard error."""
    with executing(None) as pool:
        scores = {
            priors: pd.DataFrame(as_finished(pool, partial(market, priors), range(markets)))
            for priors in SPECS
        }
    means = {priors: own.agg(["mean", "sem"]).T for priors, own in scores.items()}
    table = pd.concat(means, names=["fit", "score"]).round(4).assign(markets=markets)
    table.to_csv(Path(__file__).with_name("decisions.csv"))
    typer.echo(table.to_string())


if __name__ == "__main__":
    typer.run(main)
