"""Clipped, relative, banded and edited price columns are detected, and each remedy works."""

import re

import numpy as np
import pandas as pd
import pytest
from shortcuts import short_fit

import pricezoo as pz
from pricezoo.models.price_dependence import find_price_dependence
from pricezoo.tables.expressions import jumps
from pricezoo.tables.validation.price_templates import BINARY_TEMPLATES, UNARY_TEMPLATES

TERMS = "log(units) ~ log(price) + {} + (1 | sku)"
DERIVATIONS = {
    "clipped discount": lambda t: (1 - t["price"] / t["list_price"]).clip(0),
    "clipped percent": lambda t: (100 * (1 - t["price"] / t["list_price"])).clip(0),
    "clipped gap": lambda t: (t["price"] - t["rival"]).clip(0),
    "negative gap": lambda t: (t["price"] - t["rival"]).clip(upper=0),
    "clipped log ratio": lambda t: np.log(t["price"] / t["rival"]).clip(0),
    "absolute gap": lambda t: (t["price"] - t["rival"]).abs(),
    "absolute ratio": lambda t: (t["price"] / t["rival"] - 1).abs(),
    "negative square": lambda t: -(t["price"] ** 2),
    "small multiple": lambda t: t["price"] ** 3 / 30_000,
}


def simulate_panel(seed=0, sku_count=20, week_count=30):
    rng = np.random.default_rng(seed)
    sku = np.repeat(np.arange(sku_count), week_count)
    list_price = rng.lognormal(2, 0.4, sku_count)[sku]
    ratio = rng.lognormal(-0.03, 0.1, sku.size)
    columns = {
        "sku": sku,
        "week": np.tile(np.arange(week_count), sku_count),
        "category": np.array(["tea", "coffee", "cocoa"])[sku % 3],
        "price": list_price * ratio,
        "list_price": list_price,
        "rival": list_price * rng.lognormal(0, 0.1, sku.size),
        "units": rng.lognormal(4, 0.2, sku.size) * ratio**-2.2,
    }
    return pd.DataFrame(columns).round(2)


def find_cause(formula, table):
    return find_price_dependence(pz.Demand(formula, price="price"), table)


def get_suggested_formula(cause):
    return re.search(r'"([^"]*~[^"]*)"', cause)[1]


def assert_supports_decisions(formula, table):
    spec = pz.Demand(formula, price="price")
    assert find_price_dependence(spec, table) is None
    assert not any(jumps(part, "price") for part in spec.parsed.parts)


