import numpy as np
import pytest
from shortcuts import coffee_spec, draws_of, short_fit

import pricezoo as pz
from pricezoo import Prior

FORMULA = "log(units) ~ log(price) * location + (log(price) | store)"
HALF, TIGHT = Prior("HalfNormal", sigma=0.3), Prior("Normal", mu=-3, sigma=0.001)


@pytest.mark.parametrize(
    ("key", "term"),
    [
        ("log(price)", "log(price)"),
        ("coef[log(price)]", "log(price)"),
        ("Intercept", "Intercept"),
        ("location", "location[urban]"),
        ("log(price):location[urban]", "log(price):location[urban]"),
    ],
)
def test_a_tight_prior_pins_the_coefficient_that_the_user_sees(stores, key, term):
    fit = short_fit(pz.Demand(FORMULA, priors={key: TIGHT}), stores)
    assert np.abs(draws_of(fit, "coef", term=term) + 3).max() < 0.01


def test_a_tight_prior_pins_a_covariate_effect(coffee):
    priors = {"covariate_coef[age, organic]": Prior("Normal", mu=0.2, sigma=1e-4)}
    fit = short_fit(coffee_spec(covariates="age", priors=priors), coffee)
    effect = draws_of(fit, "covariate_coef", covariate="age", term="organic")
    assert np.abs(effect - 0.2).max() < 1e-3


def test_the_most_specific_name_wins_and_prints_in_the_users_units(stores):
    priors = {
        "coef": Prior("Normal", sigma=9),
        "log(price)": Prior("StudentT", nu=4, mu=-2, sigma=1),
        "store_sd": HALF,
        "store_sd[log(price)]": Prior("Exponential", lam=2),
        "store_corr": Prior("LKJ", eta=4),
        "sigma": HALF,
    }
    printed = str(pz.Demand(FORMULA, priors=priors).resolve_priors(stores))
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert {
        "coef[Intercept] ~ Normal(mu=0, sigma=9)",
        "coef[log(price)] ~ StudentT(nu=4, mu=-2, sigma=1)",
        "store_sd[Intercept] ~ HalfNormal(sigma=0.3)",
        "store_sd[log(price)] ~ Exponential(lam=2)",
        "store_corr ~ LKJ(eta=4) on the same quantities as the sds",
        "sigma ~ HalfNormal(sigma=0.3)",
    } <= set(lines)


def test_a_default_says_what_it_is_stated_on(stores):
    table = pz.Demand("units ~ price").resolve_priors(stores).table()
    average = stores["price"].mean()
    assert table.loc["coef[Intercept]", "stated_on"] == f"Intercept + {average:.3g} × price"


@pytest.mark.parametrize(
    ("priors", "cause"),
    [
        ({"log(prize)": TIGHT}, r"Did you mean 'log\(price\)'"),
        ({"rho": HALF}, "does not have"),
        ({"sigma": TIGHT}, "cannot be negative"),
        ({"store_sd": Prior("Uniform", lower=-1, upper=1)}, "cannot be negative"),
        ({"store_corr": HALF}, "needs an LKJ"),
        ({"coef": Prior("LKJ", eta=1)}, "one-dimensional"),
        ({"store_cov": Prior("InverseWishart", nu=1, scale=1)}, "at least 2"),
        ({"store_cov": Prior("InverseWishart", nu=5, scale=1), "store_sd": HALF}, "not both"),
        ({"sigma": 0.5}, "Write a prior as"),
        ("baysm", "Did you mean 'bayesm'"),
    ],
)
def test_bad_overrides_name_the_cause(stores, priors, cause):
    with pytest.raises(pz.InputError, match=cause):
        pz.Demand(FORMULA, priors=priors).resolve_priors(stores)


@pytest.mark.parametrize(
    ("dist", "params", "cause"),
    [
        ("normal", {}, "Did you mean 'Normal'"),
        ("Poisson", {"mu": 1}, "continuous"),
        ("Flat", {}, "proper"),
        ("Normal", {"sd": 5}, "no 'sd'. It takes mu, sigma"),
        ("Normal", {"sigma": 0}, "out of range"),
        ("Normal", {"mu": "1"}, "must be a number"),
        ("Normal", {"mu": np.zeros(2)}, "must be a number"),
        ("StudentT", {"nu": -1}, "nu is out of range"),
        ("Laplace", {"mu": 0, "b": -1}, "PyMC rejects"),
        ("LKJ", {}, "takes eta"),
        (3, {}, "starts with a name"),
    ],
)
def test_bad_distributions_name_the_cause(dist, params, cause):
    with pytest.raises(pz.InputError, match=cause):
        Prior(dist, **params)
