"""The pruning rules, their record, and the corrections that a fit makes from it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, softmax
from shortcuts import draws_of, short_fit
from typer.testing import CliRunner

import pricezoo as pz
from pricezoo.cli import app
from pricezoo.pruning.rules import Rule, chances

DEMAND = pz.Demand("sales ~ price", price="price")
SHELF = pd.DataFrame(
    {"brand": [*"ABCDE"] * 2, "sales": [30, 15, 5, 4, 1, 20, 10, 10, 3, 2], "price": range(10)}
)
POOLED = pz.Choice(
    "chosen ~ x + price", respondent="who", task="trip", population=pz.Pooled(), price="price"
)


def purchases(trips=3000, items=20):
    rng = np.random.default_rng(0)
    x, price = np.linspace(-1.5, 1.5, items), rng.uniform(1, 3, (trips, items))
    utility = rng.gumbel(x - 1.5 * price)
    trip, item = np.indices(price.shape).reshape(2, -1)
    chosen = (utility == utility.max(axis=1, keepdims=True)).ravel().astype(int)
    table = {"who": trip // 10, "trip": trip, "sku": item, "x": x[item], "price": price.ravel()}
    return pd.DataFrame(table | {"chosen": chosen})


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ({"top": 2}, "AB"),
        ({"above": 0.1}, "ABC"),
        ({"cumulative": 0.75}, "AB"),
        ({"cumulative": 0.76}, "ABC"),
    ],
)
def test_rules_keep_the_popular_items(rule, kept):
    table = pz.prune(DEMAND, SHELF.sample(frac=1, random_state=0), "brand", **rule)
    assert "".join(sorted(table["brand"].unique())) == kept
    with pytest.warns(pz.ApproximationWarning, match="picked by their outcomes"):
        short_fit(DEMAND, table)


@pytest.mark.parametrize("name", ["random", "proportional"])
def test_samples_have_their_stated_chances(name):
    shares, rng = np.array([0.6, 0.2, 0.1, 0.06, 0.04, 0]), np.random.default_rng(0)
    picks = np.array([Rule(name, 3).pick(shares, rng) for _ in range(4000)])
    expected = [0.5] * 6 if name == "random" else [1, 1, 0.5, 0.3, 0.2, 0]
    assert (picks.sum(axis=1) == 3).all()
    np.testing.assert_allclose(picks.mean(axis=0), expected, atol=0.03)


def test_a_proportional_sample_is_weighted_by_inverse_chances():
    table = pz.examples.brand_sales(50)
    kept = pz.prune(DEMAND, table, proportional=20, seed=1)
    weights = short_fit(DEMAND, kept).design.weights
    inverse = 1 / chances((table["sales"] / table["sales"].sum()).to_numpy(), 20)[kept.index]
    np.testing.assert_allclose(weights / weights.sum(), inverse / inverse.sum())
    assert weights.sum() == pytest.approx(inverse.sum() ** 2 / (inverse**2).sum())


def test_the_record_survives_a_file_and_corrects_the_fit(tmp_path):
    table = pz.examples.brand_sales(2000)
    table.to_csv(tmp_path / "all.csv", index=False)
    (tmp_path / "spec.toml").write_text('model = "demand"\nformula = "sales ~ price"\n')
    spec, data, kept = (str(tmp_path / name) for name in ("spec.toml", "all.csv", "kept.csv"))
    for words in (
        ["prune", spec, data, "--top", "1000", "--out", kept],
        ["fit", spec, kept, "--seed", "1", "--out", str(tmp_path)],
    ):
        result = CliRunner().invoke(app, words)
        assert result.exit_code == 0, result.output
    assert [name for name in pd.read_csv(kept) if not name.startswith("pruned_")] == [*table]
    fit = pz.load(tmp_path / "fit.nc")
    slope = fit.summary().loc["coef[price]"]
    assert fit.spec.truncated_below == pytest.approx(table["sales"].nlargest(1001).iloc[-1])
    assert abs(slope["mean"] + 25) < 3 * slope["sd"] < 8
    assert "1,000 were kept" in (tmp_path / "report.html").read_text("utf-8")


def test_choice_tasks_go_with_their_chosen_item_or_merge():
    table = purchases(200)
    top = table.groupby("sku")["chosen"].sum().nlargest(3)
    kept = pz.prune(POOLED, table, "sku", top=3)
    assert (len(kept), kept["chosen"].sum()) == (3 * top.sum(), top.sum())
    merged = pz.prune(POOLED, table, "sku", top=3, rest="other")
    other, rest = merged[merged["sku"] == "other"], table[~table["sku"].isin(top.index)]
    assert (len(merged), len(other), other["chosen"].sum()) == (800, 200, 200 - top.sum())
    first, picks = rest[rest["trip"] == 0], rest.groupby("sku")["chosen"].sum()
    assert other["price"].iloc[0] == pytest.approx(np.average(first["price"], weights=picks))


@pytest.mark.parametrize("by", [None, "sku"])
def test_sampled_alternatives_recover_the_truth(by):
    kept = pz.sample_alternatives(POOLED, purchases(), 4, by, seed=1)
    fit = POOLED.fit(kept, seed=1)
    summary = fit.summary()
    assert kept.groupby("trip").size().max() == 4
    assert (abs(summary["mean"] - [1, -1.5]) < 3 * summary["sd"]).all()
    utility = kept[["x", "price"]] @ draws_of(fit, "coef")[0] + kept.get("pruned_offset", 0)
    logs = utility.groupby(kept["trip"]).transform(log_softmax)[kept["chosen"] == 1]
    np.testing.assert_allclose(fit.log_likelihood()[0, 0], logs, atol=1e-6)
    if by:
        assert (
            POOLED.fit(kept.drop(columns="pruned_offset"), seed=1).summary()["mean"].iloc[0] < 0.5
        )
        model = POOLED.build(kept[kept["trip"] < 20])
        start = model.initial_point()
        chances = kept[kept["trip"] < 20].groupby("trip")["pruned_offset"].transform(softmax)
        expected = np.log(chances[kept["chosen"] == 1]).sum()
        found = model.compile_logp(model.observed_RVs, mode="FAST_COMPILE")(start)
        assert found == pytest.approx(expected)


def test_sensitivity_shows_the_bias_of_the_top_rule_and_not_of_the_remedies():
    rules = {
        "top": {"top": 500, "correction": "none"},
        "truncated": {"top": 500},
        "lot": {"random": 500},
    }
    found = pz.pruning_sensitivity(DEMAND, pz.examples.brand_sales(1000), rules=rules, seed=1)
    slopes = found.coefficients.xs("price", level="term")
    assert slopes.loc["top", "shift"] > 10
    assert (abs(slopes.loc[["truncated", "lot"], "mean"] + 25) < 5).all()
    assert found.rules.loc["top", "elasticity_gap"] > 0.05
    assert found.rules["converged"].all()


def test_sensitivity_compares_only_like_with_like():
    table = pz.examples.coffee_conjoint(respondents=80, tasks=8)
    spec = pz.Choice(
        "chosen ~ brand + organic + price",
        respondent="respondent",
        task="task",
        none={"brand": "none"},
        price="price",
        population=pz.LatentClasses(2),
    )
    rules = {"top": {"top": 2}}
    found = pz.pruning_sensitivity(spec, table, "brand", rules, seed=1)
    assert list(found.coefficients.loc["top"].index) == ["organic", "price"]
    assert len(found.popularity) == len(found.elasticities) == 2
    assert found.popularity[["share", "full"]].sum().tolist() == pytest.approx([1, 1])
    assert found.segments["units"].sum() == found.fits["top"].data["respondent"].nunique()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"top": 2, "above": 0.1}, "exactly one"),
        ({"tpo": 2}, "Did you mean 'top'"),
        ({"cumulative": 80}, "between 0 and 1"),
        ({"above": 0.9}, "No item has"),
        ({"top": 2, "correction": "truncation"}, "one row for each item"),
        ({"top": 2, "by": "brnd"}, "brand"),
        ({"top": 2, "by": "price", "rest": "other"}, "as a number"),
    ],
)
def test_bad_rules_are_refused(options, message):
    with pytest.raises(pz.InputError, match=message):
        pz.prune(DEMAND, SHELF, **{"by": "brand"} | options)


@pytest.mark.parametrize(
    ("top", "purchases", "log_likelihood", "slopes"),
    [(99, 4417, -15104.61, [-2.716, 1.479, 0.676]), (4, 3237, -9848.22, [-2.561, 1.422, 0.528])],
)
@pytest.mark.filterwarnings("ignore::pricezoo.errors.ApproximationWarning")
def test_softener_matches_its_reference_fits(outside, top, purchases, log_likelihood, slopes):
    table = pd.read_csv(outside("data/softener.csv.gz")).query("week <= 643")
    formula = "chosen ~ brand + form + formula + size + log(price) + display + feature"
    spec = pz.Choice(formula, respondent="household", task="trip", population=pz.Pooled())
    fit = spec.fit(pz.prune(spec, table, "brand", top=top), seed=1)
    summary = fit.summary().iloc[-3:]
    chances = fit.predict()["mean"][fit.data["chosen"] == 1]
    assert len(chances) == purchases
    assert np.log(chances).sum() == pytest.approx(log_likelihood, abs=1)
    assert (abs(summary["mean"] - slopes) < 0.15 * summary["sd"]).all()


def test_a_correction_is_not_lost_on_another_spec_or_table():
    table = pz.examples.brand_sales(60).round().assign(n=2)
    sample = pz.prune(DEMAND, table, proportional=30, seed=1)
    weighted = DEMAND.changed(weights="n")
    with pytest.raises(pz.InputError, match="without weights='n'"):
        weighted.resolve_priors(sample)
    both = pz.prune(weighted, table, proportional=30, seed=1)
    np.testing.assert_allclose(
        short_fit(weighted, both).design.weights, 2 * sample["pruned_weight"]
    )
    with pytest.raises(pz.InputError, match="only Demand"):
        pz.Orders("sales ~ price").resolve_priors(pz.prune(DEMAND, table, top=30))
    assert pz.holdout(short_fit(DEMAND, sample), table)["count"].iloc[0] == 60
