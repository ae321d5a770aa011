"""Leaving rows out of a fit with latent classes, against SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from shortcuts import draws_of, short_fit

import pricezoo as pz
from pricezoo.checks.refitting import refit

WEEKS = 3


@pytest.fixture(scope="module")
def table():
    return pz.examples.three_segments(60, WEEKS)


@pytest.mark.parametrize(("bracket", "rows"), [("", 1), (" + (log(price) | customer)", WEEKS)])
def test_a_left_out_row_does_not_tell_its_own_class(table, bracket, rows):
    spec = pz.Demand("log(units) ~ log(price)" + bracket, population=pz.LatentClasses(2))
    fit, y = short_fit(spec, table, draws=500), np.log(table["units"].to_numpy())
    mean = draws_of(fit, "class_coef") @ [np.ones(len(y)), np.log(table["price"])]
    own = stats.norm.logpdf(y, mean, draws_of(fit, "class_sigma")[..., None])
    whole = own.reshape(*own.shape[:2], -1, rows).sum(axis=3).repeat(rows, axis=2)
    whole += np.log(draws_of(fit, "class_size"))[..., None]
    weights = np.exp(whole - own - logsumexp(whole, axis=1, keepdims=True))
    weights /= weights.sum(axis=(0, 1))
    elpd = logsumexp(own, b=weights, axis=(0, 1))
    np.testing.assert_allclose(pz.loo(fit, pointwise=True)["elpd"], elpd, atol=0.05)
    errors = y - (weights * mean).sum(axis=(0, 1))
    explained = 1 - errors.var() / y.var()
    assert pz.r_squared(fit).loc["loo", "mean"] == pytest.approx(explained, abs=0.02)


def test_a_refit_can_lose_units_that_have_covariates(table):
    ragged = table[(table["customer"] > 8) | (table["week"] == 1)]
    population = pz.LatentClasses(2, covariates="log(income)")
    spec = pz.Demand("log(units) ~ log(price) + (log(price) | customer)", population=population)
    fit, kept = short_fit(spec, ragged), (ragged["week"] > 1).to_numpy()
    again = refit(fit, kept, 1)
    incomes = np.log(ragged.groupby("customer")["income"].first())
    np.testing.assert_allclose(again.rows.traits[:, 0], (incomes - incomes.mean())[:8])
    assert np.isfinite(again.posterior.predictor(again.rows, np.flatnonzero(~kept)).eta).all()
