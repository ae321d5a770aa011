"""Extrapolation beyond the attribute values shown, in every simulator function."""

import numpy as np
import pandas as pd
import pytest
from shortcuts import coffee_spec, draws_of, short_fit

import pricezoo as pz
from pricezoo.scenarios import answers

# The coffee study shows prices from 4 to 7, so those from 3 to 8 are accepted.
MARKET = pd.DataFrame(
    {
        "brand": ["Aroma", "Brisk", "Crema", "none"],
        "organic": [0, 1, 0, None],
        "price": [5, 6, 5.5, None],
    },
    index=["ours", "rival", "third", "nothing"],
)
SIMULATIONS = {
    "shares": {},
    "share_curve": {"product": "ours"},
    "share_elasticities": {},
    "source_of_share": {"new": "ours"},
    "best_price": {"product": "ours", "cost": 3},
    "best_products": {"cost": 3},
    "price_premium": {"product": "ours", "changes": {"organic": 1}},
    "willingness_to_pay": {"base": "rival"},
    "positioning": {},
}


@pytest.fixture(scope="module")
def fit():
    return short_fit(coffee_spec(price="price"), pz.examples.coffee_conjoint(40, 8))


def replace_rival_value(attribute, value):
    market = MARKET.copy()
    market.loc["rival", attribute] = value
    return market


@pytest.mark.parametrize("function", SIMULATIONS)
def test_distant_values_are_refused_and_near_ones_are_marked(fit, function):
    def simulate(market, **options):
        return getattr(pz, function)(fit, market, **SIMULATIONS[function], **options)

    assert "extrapolated" not in simulate(MARKET)
    assert simulate(replace_rival_value("price", 7.5))["extrapolated"].all()
    for attribute, value, shown_range in (("price", 9, "4 to 7"), ("organic", 5, "0 to 1")):
        market = replace_rival_value(attribute, value)
        with pytest.raises(pz.InputError, match=f"'{attribute}' is {value} .*rival.*{shown_range}"):
            simulate(market)
        assert simulate(market, extrapolate=True)["extrapolated"].all()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("share_curve", {"prices": [5, 8.1]}, "'price' is 8.1 in prices="),
        ("best_price", {"bounds": (2.9, 6)}, "'price' is 2.9 in bounds="),
        ("best_products", {"options": {"price": [5, 20]}}, "'price' is 20 in options="),
        ("best_products", {"options": {"organic": 1.2}}, "'organic' is 1.2 in options="),
        ("price_premium", {"bounds": (4, 12)}, "'price' is 12 in bounds="),
        ("price_premium", {"changes": {"organic": 5}}, "'organic' is 5"),
    ],
)
def test_distant_values_in_options_are_refused(fit, function, options, message):
    arguments = SIMULATIONS[function] | options
    with pytest.raises(pz.InputError, match=message):
        getattr(pz, function)(fit, MARKET, **arguments)
    assert len(getattr(pz, function)(fit, MARKET, **arguments, extrapolate=True))


def test_only_results_that_depend_on_an_outside_value_are_marked(fit):
    curve = pz.share_curve(fit, replace_rival_value("price", 7.5), "rival", [3, 4, 7, 8], by="age")
    assert (curve["extrapolated"] == curve.index.isin([3, 8], level="price")).all()
    lines = pz.best_products(fit, MARKET, {"price": [7, 8]}, size=2, cost=3, top=60)
    expected = lines["price"].groupby("rank").transform("max") == 8
    assert 0 < expected.mean() < 1
    assert (lines["extrapolated"] == expected).all()
    assert pz.best_price(fit, MARKET, "ours", 7.5, (4, 8))["extrapolated"].item()
    unused_price = pz.willingness_to_pay(fit, replace_rival_value("price", 900), "ours")
    pd.testing.assert_frame_equal(unused_price, pz.willingness_to_pay(fit, MARKET, "ours"))


