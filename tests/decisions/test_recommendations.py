"""No recommendation lowers the expected objective, or rests on unmarked extrapolation."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from shortcuts import short_fit

import pricezoo as pz
from pricezoo.decisions import price_response
from pricezoo.scenarios import answers

# Short fits do not converge.
pytestmark = pytest.mark.filterwarnings("ignore::pricezoo.errors.ConvergenceWarning")

SPECS = {
    "log demand": pz.Demand("log(units) ~ log(price) + (log(price) | product)", price="price"),
    "linear demand": pz.Demand("units ~ price + product", price="price", weights="weight"),
    "factor price": pz.Demand("log(units) ~ C(price) + (1 | product)", price="price"),
    "orders": pz.Orders("orders ~ log(price) + product + (1 | store)", price="price"),
    "wins": pz.WinLoss("won ~ log(price / cost) + (1 | product)", price="price"),
    "factor wins": pz.WinLoss("won ~ C(price) + cost", price="price"),
}
CASE_COUNT = 8


def simulate_sales(base_prices, cost_sd=0.0, price_sd=0.08):
    """Simulate an elasticity of -3. Prices follow costs, so they can beat any single price."""
    rng = np.random.default_rng(0)
    product, store, week = np.indices((len(base_prices), 2, 15)).reshape(3, -1)
    base_price = np.asarray(base_prices)[product]
    cost = 0.6 * base_price * rng.lognormal(0, cost_sd, len(product))
    price = cost / 0.6 * rng.lognormal(0, price_sd, len(product))
    mean = 20 * (price / base_price) ** -3
    table = pd.DataFrame(
        {"product": [f"p{index}" for index in product], "store": store, "week": week}
    )
    return table.assign(
        base_price=base_price,
        cost=cost,
        price=price,
        units=mean * rng.lognormal(0, 0.1, len(table)),
        orders=rng.poisson(mean),
        won=(rng.logistic(size=len(table)) > 6 * np.log(price / cost / 1.6)).astype(int),
        weight=rng.integers(1, 4, len(table)),
        pounds=rng.lognormal(0, 1, len(table)),
    )


@cache
def get_fit(name):
    table = simulate_sales([4, 4.2, 4.5, 5], cost_sd=0.15)
    if name.startswith("factor"):
        table["price"] = table["price"].round().clip(3, 6)
    return short_fit(SPECS[name], table)


def predict_objective(fit, table, prices, options):
    """Return each row's expected objective through `fit.predict`."""
    cost = options["cost"] if options.get("objective") != "revenue" else 0
    margin = prices - (table[cost] if isinstance(cost, str) else cost)
    multiplier = table[options["quantity"]] if options.get("quantity") else 1
    weights = table[fit.spec.weights] if fit.spec.weights else 1
    return weights * multiplier * margin * fit.predict(table.assign(price=prices))["mean"]


def get_row_values(best, table, column):
    if best.index.names == [None]:
        return pd.Series(best[column].item(), table.index)
    return table[best.index.names].join(best[column], on=best.index.names)[column]


def draw_options(fit, rng):
    def choose(*values):
        return values[rng.integers(len(values))]

    # In `predict`, a new level of a grouping factor has a price level that moves with its prices.
    new_store = 1 if "store" in fit.spec.columns else 7
    return {
        "cost": choose("cost", "cost", 2.5),
        "by": choose(None, "product", "week", ["product", "store"]),
        "bounds": choose(None, None, (3, 6), (3, 3.5), (6, 9)),
        "objective": choose("profit", "profit", "revenue"),
        "data": choose(
            None, fit.data.sample(20, random_state=rng).replace({"store": {1: new_store}})
        ),
        "quantity": None if isinstance(fit.spec, pz.Demand) else choose(None, "pounds"),
    }


