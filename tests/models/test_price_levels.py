"""A price effect comes from price changes within groups, not from their price levels."""

import numpy as np
import pandas as pd
import pytest
from ordinary_tables import simulate_varying_case
from shortcuts import coffee_spec, draws_of, short_fit

import pricezoo as pz
from pricezoo.tables.periods import is_period_column

SLOPES = "log(units) ~ log(price) + (log(price) | sku)"


def simulate_sales(sku_count=60, week_count=20, slope_sd=0.0, noise_sd=0.2, seed=0):
    """Return sales that are unrelated to the products' price levels, and the true elasticities."""
    rng, sku = np.random.default_rng(seed), np.arange(sku_count).repeat(week_count)
    slopes, log_ratio = rng.normal(-2.2, slope_sd, sku_count), rng.normal(0, 0.1, len(sku))
    log_units = rng.normal(3, 0.4, sku_count)[sku] + slopes[sku] * log_ratio
    table = pd.DataFrame({"sku": sku, "week": np.tile(np.arange(week_count), sku_count)})
    table["list_price"] = rng.lognormal(2, 1, sku_count)[sku]
    table["price"] = table["list_price"] * np.exp(log_ratio)
    return table.assign(units=np.exp(rng.normal(log_units, noise_sd))), slopes


def estimate_fixed_effects(table, factors, controls=()):
    """Return the least-squares price coefficient given dummies, and its standard error."""
    dummies = pd.get_dummies(table[factors].astype(str))
    x = np.c_[np.log(table[["price", *controls]]), dummies].astype(float)
    coefficients = np.linalg.lstsq(x, np.log(table["units"]))[0]
    residual_sd = np.std(np.log(table["units"]) - x @ coefficients)
    return coefficients[0], residual_sd * np.sqrt(np.linalg.pinv(x.T @ x, 1e-12)[0, 0])


def assert_matches_fixed_effects(fit, factors, controls=()):
    estimate, standard_error = estimate_fixed_effects(fit.data, factors, controls)
    assert abs(draws_of(fit, "coef", term="log(price)").mean() - estimate) < 0.2 * standard_error


@pytest.fixture(scope="module")
def intercepts_fit():
    table, _ = simulate_sales()
    return pz.Demand("log(units) ~ log(price) + (1 | sku)", price="price").fit(table, seed=1)


@pytest.fixture(scope="module")
def slopes_fit():
    return pz.Demand(SLOPES, price="price").fit(simulate_sales(slope_sd=0.6)[0], seed=1)


def test_the_coefficient_is_the_fixed_effects_estimate(intercepts_fit):
    assert_matches_fixed_effects(intercepts_fit, ["sku"])
    assert list(intercepts_fit.idata["posterior"]["term"]) == ["Intercept", "log(price)"]
    between = intercepts_fit.summary().loc["price_level_coef[sku, log(price)]"]
    assert abs(between["mean"] - 2.2) < 3 * between["sd"]


@pytest.mark.parametrize("options", [{}, {"price": "price", "priors": "bayesm"}])
def test_the_formula_is_literal_without_a_price_or_under_bayesm_priors(intercepts_fit, options):
    fit = short_fit(pz.Demand(intercepts_fit.spec.formula, **options), intercepts_fit.data, 100)
    assert "price_level_coef" not in fit.draws
    estimate, standard_error = estimate_fixed_effects(fit.data, ["sku"])
    assert draws_of(fit, "coef", term="log(price)").mean() > estimate + standard_error


