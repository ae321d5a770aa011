"""`spec.build` gives a model that PyMC's own tools accept."""

import numpy as np
import pymc as pm
import pytest

import pricezoo as pz

PANEL = pz.examples.weekly_panel(stores=3, customers=2, weeks=8)
SPECS = {
    "demand": (
        pz.Demand("log(units) ~ log(price) + (log(price) | store)"),
        pz.examples.six_stores(),
    ),
    "choice": (
        pz.Choice("chosen ~ price", respondent="respondent", task="task", none={"brand": "none"}),
        pz.examples.coffee_conjoint(8, 4).query("chosen == 1 or alternative != task"),
    ),
}


@pytest.mark.parametrize("name", SPECS)
def test_pymc_samples_the_prior_the_posterior_and_its_predictions(name):
    spec, table = SPECS[name]
    observed = spec.observed_from(spec.design(table))
    with spec.build(table):
        prior = pm.sample_prior_predictive(20, random_seed=1)
        trace = pm.sample(50, tune=150, chains=1, random_seed=1, progressbar=False)
        predicted = pm.sample_posterior_predictive(trace, random_seed=1, progressbar=False)
    before, after = (
        prior["prior_predictive"]["outcome"],
        predicted["posterior_predictive"]["outcome"],
    )
    assert before.shape[2:] == after.shape[2:] == observed.shape
    assert np.mean((after.values - observed) ** 2) < np.mean((before.values - observed) ** 2)


def test_simulated_residuals_have_the_stated_autocorrelation_across_gaps():
    spec = pz.Demand("log(units) ~ 1 + (1 | store:customer)", time="week")
    fixed = {"rho": -0.7, "sigma": 2.0, "coef": [0.0], "store:customer_coef": np.zeros((6, 1))}
    outcomes = pm.draw(pm.do(spec.build(PANEL), fixed)["outcome"], 5000, random_seed=1)
    unit, week = (PANEL["store"] * 10 + PANEL["customer"]).to_numpy(), PANEL["week"].to_numpy()
    expected = 4 * np.equal.outer(unit, unit) * (-0.7) ** abs(np.subtract.outer(week, week))
    assert (np.diff(week) > 1).any()
    np.testing.assert_allclose(np.cov(outcomes.T), expected, atol=0.35)