@pytest.mark.parametrize("name", SPECS)
def test_no_recommended_price_lowers_the_expected_objective(name):
    fit, rng, keep_flags = get_fit(name), np.random.default_rng(1), set()
    for _ in range(CASE_COUNT):
        options = draw_options(fit, rng)
        table = fit.data if options["data"] is None else options["data"]
        best = pz.optimal_price(fit, **options)
        keep_flags |= {*best["keep_current"]}
        keys = [table[key] for key in best.index.names if key] or np.zeros(len(table))
        current = predict_objective(fit, table, table["price"], options)
        gains = {}
        for column in ("price", "candidate_price"):
            prices = get_row_values(best, table, column).fillna(table["price"])
            row_gains = predict_objective(fit, table, prices, options) - current
            gains[column] = row_gains.groupby(keys).sum().to_numpy()
        tolerance = 1e-6 * current.abs().sum()
        assert (gains["price"] >= -tolerance).all(), options
        np.testing.assert_allclose(gains["price"], gains["candidate_price"].clip(0), atol=tolerance)
        np.testing.assert_allclose(best["gain"], gains["price"], atol=tolerance)
        assert (best["keep_current"] == (best["gain"] == 0)).all()
        assert (
            best["note"]
            .str.startswith("Keep the current")
            .equals(best["keep_current"].rename("note"))
        )
        change_options = {key: options[key] for key in ("cost", "by", "data", "quantity")}
        change = pz.price_change(fit, to=best["price"], **change_options)
        change = change.xs(options["objective"], level="measure")
        np.testing.assert_allclose(change["mean"], gains["price"], atol=tolerance)
        if options["by"]:
            comparison = pz.pricing_gain(fit, **options)
            today, single, grouped = comparison["mean"]
            assert today == pytest.approx(current.sum(), abs=tolerance)
            assert grouped == pytest.approx(today + gains["price"].sum(), abs=tolerance)
            assert today - tolerance <= single <= grouped + tolerance
            np.testing.assert_allclose(
                comparison["gain"], comparison["mean"] - single, atol=tolerance
            )
    assert keep_flags == {False, True}


@pytest.mark.parametrize("name", ["wins", "factor wins"])
@pytest.mark.parametrize("bounds", [None, (3, 3.5), (6, 9)])
def test_no_recommended_bid_lowers_the_expected_margin(name, bounds):
    fit, options = get_fit(name), {"cost": "cost", "quantity": "pounds"}
    quotes = fit.data.sample(30, random_state=0)
    best = pz.optimal_bid(fit, quotes, bounds=bounds, **options)
    current, recommended, candidate = (
        predict_objective(fit, quotes, prices, options)
        for prices in (quotes["price"], best["price"], best["candidate_price"])
    )
    np.testing.assert_allclose(recommended, np.maximum(current, candidate), atol=1e-6)
    np.testing.assert_allclose(best["margin"], recommended, atol=1e-6)
    np.testing.assert_allclose(best["gain"], recommended - current, atol=1e-6)
    win_probability = fit.predict(quotes.assign(price=best["price"]))["mean"]
    np.testing.assert_allclose(best["win_chance"], win_probability, atol=1e-6)


def test_a_quote_without_a_price_gets_the_best_bid_within_bounds():
    fit = get_fit("wins")
    quotes = pd.DataFrame({"product": "p0", "cost": 2.5, "price": [4, np.nan, 0]})
    best = pz.optimal_bid(fit, quotes, "cost", (1, 2))
    assert best["price"].tolist() == [4, 2, 2]
    assert best["keep_current"].tolist() == [True, False, False]
    assert best["gain"].isna().tolist() == [False, True, True]
    assert "bounds=" in best.loc[0, "note"]


def test_an_unpriced_quote_of_a_new_group_has_the_average_price_level():
    # The price levels differ too little for the quote to be refused.
    table = simulate_sales(np.linspace(4, 5, 12), price_sd=0.15)
    log_odds = -3 * np.log(table["price"] / table["base_price"])
    table["won"] = (np.random.default_rng(1).logistic(log_odds) > 0).astype(int)
    fit = short_fit(pz.WinLoss("won ~ log(price) + (1 | product)", price="price"), table)
    quote = pd.DataFrame({"product": ["new"]})
    average_price = np.exp(np.log(table["price"]).mean())
    for bounds in (None, (2, 20)):
        best = pz.optimal_bid(fit, quote, 3, bounds).iloc[0]
        # The two prices have the average level as their geometric mean.
        pair = pd.DataFrame(
            {"product": "new", "price": [best["price"], average_price**2 / best["price"]]}
        )
        assert best["win_chance"] == pytest.approx(fit.predict(pair)["mean"][0], rel=1e-4)


