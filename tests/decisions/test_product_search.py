"""Searches for prices and products, against brute force through the simulator."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy.special import lambertw
from shortcuts import coffee_spec, draws_of, short_fit

import pricezoo as pz
from pricezoo.decisions import line_search

RIVALS = pd.DataFrame(
    {"brand": ["Aroma", "Brisk", "none"], "organic": [0, 1, None], "price": [5, 6, None]},
    index=["plain", "green", "nothing"],
)
OPTIONS = {"brand": ["Brisk", "Crema"], "price": [4, 5.5, 7]}
COSTS = {"cost": 2, "level_costs": {"brand": {"Crema": 0.5}, "organic": 1}}


@pytest.fixture(scope="module")
def fit():
    return short_fit(coffee_spec(price="price"), pz.examples.coffee_conjoint(30, 8), draws=100)


def brute_force(fit, size, own=(), **who):
    offers = [p for p in product(["Brisk", "Crema"], [0, 1], [4, 5.5, 7]) if p[:2] != ("Brisk", 0)]
    profits = {}
    for line in combinations(offers, size):
        configurations = [offer[:2] for offer in line] + [("Brisk", 1)] * len(own)
        if len({*configurations}) < len(configurations):
            continue
        market = pd.concat([pd.DataFrame(line, columns=RIVALS.columns), RIVALS])
        margin = market["price"] - 2 - market["organic"] - 0.5 * (market["brand"] == "Crema")
        labels = [*range(size), *own]
        profits[line] = (pz.shares(fit, market, line=labels, **who)["mean"] * margin)[labels].sum()
    return sorted(profits.items(), key=lambda pair: -pair[1])


def search(fit, size, **options):
    if "own" in options:
        options["own_cost"] = {"green": 3}
    banned = [{"brand": "Brisk", "organic": 0}]
    return pz.best_products(fit, RIVALS, OPTIONS, size=size, prohibited=banned, **COSTS, **options)


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (1, {}),
        (2, {"own": ["green"]}),
        (3, {}),
        (2, {"over": "population"}),
        (2, {"rule": "first_choice"}),
        (2, {"rule": "randomised_first_choice"}),
    ],
)
def test_the_best_lines_are_those_of_brute_force(fit, size, options):
    found, expected = search(fit, size, top=3, **options), brute_force(fit, size, **options)
    assert list(found.loc[1, RIVALS.columns].itertuples(index=False)) == list(expected[0][0])
    np.testing.assert_allclose(found["mean"][::size], [profit for _, profit in expected[:3]])
    assert found["exhaustive"].all()


def test_swapping_finds_the_same_line_and_says_that_it_did_not_try_all(fit, monkeypatch):
    expected = search(fit, 3).loc[1]
    monkeypatch.setattr(line_search, "_BUDGET", 1e4)
    found = search(fit, 3).loc[1]
    pd.testing.assert_frame_equal(found.iloc[:, :9], expected.iloc[:, :9])
    assert not found["exhaustive"].any()


def test_a_pooled_logit_price_is_lamberts(coffee):
    pooled = coffee_spec(price="price", population=pz.Pooled()).fit(
        coffee, seed=1, draws=250, chains=8
    )
    brisk, _, organic, slope, none = pooled.posterior.thinned(1000)["coef"].T
    others = np.log(np.exp(brisk + organic + 6 * slope) + np.exp(none))
    exact = 3 - (1 + lambertw(np.exp(3 * slope - 1 - others)).real) / slope
    found = pz.best_price(pooled, RIVALS, "plain", 3, (3, 9), extrapolate=True).iloc[0]
    np.testing.assert_allclose(
        found[["lower", "upper"]].astype(float), np.quantile(exact, [0.05, 0.95]), rtol=1e-3
    )
    assert len(draws_of(pooled, "coef")) > len(exact)


@pytest.mark.parametrize("population", [None, pz.Pooled()])
def test_each_segments_best_price_earns_what_the_simulator_says(population, coffee):
    spec = coffee_spec(price="price", population=population)
    fit = short_fit(spec, coffee.assign(older=coffee["age"] > 40))
    for labels, best in pz.best_price(fit, RIVALS, "plain", 2, by="older").iterrows():
        prices = best["price"] * np.array([0.99, 1, 1.01])
        curve = pz.share_curve(fit, RIVALS, "plain", prices, by="older")["mean"]
        profits = curve.xs(labels, level=[0, 1]).to_numpy() * (prices - 2)
        assert profits[1] == pytest.approx(best["profit"])
        assert best["at_bound"] or profits.argmax() == 1


def test_the_best_price_counts_what_own_products_lose(fit):
    market, grid = RIVALS.assign(cost=[3, 2, None]), np.linspace(4, 7, 301)
    curve = pz.share_curve(fit, market, "plain", grid)["mean"]
    profits = curve["plain"] * (grid - 3) + curve["green"] * 4
    both, alone = (
        pz.best_price(fit, market, "plain", "cost", own=own).iloc[0] for own in ("green", ())
    )
    assert both["price"] == pytest.approx(profits.idxmax(), abs=0.01)
    assert both["gain"] == pytest.approx(profits.max() - profits[5.0], abs=1e-5)
    assert alone["price"] < both["price"]
    cheapest = pz.best_price(fit, market, "plain", objective="share").iloc[0]
    assert (cheapest["price"], cheapest["at_bound"]) == (4, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "needs cost="),
        ({"cost": 1, "prohibited": [{"brand": "Cream"}]}, "Did you mean 'Crema'"),
        ({"level_costs": {"brands": {"Crema": 1}}}, "Did you mean 'brand'"),
        ({"cost": 1, "options": {"brand": "Mocha"}}, "has not seen"),
        ({"cost": 1, "own": "greens"}, "Did you mean 'green'"),
        ({"cost": 1, "prohibited": {"organic": [0, 1]}}, "leave no product"),
    ],
)
def test_unusable_requests_name_the_cause(fit, options, cause):
    with pytest.raises(pz.InputError, match=cause):
        pz.best_products(fit, RIVALS, **options)


def test_a_product_has_one_brand_when_each_brand_has_a_column():
    table = pz.examples.coffee_conjoint(20, 6).assign(
        brisk=lambda t: 1 * (t["brand"] == "Brisk"), crema=lambda t: 1 * (t["brand"] == "Crema")
    )
    fit = short_fit(coffee_spec("chosen ~ brisk + crema + price", price="price"), table)
    rivals = table[:3]
    found = pz.best_products(fit, rivals, cost=3, top=50, prohibited=None)
    assert set(found["brisk"] + found["crema"]) == {0, 1}
    assert len(pz.best_products(fit, rivals, {"brisk": 1, "crema": 1}, cost=3, top=1)) == 1