def test_a_price_in_other_units_is_refused_in_a_wide_range(coffee):
    table = coffee.assign(price=coffee["price"].map({4: 10, 5: 100, 6: 200, 7: 300}))
    fit = short_fit(coffee_spec(price="price", population=pz.Pooled()), table)
    with pytest.raises(pz.InputError, match="from 5 to 396"):
        pz.shares(fit, MARKET.assign(price=[1.5, 2, 2.5, None]))


def test_the_report_names_extrapolated_values_and_refuses_distant_ones(fit, tmp_path):
    page = pz.report(fit, tmp_path / "page.html", products=replace_rival_value("price", 7.5))
    assert "price 7.5 for “rival” (shown: 4 to 7)" in page.read_text("utf-8")
    with pytest.raises(pz.InputError, match="'price' is 900"):
        pz.report_tables(fit, cost=3, products=replace_rival_value("price", 900))


def test_a_scenario_file_sets_extrapolate(fit, tmp_path):
    path = tmp_path / "plan.toml"
    replace_rival_value("price", 9).to_csv(tmp_path / "market.csv", index_label="name")
    question = '[a]\nask = "shares"\nproducts = "market.csv"'
    path.write_text(question)
    with pytest.raises(pz.InputError, match="'price' is 9"):
        answers(fit, path)
    path.write_text(f"extrapolate = true\n{question}")
    assert answers(fit, path)["a"]["extrapolated"].all()
    path.write_text(f'extrapolate = "no"\n{question}')
    with pytest.raises(pz.InputError, match="True or False"):
        answers(fit, path)


def simulate_price_insensitive_study():
    """Simulate choices in which `gift` is worth 20, and prices differ by at most 1."""
    rng, shape = np.random.default_rng(0), (40, 10, 3)
    gift, price = rng.integers(0, 2, shape), rng.choice([1, 1.5, 2], shape)
    utility = rng.gumbel(2 * gift - 0.1 * price)
    respondent, task, _ = np.indices(shape)
    is_chosen = utility == utility.max(axis=2, keepdims=True)
    columns = {"id": respondent, "task": task, "gift": gift, "price": price, "chosen": is_chosen}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def test_values_beyond_the_price_range_are_reported_as_bounds():
    options = {"price": "price", "constraints": {"price": "negative"}}
    spec = pz.Choice("chosen ~ gift + price", respondent="id", task="task", **options)
    fit = short_fit(spec, simulate_price_insensitive_study(), draws=100)
    products = pd.DataFrame({"gift": [0, 1], "price": 1.25}, ["plain", "gift"])
    reported_columns = ["bound", "median", "lower", "upper"]
    gain, loss = (pz.willingness_to_pay(fit, products, base) for base in products.index)
    assert gain.loc["gift", reported_columns].tolist() == ["at least", 1, 1, np.inf]
    assert gain.loc["plain", reported_columns].tolist() == ["", 0, 0, 0]
    assert loss.loc["plain", reported_columns].tolist() == ["at most", -1, -np.inf, -1]
    assert gain["wrong_sign"].isna().all()

    coefficients = draws_of(fit, "id_coef")
    ratios = -coefficients[..., 0] / coefficients[..., 1]
    assert gain.loc["gift", "beyond_range"] == pytest.approx((abs(ratios) > 1).mean())
    assert gain.loc["gift", "at_bound"] == pytest.approx((np.median(ratios, axis=1) > 1).mean())
    unlimited = pz.willingness_to_pay(fit, products, "plain", extrapolate=True)
    assert unlimited.loc["gift", "median"] == pytest.approx(np.median(np.median(ratios, 1)), 1e-4)
    assert unlimited["extrapolated"].tolist() == [False, True]

    premium = pz.price_premium(fit, products, "plain", {"gift": 1})
    assert premium.loc["plain", reported_columns].tolist() == ["at least", 0.75, 0.75, np.inf]