def test_a_search_on_thinned_draws_is_judged_on_all_draws(monkeypatch):
    monkeypatch.setattr(price_response, "_MOST_NUMBERS", 1)
    monkeypatch.setattr(price_response, "_FEWEST_DRAWS", 2)
    fit = get_fit("wins")
    best = pz.optimal_bid(fit, fit.data, "cost")
    current, recommended = (
        predict_objective(fit, fit.data, prices, {"cost": "cost"})
        for prices in (fit.data["price"], best["price"])
    )
    assert best["keep_current"].any()
    assert (recommended >= current - 1e-7).all()


def test_current_price_is_weighted_by_expected_units():
    fit = get_fit("log demand")
    table = fit.data.assign(expected=fit.predict()["mean"]).eval("revenue = price * expected")
    totals = table.groupby("product")[["revenue", "expected"]].sum()
    best = pz.optimal_price(fit, "cost", "product")
    np.testing.assert_allclose(best["current_price"], totals.eval("revenue / expected"), rtol=1e-6)


def test_class_prices_beat_the_current_prices_and_one_price():
    formula = "log(units) ~ log(price) + (log(price) | customer)"
    spec = pz.Demand(formula, price="price", population=pz.LatentClasses(3))
    fit = short_fit(spec, pz.examples.three_segments(40))
    for by in ("class", "assigned_class"):
        for bounds in (None, (1, 2)):
            best = pz.optimal_price(fit, 2.5, by, bounds)
            change = pz.price_change(fit, to=best["price"], cost=2.5, by=by)
            np.testing.assert_allclose(change.xs("profit", level="measure")["mean"], best["gain"])
            assert best["keep_current"].all() == (bounds is not None)
            assert pz.pricing_gain(fit, 2.5, by, bounds)["mean"].is_monotonic_increasing


@cache
def get_catalog_fit(terms):
    table = simulate_sales(np.geomspace(1, 100, 20))
    return short_fit(pz.Demand(f"log(units) ~ {terms}", price="price"), table, 100)


CATALOG_TERMS = [
    "log(price) + product",
    "log(price) + (1 | store) + (1 | product)",
    "log(price) + log(base_price)",
    "log(price / base_price)",
]


@pytest.mark.parametrize("terms", CATALOG_TERMS)
@pytest.mark.parametrize("by", [None, "store", ["store", "week"]])
def test_products_at_different_price_levels_get_no_common_price(terms, by):
    fit = get_catalog_fit(terms)
    best = pz.optimal_price(fit, 0.5, by)
    assert best["keep_current"].all()
    assert best["note"].str.contains("'product'|'base_price'").all()
    forced = pz.optimal_price(fit, 0.5, by, (1, 100))
    assert (forced["outside"] > 0.7).all()
    assert forced["note"].str.contains("beyond all").all()


@pytest.mark.parametrize("terms", CATALOG_TERMS)
def test_one_product_passed_as_data_is_searched_near_its_own_prices(terms):
    fit = get_catalog_fit(terms)
    best = pz.optimal_price(fit, "cost", data=fit.data.query("product == 'p19'")).iloc[0]
    assert best["search_min"] > 50
    assert best["price"] == pytest.approx(90, rel=0.05)


@pytest.mark.parametrize("terms", CATALOG_TERMS[:2])
def test_the_report_prices_each_product_near_its_true_optimum(terms):
    fit = get_catalog_fit(terms)
    table, best = fit.data, pz.report_tables(fit, cost="cost")["Recommended prices"]
    assert best.index.names == ["product"]
    recommended = get_row_values(best, table, "price").fillna(table["price"])
    current, achieved, optimal = (
        ((prices - table["cost"]) * (prices / table["base_price"]) ** -3).sum()
        for prices in (table["price"], recommended, 1.5 * table["cost"])
    )
    assert achieved - current > 0.9 * (optimal - current)


