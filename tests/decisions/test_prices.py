"""Price changes, curves and optimal prices, against closed forms and brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from shortcuts import assert_summarises, draws_of, short_fit

import pricezoo as pz

# Short fits do not converge.
pytestmark = pytest.mark.filterwarnings("ignore::pricezoo.errors.ConvergenceWarning")

PANEL = pz.examples.weekly_panel(4, 3, 6).assign(
    cost=lambda t: 0.8 + t["week"] / 20,
    n=lambda t: 1 + t["week"] % 3,
    feature=lambda t: t["week"] % 2,
)
SPECS = {
    "interaction": pz.Demand(
        "log(units) ~ log(price) * feature + (log(price) | store)", price="price", weights="n"
    ),
    "quadratic": pz.Demand(
        "log(units) ~ price + I(price ** 2) + (1 | store)", price="price", noise_by="store"
    ),
    "linear": pz.Demand("units ~ scale(price) + week + (scale(price) | store)", price="price"),
    "relative": pz.Demand(
        "log(units) ~ log(price / cost) + (0 + log(price / cost) | store:customer)", price="price"
    ),
    "orders": pz.Orders(
        "orders ~ log(price) + (log(price) | store/customer)", price="price", exposure="days"
    ),
    "wins": pz.WinLoss("regular ~ price + (price | store)", price="price"),
}


def profit_by_prediction(fit, table, price):
    weights = table["n"] if fit.spec.weights else 1
    return (
        weights * (price - table["cost"]) * fit.predict(table.assign(price=price))["mean"]
    ).sum()


@pytest.mark.parametrize("name", SPECS)
def test_every_formula_agrees_with_brute_force_through_predict(name):
    fit, own = short_fit(SPECS[name], PANEL), PANEL.query("store == 2")
    grid = np.linspace(1.2, 5, 39)
    profits = np.array([profit_by_prediction(fit, own, price) for price in grid])
    curve = pz.price_curve(fit, grid, cost="cost", by="store").loc[2, "profit"]
    np.testing.assert_allclose(curve["mean"], profits, rtol=1e-6, atol=1e-9)
    best = pz.optimal_price(fit, "cost", "store", (1.2, 5)).loc[2]
    assert best["price"] == pytest.approx(grid[profits.argmax()], abs=0.1)
    assert best["profit"] == pytest.approx(profit_by_prediction(fit, own, best["price"]))
    assert best["profit"] >= profits.max() * (1 - 1e-9)
    today = profit_by_prediction(fit, own, own["price"])
    assert best["gain"] == pytest.approx(best["profit"] - today)
    change = pz.price_change(
        fit, to=dict.fromkeys(range(5), best["price"]), cost="cost", by="store"
    )
    assert change.loc[2, "profit"][["today", "mean"]].tolist() == pytest.approx(
        [today, best["gain"]]
    )


@pytest.fixture(scope="module")
def sharp():
    """Return a fit whose elasticity is -1.8, almost exactly."""
    price = np.linspace(2, 6, 200)
    units = 100 * price**-1.8 * np.random.default_rng(0).lognormal(0, 1e-4, 200)
    table = pd.DataFrame({"price": price, "units": units})
    return pz.Demand("log(units) ~ log(price)", price="price").fit(table, seed=1)


def test_the_markup_rule_holds_even_within_very_wide_bounds(sharp):
    for bounds in (None, (0.01, 1000)):
        best = pz.optimal_price(sharp, cost=2, bounds=bounds).iloc[0]
        assert best["price"] == pytest.approx(2 * 1.8 / 0.8, rel=3e-4)
        assert (best["at_bound"], best["note"]) == (False, "")


def test_a_price_cut_lifts_revenue_by_the_exact_figure(sharp):
    revenue = pz.price_change(sharp, -0.25).loc["all", "revenue"]
    assert revenue["relative"] == pytest.approx(0.259, abs=5e-4)
    assert (revenue["chance_higher"], revenue["outside"]) == (1, pytest.approx(1 / 6, abs=0.01))


def test_the_best_price_maximises_the_mean_and_its_interval_is_by_draw(stores_fit):
    own = stores_fit.data.query("store == 'Station'")
    level, slope = draws_of(stores_fit, "store_coef", store="Station").T
    income = draws_of(stores_fit, "coef", term="log(income)")
    scale = np.exp(level + draws_of(stores_fit, "sigma") ** 2 / 2) * (
        own[["income"]].to_numpy() ** income
    ).sum(0)
    peak = optimize.minimize_scalar(lambda p: -np.mean((p - 2) * scale * p**slope), bounds=(2, 9)).x
    best = pz.optimal_price(stores_fit, 2, "store", (2, 12)).loc["Station"]
    assert best["price"] == pytest.approx(peak, rel=1e-4)
    assert_summarises(best, (best["price"] - 2) * scale * best["price"] ** slope, "profit")
    markups = np.quantile(2 * slope / (1 + slope), [0.05, 0.95])
    np.testing.assert_allclose(best[["lower", "upper"]].astype(float), markups, rtol=3e-3)


def test_linear_demand_peaks_midway_between_cost_and_the_choke_price():
    fit = short_fit(pz.Demand("units ~ price", price="price"), PANEL)
    level, slope = draws_of(fit, "coef").mean(axis=0)
    for options, cost in (({"cost": 1}, 1), ({"objective": "revenue"}, 0)):
        found = pz.optimal_price(fit, bounds=(0, 9), **options)["price"].item()
        assert found == pytest.approx((cost - level / slope) / 2, rel=1e-4)


def test_inelastic_demand_stops_at_each_stores_own_highest_price(stores_fit, stores):
    best = pz.optimal_price(stores_fit, 2, "store")
    assert best.loc["Fields", "price"] == stores.query("store == 'Fields'")["price"].max()
    assert best.loc["Fields", "at_bound"]
    assert best.loc["Fields", "note"].startswith("Not a peak")
    assert "No price in the range is profitable" in pz.optimal_price(stores_fit, 20)["note"].item()


def test_demand_that_rises_with_price_is_flagged():
    fit = short_fit(
        pz.Demand("log(units) ~ log(price)", price="price"), PANEL.assign(price=9 / PANEL["price"])
    )
    assert "probably rises with price" in pz.optimal_price(fit, 1)["note"].item()
    assert pz.elasticity(fit)["probably_positive"].item()


def test_pricing_by_group_gains_what_its_prices_earn(stores_fit):
    options = {"cost": 1.5, "bounds": (2, 9)}
    table = pz.pricing_gain(stores_fit, by="store", **options)
    apart, whole = (pz.optimal_price(stores_fit, by=by, **options) for by in ("store", None))
    assert table.loc["by store", "gain"] == pytest.approx(
        apart["profit"].sum() - whole["profit"].item()
    )
    assert table.loc["today", "gain"] == pytest.approx(-whole["gain"].item())
    assert table.loc["by store", "at_bound"] == apart["at_bound"].sum()
    assert pz.pricing_gain(stores_fit, 1.5, "store").loc["by store", "gain"] > 0


def test_prices_that_are_levels_or_steps_are_searched_as_such():
    table = PANEL.assign(price=PANEL["price"].mul(2).round().clip(5, 7) / 2)
    fit = short_fit(pz.Demand("log(units) ~ C(price) + (1 | store)", price="price"), table)
    profits = {price: profit_by_prediction(fit, table, price) for price in (2.5, 3, 3.5)}
    assert pz.optimal_price(fit, "cost")["price"].item() == max(profits, key=profits.get)
    cliff = PANEL.assign(units=PANEL["units"] * np.where(PANEL["price"] > 3.1, 0.3, 1))
    fit = short_fit(pz.Demand("log(units) ~ log(price) + I(price > 3.1)", price="price"), cliff)
    assert 3.099 < pz.optimal_price(fit, 2)["price"].item() <= 3.1


def test_new_rows_and_new_groups_are_priced_from_the_population(stores_fit):
    new = pd.DataFrame(
        {"store": ["Station", "Pier"], "location": "urban", "price": 6, "income": 6e4}
    )
    best = pz.optimal_price(stores_fit, 2, "store", data=new)
    prices = new["store"].map(best["price"])
    # Each table's two rows per store have the geometric mean 6, and so the same price level.
    recommended, current = (
        stores_fit.predict(pd.concat([new.assign(price=p), new.assign(price=36 / p)]))["mean"][:2]
        for p in (prices, 6)
    )
    today = stores_fit.predict(new)["mean"]
    np.testing.assert_allclose(
        best["profit"][new["store"]], today * recommended / current * (prices - 2), rtol=1e-3
    )


def test_many_groups_in_many_parts_give_what_each_gives_alone():
    fit = short_fit(
        SPECS["interaction"], pz.examples.weekly_panel(150, 1, 6).eval("n=1\nfeature=week%2"), 1000
    )
    together = pz.optimal_price(fit, 1, "store")
    for store in (1, 77, 150):
        alone = pz.optimal_price(fit, 1, "store", data=fit.data.query("store == @store"))
        pd.testing.assert_frame_equal(together.loc[[store]], alone)


def test_cents_and_shuffled_rows_and_levels_give_the_same_prices(stores_fit, stores):
    table = stores.sample(frac=1, random_state=0).assign(price=lambda own: 100 * own["price"])
    for name in ("store", "location"):
        table[name] = pd.Categorical(table[name], sorted(set(table[name]), reverse=True))
    dollars = pz.optimal_price(stores_fit, 2.5, "store")
    cents = pz.optimal_price(stores_fit.spec.fit(table, seed=2), 250, "store").loc[dollars.index]
    np.testing.assert_allclose(
        cents[["price", "profit"]], 100 * dollars[["price", "profit"]], rtol=0.01
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fit: pz.optimal_price(fit), "needs cost="),
        (lambda fit: pz.optimal_price(fit, "costs"), "no column 'costs'"),
        (lambda fit: pz.optimal_price(fit, np.nan), "cost= takes"),
        (lambda fit: pz.optimal_price(fit, 1, bounds=(5, 2)), "5 is above 2"),
        (lambda fit: pz.optimal_price(fit, 1, bounds=(0, 9)), "bounds"),
        (lambda fit: pz.price_change(fit, 10), "a fraction"),
        (lambda fit: pz.price_change(fit), "either change="),
        (lambda fit: pz.price_change(fit, to={"Canal": 5}, by="store"), "lacks Fields"),
        (lambda fit: pz.pricing_gain(fit, 1), "needs by="),
    ],
)
def test_unusable_requests_name_the_cause(stores_fit, call, cause):
    with pytest.raises(pz.InputError, match=cause):
        call(stores_fit)


@pytest.fixture(scope="module")
def panel_fit():
    return short_fit(pz.Demand("log(units) ~ log(price) + (1 | store)", price="price"), PANEL)


@pytest.mark.parametrize("by", [None, "store"])
def test_a_series_by_row_is_not_taken_for_prices_of_numbered_groups(panel_fit, by):
    pd.testing.assert_frame_equal(
        pz.price_change(panel_fit, to=PANEL["price"] * 1.1, by=by),
        pz.price_change(panel_fit, 0.1, by=by),
    )
    with pytest.raises(pz.InputError, match="neither the table's nor the levels"):
        pz.price_change(panel_fit, to=PANEL["price"][:20], by=by)


def test_extrapolation_is_judged_by_the_ratio_that_the_formula_takes():
    bids = pz.examples.bids(40)
    fit = short_fit(pz.WinLoss("stage ~ log(price / cost)", win="Won", price="price"), bids)
    quotes = pd.DataFrame({"cost": [500, 80], "price": [650, 100], "new": [660, 60]})
    outside = pz.price_change(fit, to="new", by="cost", data=quotes)["outside"]
    assert outside.xs("units", level="measure").to_dict() == {80: 1, 500: 0}
    assert (pz.price_change(fit, 0)["outside"] == 0).all()
    default, forced = (
        pz.optimal_price(fit, "cost", bounds=bounds, data=quotes[:1]).iloc[0]
        for bounds in (None, (2000, 2100))
    )
    assert default["search_max"] == pytest.approx(500 * bids.eval("price / cost").max())
    assert default["outside"] == 0
    assert forced["keep_current"]


def test_keeping_todays_price_gains_nothing():
    table = PANEL.assign(price=PANEL.groupby("store")["price"].transform("mean"))
    fit = short_fit(pz.Demand("log(units) ~ log(price) + week", price="price"), table)
    assert (pz.optimal_price(fit, 1, "store")[["gain", "chance_better"]] == 0).all(axis=None)


def test_a_loss_on_negative_units_does_not_pass_for_a_profit():
    fit = short_fit(pz.Demand("units ~ price", price="price"), PANEL)
    assert "units are negative" in pz.optimal_price(fit, 60, bounds=(2, 50))["note"].item()


def test_groups_may_cross_columns_or_have_gaps_in_the_fitted_rows():
    table = PANEL.assign(late=PANEL["week"].where(PANEL["week"] > 2))
    fit = short_fit(pz.Demand("log(units) ~ log(price)", price="price"), table)
    for by in ("store:customer", "late"):
        highest = pz.optimal_price(fit, 50, by, data=fit.data.dropna())["price"]
        source = table.groupby(by.split(":"))["price"].max()
        np.testing.assert_allclose(highest, source)


def test_series_serve_as_bounds_and_are_refused_as_costs(panel_fit):
    pd.testing.assert_frame_equal(
        pz.optimal_price(panel_fit, 1, bounds=PANEL["price"].agg(["min", "max"])),
        pz.optimal_price(panel_fit, 1),
    )
    with pytest.raises(pz.InputError, match="a column's name, not a whole Series"):
        pz.price_curve(panel_fit, cost=PANEL["cost"])
