"""The default priors leave an identified price effect to the data."""

import numpy as np
import pandas as pd
import pytest
from defaults import score_case
from maximum_likelihood import estimate_price_effect
from ordinary_tables import FIXED_LAYOUTS, MODELS, VARYING_LAYOUTS
from scipy import stats
from scipy.special import expit

import pricezoo as pz


@pytest.mark.parametrize("model", MODELS)
def test_posterior_means_agree_with_maximum_likelihood(model):
    scores = pd.DataFrame(score_case((model, layout, 0)) for layout in FIXED_LAYOUTS)
    assert scores["converged"].all()
    assert scores["gap"].count() >= 3
    assert not scores["failed"].dropna().any()


def test_intervals_cover_the_effect_within_groups():
    cases = [(model, layout, 0) for model in MODELS for layout in VARYING_LAYOUTS]
    scores = pd.DataFrame(score_case(case) for case in cases)
    assert scores["converged"].all()
    assert scores["covered"].sum() >= stats.binom.ppf(0.001, len(cases), 0.9)


def test_a_price_rise_loses_money_on_products_with_dummies():
    rng = np.random.default_rng(0)
    sku = np.repeat(np.arange(40), 26)
    base_price, log_ratio = np.exp(rng.normal(2, 1, 40))[sku], rng.normal(0, 0.08, sku.size)
    table = pd.DataFrame({"sku": sku, "price": base_price * np.exp(log_ratio)})
    table = table.assign(cost=0.65 * base_price, y=rng.poisson(np.exp(1.5 - 3 * log_ratio)))
    formula = "y ~ log(price) + C(sku)"
    estimate, standard_error = estimate_price_effect("Orders", formula, table)
    fit = pz.Orders(formula, price="price").fit(table, seed=1)
    assert pz.elasticity(fit)["mean"].item() == pytest.approx(estimate, abs=0.15 * standard_error)
    assert pz.price_change(fit, 0.1, cost="cost").iloc[-1]["chance_higher"] < 0.05


def test_the_order_of_terms_does_not_change_the_prior():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"price": rng.lognormal(0, 0.5, 60), "sku": rng.integers(5, size=60)})
    table = table.assign(rival=table["price"] * rng.lognormal(0, 0.05, 60), y=rng.normal(size=60))
    covariances = []
    for terms in ("price + rival + C(sku)", "C(sku) + rival + price"):
        prior = pz.Demand(f"y ~ {terms}").resolve_priors(table).coef
        cholesky = pd.DataFrame(prior.matrix * prior.moments()[1], prior.labels).sort_index()
        covariances.append(cholesky @ cholesky.T)
    pd.testing.assert_frame_equal(*covariances)


@pytest.mark.parametrize(
    ("terms", "row_count"),
    [
        ("log(price)", 6),
        ("log(price) + log(cost)", 8),
        ("log(price) + log(cost)", 200),
        ("log(price) + C(sku)", 60),
        ("log(price) + (log(price) | sku)", 60),
    ],
)
def test_separated_bids_give_a_finite_converged_fit(terms, row_count):
    rng, sku = np.random.default_rng(0), np.arange(row_count) % 10
    cost, markup = np.exp(0.2 * sku), rng.normal(0.4, 0.15, row_count)
    table = pd.DataFrame({"sku": sku, "cost": cost, "price": cost * np.exp(markup)})
    separator = markup if "sku" in terms or "cost" in terms else table["price"]
    table["won"] = separator < np.median(separator)
    fit = pz.WinLoss(f"won ~ {terms}", price="price").fit(table, seed=1)
    assert fit.converged
    assert np.isfinite(fit.summary()[["mean", "sd"]]).all(axis=None)
    assert fit.summary().loc["coef[log(price)]", "upper"] < 0


def test_many_dummies_do_not_inflate_a_logit_slope():
    rng, sku = np.random.default_rng(0), np.arange(80).repeat(10)
    log_ratio = rng.normal(0, 0.15, len(sku))
    probability = expit(rng.normal(0, 0.6, 80)[sku] - 7 * log_ratio)
    table = pd.DataFrame(
        {"sku": sku, "price": np.exp(log_ratio), "y": rng.binomial(1, probability)}
    )
    formula = "y ~ log(price) + C(sku)"
    estimate, standard_error = estimate_price_effect("WinLoss", formula, table)
    flat = {"log(price)": pz.Prior("Normal", sigma=100)}
    with pytest.warns(pz.ApproximationWarning, match="80 dummies for 800 rows"):
        fits = [pz.WinLoss(formula, priors=each).fit(table, seed=1) for each in ("default", flat)]
    gaps = [fit.summary().loc["coef[log(price)]", "mean"] - estimate for fit in fits]
    assert abs(gaps[0]) < 0.3 * standard_error < -gaps[1]