@pytest.mark.parametrize("design", ["price test", "promotion", "weekly prices", "sparse customers"])
def test_one_product_is_searched_over_all_its_prices(design):
    rng = np.random.default_rng(0)
    store, week = np.indices((12, 20)).reshape(2, -1)
    table = pd.DataFrame({"store": store, "week": week, "customer": rng.integers(120, size=240)})
    table["promotion"] = np.where(week % 4 == 0, "yes", "no")
    noise = rng.lognormal(0, 0.02, 240)
    terms, prices = {
        "price test": ("(1 | store)", np.array([8, 10, 12])[store % 3]),
        "promotion": ("promotion", np.where(week % 4 == 0, 7.5, 10) * noise),
        "weekly prices": ("(1 | week)", np.linspace(6, 12, 20)[week] * noise),
        "sparse customers": ("(1 | customer)", 10 * noise**10),
    }[design]
    table = table.assign(price=prices, units=(prices / 10) ** -3 * rng.lognormal(0, 0.1, 240))
    accept = ["price_levels"] if design == "price test" else []
    spec = pz.Demand(f"log(units) ~ log(price) + {terms}", price="price", accept=accept)
    best = pz.optimal_price(short_fit(spec, table), 6).iloc[0]
    assert [best["search_min"], best["search_max"]] == [prices.min(), prices.max()]


def test_a_product_is_searched_within_the_prices_of_every_store():
    table = simulate_sales([4, 8]).eval("price = price * 1.1 ** store")
    spec = pz.Demand("log(units) ~ log(price) + (1 | product:store)", price="price")
    best = pz.optimal_price(short_fit(spec, table), 20, "product")
    expected = table.groupby(["product", "store"])["price"].max().groupby("product").min()
    np.testing.assert_allclose(best["price"], expected)
    assert (best["outside"] == 0).all()


def test_quantity_multiplies_every_total():
    fit, options = get_fit("wins"), {"cost": "cost", "quantity": "pounds"}
    table, wins = fit.data, fit.predict()["mean"]
    units = wins * table["pounds"]
    expected = [units.sum(), units @ table["price"], units @ (table["price"] - table["cost"])]
    assert pz.pipeline(fit, table, **options)["mean"].tolist() == pytest.approx(
        [wins.sum(), *expected]
    )
    assert pz.price_change(fit, 0.1, **options)["today"].tolist() == pytest.approx(expected)
    assert pz.price_curve(fit, changes=[0], **options)["mean"].tolist() == pytest.approx(expected)
    curve = pz.price_curve(fit, [4], **options).loc["all", "profit", 4]
    assert curve["mean"] == pytest.approx(predict_objective(fit, table, 4, options).sum())
    tables = pz.report_tables(fit, **options)
    report_curve = tables["What other prices would bring"].xs(0, level="change")
    assert report_curve["mean"].tolist() == pytest.approx(expected)
    np.testing.assert_allclose(
        tables["Recommended bids"]["margin"],
        predict_objective(fit, table, tables["Recommended bids"]["price"], options),
        atol=1e-6,
    )


def test_scenario_files_take_quantity_and_a_list_of_columns(tmp_path):
    fit = get_fit("wins")
    fit.data.rename(columns=str.upper).to_csv(tmp_path / "quotes.csv", index=False)
    (tmp_path / "plan.toml").write_text(
        'quantity = "pounds"\ncost = "cost"\nby = ["product", "store"]\n'
        '[best]\nask = "optimal_price"\n[total]\nask = "pipeline"\nquotes = "quotes.csv"',
        encoding="utf-8",
    )
    tables = answers(fit, tmp_path / "plan.toml")
    options = {"cost": "cost", "by": ["product", "store"], "quantity": "pounds"}
    pd.testing.assert_frame_equal(tables["best"], pz.optimal_price(fit, **options))
    pd.testing.assert_frame_equal(tables["total"], pz.pipeline(fit, fit.data, **options))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("log demand", {"quantity": "pounds"}, "Omit it for Demand"),
        ("wins", {"quantity": 3}, "a column's name"),
        ("wins", {"quantity": "pound"}, "Did you mean 'pounds'"),
        ("wins", {"quantity": "week"}, "'week' must be above 0"),
        ("wins", {"by": []}, "by= takes"),
    ],
)
def test_invalid_options_name_the_cause(name, options, message):
    with pytest.raises(pz.InputError, match=message):
        pz.optimal_price(get_fit(name), "cost", **options)
