import numpy as np
import pytest
from scipy.special import expit, softmax
from shortcuts import assert_summarises, coffee_spec, coffee_utilities, draws_of, short_fit

import pricezoo as pz

# Short fits do not converge.
pytestmark = pytest.mark.filterwarnings("ignore::pricezoo.errors.ConvergenceWarning")


def test_a_log_log_elasticity_is_the_stores_own_slope(stores_fit):
    table = pz.elasticity(stores_fit, by="store")
    assert list(table.index) == sorted(pz.examples.STORES.index)
    for store, row in table.iterrows():
        slope = draws_of(stores_fit, "store_coef", store=store, store_term="log(price)")
        assert_summarises(row, slope)


def test_the_overall_elasticity_is_the_response_of_total_demand(stores_fit, stores):
    up, down = (
        stores_fit.predict(stores.assign(price=stores["price"] * np.exp(step)))["mean"].sum()
        for step in (0.001, -0.001)
    )
    found = pz.elasticity(stores_fit).loc["all", "mean"]
    assert found == pytest.approx(np.log(up / down) / 0.002, abs=0.002)


def test_linear_demand_with_weights(stores):
    table = stores.assign(n=1 + stores.index % 5 + 9 * (stores["price"] > 6))
    fit = short_fit(pz.Demand("units ~ price", price="price", weights="n"), table)
    level, slope = draws_of(fit, "coef").T
    price = np.average(table["price"], weights=table["n"])
    assert_summarises(pz.elasticity(fit).iloc[0], slope * price / (level + slope * price))


def test_bids_by_a_column_outside_the_formula():
    bids = pz.examples.bids(30)
    fit = short_fit(pz.WinLoss("stage ~ log(price / cost)", win="Won", price="price"), bids)
    level, slope = draws_of(fit, "coef").T
    repeat = bids[bids["repeat_buyer"] == 1]
    chance = expit(level + np.outer(np.log(repeat["price"] / repeat["cost"]), slope))
    expected = slope * (chance * (1 - chance)).sum(axis=0) / chance.sum(axis=0)
    assert_summarises(pz.elasticity(fit, by="repeat_buyer").loc[1], expected)


def test_orders_by_a_nested_group():
    spec = pz.Orders("orders ~ log(price) + (1 | store/customer)", exposure="days", price="price")
    fit = short_fit(spec, pz.examples.weekly_panel(3, 2, 8))
    table = pz.elasticity(fit, by="store:customer")
    assert list(table.index) == ["1:1", "1:2", "2:1", "2:2", "3:1", "3:2"]
    assert_summarises(table.loc["2:1"], draws_of(fit, "coef", term="log(price)"))


def test_choice_follows_the_logit_formula():
    table = pz.examples.coffee_conjoint(10, 6)
    fit = short_fit(coffee_spec(price="price"), table)
    demand = response = 0
    for (respondent, _), task in table.groupby(["respondent", "task"]):
        own = (task["brand"] == "Brisk").to_numpy()
        chance = softmax(coffee_utilities(fit, task, respondent), axis=1)[:, own]
        slope = draws_of(fit, "respondent_coef", respondent=respondent, respondent_term="price")
        demand += chance.sum(axis=1)
        response += slope * ((chance * (1 - chance)) @ task["price"].to_numpy()[own])
    found = pz.elasticity(fit, by="brand")
    assert list(found.index) == ["Aroma", "Brisk", "Crema"]
    assert_summarises(found.loc["Brisk"], response / demand)


def test_a_stores_revenue_elasticity_is_one_more_and_flags_its_sign(stores_fit):
    units, revenue = (pz.elasticity(stores_fit, "store", of=own) for own in ("units", "revenue"))
    np.testing.assert_allclose(revenue["upper"], units["upper"] + 1, atol=1e-6)
    assert not units["probably_positive"].any()
    assert revenue["probably_positive"][["Fields", "Station"]].tolist() == [True, False]


def test_the_overall_revenue_elasticity_is_the_response_of_total_revenue(stores_fit, stores):
    tables = (stores.assign(price=stores["price"] * np.exp(step)) for step in (0.001, -0.001))
    up, down = (stores_fit.predict(own)["mean"] @ own["price"] for own in tables)
    found = pz.elasticity(stores_fit, of="revenue").loc["all", "mean"]
    assert found == pytest.approx(np.log(up / down) / 0.002, abs=0.002)


def test_a_cross_elasticity_follows_the_rivals_price_through_every_term(stores):
    table = stores.rename(columns={"income": "rival"})
    fit = short_fit(pz.Demand("log(units) ~ log(price / rival) + log(rival)", price="price"), table)
    _, relative, own = draws_of(fit, "coef").T
    for of in ("units", "revenue"):
        assert_summarises(pz.elasticity(fit, rival="rival", of=of).iloc[0], own - relative)


def test_cents_and_dollars_agree(stores):
    spec = pz.Demand("log(units) ~ price + (price | store)", price="price")
    dollars, cents = (
        pz.elasticity(spec.fit(stores.assign(price=unit * stores["price"]), seed=1), by="store")
        for unit in (1, 100)
    )
    np.testing.assert_allclose(cents["mean"], dollars["mean"], atol=0.03)


@pytest.mark.parametrize(
    ("formula", "price", "by", "cause"),
    [
        ("units ~ price", None, None, "price="),
        ("units ~ C(price)", "price", None, "in steps"),
        ("units ~ price", "price", "stores", "Did you mean 'store'"),
        ("units ~ price", "price", ["store", 3], "a list of names"),
    ],
)
def test_unanswerable_requests_name_the_cause(stores, formula, price, by, cause):
    fit = short_fit(pz.Demand(formula, price=price), stores.round({"price": 0}))
    with pytest.raises(pz.InputError, match=cause):
        pz.elasticity(fit, by=by)


def test_a_threshold_in_price_is_refused_and_one_in_another_column_is_not(stores):
    stepped = pz.Demand("log(units) ~ log(price) + I(price > 4.5)", price="price")
    with pytest.raises(pz.InputError, match="in steps"):
        pz.elasticity(short_fit(stepped, stores))
    smooth = pz.Demand("log(units) ~ I(log(price) * (income > 60000))", price="price")
    assert np.isfinite(pz.elasticity(short_fit(smooth, stores))).all(axis=None)
