"""The options of a choice study, used together and on untidy tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from shortcuts import draws_of, short_fit

import pricezoo as pz

WHO = {"respondent": "respondent", "task": "task"}
DUAL = {"dual_response": "would_buy", **WHO}
FORMULA = "chosen ~ brand + price"


@pytest.fixture(scope="module")
def phones():
    return pz.examples.phone_conjoint(30, 4)


def test_new_respondents_are_classified_by_both_answers(phones):
    fit = short_fit(pz.Choice("chosen ~ price", population=pz.LatentClasses(2), **DUAL), phones)
    new = phones.head(3).assign(respondent="new", chosen=[1, 0, 0], would_buy=0)
    utility = draws_of(fit, "class_coef") @ np.c_[[*new["price"], 0], [0, 0, 0, 1]].T
    both = softmax(utility[..., :3], axis=2)[..., 0] * softmax(utility, axis=2)[..., 3]
    joint = both * draws_of(fit, "class_size")
    expected = (joint / joint.sum(axis=1, keepdims=True)).mean(axis=0)
    np.testing.assert_allclose(pz.membership(fit, new).loc["new", [1, 2]], expected, atol=1e-4)


def test_nullable_columns_give_the_same_part_worths(phones):
    spec = pz.Choice(f"{FORMULA} + pen", optional="pen", **WHO)
    plain, nullable = (
        pz.part_worths(short_fit(spec, t)) for t in (phones, phones.convert_dtypes())
    )
    pd.testing.assert_frame_equal(nullable, plain)


def test_a_fact_in_the_formula_can_split_shares_under_a_dual_response(phones):
    spec = pz.Choice("chosen ~ price + price:student", population=pz.Pooled(), **DUAL)
    fit = short_fit(spec, phones)
    found = pz.shares(fit, pd.DataFrame({"price": [400, None], "none": [0, 1]}), by="student")
    utility = draws_of(fit, "coef") @ np.array([[400, 400, 0], [0, 0, 1]]).T
    np.testing.assert_allclose(found["mean"][-2:], softmax(utility, axis=1).mean(axis=0), rtol=1e-4)


def test_true_marks_the_none_option_as_1_does():
    market = pd.DataFrame({"price": [400, 0], "none": [False, True]})
    assert pz.Choice("chosen ~ price", **DUAL).priced_rows(market).tolist() == [True, False]


def test_numbered_items_are_counted_one_by_one():
    table = pz.examples.feature_maxdiff(20)
    table["feature"] = pd.factorize(table["feature"])[0] + 20 * (table["task"] % 2)
    found = pz.counts(pz.MaxDiff("answer ~ feature", **WHO), table).loc["feature"]
    assert found["score"].to_dict() == table.groupby("feature")["answer"].mean().to_dict()


def test_the_best_and_worst_of_two_items_are_one_pick():
    pairs = pz.examples.feature_maxdiff(30).query("answer != 0")
    fit = short_fit(pz.MaxDiff("answer ~ feature", population=pz.Pooled(), **WHO), pairs)
    np.testing.assert_allclose(pz.root_likelihood(fit)["chance"], 0.5)


def test_a_level_seen_only_in_held_out_tasks_does_not_stop_the_report(phones, tmp_path):
    table = phones.assign(brand=phones["brand"].mask(phones["task"] == 1, "Zed"))
    fit = short_fit(pz.Choice(FORMULA, holdout=1, population=pz.Pooled(), **WHO), table)
    page = pz.report(fit, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "The held-out tasks cannot be scored" in page


def test_an_empty_dual_response_and_a_list_of_marks_are_explained(phones):
    with pytest.raises(pz.InputError, match="'would_buy' is empty in every task"):
        pz.Choice(FORMULA, **DUAL).fit(phones.assign(would_buy=np.nan))
    with pytest.raises(pz.InputError, match="one column and its value"):
        pz.Choice(FORMULA, holdout={"task": [1, 2]}, **WHO)


def test_a_gap_written_as_na_is_not_taken_for_a_level():
    table = pz.examples.phone_conjoint(10).fillna({"pen": "NA"})
    spec = pz.Choice("chosen ~ pen + price", respondent="respondent", task="task", optional="pen")
    with pytest.raises(pz.InputError, match="a level or a gap"):
        spec.resolve_priors(table)
