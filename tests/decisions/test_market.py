import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import softmax
from shortcuts import assert_summarises, coffee_spec, coffee_utilities, draws_of, short_fit

import pricezoo as pz

PRODUCTS = pd.DataFrame(
    {"brand": ["Crema", "Aroma", "Brisk"], "organic": [1, 0, 0], "price": [6.5, 4, 5]}
)
VANS = pd.DataFrame(
    {
        "seat": [7, 6, 8, 7, 6, 7],
        "cargo": ["2ft", "2ft", "2ft", "3ft", "2ft", "2ft"],
        "eng": ["hyb", "gas", "gas", "gas", "elec", "hyb"],
        "price": [30, 30, 30, 40, 40, 35],
    }
)


def fit_minivans(table, price):
    formula = f"choice ~ C(seat) + cargo + C(eng, 'gas') + {price}"
    options = {"respondent": "resp.id", "task": "ques", "price": "price"}
    return pz.Choice(formula, population=pz.Pooled(), **options).fit(table, seed=1)


def test_shares_average_over_respondents_with_a_shared_term():
    fit = short_fit(coffee_spec(fixed="price"), pz.examples.coffee_conjoint(10, 6))
    chances = [softmax(coffee_utilities(fit, PRODUCTS, who), axis=1) for who in range(1, 11)]
    draws = np.mean(chances, axis=0)
    expected = [draws.mean(axis=0), *np.quantile(draws, [0.25, 0.75], axis=0)]
    np.testing.assert_allclose(pz.shares(fit, PRODUCTS, prob=0.5).T, expected, rtol=1e-4)


def test_identical_products_split_the_market(coffee_fit):
    np.testing.assert_allclose(pz.shares(coffee_fit, PRODUCTS.iloc[[0] * 4]), 0.25)


def test_pooled_minivans_match_maximum_likelihood(real):
    fit = fit_minivans(real("minivan"), "C(price)")
    expected = [-0.5353, -0.3058, 0.4774, -1.5308, -0.8113, -0.9137, -1.7259]
    np.testing.assert_allclose(fit.summary()["mean"], expected, atol=0.01)
    assert fit.log_likelihood().sum("task").max() == pytest.approx(-2581.60, abs=0.7)
    reordered = VANS.assign(eng=pd.Categorical(VANS["eng"], ["hyb", "elec", "gas"]))
    shares = pz.shares(fit, reordered)["mean"]
    np.testing.assert_allclose(shares, [0.113, 0.433, 0.319, 0.073, 0.017, 0.045], atol=0.002)


def test_minivan_cargo_space_is_worth_its_published_price(real):
    fit = fit_minivans(real("minivan"), "price")
    worth = pz.willingness_to_pay(fit, VANS.iloc[[1]].assign(cargo="3ft"), VANS.iloc[1])
    assert 1000 * worth["median"].item() == pytest.approx(2751, abs=40)


def test_unusable_requests_name_the_cause(stores_fit, coffee_fit):
    with pytest.raises(pz.InputError, match="Choice"):
        pz.shares(stores_fit, PRODUCTS)
    with pytest.raises(pz.InputError, match="no column 'organic'"):
        pz.willingness_to_pay(coffee_fit, PRODUCTS.drop(columns="organic"), PRODUCTS.iloc[0])
    with pytest.raises(pz.InputError, match="one product"):
        pz.willingness_to_pay(coffee_fit, PRODUCTS, PRODUCTS)


@pytest.fixture(scope="module")
def small_fit():
    table = pz.examples.coffee_conjoint(10, 6)
    table = table.assign(weight=table["respondent"] ** 2, young=table["age"] < 45)
    return short_fit(coffee_spec(price="price", covariates="age"), table, draws=100)


def people(fit, products=PRODUCTS):
    """Return utilities by respondent, draw and product."""
    return np.array([coffee_utilities(fit, products, who) for who in range(1, 11)])


def test_weights_and_segments_average_first_choices(small_fit):
    found = pz.shares(small_fit, PRODUCTS, rule="first_choice", by="young", weights="weight")
    who = small_fit.data.groupby("respondent").first()
    picks = people(small_fit).argmax(axis=2) == 1
    young = np.average(picks, axis=0, weights=who["weight"] * who["young"])
    assert_summarises(found.loc[True, 1], young)


