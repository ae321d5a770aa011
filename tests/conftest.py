"""Fits and tables that many tests share."""

from pathlib import Path

import pandas as pd
import pytest

import pricezoo as pz

SHARED = Path(__file__).parents[2] / "shared"
STORES_FORMULA = "log(units) ~ log(price) * location + log(income) + (log(price) | store)"


@pytest.fixture(scope="session")
def outside():
    """Return a function that finds a file of outside data, and skips the test without it."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"{name} is outside data, which this project does not ship")
        return SHARED / name

    return find


@pytest.fixture(scope="session")
def real(outside):
    """Return a function that reads a real data set by name."""
    return lambda name: pd.read_csv(outside(f"data/{name}.csv"))


@pytest.fixture
def stores():
    return pz.examples.six_stores()


@pytest.fixture(scope="session")
def stores_fit():
    return pz.Demand(STORES_FORMULA, price="price").fit(pz.examples.six_stores(), seed=1)


@pytest.fixture
def coffee():
    return pz.examples.coffee_conjoint(respondents=60, tasks=8)


@pytest.fixture(scope="session")
def coffee_fit():
    spec = pz.Choice(
        "chosen ~ brand + organic + price",
        respondent="respondent",
        task="task",
        covariates="age",
        none={"brand": "none"},
        price="price",
    )
    return spec.fit(pz.examples.coffee_conjoint(respondents=60, tasks=8), seed=1)