@pytest.mark.parametrize("name", DERIVATIONS)
def test_suggested_formula_recomputes_the_column(name):
    sales, derive = simulate_panel(), DERIVATIONS[name]
    sales["z"] = derive(sales).round(5)
    formula = get_suggested_formula(find_cause("log(units) ~ log(price) + z", sales))
    assert_supports_decisions(formula, sales)
    repriced = sales.assign(price=1.1 * sales["price"])
    actual = pz.Demand(formula).design(repriced).rows.x[:, -1]
    np.testing.assert_allclose(actual, derive(repriced), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("template", [*UNARY_TEMPLATES, *BINARY_TEMPLATES], ids=lambda t: t.text)
def test_every_template_is_a_continuous_formula_with_its_values(template):
    sales = simulate_panel()
    formula = f"log(units) ~ I({template.text.format(p='price', w='rival')})"
    assert_supports_decisions(formula, sales)
    expected = template.function(sales["price"].to_numpy(), sales["rival"].to_numpy())
    actual = pz.Demand(formula).design(sales).rows.x[:, -1]
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_suggested_formula_for_a_clipped_discount_gives_the_true_elasticity():
    def compute_units(price):
        ratio = price / sales["list_price"]
        return np.exp(4 - np.log(ratio) + 2 * (1 - ratio).clip(0))

    sales = simulate_panel(sku_count=100).assign(discount=DERIVATIONS["clipped discount"])
    noise = np.random.default_rng(1).lognormal(0, 0.1, len(sales))
    sales["units"] = compute_units(sales["price"]) * noise
    formula = get_suggested_formula(find_cause(TERMS.format("discount"), sales))
    fit = short_fit(pz.Demand(formula, price="price"), sales, draws=300)
    lower, upper = (compute_units(sales["price"] * np.exp(step)).sum() for step in (-1e-4, 1e-4))
    expected = np.log(upper / lower) / 2e-4
    assert pz.elasticity(fit)["mean"].item() == pytest.approx(expected, abs=0.1)
    assert pz.price_change(fit, 0.1, cost=3)["relative"].notna().all()
    assert pz.optimal_price(fit, 3, "sku")["price"].notna().all()
    assert len(pz.price_curve(fit))


@pytest.mark.parametrize("row_order", ["sku", "week", "random"])
@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("keys", [["week"], ["category"], ["week", "category"]])
def test_price_relative_to_a_group_mean(keys, scale, row_order):
    sales = simulate_panel(sku_count=400).sample(frac=1, random_state=0)
    sales = sales if row_order == "random" else sales.sort_values(row_order)
    mean = sales.groupby(keys)["price"].transform("mean")
    sales["price_index"] = (scale * sales["price"] / mean).round(3)
    cause = find_cause(TERMS.format("price_index"), sales)
    assert f"'reference_price', with one value for each {':'.join(keys)!r}" in cause
    assert_supports_decisions(get_suggested_formula(cause), sales.assign(reference_price=mean))


def test_clipped_discount_from_a_list_price_that_is_not_in_the_table():
    sales = simulate_panel().assign(discount=DERIVATIONS["clipped discount"]).round(3)
    sales = sales.rename(columns={"list_price": "reference_price"})
    cause = find_cause(TERMS.format("discount"), sales.drop(columns="reference_price"))
    assert "with one value for each 'sku'" in cause
    assert_supports_decisions(get_suggested_formula(cause), sales)


def test_change_from_a_previous_price_that_is_not_in_the_table():
    sales = simulate_panel()
    previous = sales.groupby("sku")["price"].shift().fillna(sales["price"])
    sales["price_change"] = sales["price"] - previous
    cause = find_cause(TERMS.format("price_change"), sales)
    assert "'previous_price', the price in the preceding row of the same 'sku'" in cause
    assert_supports_decisions(get_suggested_formula(cause), sales.assign(previous_price=previous))


@pytest.mark.parametrize("edited_count", [1, 5, 18])
@pytest.mark.parametrize("value", [0, 999])
def test_gap_with_edited_rows(edited_count, value):
    sales = simulate_panel().assign(gap=lambda t: t["price"] - t["rival"])
    sales.loc[np.arange(edited_count) * 31, "gap"] = value
    assert "equals price - rival" in find_cause(TERMS.format("gap"), sales)


@pytest.mark.parametrize(
    ("name", "expression"),
    [
        ("price_tier", "price"),
        ("price_decile", "price"),
        ("discount_band", "price / list_price"),
        ("discount_step", "price / list_price"),
    ],
)
def test_bands(name, expression):
    sales = simulate_panel()
    discount = 1 - sales["price"] / sales["list_price"]
    sales = sales.assign(
        price_tier=pd.qcut(sales["price"], 4, labels=list("abcd")),
        price_decile=pd.qcut(sales["price"], 10, labels=False),
        discount_band=pd.cut(discount, [-1, 0.05, 0.15, 1]),
        discount_step=(20 * discount).round() / 20,
    )
    cause = find_cause(TERMS.format(name), sales)
    assert f"holds intervals of {expression}," in cause
    assert_supports_decisions(TERMS.format(re.search(r"the term (I\(.*?2\))", cause)[1]), sales)


@pytest.mark.parametrize("name", ["tier", "age_band", "price_tier"])
def test_attribute_with_disjoint_prices_is_no_band(name):
    sales = simulate_panel()
    level = 4.0 ** (sales["sku"] % 3)
    sales = sales.assign(price=level * sales["price"] / sales["list_price"])
    sales[name] = sales["category"]
    assert find_cause(TERMS.format(name), sales) is None


@pytest.mark.parametrize("promotion_rate", [0.005, 0.02, 0.2])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_columns_that_almost_follow_a_steady_price_are_accepted(promotion_rate, is_shuffled):
    sales, rng = simulate_panel(sku_count=60), np.random.default_rng(1)
    is_promoted = rng.random(len(sales)) < promotion_rate
    sales["price"] = (sales["list_price"] * np.where(is_promoted, 0.8, 1)).round(2)
    lag = sales.groupby("sku")["price"].shift().fillna(sales["list_price"])
    controls = {
        "a": sales["list_price"],
        "b": lag,
        "c": lag - sales["rival"],
        "d": sales["list_price"] / sales["rival"],
        "coupon": np.where(rng.random(len(sales)) < 0.01, 0.5, 0),
        "feature": rng.random(len(sales)).round(2),
        "weekly_mean": sales.groupby("week")["price"].transform("mean"),
    }
    sales = (
        sales.assign(**controls).sample(frac=1, random_state=0)
        if is_shuffled
        else sales.assign(**controls)
    )
    assert find_cause(TERMS.format(" + ".join(controls)), sales) is None