def test_population_shares_match_plain_simulation(small_fit):
    rng, ages = np.random.default_rng(0), small_fit.data.groupby("respondent")["age"].first()
    names = ("coef", "covariate_coef", "respondent_sd", "respondent_corr")
    x, found = np.array([[0, 1, 1, 6.5, 0], [0, 0, 0, 4, 0], [1, 0, 0, 5, 0]]), []
    for coef, [slope], sd, corr in zip(*(draws_of(small_fit, n) for n in names), strict=True):
        worths = rng.multivariate_normal(coef, corr * np.outer(sd, sd), 20_000)
        worths += np.outer(np.resize(ages - ages.mean(), 20_000), slope)
        found.append(softmax(worths @ x.T, axis=1).mean(axis=0))
    table = pz.shares(small_fit, PRODUCTS, over="population")
    np.testing.assert_allclose(table["mean"], np.mean(found, axis=0), atol=0.002)
    np.testing.assert_allclose(table["upper"], np.quantile(found, 0.95, axis=0), atol=0.01)


def test_randomised_first_choice_is_a_probit_that_does_not_reward_a_clone():
    table = pz.examples.coffee_conjoint(30, 6).query("brand != 'none'")
    spec = coffee_spec("chosen ~ price", none=None, unanswered="drop", population=pz.Pooled())
    fit, pair, rule = short_fit(spec, table), PRODUCTS.iloc[1:], {"rule": "randomised_first_choice"}
    shown = fit.data.groupby(["respondent", "task"])["price"].var().mean()
    expected = stats.norm.cdf(-draws_of(fit, "coef")[:, 0] / (np.pi**2 / 6 / shown) ** 0.5)
    assert_summarises(pz.shares(fit, pair, **rule).iloc[0], expected, rtol=1e-3)
    cloned = pz.shares(fit, pair.iloc[[0, 1, 1]], **rule)["mean"]
    np.testing.assert_allclose(
        cloned, [expected.mean(), *[(1 - expected.mean()) / 2] * 2], rtol=1e-3
    )
    pd.testing.assert_frame_equal(
        pz.shares(fit, pair, **rule, product_error=1), pz.shares(fit, pair)
    )


def test_own_and_cross_elasticities_follow_the_logit_formulas(small_fit):
    chance = softmax(people(small_fit), axis=2)
    slope = draws_of(small_fit, "respondent_coef", respondent_term="price").T
    found = pz.share_elasticities(small_fit, PRODUCTS)
    for share_of, price_of in [(0, 0), (0, 2), (2, 0)]:
        response = slope * chance[..., share_of] * ((share_of == price_of) - chance[..., price_of])
        expected = PRODUCTS["price"][price_of] * response.sum(0) / chance[..., share_of].sum(0)
        assert_summarises(found.loc[share_of, price_of], expected)


def test_a_share_curve_is_the_simulator_at_each_price(small_fit):
    curve = pz.share_curve(small_fit, PRODUCTS, 2)
    assert curve.index.unique("price").tolist() == [4, 5, 6, 7]
    expected = pz.shares(small_fit, PRODUCTS.assign(price=[6.5, 4, 7]))
    np.testing.assert_allclose(curve.xs(7, level="price"), expected)


def test_a_new_product_draws_in_proportion_only_if_everyone_is_alike(small_fit):
    market = pd.concat([PRODUCTS, PRODUCTS.iloc[[0]].set_axis(["copy"])])
    mixed = pz.source_of_share(small_fit, market, "copy")
    assert mixed.loc[0, "mean"] > mixed.loc[0, "before"] + 0.05
    assert mixed["loss"].sum() == pytest.approx(pz.shares(small_fit, market).loc["copy", "mean"])
    pooled = short_fit(coffee_spec(population=pz.Pooled()), small_fit.data)
    alike = pz.source_of_share(pooled, market, "copy")
    np.testing.assert_allclose(alike["mean"], alike["before"])


