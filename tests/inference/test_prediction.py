import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit
from shortcuts import draws_of, short_fit

import pricezoo as pz
from pricezoo.inference import prediction
from pricezoo.models.counts import poisson_lognormal

TERMS = "log(price) + (log(price) | store)"


@pytest.fixture
def panel():
    table = pz.examples.weekly_panel(4, 3, 8).sample(frac=1, random_state=0)
    return table.assign(won=table["orders"] > 2)


def linear(fit, table):
    """Return each row's linear predictor under TERMS, by draw."""
    own = draws_of(fit, "store_coef", store=list(table["store"]))
    return own[..., 0] + own[..., 1] * np.log(table["price"].to_numpy())


def pointwise(fit):
    values = fit.log_likelihood().to_numpy()
    return values.reshape(-1, values.shape[-1])


def assert_summarises(table, draws):
    expected = [draws.mean(axis=0), *np.quantile(draws, [0.05, 0.95], axis=0)]
    np.testing.assert_allclose(table[["mean", "lower", "upper"]].T, expected, rtol=1e-4)


def test_group_coefficients_include_the_group_level_predictors(stores_fit, stores):
    table = stores.sample(40, random_state=0)
    own = draws_of(stores_fit, "store_coef", store=list(table["store"]))
    income = np.outer(draws_of(stores_fit, "coef", term="log(income)"), np.log(table["income"]))
    eta = own[..., 0] + own[..., 1] * np.log(table["price"].to_numpy()) + income
    found = stores_fit.predict(table.drop(columns="units"))
    assert found.index.equals(table.index)
    assert_summarises(found, np.exp(eta + draws_of(stores_fit, "sigma")[:, None] ** 2 / 2))


def test_demand_with_own_noise_and_weights(panel):
    fit = short_fit(pz.Demand(f"log(units) ~ {TERMS}", noise_by="store", weights="days"), panel)
    eta, sigma = linear(fit, panel), draws_of(fit, "sigma", store=list(panel["store"]))
    assert_summarises(fit.predict(), stats.lognorm.mean(sigma, scale=np.exp(eta)))
    expected = stats.norm.logpdf(np.log(panel["units"]), eta, sigma) * panel["days"].to_numpy()
    np.testing.assert_allclose(pointwise(fit), expected, atol=1e-3)


def test_win_loss(panel):
    fit = short_fit(pz.WinLoss(f"won ~ {TERMS}"), panel)
    chance = expit(linear(fit, panel))
    assert_summarises(fit.predict(), chance)
    expected = stats.bernoulli.logpmf(panel["won"].astype(int), chance)
    np.testing.assert_allclose(pointwise(fit), expected, atol=1e-4)


@pytest.mark.parametrize("dispersion", ["none", "negative_binomial", "lognormal"])
def test_orders(panel, dispersion):
    fit = short_fit(pz.Orders(f"orders ~ {TERMS}", exposure="days", dispersion=dispersion), panel)
    y, mean = panel["orders"].to_numpy(), panel["days"].to_numpy() * np.exp(linear(fit, panel))
    if dispersion == "none":
        chance = stats.poisson.pmf(y, mean)
    elif dispersion == "negative_binomial":
        alpha = draws_of(fit, "alpha")[:, None]
        chance = stats.nbinom.pmf(y, alpha, alpha / (alpha + mean))
    else:
        grid, sd = np.linspace(-8, 8, 161)[:, None, None], draws_of(fit, "dispersion")[:, None]
        means, weights = mean * np.exp(sd * grid), stats.norm.pdf(grid) * 0.1
        chance, mean = (weights * stats.poisson.pmf(y, means)).sum(0), (weights * means).sum(0)
    assert_summarises(fit.predict(), mean)
    np.testing.assert_allclose(pointwise(fit), np.log(chance), atol=1e-3)


@pytest.mark.parametrize("sd", [0.01, 0.5, 2.5])
@pytest.mark.parametrize(("y", "eta"), [(0, -4.0), (0, 2.0), (3, 0.0), (300_000, 12.6)])
def test_poisson_lognormal_matches_adaptive_integration(y, eta, sd):
    def integrand(e):
        return stats.poisson.pmf(y, np.exp(eta + e)) * stats.norm.pdf(e, 0, sd)

    near = np.log(y + 0.5) - eta + np.array([-6, 0, 6]) / np.sqrt(y + 1)
    exact = integrate.quad(integrand, -9 * sd, 9 * sd, points=np.clip(near, -8 * sd, 8 * sd))[0]
    found = poisson_lognormal(np.array([[y]]), np.array([[eta]]), sd).item()
    assert found == pytest.approx(np.log(exact), abs=1e-3)


