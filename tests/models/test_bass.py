"""The Bass model, against its differential equation and simulated launches."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from shortcuts import draws_of

import pricezoo as pz
from pricezoo.models.bass import adopted

TABLE, TRUTH = pz.examples.launches(), pz.examples.LAUNCHES
SPEC = pz.Bass("units", time="quarter", product="product")


@pytest.fixture(scope="module")
def fit():
    return SPEC.fit(TABLE, seed=1)


@pytest.mark.parametrize(("p", "q"), [(0.03, 0.38), (0.001, 0.9), (0.2, 0.05)])
def test_the_curve_solves_the_differential_equation(p, q):
    ages = np.arange(21.0)
    solved = solve_ivp(
        lambda _, f: (p + q * f) * (1 - f), (0, 20), [0], t_eval=ages, rtol=1e-10, atol=1e-12
    )
    np.testing.assert_allclose(
        adopted(p + q, q / p, ages[:-1], ages[1:]), np.diff(solved.y[0]), atol=1e-8
    )


def test_the_truth_is_recovered_and_the_young_product_is_flagged(fit, tmp_path):
    table = pz.outlook(fit, prob=0.99).loc[TRUTH.index]
    p, q = TRUTH["innovation"], TRUTH["imitation"]
    for name, truth in ("market_size", TRUTH["market_size"]), ("peak_age", np.log(q / p) / (p + q)):
        assert truth.between(table[f"{name}_lower"], table[f"{name}_upper"]).all()
    width = table["market_size_upper"] / table["market_size_lower"]
    assert table["identified"].tolist() == [True, True, True, False]
    assert width.iloc[:3].max() < 1.4 < 2 < width.iloc[3]
    fit.save(tmp_path / "fit.nc")
    again = pz.load(tmp_path / "fit.nc")
    page = pz.report(again, tmp_path / "page.html").read_text("utf-8")
    assert all("ice maker have not clearly peaked" in text for text in (repr(again), page))


def test_predict_points_to_forecast(fit):
    with pytest.raises(pz.InputError, match=r"pz\.forecast"):
        fit.predict(TABLE)


def test_the_peak_is_the_top_of_the_curve(fit):
    names = "innovation", "imitation", "market_size"
    p, q, size = (draws_of(fit, name, product="kettle") for name in names)
    ages = np.arange(0, 24, 0.02)[:, None]
    rates = size * adopted(p + q, q / p, ages - 0.01, ages + 0.01) / 0.02
    row = pz.outlook(fit).loc["kettle"]
    assert row["peak_age"] == pytest.approx(np.median(ages[rates.argmax(axis=0), 0]), abs=0.02)
    assert row["peak_sales"] == pytest.approx(np.median(rates.max(axis=0)), rel=1e-3)
    assert row["peak"] == pd.Timestamp("2020") + pd.DateOffset(months=3 * int(row["peak_age"]))


def test_forecasts_continue_the_calendar_and_approach_the_market(fit):
    table = pz.forecast(fit, 60).loc["kettle"]
    sold = TABLE.query("product == 'kettle'")["units"].sum()
    assert list(table.index[:2]) == [pd.Timestamp("2026-01-01"), pd.Timestamp("2026-04-01")]
    assert table["total"].iloc[0] == sold + table["sales"].iloc[0]
    assert table["total"].iloc[-1] == pytest.approx(90_000, rel=0.06)


@pytest.mark.parametrize("scale", [1, 0.001])
def test_the_log_likelihood_is_pymcs(fit, scale):
    design = SPEC.design(TABLE.assign(units=TABLE["units"] * scale))
    model = SPEC.graph(design, SPEC.priors_for(design))
    names = list(fit.variables.population)
    outputs = [*model.replace_rvs_by_values([model[name] for name in names]), model.observedlogp]
    compiled = model.compile_fn(
        outputs, inputs=model.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    *values, expected = compiled(model.initial_point())
    draws = fit.variables.dataset(
        {n: np.asarray(v)[None, None] for n, v in zip(names, values, strict=True)}
    )
    assert fit.curves.of(design, draws).log_likelihood().sum() == pytest.approx(expected)


def test_launch_is_the_first_sale_unless_ages_are_given():
    table = pd.DataFrame({"year": range(2001, 2008), "units": [None, 0, 5, 0, 20, 30, 25]})
    spec = pz.Bass("units", time="year")
    assert spec.design(spec.usable(table[::-1])).age.tolist() == [5, 4, 3, 2, 1]
    later = table[1:].assign(age=range(3, 9))
    assert spec.changed(age="age").design(later).launched.tolist() == [-2]


def test_a_prior_on_one_market_replaces_its_default():
    known = pz.priors.Prior("LogNormal", mu=11, sigma=0.01)
    spec = SPEC.changed(priors={"market_size[ice maker]": known})
    sizes = spec.prior_predictive(TABLE, draws=20, seed=1)["prior"]["market_size"]
    np.testing.assert_allclose(sizes.sel(product="ice maker"), np.exp(11), rtol=0.05)
    assert np.log(sizes.sel(product="kettle")).std() > 0.5


@pytest.mark.parametrize(
    ("units", "years", "message"),
    [
        ([1, -2, 3], [1, 2, 3], "cannot be negative"),
        ([1.5, 0, 3], [1, 2, 3], "nor 0 unless"),
        ([1, 2, 3], [1, 2, 2], "repeats"),
        ([0, 0, 0], [1, 2, 3], "Nothing has sold"),
        ([0, 2, 3], [1, 2, 3], "3 periods or more"),
        ([1, None, 3], [1, 2, 3], "missing"),
    ],
)
def test_bad_series_are_refused(units, years, message):
    with pytest.raises(pz.InputError, match=message):
        pz.Bass("units", time="year").resolve_priors(pd.DataFrame({"units": units, "year": years}))
