"""A fit whose other columns follow from the price predicts, but supports no decision."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from shortcuts import coffee_spec, short_fit

import pricezoo as pz
from pricezoo.models.price_dependence import find_price_dependence

DERIVATIONS = {
    "square": lambda t: t["price"] ** 2,
    "centered square": lambda t: (t["price"] - 8) ** 2,
    "log": lambda t: np.log(t["price"]),
    "standardized log": lambda t: (np.log(t["price"]) - 2.1) / 0.4,
    "gap": lambda t: t["price"] - t["rival"],
    "ratio": lambda t: t["price"] / t["cost"],
    "discount": lambda t: 1 - t["price"] / t["list_price"],
    "percent discount": lambda t: 100 * (1 - t["price"] / t["list_price"]),
    "margin": lambda t: (t["price"] - t["cost"]) / t["price"],
    "interaction": lambda t: t["price"] * t["promo"],
    "loss": lambda t: (t["price"] - t["rival"]).clip(lower=0),
}


def simulate_sales(seed=0, sku_count=12, week_count=25):
    rng = np.random.default_rng(seed)
    sku = np.repeat(np.arange(sku_count), week_count)
    list_price, promo = rng.uniform(4, 15, sku_count).round(2)[sku], rng.random(sku.size) < 0.3
    price = (list_price * np.where(promo, rng.uniform(0.5, 0.9, sku.size), 1)).round(2)
    return pd.DataFrame(
        {
            "sku": sku,
            "week": np.tile(np.arange(week_count), sku_count),
            "price": price,
            "list_price": list_price,
            "cost": (0.65 * list_price).round(2),
            "rival": (price * rng.lognormal(0, 0.02, sku.size)).round(2),
            "promo": promo * 1,
            "units": rng.poisson(400 / price) + 1,
        }
    )


def find_cause(formula, table, cls=pz.Demand, **options):
    return find_price_dependence(cls(formula, price="price", **options), table)


def get_suggested_formula(cause):
    return re.search(r'"([^"]*~[^"]*)"', cause)[1]


@pytest.mark.parametrize("decimals", [2, 4, 15])
@pytest.mark.parametrize("name", DERIVATIONS)
def test_suggested_formula_recomputes_the_column_at_other_prices(name, decimals):
    sales, derive = simulate_sales(), DERIVATIONS[name]
    sales["z"] = derive(sales).round(decimals)
    cause = find_cause("log(units) ~ sqrt(price) + z", sales)
    assert "'z'" in cause
    assert 'accept="derived_price_columns"' in cause
    formula = get_suggested_formula(cause)
    assert find_cause(formula, sales) is None
    repriced = sales.assign(price=1.1 * sales["price"])
    actual = pz.Demand(formula).design(repriced).rows.x[:, -1]
    np.testing.assert_allclose(actual, derive(repriced), atol=0.02)
    assert find_cause("log(units) ~ price + z", sales, accept="derived_price_columns") is None


def test_column_computed_before_the_price_was_rounded():
    sales = simulate_sales()
    exact = sales["price"] + np.random.default_rng(0).uniform(-0.005, 0.005, len(sales))
    assert "price ** 2" in find_cause("units ~ price + z", sales.assign(z=exact**2))


@pytest.mark.parametrize("name", ["discount", "percent discount", "ratio"])
def test_reference_price_that_is_not_in_the_table(name):
    sales = simulate_sales()
    table = sales.assign(z=DERIVATIONS[name](sales).round(3))[["units", "price", "sku", "z"]]
    cause = find_cause("log(units) ~ log(price) + z + (1 | sku)", table)
    assert "Add the column 'reference_price', with one value for each 'sku'" in cause


def test_interaction_with_a_label_in_a_choice_model(coffee):
    table = coffee.assign(z=coffee["price"] * (coffee["brand"] == "Brisk"))
    cause = find_price_dependence(coffee_spec("chosen ~ price + z", price="price"), table)
    assert "price * indicator" in cause


@pytest.mark.parametrize("is_anonymous", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_inputs_are_not_mistaken_for_columns_computed_from_them(seed, is_anonymous):
    sales = simulate_sales(seed).assign(size=lambda t: 6 * (1 + t["sku"] % 4))
    sales = sales.assign(
        **{name: derive(sales) for name, derive in DERIVATIONS.items()},
        revenue=sales["price"] * sales["units"],
        unit_price=sales["price"] / sales["size"],
        unit_margin=sales["price"] - sales["cost"],
    )
    inputs = ["cost", "list_price", "rival", "promo", "size", "week"]
    if is_anonymous:
        names = {name: f"v{k}" for k, name in enumerate(sales) if name not in ("price", "sku")}
        sales, inputs = sales.rename(columns=names), [names[name] for name in inputs]
    outcome = sales.columns[7]
    assert find_cause(f"{outcome} ~ log(price) + {' + '.join(inputs)} + (1 | sku)", sales) is None


@pytest.mark.parametrize("name", ["cost", "z"])
@pytest.mark.parametrize("source", ["cost", "list_price"])
def test_fixed_promotion_depth_does_not_make_cost_a_computed_column(name, source):
    sales = simulate_sales()
    price = (sales["list_price"] * (1 - 0.4 * sales["promo"])).round(2)
    table = sales[["units", "sku", "promo"]].assign(price=price, **{name: sales[source]})
    assert find_cause(f"units ~ log(price) + log({name}) + promo + (1 | sku)", table) is None


def test_tiny_tables_do_not_match_by_chance():
    rng = np.random.default_rng(0)
    for row_count in [4, 5, 6, 8] * 10:
        table = pd.DataFrame(rng.integers(1, 40, (row_count, 3)) / 10, columns=["units", "z", "w"])
        table = table.assign(price=np.resize([1.99, 2.49, 2.99], row_count), week=range(row_count))
        assert find_cause("units ~ price + z + week", table) is None


def test_markdown_schedule_is_not_a_computed_week():
    table = pd.DataFrame({"week": range(12), "price": 20.0 - np.arange(12), "units": 5})
    assert find_cause("units ~ log(price) + week", table) is None


@pytest.mark.parametrize(
    ("cls", "terms", "options", "role"),
    [
        (pz.Orders, "", {"exposure": "price"}, "exposure="),
        (pz.Orders, "", {"exposure": "cents"}, "exposure="),
        (pz.WinLoss, "", {"weights": "price"}, "weights="),
        (pz.Demand, "", {"noise_by": "price"}, "noise_by="),
        (pz.Demand, "+ (1 | price)", {}, "a group"),
    ],
)
def test_price_outside_the_terms(cls, terms, options, role):
    sales = simulate_sales().assign(cents=lambda table: 100 * table["price"])
    assert f"cannot be {role}" in find_cause(f"units ~ log(price) {terms}", sales, cls, **options)


@pytest.mark.parametrize(
    ("name", "dropped", "expected"),
    [
        ("sales", [], "log(units) ~ log(price)"),
        ("sales", ["units"], "log(sales / price) ~ log(price)"),
        ("NetRevenue", ["units"], "log(NetRevenue / price) ~ log(price)"),
    ],
)
def test_revenue_as_the_outcome(name, dropped, expected):
    sales = simulate_sales()
    noise = np.linspace(0.9, 1, len(sales)) if name == "NetRevenue" else 1
    table = sales.assign(**{name: (sales["price"] * sales["units"] * noise).round(2)})
    table, formula = table.drop(columns=dropped), f"log({name}) ~ log(price)"
    assert get_suggested_formula(find_cause(formula, table)) == expected
    assert find_cause(expected, table) is None
    assert find_cause(formula, table, accept="revenue_outcome") is None


def test_revenue_computed_in_the_formula():
    cause = find_cause("log(units * price) ~ log(price)", simulate_sales())
    assert "proportional to 'price'" in cause


def test_fit_predicts_and_remembers_a_column_that_is_not_saved(tmp_path):
    sales = simulate_sales().assign(gap=DERIVATIONS["gap"])
    fit = short_fit(pz.Demand("log(units) ~ price + gap", price="price"), sales, draws=1000)
    fit.save(tmp_path / "fit.nc")
    for each in (fit, pz.load(tmp_path / "fit.nc")):
        assert np.isfinite(each.predict(sales)["mean"]).all()
        for decide in (pz.elasticity, pz.price_curve, partial(pz.optimal_price, cost=1)):
            with pytest.raises(pz.InputError, match=r"log\(units\) ~ price \+ I\(price - rival\)"):
                decide(each)
    tables = pz.report_tables(fit, cost=1)
    assert "I(price - rival)" in tables["Omitted sections"].to_string()
