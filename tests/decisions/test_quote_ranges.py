"""Bids stay within the prices of comparable rows, and hold the price levels of new groups."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from shortcuts import short_fit

import pricezoo as pz

FORMULAS = ["won ~ log(price) + (1 | sku)", "won ~ log(price) + (log(price) | sku)"]
NEW_QUOTE = pd.DataFrame({"sku": ["new"], "cost": [120.0]})


@cache
def get_fit(formula=FORMULAS[0], slope=-6, price_level_sd=1.0):
    """Fit 40 SKUs, whose wins depend on the relative price. S0 has one quote, and S1 two."""
    rng = np.random.default_rng(0)
    sku = np.repeat(np.arange(40), [1, 2, *[40] * 38])
    base_price = rng.lognormal(4, price_level_sd, 40)[sku]
    log_ratio = rng.normal(0, 0.1, len(sku))
    table = pd.DataFrame({"sku": [f"S{index}" for index in sku], "cost": 0.6 * base_price})
    table["price"] = base_price * np.exp(log_ratio)
    table["won"] = (rng.logistic(slope * log_ratio) > 0).astype(int)
    return short_fit(pz.WinLoss(formula, price="price"), table, 100)


@pytest.mark.parametrize(
    "formula", [FORMULAS[0], "won ~ log(price) + log(cost) + (1 | sku)", "won ~ log(price) + sku"]
)
def test_each_quote_is_searched_within_the_prices_of_its_product(formula):
    fit = get_fit(formula, slope=-1)
    # An index named like a column must not be read as `by=`.
    quotes = fit.data[3:].groupby("sku").head(1).rename_axis("sku")
    limits = fit.data.groupby("sku")["price"].agg(["min", "max"]).loc[quotes["sku"]].to_numpy()
    best = pz.optimal_bid(fit, quotes, "cost")
    curve_prices = pz.win_curve(fit, quotes).index.get_level_values("price").to_numpy()
    target_prices = pz.price_for_chance(fit, quotes, 0.01)["price"]
    for prices in (best["candidate_price"], curve_prices, target_prices):
        prices = np.reshape(np.asarray(prices), (len(quotes), -1))
        assert (prices >= limits[:, :1] * (1 - 1e-9)).all()
        assert (prices <= limits[:, 1:] * (1 + 1e-9)).all()
    assert (best["outside"] == 0).all()
    expected = pz.optimal_price(fit, "cost", data=quotes[:1].reset_index(drop=True))
    assert best["price"].iloc[0] == pytest.approx(expected["price"].item())


def test_a_product_with_one_or_two_quotes_gets_a_usable_range():
    quotes = get_fit().data[:3]
    best = pz.optimal_bid(get_fit(), quotes, "cost")
    assert (best["search_max"] / quotes["price"]).between(1.15, 1.6).all()
    assert (quotes["price"] / best["search_min"]).between(1.15, 1.6).all()


def test_prices_beyond_the_product_are_marked():
    fit = get_fit()
    quote = fit.data[-1:]
    price = quote["price"].item()
    assert "extrapolated" not in pz.win_curve(fit, quote)
    assert pz.win_curve(fit, quote, [price, 2 * price])["extrapolated"].tolist() == [False, True]
    assert pz.price_for_chance(fit, quote, 0.01, (price, 3 * price))["extrapolated"].item()


def test_conflicting_ranges_keep_a_quoted_price_and_mark_any_other():
    fit = get_fit("won ~ log(price) + log(cost) + (1 | sku)")
    cheapest_sku = fit.data.loc[fit.data["price"].idxmin(), "sku"]
    quotes = pd.DataFrame({"sku": cheapest_sku, "cost": 150.0, "price": [250, np.nan]})
    best = pz.optimal_bid(fit, quotes, "cost")
    assert best.loc[0, "price"] == 250
    assert "do not overlap" in best.loc[0, "note"]
    assert best.loc[1, "price"] > 150
    assert best.loc[1, "outside"] == 1
    assert "beyond all" in best.loc[1, "note"]


def test_a_price_factor_is_searched_over_the_levels_of_the_product():
    rng = np.random.default_rng(0)
    size = rng.choice(["small", "large"], 400)
    prices = np.where(size == "small", rng.choice([2, 3], 400), rng.choice([3, 12, 15], 400))
    table = pd.DataFrame({"size": size, "price": prices, "won": rng.integers(0, 2, 400)})
    fit = short_fit(pz.WinLoss("won ~ C(price) + size", price="price"), table)
    quote = pd.DataFrame({"size": ["small"]})
    assert pz.win_curve(fit, quote).index.unique("price").tolist() == [2, 3]
    assert pz.optimal_bid(fit, quote, 1)["price"].item() == 3


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("optimal_bid", {"cost": "cost"}),
        ("optimal_bid", {"cost": "cost", "bounds": (150, 250)}),
        ("win_curve", {"prices": [200]}),
        ("price_for_chance", {"chance": 0.5}),
        ("pipeline", {"to": 200}),
    ],
)
def test_an_unpriced_new_group_is_refused_if_its_price_level_matters(function, options):
    with pytest.raises(pz.InputError, match=r"'sku' .* 'new'.* reference price.* column 'price'"):
        getattr(pz, function)(get_fit(), NEW_QUOTE, **options)


@pytest.mark.parametrize(
    "options", [{"price_level_sd": 0.02}, {"formula": "won ~ log(price / cost) + (1 | sku)"}]
)
def test_an_unpriced_new_group_is_accepted_if_its_price_level_does_not_matter(options):
    fit, quote = get_fit(**options), NEW_QUOTE.assign(cost=33.0)
    best = pz.optimal_bid(fit, quote, "cost")
    assert "average price level" in best["note"].item()
    margin = pz.pipeline(fit, quote, "cost", to=best["price"]).loc[("all", "margin"), "mean"]
    assert margin == pytest.approx(best["margin"].item())


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_quoted_price_sets_the_level_and_the_range_of_a_new_group(formula):
    fit, quote = get_fit(formula), NEW_QUOTE.assign(price=200.0)
    best = pz.optimal_bid(fit, quote, "cost")
    assert "quoted price sets its price level" in best["note"].item()
    assert 120 < best["search_min"].item() < best["search_max"].item() < 320
    assert pz.optimal_price(fit, "cost", "sku", data=quote)["search_max"].item() < 320
    change = pz.price_change(fit, to=best["price"], cost="cost", data=quote)
    totals = pz.pipeline(fit, quote, "cost", to=best["price"])
    np.testing.assert_allclose(totals["mean"], change["new"])
    assert totals.loc[("all", "margin"), "mean"] == pytest.approx(best["margin"].item())
    # An unpriced quote of the same group shares that level, and does not change it.
    mixed = pz.optimal_bid(fit, pd.concat([quote, NEW_QUOTE], ignore_index=True), "cost")
    for name in ("candidate_price", "search_max", "margin"):
        np.testing.assert_allclose(mixed[name], best[name].item(), rtol=1e-5)


@pytest.fixture(scope="module", params=["log(price) + (1 | store)", "log(price) + (1 | sku)"])
def fit_pair(request, tmp_path_factory):
    """A fit in memory, and the same fit after it was saved without its cost column."""
    table = get_fit().data.assign(store=lambda rows: rows.index % 3)
    fit = short_fit(pz.WinLoss(f"won ~ {request.param}", price="price"), table)
    path = tmp_path_factory.mktemp("fit") / "fit.nc"
    fit.save(path)
    return fit, pz.load(path)


def test_saving_without_the_cost_column_changes_no_recommendation(fit_pair):
    table = fit_pair[0].data
    by = "store" if "store" in fit_pair[1].data else "sku"
    for function in (
        lambda fit: pz.optimal_price(fit, "cost", by, data=table),
        lambda fit: pz.pricing_gain(fit, "cost", by, data=table),
        lambda fit: pz.optimal_bid(fit, table, "cost"),
    ):
        pd.testing.assert_frame_equal(*map(function, fit_pair))
    assert pz.optimal_price(fit_pair[1], "cost", data=table)["keep_current"].item()


@pytest.mark.parametrize("function", ["optimal_price", "optimal_bid"])
def test_rows_that_cannot_replace_the_omitted_costs_are_refused(fit_pair, function):
    rows = fit_pair[0].data.query("sku == 'S5'")

    def recommend(fit):
        return getattr(pz, function)(
            fit, cost="cost", **{"data" if function == "optimal_price" else "quotes": rows}
        )

    in_memory = recommend(fit_pair[0])
    assert (in_memory["search_max"] < 2 * rows["price"].max()).all()
    if "sku" in fit_pair[1].data:
        pd.testing.assert_frame_equal(in_memory, recommend(fit_pair[1]))
    else:
        with pytest.raises(pz.InputError, match="'cost' was not saved"):
            recommend(fit_pair[1])