def test_autocorrelated_rows_sum_to_the_joint_density(panel):
    table = panel[panel["customer"] == 1].query("week != 4")
    fit = short_fit(pz.Demand(f"log(units) ~ {TERMS}", time="week"), table, draws=5)
    week, store = table["week"].to_numpy(), table["store"].to_numpy()
    lag, together = np.abs(week - week[:, None]), store == store[:, None]
    draws = zip(linear(fit, table), draws_of(fit, "sigma"), draws_of(fit, "rho"), strict=True)
    expected = [
        stats.multivariate_normal.logpdf(np.log(table["units"]), eta, sd**2 * rho**lag * together)
        for eta, sd, rho in draws
    ]
    np.testing.assert_allclose(pointwise(fit).sum(axis=1), expected, atol=1e-3)


def test_nested_effects_add_up(panel):
    fit = short_fit(pz.Demand("units ~ 1 + (1 | store/customer)"), panel)
    inner = draws_of(fit, "store:customer_coef", **{"store:customer": ["2:3"]})[..., 0]
    expected = draws_of(fit, "store_coef", store=2) + inner - draws_of(fit, "coef")
    assert_summarises(fit.predict(pd.DataFrame({"store": [2], "customer": [3]})), expected)


def test_new_groups_follow_the_population(panel):
    fit = short_fit(pz.Demand(f"units ~ {TERMS}"), panel)
    new = pd.DataFrame({"store": np.arange(400) + 100, "price": 3.0})
    eta = fit.posterior.predictor(fit.spec.rows(new, fit.record.coding), np.arange(400)).eta
    z = np.array([1, np.log(3)])
    scaled = draws_of(fit, "store_sd") * z
    sd = np.sqrt(np.einsum("di,dij,dj->d", scaled, draws_of(fit, "store_corr"), scaled))
    standard = (eta - draws_of(fit, "coef") @ z) / sd
    assert stats.kstest(standard.ravel(), "norm").pvalue > 1e-4


def test_a_new_respondent_follows_their_covariates(coffee_fit):
    people = np.repeat(np.arange(1000, 1100), 2)
    pair = {"task": 1, "brand": "Aroma", "organic": [1, 0] * 100, "price": 5, "age": 90}
    rows = coffee_fit.spec.rows(
        pd.DataFrame({"respondent": people, **pair}), coffee_fit.design.coding
    )
    eta = coffee_fit.posterior.predictor(rows, np.arange(200)).eta
    older = 90 - coffee_fit.data["age"].mean()
    effect = draws_of(coffee_fit, "covariate_coef", covariate="age", term="organic")
    expected = draws_of(coffee_fit, "coef", term="organic") + older * effect
    assert (eta[::2] - eta[1::2]).mean() == pytest.approx(expected.mean(), abs=0.02)


def test_a_row_is_predicted_alike_alone_or_in_any_batch(panel, monkeypatch):
    fit = short_fit(pz.Demand(f"log(units) ~ {TERMS}", noise_by="store"), panel)
    new = panel.assign(store=panel["store"] + 2)
    together = fit.predict(new)
    assert together["new_group"].equals(new["store"] > 4)
    monkeypatch.setattr(prediction, "_BATCH_CELLS", 120)
    for some in (new.iloc[::-1], new[new["store"] == 6].iloc[:1]):
        pd.testing.assert_frame_equal(fit.predict(some), together.loc[some.index])


def test_the_summary_describes_the_draws(stores_fit):
    row = stores_fit.summary().loc[["coef[log(income)]"]]
    draws = draws_of(stores_fit, "coef", term=["log(income)"])
    assert_summarises(row, draws)
    assert row["sd"].item() == pytest.approx(draws.std(ddof=1))
    with pytest.raises(pz.InputError, match="Did you mean 'store_coef'"):
        stores_fit.summary("stores_coef")
    with pytest.raises(pz.InputError, match=r"such as 0\.9, not 90"):
        stores_fit.summary(prob=90)
