"""The structured sampler and NUTS on the PyMC model reach the same posterior."""

import numpy as np
import pytest

import pricezoo as pz
from pricezoo.inference.diagnostics import least_ess

PANEL = pz.examples.weekly_panel(stores=8, customers=3, weeks=6)
CASES = {
    "demand": (
        pz.Demand(
            "log(units) ~ log(price) + (log(price) | store) + (1 | store:customer)",
            noise_by="store",
            time="week",
        ),
        PANEL,
    ),
    "choice": (
        pz.Choice(
            "chosen ~ organic + price",
            respondent="respondent",
            task="task",
            covariates="age",
            fixed="organic",
            none={"brand": "none"},
        ),
        pz.examples.coffee_conjoint(respondents=25, tasks=6).query(
            "chosen == 1 or alternative != task"
        ),
    ),
    "orders": (
        pz.Orders("orders ~ log(price) + (1 | store) + (1 | week)", exposure="days"),
        PANEL,
    ),
}


@pytest.mark.filterwarnings("ignore::pricezoo.ConvergenceWarning")  # Tolerances follow the ESS.
@pytest.mark.parametrize("name", CASES)
def test_posteriors_agree_within_monte_carlo_error(name):
    spec, table = CASES[name]
    ours, nuts = (
        spec.fit(table, seed=1, draws=2000),
        spec.fit(table, seed=1, sampler="nuts", draws=1000),
    )
    assert (ours.sampler, nuts.sampler) == ("structured", "nuts")
    names = {key: variable.dims for key, variable in ours.idata["posterior"].items()}
    assert names == {key: variable.dims for key, variable in nuts.idata["posterior"].items()}
    for variable in (None, ours.design.factors[0].variable("coef")):
        first, second = ours.summary(variable), nuts.summary(variable)
        error = np.sqrt(1 / least_ess(first) + 1 / least_ess(second))
        assert error.max() < 0.1
        assert (abs(first["mean"] - second["mean"]) / first["sd"] < 4.5 * error).all()
        names = [variable] if variable else list(ours.variables.population)
        _, draws = nuts.variables.scalars(nuts.draws, names)
        for bound, share in (("lower", 0.05), ("upper", 0.95)):
            below = (draws < first[bound].to_numpy()).mean(axis=(0, 1))
            assert (abs(below - share) < 4.5 * np.sqrt(0.05 * 0.95) * error).all()


def test_a_prior_that_the_engine_lacks_goes_to_nuts_and_holds(stores):
    negative = pz.Prior("Triangular", lower=-9, c=-3, upper=-2.6)
    spec = pz.Demand("log(units) ~ log(price) + log(income)", priors={"log(price)": negative})
    fit = spec.fit(stores, seed=1)
    assert fit.sampler == "nuts"
    assert "Triangular" in fit.record.nuts_reason
    assert fit.idata["posterior"]["coef"].sel(term="log(price)").max() < -2.6
