import pytest

import pricezoo as pz

FORMULA = "log(units) ~ log(price) + display + (log(price) | customer)"


@pytest.fixture(scope="session")
def market():
    return pz.examples.three_segments()


@pytest.fixture(scope="session")
def class_fit(market):
    return pz.Demand(FORMULA, price="price", population=pz.LatentClasses(3)).fit(market, seed=1)


@pytest.fixture(scope="session")
def mixture_fit(market):
    return pz.Demand(FORMULA, price="price", population=pz.Mixture(3)).fit(market, seed=1)
