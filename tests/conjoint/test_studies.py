"""Respondent weights, held-out tasks, random answering and the export of utilities."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from shortcuts import coffee_spec, short_fit
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app

WHO = {"respondent": "respondent", "task": "task"}
FORMULA = "chosen ~ brand + storage + price"


@pytest.fixture(scope="module")
def phones():
    return pz.examples.phone_conjoint(300)


@pytest.fixture(scope="module")
def fit(phones):
    return pz.Choice(FORMULA, price="price", holdout=9, weights="weight", **WHO).fit(phones, seed=1)


def test_weights_move_the_population_to_the_weighted_average(fit, phones):
    weights = phones.groupby("respondent")["weight"].first()
    slopes = fit.posterior["respondent_coef"][..., -1].mean(axis=0)
    weighted, sd = np.average(slopes, weights=weights), fit.posterior["coef"][:, -1].std()
    assert fit.posterior["coef"][:, -1].mean() == pytest.approx(weighted, abs=0.2 * sd)
    assert weighted > slopes.mean() + sd  # Students mind the price, and are over-sampled.
    market = phones.head(3)
    assert pz.shares(fit, market).equals(pz.shares(fit, market, weights="weight"))
    assert fit.predict(market.assign(respondent="new").drop(columns="weight"))["new_group"].all()


def test_weights_that_the_covariates_determine_add_no_covariate(phones):
    design = pz.Choice(FORMULA, covariates="student", weights="weight", **WHO).design(phones)
    assert design.covariates == ["student"]
    assert design.coding.covariate_means == pytest.approx([0.25])
    equal = pz.Choice(FORMULA, weights="weight", **WHO).design(phones.assign(weight=2))
    assert equal.covariates == []


def test_pooled_weights_give_the_estimates_of_repeated_respondents(phones):
    options = {"population": pz.Pooled(), **WHO}
    weighted = pz.Choice(FORMULA, weights="weight", **options).fit(phones, seed=1)
    others = phones[~phones["student"]]
    copies = [others.assign(respondent=others["respondent"] + 1000 * n) for n in (1, 2)]
    repeated = pz.Choice(FORMULA, **options).fit(pd.concat([phones, *copies]), seed=1).summary()
    found = weighted.summary()
    assert (abs(found["mean"] - repeated["mean"]) < 0.15 * found["sd"]).all()
    np.testing.assert_allclose(found["sd"] / repeated["sd"], 2**0.5, rtol=0.1)
    assert pz.loo(weighted)["units"].item() == 2700


def test_held_out_tasks_are_scored_and_never_fitted(fit, phones, tmp_path):
    assert set(fit.held_out["task"]) == {9}
    assert len(fit.data) + len(fit.held_out) == len(phones)
    fit.save(tmp_path / "fit.nc")
    found = pz.holdout(pz.load(tmp_path / "fit.nc"))
    x = fit.spec.rows(fit.held_out, fit.record.coding).x[:3]
    chances = softmax(fit.posterior["respondent_coef"] @ x.T, axis=2).mean(axis=0)
    chosen = fit.held_out["chosen"].to_numpy().reshape(-1, 3)
    expected = {
        "log_score": np.log((chances * chosen).sum(axis=1)).mean(),
        "hit_rate": (chances.argmax(axis=1) == chosen.argmax(axis=1)).mean(),
        "share_error": abs((chances - chosen).mean(axis=0)).mean(),
    }
    assert found["mean"][[*expected]].to_dict() == pytest.approx(expected, rel=1e-4)
    assert found["chance"][:3].tolist() == pytest.approx(
        [-np.log(3), 1 / 3, abs(1 / 3 - chosen.mean(axis=0)).mean()]
    )
    assert found.loc["log_score", "mean"] > found.loc["log_score", "pooled"]


def test_a_column_can_mark_the_held_out_tasks(phones):
    table = phones.assign(
        kept=np.where(phones["task"] == phones["respondent"] % 9 + 1, "no", "yes")
    )
    assert pz.Choice(FORMULA, holdout={"kept": "no"}, **WHO).held_out(table).sum() == 900
    with pytest.raises(pz.InputError, match="never holds"):
        pz.Choice(FORMULA, holdout=[10], **WHO).resolve_priors(phones)


@pytest.mark.parametrize("population", [None, pz.LatentClasses(2)], ids=["normal", "classes"])
def test_the_cut_off_catches_random_answers_at_its_stated_rate(population):
    table = pz.examples.coffee_conjoint(400, 16)
    random = table["respondent"] <= 100
    slots = np.random.default_rng(0).integers(1, 5, len(table) // 4).repeat(4)
    table["chosen"] = table["chosen"].mask(random, (table["alternative"] == slots).astype(int))
    fit = coffee_spec(population=population).fit(table, seed=1)
    found = pz.root_likelihood(fit)
    assert found["flagged"][:100].mean() == pytest.approx(0.95, abs=0.06)
    assert found["flagged"][100:].mean() < 0.6
    np.testing.assert_allclose(found["chance"], 0.25)
    each = fit.log_likelihood().to_numpy().reshape(-1, 400, 16)
    np.testing.assert_allclose(found["rlh"], np.exp(each.mean(axis=2)).mean(axis=0), rtol=0.02)


def test_exported_levels_add_up_to_each_respondents_utility(coffee, tmp_path):
    fit = short_fit(coffee_spec(), coffee)
    fit.save(tmp_path / "fit.nc")
    CliRunner().invoke(app, ["utilities", str(tmp_path / "fit.nc")])
    levels = pd.read_csv(tmp_path / "utilities.csv", index_col=0)
    terms = pz.respondent_utilities(fit, "coefficients")
    np.testing.assert_allclose(terms, fit.posterior["respondent_coef"].mean(axis=0))
    np.testing.assert_allclose(
        levels[["brand: Crema", "organic: 1", "price: 6"]].sum(axis=1) - levels["none"],
        terms @ [0, 1, 1, 6, -1],
        atol=1e-6,
    )
