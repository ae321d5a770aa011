"""The predictive checks pass a model that is right, and show one that is wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pricezoo as pz
from pricezoo.reports.predictive import predictive_check


def check(spec, table):
    return predictive_check(spec.fit(table, seed=1)).table


def misses(table):
    return (~table["observed"].between(table["lower"], table["upper"])).sum()


def test_a_right_model_with_small_groups_is_calibrated():
    rng = np.random.default_rng(0)
    customer = np.repeat(np.arange(600), 3)
    bids = pd.DataFrame({"customer": customer, "won": rng.logistic(rng.normal(size=600)[customer])})
    bids["won"] = bids["won"] > 0
    assert misses(check(pz.WinLoss("won ~ 1 + (1 | customer)"), bids)) <= 1


def test_calibration_shows_a_missed_curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 2, 2000)
    bids = pd.DataFrame({"x": x, "won": rng.logistic(1 - 2 * x**2) > 0})
    assert misses(check(pz.WinLoss("won ~ x"), bids)) >= 5


def test_weights_count_as_repeated_rows():
    x = np.linspace(-2, 2, 20)
    wins = (100 * expit(x)).round()
    bids = pd.DataFrame(
        {"x": [*x, *x], "won": [1] * 20 + [0] * 20, "n": [*wins, *(100 - wins)]},
    )
    table = check(pz.WinLoss("won ~ x", weights="n"), bids)
    assert misses(table) == 0
    assert table["observed"].iloc[0] == pytest.approx(wins[:2].mean())
    assert (table["upper"] - table["lower"]).max() < 20


def test_a_poisson_misses_the_zeros_of_overdispersed_counts():
    counts = pd.DataFrame({"y": np.random.default_rng(0).negative_binomial(0.7, 0.15, 600)})
    poisson = check(pz.Orders("y ~ 1", dispersion="none"), counts)
    right = check(pz.Orders("y ~ 1", dispersion="negative_binomial"), counts)
    assert poisson.loc["0", "observed"] == pytest.approx(100 * (counts["y"] == 0).mean())
    assert poisson.loc["0", "observed"] > poisson.loc["0", "upper"]
    assert right.loc["0", "lower"] < right.loc["0", "observed"] < right.loc["0", "upper"]


@pytest.mark.parametrize("mean", [0.03, 300_000])
def test_count_bins_hold_every_row(mean):
    counts = pd.DataFrame({"y": np.random.default_rng(0).poisson(mean, 300)})
    table = check(pz.Orders("y ~ 1", dispersion="none"), counts)
    assert table[["observed", "mean"]].sum().tolist() == pytest.approx([100, 100])
    assert table.index.is_unique
    assert 3 <= len(table) <= 12