def test_the_price_premium_restores_the_share_in_each_draw(coffee_fit):
    found = pz.price_premium(
        coffee_fit, PRODUCTS, 1, {"organic": 1}, (0.5, 12), extrapolate=True
    ).iloc[0]
    worths = draws_of(coffee_fit, "respondent_coef")[::4]

    def share(draw, organic, price):
        x = np.array([[0, 1, 1, 6.5, 0], [0, 0, organic, price, 0], [1, 0, 0, 5, 0]])
        return softmax(draw @ x.T, axis=1)[:, 1].mean()

    rises = [
        optimize.brentq(lambda p, d=d: share(d, 1, p) - share(d, 0, 4), 0, 12) - 4 for d in worths
    ]
    np.testing.assert_allclose(
        found[["median", "lower", "upper"]], np.quantile(rises, [0.5, 0.05, 0.95]), atol=0.03
    )
    assert found["at_bound"] == 0
    assert (
        pz.price_premium(coffee_fit, PRODUCTS, 1, {"organic": 1}, (4, 4.1))["at_bound"].item() > 0.9
    )


def test_for_one_kind_of_person_both_kinds_of_willingness_to_pay_agree(real):
    fit = fit_minivans(real("minivan"), "price")
    premium = pz.price_premium(fit, VANS, 1, {"cargo": "3ft"})
    assert 1000 * premium["median"].item() == pytest.approx(2751, abs=40)


def test_willingness_to_pay_by_segment_is_that_segments_median(small_fit):
    found = pz.willingness_to_pay(
        small_fit, PRODUCTS.iloc[[1]].assign(organic=1), PRODUCTS.iloc[1], by="young"
    )
    worths = draws_of(small_fit, "respondent_coef")[
        :, small_fit.data.groupby("respondent")["young"].first()
    ]
    expected = np.median(np.median(-worths[..., 2] / worths[..., 3], axis=1))
    assert found.loc[(True, 1), "median"] == pytest.approx(expected)
    assert found.loc[(True, 1), "wrong_sign"] == pytest.approx((worths[..., 3] >= 0).mean())


def test_importance_and_part_worths_span_the_levels_shown(small_fit):
    worths = draws_of(small_fit, "respondent_coef")
    brands = np.dstack([0 * worths[..., 0], worths[..., :2]])
    ranges = np.array([np.ptp(brands, axis=2), abs(worths[..., 2]), 3 * abs(worths[..., 3])])
    assert_summarises(pz.importance(small_fit).loc["price"], (ranges[2] / ranges.sum(0)).mean(1))
    crema = brands[..., 2] - brands.mean(axis=2)
    raw, rescaled = (pz.part_worths(small_fit, own) for own in ("raw", "zero_centred_differences"))
    assert_summarises(raw.loc["brand", "Crema"], crema.mean(axis=1))
    assert_summarises(rescaled.loc["brand", "Crema"], (300 * crema / ranges.sum(0)).mean(axis=1))
    assert set(rescaled["scale"]) == {"zero-centred differences"}


def test_under_an_interaction_the_other_attribute_is_as_shown(coffee):
    fit = short_fit(coffee_spec("chosen ~ organic * price", population=pz.Pooled()), coffee)
    organic, _, both, _ = draws_of(fit, "coef").T
    assert_summarises(
        pz.part_worths(fit).loc["organic", 1], (organic + both * coffee["price"].mean()) / 2
    )


def test_cents_and_shuffled_rows_and_levels_give_the_same_market(coffee_fit):
    table = coffee_fit.data.sample(frac=1, random_state=0).assign(
        price=lambda own: 100 * own["price"]
    )
    table["brand"] = pd.Categorical(table["brand"], ["none", "Crema", "Brisk", "Aroma"])
    other, cents = (
        coffee_fit.spec.fit(table, seed=2),
        PRODUCTS.assign(price=100 * PRODUCTS["price"]),
    )
    # Between two single fits, a simulated share's bounds differ by 0.004 in sd. So take three each.
    sides = [
        ([first, *(first.spec.fit(first.data, seed=seed) for seed in seeds)], products)
        for first, seeds, products in ((coffee_fit, (3, 4), PRODUCTS), (other, (5, 6), cents))
    ]
    for rule in ("preference", "randomised_first_choice"):
        pair = (sum(pz.shares(fit, own, rule=rule) for fit in fits) / 3 for fits, own in sides)
        np.testing.assert_allclose(*pair, atol=0.012)
    np.testing.assert_allclose(pz.importance(other), pz.importance(coffee_fit), atol=0.012)
    price = pz.best_price(coffee_fit, PRODUCTS, 1, 3.5)["price"].item()
    assert pz.best_price(other, cents, 1, 350)["price"].item() == pytest.approx(
        100 * price, rel=0.01
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rule": "first choice"}, "Did you mean 'first_choice'"),
        ({"weight": "age"}, "Did you mean 'weights'"),
        ({"by": "task"}, "changes within"),
        ({"product_error": 0.5}, "for the rule"),
    ],
)
def test_unusable_options_name_the_cause(coffee_fit, options, cause):
    with pytest.raises(pz.InputError, match=cause):
        pz.shares(coffee_fit, PRODUCTS, **options)


