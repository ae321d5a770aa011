"""Truncated and censored demand, against SciPy and against the PyMC model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import optimize, stats
from scipy.special import log_ndtr
from shortcuts import draws_of

import pricezoo as pz
from pricezoo.inference.structured.kernels.compiling import entry
from pricezoo.inference.structured.kernels.families import floored
from pricezoo.inference.structured.kernels.racks import Rack
from pricezoo.models import floors
from pricezoo.models.formula_spec import Predictor
from pricezoo.tables.design import Floor

BRANDS = pz.examples.brand_sales(1500)
TABLES = {
    "truncated_below": BRANDS[BRANDS["sales"] > 370],
    "censored_below": BRANDS.assign(sales=BRANDS["sales"].clip(370)),
}


def scipy_log_likelihood(kind, y, mean, sigma):
    if kind == "truncated_below":
        return stats.truncnorm.logpdf(y, (370 - mean) / sigma, np.inf, mean, sigma)
    return np.where(y > 370, stats.norm.logpdf(y, mean, sigma), stats.norm.logcdf(y, mean, sigma))


@pytest.fixture(scope="module", params=TABLES)
def fitted(request):
    spec = pz.Demand("sales ~ price", price="price", **{request.param: 370})
    return request.param, spec.fit(TABLES[request.param], seed=1)


@entry
def log_cdf(values, slopes):
    for row in range(values.shape[0]):
        values[row], slopes[row] = floored._log_cdf(values[row])


def test_the_kernels_normal_tail_is_accurate_everywhere():
    values, slopes = Rack(float, 60), Rack(float, 60)
    z = np.sinh(np.linspace(-6, 4, values.values.size)).reshape(values.values.shape)
    values.values[:] = z
    log_cdf(values, slopes)
    np.testing.assert_allclose(values.values, log_ndtr(z), rtol=1e-10, atol=1e-10)
    hazard = np.exp(stats.norm.logpdf(z) - log_ndtr(z))
    np.testing.assert_allclose(slopes.values, hazard, rtol=1e-9, atol=1e-100)


def test_the_posterior_sits_on_scipys_maximum(fitted):
    kind, fit = fitted
    y, price = fit.data["sales"], fit.data["price"]
    found = optimize.minimize(
        lambda v: -scipy_log_likelihood(kind, y, v[0] + v[1] * price, v[2]).sum(),
        [480, -20, 50],
        method="Nelder-Mead",
    )
    summary = fit.summary()
    assert fit.sampler == "structured"
    assert (abs(summary["mean"] - found.x) < 0.35 * summary["sd"]).all()
    assert abs(summary["mean"].iloc[1] + 25) < 3 * summary["sd"].iloc[1]
    assert np.polyfit(price, y, 1)[0] > -16


def test_the_likelihood_is_scipys_and_pymcs(fitted):
    kind, fit = fitted
    coef, sigma = draws_of(fit, "coef")[0], draws_of(fit, "sigma")[0]
    mean, y = coef[0] + coef[1] * fit.data["price"].to_numpy(), fit.data["sales"].to_numpy()
    expected = scipy_log_likelihood(kind, y, mean, sigma)
    np.testing.assert_allclose(fit.log_likelihood()[0, 0], expected, rtol=1e-8)
    own = floors.FlooredNormal(fit.design.floor).dist(mu=mean, sigma=sigma)
    np.testing.assert_allclose(pm.logp(own, y).eval(mode="FAST_COMPILE"), expected, rtol=1e-6)


@pytest.mark.parametrize("censored", [False, True])
def test_moments_match_simulated_outcomes(censored):
    floor, eta = Floor(0.5, censored), np.array([[-1.5], [0.4], [2.0]])
    drawn = floors.replicate(
        floor, Predictor(eta.repeat(200_000, 1), 0.8), np.random.default_rng(0)
    )
    mean, variance = floors.moments(floor, Predictor(eta, 0.8))
    assert drawn.min() >= 0.5
    np.testing.assert_allclose(drawn.mean(axis=1), mean[:, 0], atol=0.008)
    np.testing.assert_allclose(drawn.var(axis=1), variance[:, 0], atol=0.008)


@pytest.mark.parametrize("left", ["sales", "log(sales)"])
def test_censored_decisions_count_the_pile(left):
    table = TABLES["censored_below"][:200]
    fit = pz.Demand(f"{left} ~ price", price="price", censored_below=370).fit(table, seed=1)
    coef, sigma = draws_of(fit, "coef"), draws_of(fit, "sigma")
    noise = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)[:, None] * sigma

    def sales(price):
        latent = coef[:, 0] + coef[:, 1] * price + noise
        return np.maximum(latent if left == "sales" else np.exp(latent), 370).mean(axis=0)

    row = pd.DataFrame({"price": [6.0]})
    assert fit.predict(row)["mean"][0] == pytest.approx(sales(6).mean(), rel=1e-4)
    slope = (np.log(sales(6.006) / sales(5.994)) / 0.002).mean()
    assert pz.elasticity(fit, data=row)["mean"].iloc[0] == pytest.approx(slope, rel=0.01)
    curve = pz.price_curve(fit, prices=[2.0, 6.0], data=row)
    np.testing.assert_allclose(
        curve.xs("units", level="measure")["mean"], [sales(2).mean(), sales(6).mean()], rtol=1e-3
    )


def test_a_multilevel_floor_is_checked_reported_and_saved(tmp_path):
    table = pz.examples.six_stores()
    least = table["units"].quantile(0.3)
    formula = "log(units) ~ log(price) + (log(price) | store)"
    fit = pz.Demand(formula, price="price", truncated_below=least).fit(
        table[table["units"] >= least], seed=1
    )
    fit.save(tmp_path / "fit.nc")
    page = pz.report(pz.load(tmp_path / "fit.nc"), tmp_path / "page.html", cost=2).read_text(
        "utf-8"
    )
    assert "taken to be missing" in page
    assert 0 < pz.r_squared(fit)["mean"].iloc[0] < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truncated_below": 400}, "lower sales are never seen"),
        ({"truncated_below": 1, "censored_below": 1}, "not both"),
        ({"formula": "log(sales) ~ price", "censored_below": 0}, "not its log"),
        ({"censored_below": 1, "time": "brand"}, "time= does not work"),
        ({"censored_below": 1000}, "never varies"),
    ],
)
def test_impossible_floors_are_refused(options, message):
    with pytest.raises(pz.InputError, match=message):
        pz.Demand(**{"formula": "sales ~ price"} | options).resolve_priors(BRANDS)
