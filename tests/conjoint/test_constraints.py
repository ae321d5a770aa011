"""Constraints hold in every draw, and the natural moments are the population's."""

import numpy as np
import pandas as pd
import pytest
from shortcuts import draws_of, short_fit

import pricezoo as pz

WHO = {"respondent": "respondent", "task": "task"}
STORAGE = ["64 GB", "128 GB", "256 GB"]
RULES = {"price": "negative", "storage": STORAGE}


@pytest.fixture(scope="module")
def phones():
    return pz.examples.phone_conjoint(80)


@pytest.fixture(scope="module")
def fit(phones):
    spec = pz.Choice("chosen ~ brand + storage + price", price="price", constraints=RULES, **WHO)
    return spec.fit(phones, seed=1)


def utilities(spec, design, coef, **columns):
    products = pd.DataFrame({"brand": "Nova", "storage": "64 GB", "price": 400} | columns)
    return coef @ spec.table.alternatives(design.coding, products).x.T


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("terms", "rules"),
    [
        ("S(storage) + log(price)", RULES),
        ("T(storage, '256 GB') + C(price)", RULES),
        ("storage + brand * price", RULES),
        ("storage + price + I(price ** 2)", RULES),
        ("storage * brand + price", RULES),
        (
            "storage + price",
            {"price": "decreasing", "storage": [STORAGE[:2], STORAGE[1:], STORAGE[::2]]},
        ),
    ],
)
def test_any_latent_coefficients_become_ordered_under_any_coding(terms, rules, seed, phones):
    spec = pz.Choice(f"chosen ~ {terms}", constraints=rules, **WHO)
    design = spec.design(phones)
    latent = np.random.default_rng(seed).normal(0, 4, (500, len(design.terms))) @ design.basis.T
    coef = design.constraints.natural(latent)
    for brand in ("Atlas", "Nova", "Pico"):
        assert (np.diff(utilities(spec, design, coef, brand=brand, storage=STORAGE)) > 0).all()
        prices = [300, 400, 500, 600]
        assert (np.diff(utilities(spec, design, coef, brand=brand, price=prices)) < 0).all()


def test_every_respondent_old_or_new_obeys_in_every_draw(fit):
    own = draws_of(fit, "respondent_coef")
    assert (own[..., -1] < 0).all()
    assert (np.diff(utilities(fit.spec, fit.design, own, storage=STORAGE)) > 0).all()
    pair = pd.DataFrame({"brand": "Nova", "storage": "64 GB", "price": [400, 500]})
    rows = fit.spec.rows(pair.assign(respondent="new", task=1), fit.record.coding)
    assert (np.diff(fit.posterior.predictor(rows, np.arange(2)).eta, axis=0) < 0).all()
    assert pz.shares(fit, pair, rule="first_choice", over="population")["mean"][0] == pytest.approx(
        1
    )
    willingness = pz.willingness_to_pay(fit, pair.assign(storage=STORAGE[:2]), 0)
    assert willingness.loc[1, "lower"] > 0
    assert willingness["wrong_sign"].isna().all()


def test_natural_moments_match_simulation(fit):
    draw = fit.draws.isel(chain=0, draw=0)
    sd, corr = draw["latent_sd"].to_numpy(), draw["latent_corr"].to_numpy()
    rng = np.random.default_rng(0)
    latent = rng.multivariate_normal(draw["latent_coef"], corr * np.outer(sd, sd), 400_000)
    people, spread = fit.design.constraints.natural(latent), draw["respondent_sd"].to_numpy()
    np.testing.assert_allclose((people.mean(axis=0) - draw["coef"]) / spread, 0, atol=0.01)
    np.testing.assert_allclose(people.std(axis=0), spread, rtol=0.01)
    np.testing.assert_allclose(np.corrcoef(people.T), draw["respondent_corr"], atol=0.01)


def test_a_constraint_that_does_not_bind_changes_little_in_any_units(phones):
    options = {"price": "price", "population": pz.Pooled(), **WHO}
    free = pz.Choice("chosen ~ brand + price", **options).fit(phones, seed=1).summary().iloc[-1]
    spec = pz.Choice("chosen ~ brand + price", constraints={"price": "negative"}, **options)
    cents = (
        spec.fit(phones.assign(price=100 * phones["price"]), seed=1).summary().loc["coef[price]"]
    )
    assert 100 * cents["mean"] == pytest.approx(free["mean"], abs=0.2 * free["sd"])
    assert 100 * cents["sd"] == pytest.approx(free["sd"], rel=0.1)


@pytest.mark.parametrize("options", [{"fixed": "price"}, {"population": pz.LatentClasses(2)}])
def test_a_constraint_against_the_data_holds_for_fixed_terms_and_classes(options, phones):
    spec = pz.Choice("chosen ~ brand + price", constraints={"price": "positive"}, **options, **WHO)
    fit = short_fit(spec, phones)
    assert (fit.posterior["class_coef" if "population" in options else "coef"][..., -1] > 0).all()


def test_calibration_passes_with_a_dual_response(phones):
    spec = pz.Choice(
        "chosen ~ storage + price", dual_response="would_buy", constraints=RULES, **WHO
    )
    result = pz.sbc(spec, phones.query("respondent <= 12 and task <= 4"), replicates=60, seed=1)
    assert result.passed, result


def test_a_saved_fit_keeps_its_constraints(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    again, new = pz.load(tmp_path / "fit.nc"), fit.data.head(3).assign(respondent="new")
    assert again.spec == fit.spec
    assert again.predict(new).equals(fit.predict(new))


@pytest.mark.parametrize(
    ("terms", "rules", "message"),
    [
        ("price", {"prize": "negative"}, "Did you mean 'price'"),
        ("price", {"price": -1}, "Give 'positive'"),
        ("price", {"price": [600, 300]}, r"write C\(price\)"),
        ("storage", {"storage": "increasing"}, "List them from worst to best"),
        ("storage", {"storage": ["64 GB", "128GB"]}, "Did you mean '128 GB'"),
        ("storage", {"storage": [*STORAGE, "64 GB"]}, "contradict"),
        ("storage * price", RULES, "only one may be constrained"),
    ],
)
def test_bad_constraints_name_their_remedy(terms, rules, message, phones):
    with pytest.raises(pz.InputError, match=message):
        pz.Choice(f"chosen ~ {terms}", constraints=rules, **WHO).resolve_priors(phones)