def test_unbalanced_crossed_factors_and_a_correlated_control_match_fixed_effects():
    table, rng = simulate_sales()[0], np.random.default_rng(1)
    table["store"] = (table["sku"] // 10 + rng.integers(4, size=len(table))) % 8
    store_level, cost_change = rng.normal(0, 0.2, 8)[table["store"]], rng.normal(0, 0.1, len(table))
    table["cost"] = table["list_price"] ** 0.7 * np.exp(cost_change)
    table["price"] *= np.exp(store_level + cost_change)
    table["units"] *= np.exp(store_level - 2.2 * cost_change)
    spec = pz.Demand("log(units) ~ log(price) + log(cost) + (1 | store) + (1 | sku)", price="price")
    assert_matches_fixed_effects(spec.fit(table, seed=1), ["sku", "store"], ["cost"])


@pytest.mark.parametrize("brackets", ["(1 | week) + (1 | sku)", "(1 | sku) + (1 | week)"])
def test_promotions_that_all_products_share_identify_the_effect(brackets):
    table, rng = simulate_sales()[0], np.random.default_rng(1)
    log_ratio = rng.normal(0, 0.15, 20)[table["week"]]
    table["price"] = (table["list_price"] * np.exp(log_ratio)).round(2)
    table["units"] = np.exp(rng.normal(3 - 2.2 * log_ratio, 0.2))
    fit = pz.Demand(f"log(units) ~ log(price) + {brackets}", price="price").fit(table, seed=1)
    assert pz.elasticity(fit)[["lower", "upper"]].to_numpy() == pytest.approx(-2.2, abs=0.25)


def test_a_price_that_never_changes_within_a_group_is_refused_unless_accepted():
    table = simulate_sales()[0].assign(price=lambda table: table["list_price"])
    spec = pz.Demand("log(units) ~ log(price) + (1 | sku)", price="price")
    with pytest.raises(pz.InputError, match=r"within the groups of 'sku'.*price_levels"):
        spec.fit(table)
    assert spec.changed(accept="price_levels").fit(table, seed=1).converged


@pytest.mark.parametrize("brand_count", [30, 101])
def test_a_slope_for_each_of_many_brands_ignores_price_levels(brand_count):
    table = simulate_sales(sku_count=303, week_count=8)[0]
    table["brand"] = "B" + (table["sku"] % brand_count).astype(str)
    spec = pz.Demand("log(units) ~ log(price):brand + (1 | sku)", price="price")
    slopes = draws_of(short_fit(spec, table, 50), "coef")[:, 1:]
    assert slopes.mean() == pytest.approx(-2.2, abs=0.2)


def test_a_product_by_year_factor_is_not_a_period():
    table = simulate_sales()[0].assign(year=lambda table: table["week"] // 10)
    fit = pz.Demand("log(units) ~ log(price) + (1 | sku:year)", price="price").fit(table, seed=1)
    assert draws_of(fit, "coef", term="log(price)").mean() == pytest.approx(-2.2, abs=0.2)


def test_periods_are_recognized_by_name():
    periods = ["week", "WEEKNUM", "weekno", "yearweek", "Week Ending", "OrderDate", "day_of_week"]
    others = ["season_ticket", "holiday", "sku", "weekly_ad", "candidate"]
    table = pd.DataFrame(1, range(3), periods + others)
    assert [name for name in table if is_period_column(table, name, None)] == periods


def test_a_price_slope_without_a_common_term_is_refused():
    spec = pz.Demand("log(units) ~ (log(price) | sku)", price="price")
    with pytest.raises(pz.InputError, match="common term"):
        spec.fit(simulate_sales()[0])


def test_products_at_different_price_levels_are_not_merged(intercepts_fit):
    table, spec = intercepts_fit.data, intercepts_fit.spec
    with pytest.raises(pz.InputError, match="take those differences for price changes"):
        pz.prune(spec, table, "sku", top=40, rest="other")
    alike = table.assign(price=table["price"] / table["list_price"])
    assert pz.prune(spec, alike, "sku", top=40, rest="other")["sku"].nunique() == 41


def test_latent_classes_refuse_personal_price_levels():
    case = simulate_varying_case("Choice", "correlated levels", np.random.default_rng(0))
    spec = case.spec.changed(population=pz.LatentClasses(2))
    with pytest.raises(pz.InputError, match="differs by respondent"):
        spec.resolve_priors(case.table)
    assert "covariate" not in str(spec.changed(accept="price_levels").resolve_priors(case.table))


def test_each_products_elasticity_comes_from_its_own_price_changes(slopes_fit):
    truth = simulate_sales(slope_sd=0.6)[1]
    found = pz.elasticity(slopes_fit, by="sku")
    assert ((found["lower"] < truth) & (truth < found["upper"])).mean() > 0.78
    sd = slopes_fit.summary().loc["sku_sd[log(price)]"]
    assert abs(sd["mean"] - truth.std()) < 3 * sd["sd"]


@pytest.mark.parametrize("population", [None, pz.Mixture(2)])
def test_group_coefficients_apply_to_the_literal_price(population):
    table, _ = simulate_sales(sku_count=24, slope_sd=0.6, noise_sd=0.005)
    fit = short_fit(pz.Demand(SLOPES, price="price", population=population), table, 100)
    expected = [
        np.polyfit(np.log(rows["price"]), np.log(rows["units"]), 1)[::-1]
        for _, rows in table.groupby("sku")
    ]
    np.testing.assert_allclose(draws_of(fit, "sku_coef").mean(axis=0), expected, atol=0.02)
    np.testing.assert_allclose(fit.predict()["mean"], table["units"], rtol=0.03)
    # Away from the fitted groups too, the population's coefficients give the average product.
    unseen = fit.predict(table.assign(sku=table["sku"] + 100))
    assert abs(np.log(unseen["mean"] / table["units"]).mean()) < 0.3


def test_latent_classes_share_the_price_level_coefficient():
    table, _ = simulate_sales(sku_count=30)
    spec = pz.Demand(SLOPES, price="price", population=pz.LatentClasses(2))
    fit = short_fit(spec, table, 100)
    assert fit.draws["class_coef"].sizes["term"] == 2
    assert pz.elasticity(fit)["mean"].item() == pytest.approx(-2.2, abs=0.3)


@pytest.mark.parametrize("fixture", ["intercepts_fit", "slopes_fit"])
def test_a_new_product_has_its_own_price_level_which_decisions_hold_fixed(fixture, request):
    fit = request.getfixturevalue(fixture)
    slope = draws_of(fit, "coef", term="log(price)").mean()
    for price in fit.data["list_price"].quantile([0.05, 0.95]):
        new = pd.DataFrame({"sku": [-1] * 4, "price": price})
        assert fit.predict(new)["mean"].to_numpy() == pytest.approx(np.exp(3.1), rel=0.3)
        assert pz.elasticity(fit, data=new)["mean"].item() == pytest.approx(slope, abs=0.1)
        change = pz.price_change(fit, 0.1, data=new).iloc[0]
        assert change["new"] / change["today"] == pytest.approx(1.1**slope, abs=0.02)
        curve = pz.price_curve(fit, [1.1 * price], data=new)["mean"].iloc[0]
        assert curve == pytest.approx(change["new"])


def test_a_saved_fit_keeps_its_price_levels(slopes_fit, tmp_path):
    slopes_fit.save(tmp_path / "fit.nc")
    rows = slopes_fit.data[::50].assign(sku=lambda table: 2 * table["sku"])
    assert pz.load(tmp_path / "fit.nc").predict(rows).equals(slopes_fit.predict(rows))


def test_an_override_of_coef_leaves_the_price_level_prior_alone(intercepts_fit):
    spec = intercepts_fit.spec.changed(priors={"coef": pz.Prior("Normal", mu=-1, sigma=7)})
    priors = spec.resolve_priors(intercepts_fit.data).table()["prior"]
    assert priors["coef[log(price)]"] == "Normal(mu=-1, sigma=7)"
    assert priors["price_level_coef[sku, log(price)]"] != priors["coef[log(price)]"]


def test_respondents_with_personal_price_levels_get_a_covariate(coffee):
    assert "covariate_coef" not in str(coffee_spec(price="price").resolve_priors(coffee))
    case = simulate_varying_case("Choice", "correlated levels", np.random.default_rng(0))
    fit = case.spec.fit(case.table, seed=1)
    effect = fit.summary().loc["coef[log(price)]"]
    assert abs(effect["mean"] - case.truth) < 3 * effect["sd"]
    assert list(fit.draws["covariate"]) == ["price_level(log(price))"]
    unseen = case.table.assign(respondent=case.table["respondent"] + 1000)
    fitted_elasticity = pz.elasticity(fit)["mean"].item()
    assert pz.elasticity(fit, data=unseen)["mean"].item() == pytest.approx(
        fitted_elasticity, rel=0.2
    )
