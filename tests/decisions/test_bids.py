"""Bids, against closed forms and brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from shortcuts import assert_summarises, draws_of, short_fit

import pricezoo as pz

# Short fits do not converge.
pytestmark = pytest.mark.filterwarnings("ignore::pricezoo.errors.ConvergenceWarning")

BIDS = pz.examples.bids(40)
QUOTES = pd.DataFrame(
    {"customer": ["C0002", "New", "New"], "cost": [50.0, 50.0, 500.0]}, index=["a", "b", "c"]
)


@pytest.fixture(scope="module")
def fit():
    formula = "stage ~ log(price / cost) + (log(price / cost) | customer)"
    return pz.WinLoss(formula, win="Won", price="price").fit(BIDS, seed=1)


def test_the_best_bid_agrees_with_brute_force_for_known_and_new_customers(fit):
    best = pz.optimal_bid(fit, QUOTES, "cost")
    for label, quote in QUOTES.iterrows():
        prices = quote["cost"] * np.linspace(*BIDS.eval("price / cost").agg(["min", "max"]), 651)
        chance = fit.predict(pd.DataFrame({**quote, "price": prices}))["mean"]
        margins = chance * (prices - quote["cost"])
        assert best.loc[label, "price"] == pytest.approx(prices[margins.argmax()], rel=1e-3)
        assert best.loc[label, "margin"] == pytest.approx(margins.max(), rel=1e-3)
    assert best["new_group"].tolist() == [False, True, True]
    assert best.loc["c", "price"] > BIDS["price"].max()  # The markup is what was observed.


def test_the_win_curve_is_the_customers_own_logistic(fit):
    level, slope = draws_of(fit, "customer_coef", customer="C0002").T
    assert_summarises(
        pz.win_curve(fit, QUOTES, [60, 70]).loc["a", 70], expit(level + slope * np.log(1.4))
    )


def test_the_price_for_a_chance_inverts_the_curve(fit):
    found = pz.price_for_chance(fit, QUOTES.iloc[:1], 0.4, (20, 200)).iloc[0]
    level, slope = draws_of(fit, "customer_coef", customer="C0002").T
    assert expit(level + slope * np.log(found["price"] / 50)).mean() == pytest.approx(0.4, abs=1e-4)
    crossing = 50 * np.exp((logit(0.4) - level) / slope)
    exact = np.quantile(np.where(slope < 0, crossing, 200), [0.05, 0.95])
    np.testing.assert_allclose(found[["lower", "upper"]].astype(float), exact, rtol=3e-3)
    assert not found["at_bound"]
    unreachable = pz.price_for_chance(fit, QUOTES, 0.99)
    assert unreachable["at_bound"].all()
    assert (unreachable["win_chance"] < 0.99).all()


def test_a_pipeline_shares_uncertainty_between_quotes(fit):
    quotes = pd.DataFrame({"customer": "C0002", "cost": 50, "price": np.full(200, 70)})
    table = pz.pipeline(fit, quotes, cost="cost").loc["all"]
    level, slope = draws_of(fit, "customer_coef", customer="C0002").T
    chance = expit(level + slope * np.log(1.4))
    assert_summarises(table.loc["margin"], 200 * 20 * chance)
    wins = np.random.default_rng(0).binomial(200, chance.repeat(10))
    np.testing.assert_allclose(
        table.loc["wins", "outcome_lower":], np.quantile(wins, [0.05, 0.95]), atol=2
    )
    one, many = (
        pz.pipeline(fit, quotes.assign(customer=names)).loc["all", "wins"]
        for names in ("New", [f"New {k}" for k in range(200)])
    )
    assert one["upper"] - one["lower"] > 1.5 * (many["upper"] - many["lower"])


@pytest.mark.parametrize("term", ["I(price - cost)", "price"])
def test_default_bounds_follow_how_the_formula_takes_price(term):
    fit = short_fit(pz.WinLoss(f"stage ~ {term}", win="Won", price="price"), BIDS)
    searched = pz.win_curve(fit, QUOTES).loc["c"].index
    seen = BIDS["price"] if term == "price" else BIDS["price"] - BIDS["cost"] + 500
    assert [searched.min(), searched.max()] == pytest.approx([seen.min(), seen.max()])


def test_unusable_requests_name_the_cause(fit, stores_fit):
    with pytest.raises(pz.InputError, match="WinLoss"):
        pz.optimal_bid(stores_fit, QUOTES, 1)
    with pytest.raises(pz.InputError, match="no column 'cost'"):
        pz.optimal_bid(fit, QUOTES.drop(columns="cost"), 1)
    with pytest.raises(pz.InputError, match="between 0 and 1"):
        pz.price_for_chance(fit, QUOTES, 50)


@pytest.mark.parametrize("order", [1, -1])
def test_the_search_stays_within_every_relative_term(order):
    bids = BIDS.assign(last=BIDS["price"] + np.resize([-2, 0, 3], len(BIDS)))
    terms = " + ".join(["log(price / cost)", "I(price - last)"][::order])
    fit = short_fit(pz.WinLoss(f"stage ~ {terms}", win="Won", price="price"), bids)
    prices = pz.win_curve(fit, pd.DataFrame({"cost": [50, 50], "last": [65, 84]})).index
    ends = prices.to_frame()["price"].groupby(level=0).agg(["min", "max"])
    np.testing.assert_allclose(ends, [[62, 67], [81, 50 * BIDS.eval("price / cost").max()]])
