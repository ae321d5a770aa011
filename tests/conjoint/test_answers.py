"""Dual response, MaxDiff and attributes that only some alternatives have, against sums by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax, logsumexp, softmax
from shortcuts import assert_summarises, draws_of, short_fit

import pricezoo as pz
from pricezoo.models import picks
from pricezoo.models.forward import forward

WHO = {"respondent": "respondent", "task": "task"}
DUAL = pz.Choice("chosen ~ brand + price", dual_response="would_buy", price="price", **WHO)
MAXDIFF = pz.MaxDiff("answer ~ feature", **WHO)


@pytest.fixture(scope="module")
def phones():
    return pz.examples.phone_conjoint(30, 4)


@pytest.fixture(scope="module")
def features():
    return pz.examples.feature_maxdiff(120)


@pytest.fixture(scope="module")
def maxdiff_fit(features):
    return MAXDIFF.fit(features, seed=1)


@pytest.mark.parametrize("label", [int, "row {}".format], ids=["numbers", "text"])
def test_added_none_rows_get_labels_of_their_own(phones, label):
    table = phones.rename(index=label)
    table.loc[table.index[-3:], "chosen"] = 0  # The labels of a dropped task stay unused.
    usable = DUAL.changed(unanswered="drop").usable(table)
    added = usable["none"] == 1
    assert usable.index.is_unique
    assert usable.index[~added].equals(table.index[:-3])
    assert usable.index[added].intersection(table.index).empty
    assert added.sum() == len(table) // 3 - 1


def by_hand(spec, table, worths):
    """Return each task's log likelihood, given part-worths by respondent and term."""
    found = []
    for (person, _), rows in table.groupby(["respondent", "task"]):
        own = worths.loc[person]
        if spec is MAXDIFF:
            u, y = np.array([own.get(f"feature[{f}]", 0) for f in rows["feature"]]), rows["answer"]
            found.append(log_softmax(u)[y == 1][0] + log_softmax(-u[y != 1])[y[y != 1] == -1][0])
            continue
        u = (
            np.array([own.get(f"brand[{b}]", 0) for b in rows["brand"]])
            + own["price"] * rows["price"]
        )
        buys = rows["would_buy"].iloc[0]
        second = (
            0 if pd.isna(buys) else np.log(expit((2 * buys - 1) * (logsumexp(u) - own["none"])))
        )
        found.append(log_softmax(u.to_numpy())[rows["chosen"] == 1][0] + second)
    return np.array(found)


@pytest.mark.parametrize("spec", [DUAL, MAXDIFF], ids=["dual", "maxdiff"])
def test_prediction_and_the_graph_match_a_ragged_table_by_hand(spec, phones, features):
    import pymc as pm

    table = phones if spec is DUAL else features.head(240)
    table = table.drop(table.index[table[spec.response.label] == 0][::7])
    if spec is DUAL:  # The second question was left out of some tasks.
        table["would_buy"] = table["would_buy"].mask(table["task"] == 2)
    fit = short_fit(spec, table.sample(frac=1, random_state=0))
    worths = fit.draws["respondent_coef"].isel(chain=0, draw=0).to_pandas()
    expected = by_hand(spec, table, worths)
    np.testing.assert_allclose(fit.log_likelihood()[0, 0], expected, rtol=1e-5)
    model = spec.graph(fit.design, fit.priors)
    density = pm.logp(model["outcome"], spec.observed_from(fit.design))
    model.add_named_variable(density.copy("density"))
    given = forward(model, ["density"], ["coef", "respondent_coef"])
    found = given(0, fit.posterior["coef"][0], worths.to_numpy())["density"]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("spec", [DUAL, MAXDIFF], ids=["dual", "maxdiff"])
@pytest.mark.parametrize("seed", range(3))
def test_every_possible_answer_survives_its_coding(spec, seed, phones, features):
    design = spec.design(spec.usable(phones if spec is DUAL else features))
    possible = picks.possible_answers(design)[0] >= 0
    assert (possible.sum(axis=1) == (6 if spec is DUAL else 12)).all()
    observed = (np.random.default_rng(seed).random(possible.shape) * possible).argmax(axis=1)
    marked = type(design)(**vars(design) | {"outcome": spec.outcome_from(design, observed)})
    np.testing.assert_array_equal(spec.observed_from(marked), observed)


