"""Rebuild the prior-predictive pictures beside this file."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import pricezoo as pz
from pricezoo.arrays import Floats

HERE = Path(__file__).parent
DRAWS = 1000


def simulate(model: str, table: pd.DataFrame) -> Floats:
    """Return outcomes, by draw and observation, from the priors of a spec in `models/`."""
    spec = pz.read_spec(HERE.parent / "models" / f"{model}.toml")
    tree = spec.prior_predictive(table, draws=DRAWS, seed=1)
    return np.asarray(tree["prior_predictive"]["outcome"])[0]


def histogram(axes: Axes, values: Floats, observed: float, title: str, label: str) -> None:
    """Draw a statistic of the simulated tables, with a line at that of the example table."""
    axes.hist(values, 30, color="#9db8d2")
    axes.axvline(observed, color="#1d2733", linewidth=2)
    axes.set(title=title, xlabel=label, yticks=[])
    axes.spines[["top", "right", "left"]].set_visible(False)


def outcomes() -> Figure:
    """Plot one statistic for each model, over tables simulated from its default priors."""
    figure = Figure((8, 4.6), layout="constrained")
    axes = figure.subplots(2, 2).ravel()

    sales = pz.examples.six_stores()
    simulated = simulate("demand", sales).mean(axis=1)
    histogram(axes[0], simulated, np.log(sales["units"]).mean(), "Demand", "mean of log(units)")

    bids = pz.examples.bids()
    simulated = simulate("win_loss", bids).mean(axis=1)
    histogram(axes[1], simulated, (bids["stage"] == "Won").mean(), "WinLoss", "share of bids won")

    panel = pz.examples.weekly_panel()
    simulated = (simulate("orders", panel) == 0).mean(axis=1)
    histogram(axes[2], simulated, (panel["orders"] == 0).mean(), "Orders", "share of zero counts")

    study = pz.examples.coffee_conjoint()
    simulated = (simulate("choice", study) == 3).mean(axis=1)  # None is shown fourth.
    observed = study.loc[study["brand"] == "none", "chosen"].mean()
    histogram(axes[3], simulated, observed, "Choice", "share of tasks in which none is chosen")
    return figure


def demand_curves() -> Figure:
    """Plot the average store's demand curves, under the defaults and under an override."""
    sales = pz.examples.six_stores()
    informed = pz.read_spec(HERE / "known_elasticity.toml")
    specs = {"Default priors": pz.Demand(informed.formula), "known_elasticity.toml": informed}
    price = np.linspace(sales["price"].min(), sales["price"].max(), 20)
    x = np.log(np.c_[np.full(20, np.e), price, np.full(20, sales["income"].median())])
    figure = Figure((8, 3), layout="constrained")
    for axes, (title, spec) in zip(figure.subplots(1, 2, sharey=True), specs.items(), strict=True):
        coef = np.asarray(spec.prior_predictive(sales, draws=40, seed=1)["prior"]["coef"])[0]
        axes.plot(price, np.exp(x @ coef.T), color="#9db8d2", linewidth=0.8)
        axes.plot(sales["price"], sales["units"], ".", color="#1d2733", markersize=2)
        axes.set(title=title, xlabel="price", ylabel="units", yscale="log")
        axes.spines[["top", "right"]].set_visible(False)
        axes.label_outer()
    return figure


if __name__ == "__main__":
    for plot in (outcomes, demand_curves):
        picture = HERE / f"{plot.__name__}.png"
        plot().savefig(picture, dpi=90, metadata={"Software": None})
        print(f"Wrote {picture}")
