"""Recommended prices and product lines, verified by brute force through `shares`."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from shortcuts import coffee_spec, draws_of, short_fit

import pricezoo as pz
from pricezoo.decisions import product_search
from pricezoo.scenarios import answers

ATTRIBUTES, BRANDS, PRICES = (
    ["brand", "organic", "price"],
    ["Aroma", "Brisk", "Crema"],
    [4, 5, 6, 7],
)
RULES = ["preference", "first_choice", "randomised_first_choice"]
MARKET = pd.DataFrame(
    {
        "brand": ["Crema", "Aroma", "Brisk", "none"],
        "organic": [1, 0, 0, None],
        "price": [6.5, 4, 5, None],
        "cost": [4, 1, None, None],
    },
    index=["premium", "cheap", "rival", "nothing"],
)
COSTS = {"premium": 4, "cheap": 1}
SPEC_OPTIONS = {
    "normal": {},
    "price_factor": {"formula": "chosen ~ brand + organic + C(price)"},
    "pooled": {"population": pz.Pooled()},
    "classes": {"population": pz.LatentClasses(2)},
    "mixture": {"population": pz.Mixture(2)},
}


def fit_coffee(**options):
    table = pz.examples.coffee_conjoint(30, 8)
    return short_fit(coffee_spec(price="price", **options), table.assign(older=table["age"] > 45))


@pytest.fixture(scope="module", params=SPEC_OPTIONS)
def any_fit(request):
    return fit_coffee(**SPEC_OPTIONS[request.param])


@pytest.fixture(scope="module")
def fit():
    return fit_coffee()


def sample_market(rng):
    products = {
        "brand": [*rng.choice(BRANDS, 3), "none"],
        "organic": [*rng.integers(0, 2, 3), None],
        "price": [*rng.choice(PRICES, 3), None],
        "cost": [*rng.uniform(1, 5, 3), None],
    }
    return pd.DataFrame(products, ["a", "b", "c", "nothing"])


def compute_objective(fit, market, owned_labels, objective, segment=None, **options):
    by = None if segment is None else "older"
    shares = pz.shares(fit, market, by=by, **options)["mean"]
    shares = shares if by is None else shares.xs(segment)
    unit_values = {
        "share": 1,
        "revenue": market["price"],
        "profit": market["price"] - market["cost"],
    }
    return (shares * unit_values[objective])[owned_labels].sum()


def test_the_best_price_is_never_worse_than_the_current_one(any_fit):
    rng, kept_count = np.random.default_rng(0), 0
    for case in range(14):
        market, own = sample_market(rng), ["b"] * rng.integers(2)
        objective, rule = ["profit", "revenue", "share"][case % 3], RULES[case // 6]
        low = rng.choice([4, 5, 6])
        bounds, by = [None, (low, low + 1), (7, 7)][rng.integers(3)], [None, "older"][case % 2]
        options = {"objective": objective, "own": own, "by": by, "rule": rule}
        result = pz.best_price(any_fit, market, "a", "cost", bounds, **options)
        for label, row in result.iterrows():
            recommended = market.assign(price=[row["price"], *market["price"][1:]])
            segment = label[0] if by else None
            before, after = (
                compute_objective(any_fit, table, ["a", *own], objective, segment, rule=rule)
                for table in (market, recommended)
            )
            assert after >= before - 1e-12
            assert row[[objective, "gain"]].tolist() == pytest.approx(
                [after, after - before], abs=1e-9
            )
            if bounds and not bounds[0] <= row["price"] <= bounds[1]:
                assert row["price"] == market.loc["a", "price"]
                assert "Keep the current price" in row["note"]
                assert not row["at_bound"]
                kept_count += 1
    assert kept_count


def test_the_current_price_is_compared_on_the_draws_that_shares_uses(coffee_fit):
    first = pz.best_price(coffee_fit, MARKET, "premium", 3)["price"].item()
    for offset in (-0.002, 0.002):
        market = MARKET.assign(price=[first + offset, 4, 5, None], cost=3)
        price = pz.best_price(coffee_fit, market, "premium", 3)["price"].item()
        before, after = (
            compute_objective(coffee_fit, table, ["premium"], "profit")
            for table in (market, market.assign(price=[price, 4, 5, None]))
        )
        assert after >= before


def test_no_recommended_line_is_worse_than_the_current_market(any_fit):
    rng, empty_count = np.random.default_rng(1), 0
    costs = [2, 3, 3.9, 5, 2, 3.9, 6, 7.5, 1, 4.5]
    for case, cost in enumerate(costs):
        market, own = sample_market(rng), ["a", "b"][: rng.integers(3)]
        options = {"brand": rng.choice(BRANDS), "price": rng.choice(PRICES, 2, replace=False)}
        rule = {3: RULES[1], 4: RULES[2], 8: RULES[1]}.get(case, RULES[0])
        arguments = {"size": 1 + case % 2, "cost": cost, "rule": rule, "own": own}
        result = pz.best_products(
            any_fit, market, options, own_cost="cost" if own else None, **arguments
        )
        before = compute_objective(any_fit, market, own, "profit", rule=rule, line=own)
        for _, rows in result.groupby("rank"):
            line = rows[ATTRIBUTES].dropna().assign(cost=cost).reset_index(drop=True)
            extended, labels = pd.concat([line, market]), [*line.index, *own]
            after = compute_objective(any_fit, extended, labels, "profit", rule=rule, line=labels)
            assert after > before if len(line) else "Add no product" in rows["note"].item()
            reported = rows[["mean", "gain"]].iloc[0].tolist()
            assert reported == pytest.approx([after, after - before], abs=1e-9)
            empty_count += line.empty
    assert 0 < empty_count < len(costs)


def test_a_line_gains_nothing_from_a_clone(any_fit):
    def find_best(prices, competitors=MARKET[1:], **arguments):
        options = {"brand": "Crema", "organic": 1, "price": prices}
        return pz.best_products(any_fit, competitors, options, cost=4, **arguments).iloc[0]

    market = MARKET.assign(price=[6, 4, 5, None])
    share = pz.shares(any_fit, market)["mean"]["premium"]
    assert find_best(6)["mean"] == pytest.approx(2 * share)
    clone = find_best(6, market, own="premium", own_cost=4)
    assert clone[["mean", "gain"]].tolist() == pytest.approx([2 * share, 0])
    assert clone[ATTRIBUTES].isna().all()
    cloned_market = pd.concat([market[:1].set_axis(["copy"]), market])
    corrected = pz.shares(any_fit, cloned_market, line=["copy", "premium"])["mean"]
    np.testing.assert_allclose(corrected[:2], share / 2)
    assert pz.shares(any_fit, cloned_market)["mean"][:2].sum() > 1.1 * share


def test_a_line_gains_almost_nothing_from_a_near_clone(fit):
    options = {"brand": "Crema", "organic": 1, "price": [6.5, 6.51]}
    single, pair = (
        pz.best_products(fit, MARKET[1:], options, size=size, cost=4)["mean"].iloc[0]
        for size in (1, 2)
    )
    assert pair == pytest.approx(single, rel=0.002)


def test_the_similarity_correction_follows_its_formula():
    fit = fit_coffee(formula="chosen ~ price", population=pz.Pooled())
    slope, none = draws_of(fit, "coef").T
    market = pd.DataFrame({"brand": ["any", "any", "any", "none"], "price": [4, 5, 7, None]})
    dissimilarity = (1 / (2 * fit.data["price"].var(ddof=0))) ** 2
    odds = np.exp([4 * slope, 5 * slope, 7 * slope, none]) * np.c_[[1, dissimilarity, 1, 1]]
    assert slope.max() < 0
    expected = (odds / odds.sum(axis=0)).mean(axis=1)
    np.testing.assert_allclose(pz.shares(fit, market, line=[0, 1, 2])["mean"], expected, 1e-5)


@pytest.mark.parametrize("row_count", [2, 4])
def test_the_screening_ranks_lines_as_shares_does(fit, monkeypatch, row_count):
    monkeypatch.setattr(product_search, "_FINALISTS", 0)
    market, profits = MARKET[:row_count], []
    configurations = [("Aroma", 1), ("Brisk", 0), ("Brisk", 1), ("Crema", 0)]
    for pair, prices in product(combinations(configurations, 2), product([4.5, 6], repeat=2)):
        line = pd.DataFrame(pair, columns=ATTRIBUTES[:2]).assign(price=prices, cost=1)
        labels = [0, 1, *COSTS]
        profits.append(
            compute_objective(fit, pd.concat([line, market]), labels, "profit", line=labels)
        )
    arguments = {"size": 2, "cost": 1, "own": [*COSTS], "own_cost": COSTS, "top": 3}
    result = pz.best_products(fit, market, {"price": [4.5, 6]}, **arguments)
    np.testing.assert_allclose(result["mean"][::2], sorted(profits, reverse=True)[:3])


def test_a_line_does_not_repeat_a_product_at_another_price(fit):
    arguments = {"cost": 2, "own": "premium", "own_cost": COSTS, "top": 50}
    result = pz.best_products(fit, MARKET, {"brand": ["Aroma", "Crema"]}, size=2, **arguments)
    assert not result.reset_index().duplicated(["rank", "brand", "organic"]).any()
    assert result.query("brand == 'Crema' and organic == 1").empty


def test_each_owned_product_has_its_own_cost(fit):
    best = pz.best_price(fit, MARKET, "premium", COSTS, own=["cheap"])
    pd.testing.assert_frame_equal(best, pz.best_price(fit, MARKET, "premium", "cost", own="cheap"))
    recommended = MARKET.assign(price=[best["price"].item(), 4, 5, None])
    assert best["profit"].item() == pytest.approx(
        compute_objective(fit, recommended, [*COSTS], "profit")
    )
    level_costs = {"brand": {"Aroma": 1, "Brisk": 2, "Crema": 4}}
    by_level, by_label = (
        pz.best_products(fit, MARKET, level_costs=level_costs, own=[*COSTS], own_cost=own_cost)
        for own_cost in (None, COSTS)
    )
    pd.testing.assert_frame_equal(by_level, by_label)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("best_price", {"cost": 4}, r"cost=\{'premium': \.\.\., 'cheap': \.\.\.\}"),
        ("best_price", {"cost": {"premium": 4}}, "no entry for 'cheap'"),
        ("best_price", {"cost": {"premium": 4, "chep": 1}}, "Did you mean 'cheap'"),
        ("best_price", {"cost": "cost", "own": ["rival"]}, "'cost' is missing .*rival"),
        ("best_products", {"cost": 4}, r"own_cost=\{'cheap': \.\.\.\}"),
        ("best_products", {"cost": 4, "own_cost": 1, "own": [*COSTS]}, "cost of one product"),
        ("best_products", {"cost": 4, "own_cost": COSTS, "own": []}, "needs own="),
    ],
)
def test_a_missing_or_ambiguous_cost_is_refused(fit, function, arguments, message):
    labels = ["premium"] * (function == "best_price")
    with pytest.raises(pz.InputError, match=message):
        getattr(pz, function)(fit, MARKET, *labels, **{"own": ["cheap"]} | arguments)


@pytest.mark.parametrize(
    ("cost", "expected"), [(4, {"premium": 4}), ("cost", COSTS), (COSTS, COSTS)]
)
def test_the_report_has_profits_only_for_products_with_a_cost(fit, cost, expected):
    curves = pz.report_tables(fit, cost=cost, products=MARKET)["Shares against price"]["mean"]
    at_price = curves.xs(7, level="price").unstack()
    margins = (100 * at_price["profit per person"] / at_price["share, %"]).dropna()
    assert (7 - margins).to_dict() == pytest.approx(expected)


def test_a_scenario_file_sets_costs_by_product(fit, tmp_path):
    MARKET.to_csv(tmp_path / "market.csv", index_label="name")
    (tmp_path / "plan.toml").write_text(
        'own = ["cheap"]\n'
        '[price]\nask = "best_price"\nproducts = "market.csv"\nproduct = "premium"\n'
        "cost = { premium = 4, cheap = 1 }\n"
        '[line]\nask = "best_products"\ncompetitors = "market.csv"\ncost = 3\nown_cost = "cost"\n'
    )
    tables = answers(fit, tmp_path / "plan.toml")
    best_price = pz.best_price(fit, MARKET, "premium", COSTS, own="cheap")
    best_products = pz.best_products(fit, MARKET, cost=3, own="cheap", own_cost=1)
    np.testing.assert_allclose(tables["price"]["profit"], best_price["profit"])
    np.testing.assert_allclose(tables["line"]["mean"], best_products["mean"])