def test_second_answers_may_be_words_or_stand_only_in_the_chosen_row(phones):
    plain = DUAL.outcomes(DUAL.usable(phones))
    words = phones["would_buy"].map({1: "Yes", 0: " no"})
    for column in (
        words,
        words.where(phones["chosen"] == 1),
        phones["would_buy"] * phones["chosen"],
    ):
        table = DUAL.usable(phones.assign(would_buy=column))
        np.testing.assert_array_equal(DUAL.outcomes(table), plain)
        assert len(DUAL.usable(table)) == len(table)


def test_the_simulator_offers_none_after_a_dual_response(phones):
    fit = short_fit(DUAL, phones)
    market = pd.DataFrame({"brand": ["Atlas", None], "price": [400, None], "none": [0, 1]})
    own = draws_of(fit, "respondent_coef")
    assert_summarises(pz.shares(fit, market).loc[0], expit(400 * own[..., 2] - own[..., 3]).mean(1))


def test_a_price_of_zero_may_mark_the_none_option(phones):
    marked, plain = (short_fit(spec, phones) for spec in (DUAL.changed(none={"price": 0}), DUAL))
    pd.testing.assert_frame_equal(pz.elasticity(marked, "brand"), pz.elasticity(plain, "brand"))


@pytest.mark.parametrize("question", [pz.elasticity, pz.optimal_price, pz.price_curve])
def test_pricing_a_maxdiff_fit_points_to_its_scores(question, maxdiff_fit):
    with pytest.raises(pz.InputError, match=r"MaxDiff has none.*item_scores"):
        question(maxdiff_fit)


def test_maxdiff_recovers_the_items_and_rescales_them(maxdiff_fit):
    raw = pz.item_scores(maxdiff_fit, "raw")["mean"]
    np.testing.assert_allclose(raw[pz.examples.FEATURES.index], pz.examples.FEATURES, atol=0.35)
    own = np.pad(maxdiff_fit.posterior.thinned(1000)["respondent_coef"], [(0, 0), (0, 0), (1, 0)])
    odds = np.exp(own - own.mean(axis=2, keepdims=True))
    scores = 100 * softmax(np.log(odds / (odds + 3)), axis=2)
    assert_summarises(pz.item_scores(maxdiff_fit).iloc[0], scores[..., 0].mean(axis=1))
    np.testing.assert_allclose(pz.respondent_utilities(maxdiff_fit), scores.mean(axis=0), rtol=1e-4)
    assert "Item scores" in pz.report_tables(maxdiff_fit)


def test_numbered_items_are_levels(features):
    numbered = features.assign(feature=pd.factorize(features["feature"])[0])
    assert len(MAXDIFF.design(numbered).terms) == 7


def test_counts_match_pandas(phones, features):
    found = pz.counts(MAXDIFF, features).loc["feature"]
    np.testing.assert_allclose(found["score"], features.groupby("feature")["answer"].mean())
    found = pz.counts(DUAL, phones)["share"]
    np.testing.assert_allclose(found["price"], phones.groupby("price")["chosen"].mean())
    assert found["none", "none"] == pytest.approx(1 - phones["would_buy"].mean())


@pytest.mark.parametrize("pen", ["pen", "S(pen)", "T(pen, 'smart')", "log(width)"])
def test_an_empty_cell_is_the_average_level_under_any_coding(pen, phones):
    table = phones.assign(width=phones["pen"].map({"basic": 1, "fine": 2, "smart": 4}))
    name = "width" if "width" in pen else "pen"
    x = pz.Choice(f"chosen ~ {pen}", optional=name, **WHO).design(table).rows.x
    by_level = pd.DataFrame(x).groupby(table["pen"]).first()
    expected = x[table["pen"].notna()].mean(axis=0) if name == "width" else by_level.mean()
    np.testing.assert_allclose(x[table["pen"].isna()] - np.array(expected), 0, atol=1e-12)
    with pytest.raises(pz.InputError, match="is missing in"):
        pz.Choice(f"chosen ~ {pen}", **WHO).design(table)


@pytest.mark.parametrize(
    ("spec", "change", "message"),
    [
        (DUAL, lambda t: t.assign(would_buy="maybe"), "yes or no"),
        (DUAL, lambda t: t.assign(would_buy=1 - t["chosen"]), "chosen row does not hold"),
        (MAXDIFF, lambda t: t.assign(answer=t["answer"].clip(0)), "No row is worst"),
        (MAXDIFF, lambda t: t.assign(answer=t["answer"].abs()), "More than one row is best"),
        (MAXDIFF, lambda t: t.assign(answer=2 * t["answer"]), "-1 for the worst"),
    ],
)
def test_bad_answers_are_refused(spec, change, message, phones, features):
    with pytest.raises(pz.InputError, match=message):
        spec.resolve_priors(change(phones if spec is DUAL else features))