def test_a_product_may_be_named_by_a_tuple_and_a_base_by_its_label(coffee_fit):
    market = PRODUCTS.set_index(["brand", "organic"], drop=False)
    np.testing.assert_allclose(
        pz.share_curve(coffee_fit, market, ("Aroma", 0), [5]),
        pz.share_curve(coffee_fit, PRODUCTS, 1, [5]),
    )
    expected = pz.willingness_to_pay(coffee_fit, PRODUCTS, PRODUCTS.iloc[1])
    for base in (1, PRODUCTS.iloc[[1]]):
        pd.testing.assert_frame_equal(pz.willingness_to_pay(coffee_fit, PRODUCTS, base), expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fit, market: pz.share_elasticities(fit, market[3:]), "has no price"),
        (lambda fit, market: pz.price_premium(fit, market, 0, {"brand": "none"}), "has no price"),
        (lambda fit, market: pz.best_price(fit, market, 0, objective="share", own=3), "own= names"),
        (lambda fit, market: pz.best_price(fit, market, 0, market["price"]), "a whole Series"),
    ],
)
def test_the_none_option_and_a_series_of_costs_are_refused_by_name(coffee_fit, call, cause):
    market = pd.concat([PRODUCTS, pd.DataFrame({"brand": ["none"]})], ignore_index=True)
    with pytest.raises(pz.InputError, match=cause):
        call(coffee_fit, market)


@pytest.mark.parametrize("options", [{"population": pz.Pooled()}, {"fixed": "price:age"}])
def test_respondents_keep_their_own_facts_unless_the_market_states_them(options):
    table = pz.examples.coffee_conjoint(12, 6).assign(
        band=lambda t: np.where(t["age"] > 45, "old", "young")
    )
    formula = "chosen ~ brand + organic + price + price:age + organic:band"
    fit = short_fit(coffee_spec(formula, price="price", **options), table)
    market = pd.concat([PRODUCTS, pd.DataFrame({"brand": ["none"]})], ignore_index=True)
    people = table[["respondent", "age", "band"]].drop_duplicates().assign(task=1)
    for stated in ({}, {"age": 30, "band": "young"}):
        tasks = people.merge(market.reset_index(), how="cross").assign(**stated)
        segment = people["band"].to_numpy().repeat(len(market))
        expected = fit.predict(tasks)["mean"].groupby([segment, tasks["index"]]).mean()
        found = pz.shares(fit, market.assign(**stated), by="band")["mean"]
        np.testing.assert_allclose(found, expected, rtol=1e-4)
    assert pz.importance(fit, by="band").xs("price", level=1)["mean"].nunique() == 2
    best = pz.best_products(fit, market, cost=3, top=1)
    offered = pd.concat([best[["brand", "organic", "price"]], market], ignore_index=True)
    assert "age" not in best
    assert best["share"].item() == pytest.approx(pz.shares(fit, offered)["mean"][0])
    stated = market.assign(age=30, band="young")
    assert set(pz.best_products(fit, stated, cost=3)["age"]) == {30}
    randomised = pz.shares(fit, market, rule="randomised_first_choice", over="population")
    assert randomised["mean"].sum() == pytest.approx(1)


def test_weights_are_named_and_not_passed(coffee_fit):
    with pytest.raises(pz.InputError, match="name of one column"):
        pz.shares(coffee_fit, PRODUCTS, weights=coffee_fit.data["age"])
