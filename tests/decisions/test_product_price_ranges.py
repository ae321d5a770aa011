"""The simulator keeps each product within the prices shown for its own levels."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from shortcuts import short_fit

import pricezoo as pz
from pricezoo.decisions.attribute_ranges import AttributeRanges

MARKET = pd.DataFrame(
    {"brand": ["budget", "mid", "premium"], "size": 1, "price": [1.1, 2.0, 4.0]},
    index=["budget", "mid", "premium"],
)


def fit_choices(table, terms="brand + size + price"):
    rng = np.random.default_rng(1)
    utility = pd.Series(rng.gumbel(-0.3 * table["price"]))
    table["chosen"] = utility == utility.groupby([table["id"], table["task"]]).transform("max")
    options = {"respondent": "id", "task": "task", "price": "price", "population": pz.Pooled()}
    return short_fit(pz.Choice(f"chosen ~ {terms}", **options), table, 100)


@cache
def get_fit(is_discrete=False, size_effect=0):
    """Fit choices in which each brand's prices lie within 25% of 1, 2 or 4."""
    rng = np.random.default_rng(0)
    respondent, task, brand = np.indices((60, 15, 3)).reshape(3, -1)
    size = rng.choice([1, 2, 4], len(brand))
    ratio = rng.uniform(0.75, 1.25, len(brand))
    ratio = rng.choice([0.75, 1, 1.25], len(brand)) if is_discrete else ratio
    table = pd.DataFrame({"id": respondent, "task": task, "brand": MARKET.index[brand]})
    return fit_choices(table.assign(size=size, price=2**brand * size**size_effect * ratio))


def get_price_limits(fit):
    return fit.data.groupby("brand")["price"].agg(["min", "max"])


@pytest.mark.parametrize("is_discrete", [False, True])
def test_default_searches_cover_the_prices_of_the_brand(is_discrete):
    fit = get_fit(is_discrete)
    limits = get_price_limits(fit)
    best = pz.best_price(fit, MARKET, "budget", 0.5)
    assert best["price"].item() == limits.loc["budget", "max"]
    assert best["at_bound"].item()
    curve = pz.share_curve(fit, MARKET, "mid")
    prices = curve.index.unique("price")
    assert [prices.min(), prices.max()] == limits.loc["mid"].tolist()
    offers = pz.best_products(fit, MARKET, cost=0.5, top=200)
    searched = offers.groupby("brand")["price"].agg(["min", "max"])
    pd.testing.assert_frame_equal(searched, limits, check_dtype=False)
    assert offers["at_bound"].equals(offers["price"].isin(limits.to_numpy().ravel()))
    premium = pz.price_premium(fit, MARKET, "budget", {"size": 2})
    assert (premium["median"] + 1.1).between(*limits.loc["budget"]).all()
    for table in (best, curve, offers, premium):
        assert "extrapolated" not in table


def test_prices_beyond_those_of_the_brand_are_marked():
    fit = get_fit()
    assert pz.best_price(fit, MARKET, "budget", 0.5, (1, 4))["extrapolated"].item()
    curve = pz.share_curve(fit, MARKET, "budget", [1, 3])
    assert (curve["extrapolated"] == curve.index.isin([3], level="price")).all()
    offers = pz.best_products(fit, MARKET, {"price": 4}, cost=0.5, top=9)
    assert (offers["extrapolated"] == (offers["brand"] != "premium")).all()
    assert pz.price_premium(fit, MARKET, "budget", {"brand": "premium"})["extrapolated"].item()
    assert pz.shares(fit, MARKET.assign(price=2))["extrapolated"].all()


def test_the_ranges_of_several_attributes_are_intersected():
    fit = get_fit(size_effect=1)
    market = MARKET.assign(size=[1, 3, 1])
    assert pz.share_curve(fit, market, "premium").index.unique("price").max() <= 5
    prices = pz.share_curve(fit, market, "budget").index.unique("price")
    assert prices.max() == pytest.approx(5, rel=0.02)
    # Size 3 was not shown, so its range spans those of sizes 2 and 4.
    prices = pz.share_curve(fit, market, "mid").index.unique("price")
    assert [prices.min(), prices.max()] == pytest.approx([1.5, 10], rel=0.02)


def test_the_report_plots_each_brand_over_its_own_prices(tmp_path):
    fit = get_fit()
    curves = pz.report_tables(fit, cost=0.5, products=MARKET)["Shares against price"]
    prices = curves.index.to_frame(index=False).groupby("product")["price"].agg(["min", "max"])
    np.testing.assert_allclose(prices, get_price_limits(fit))
    assert "extrapolated" not in curves
    market = MARKET.assign(price=[3, 2, 4])
    page = pz.report(fit, tmp_path / "page.html", cost=0.5, products=market).read_text("utf-8")
    low, high = get_price_limits(fit).loc["budget"]
    assert f"price 3 for “budget” (shown: {low:g} to {high:g})" in page


@pytest.mark.parametrize("distinct_task_count", [8, 16, 900])
def test_a_randomized_design_has_one_price_range(distinct_task_count):
    rng = np.random.default_rng(0)
    respondent, task, alternative = np.indices((60, 15, 3)).reshape(3, -1)
    profile = (respondent * 15 + task) % distinct_task_count * 3 + alternative
    levels = {"brand": [*"abcd"], "size": [1, 2, 4], "price": [1, 2, 3, 5, 8]}
    values = {name: rng.choice(options, 2700)[profile] for name, options in levels.items()}
    fit = fit_choices(pd.DataFrame({"id": respondent, "task": task, **values}))
    assert not AttributeRanges.from_fit(fit, "", extrapolate=False).product_prices.by_attribute


def test_elasticity_applies_the_extrapolation_rule_to_its_data():
    fit = get_fit()
    assert "extrapolated" not in pz.elasticity(fit, data=fit.data)
    distant = fit.data.eval("price = 5 * price")
    with pytest.raises(pz.InputError, match=r"'price' is .* elasticity\(\) with extrapolate=True"):
        pz.elasticity(fit, data=distant)
    assert pz.elasticity(fit, data=distant, extrapolate=True)["extrapolated"].all()
    near = fit.data.assign(price=fit.data["price"].mask(fit.data.index == 2, 5.5))
    by_task = pz.elasticity(fit, "task", data=near)
    assert (by_task["extrapolated"] == (by_task.index == 0)).all()
