"""Small fits that the checks' tests share."""

import numpy as np
import pytest

import pricezoo as pz


@pytest.fixture(scope="session")
def panel():
    return pz.examples.weekly_panel(stores=8, customers=4, weeks=6)


@pytest.fixture(scope="session")
def series_fit(panel):
    formula = "log(units) ~ log(price) + (log(price) | store) + (1 | store:customer)"
    return pz.Demand(formula, time="week").fit(panel, seed=1)


@pytest.fixture(scope="session")
def weighted_fit(panel):
    table = panel.assign(copies=np.random.default_rng(0).integers(1, 4, len(panel)))
    return pz.Demand("log(units) ~ log(price) + (1 | store)", weights="copies").fit(table, seed=1)


@pytest.fixture(scope="session")
def noise_fit(panel):
    return pz.Demand("log(units) ~ log(price) + (1 | store)", noise_by="store").fit(panel, seed=1)


@pytest.fixture(scope="session")
def bids_fit():
    spec = pz.WinLoss("stage ~ log(price / cost) + (log(price / cost) | customer)", win="Won")
    return spec.fit(pz.examples.bids(40), seed=1)


@pytest.fixture(scope="session")
def orders_fit(panel):
    formula = "orders ~ log(price) + (1 | store/customer)"
    return pz.Orders(formula, exposure="days", dispersion="negative_binomial").fit(panel, seed=1)


@pytest.fixture(scope="session")
def pooled_fit(panel):
    return pz.Demand("log(units) ~ log(price)").fit(panel, seed=1)
