"""What a scale-usage fit gives its user."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from shortcuts import short_fit

import pricezoo as pz


@pytest.fixture
def answers(survey_fit):
    return survey_fit.data.set_index("customer").drop(columns="spend").astype(float)


def test_raw_and_standardised_columns_are_the_usual_statistics(survey_fit, answers):
    standard = answers.apply(lambda row: (row - row.mean()) / row.std(), axis=1)
    means, pairs = pz.item_means(survey_fit), pz.item_correlations(survey_fit)
    for name, table in {"raw": answers, "standardised": standard}.items():
        np.testing.assert_allclose(means[name], table.mean())
        assert pairs.loc[("quality", "wait"), name] == pytest.approx(
            table["quality"].corr(table["wait"])
        )


def test_the_correction_removes_correlation_that_only_habits_made(survey_fit):
    pairs = pz.item_correlations(survey_fit)
    unrelated, opposed = pairs.loc["range", "value"], pairs.loc["support", "wait"]
    assert unrelated["raw"] > 0.25
    assert unrelated["mean"] == pytest.approx(0, abs=0.15)
    assert opposed["mean"] == pytest.approx(-0.72 / (1.81 * 1.64) ** 0.5, abs=0.15)


def test_drivers_recover_the_true_weights(survey_fit, answers):
    table = pz.drivers(survey_fit, "overall")
    truth = pd.Series({"quality": 0.5, "value": 0.3, "support": 0.2}).reindex(table.index).fillna(0)
    assert table.index[0] == "quality"
    assert (abs(table["mean"] - truth) < table["upper"] - table["lower"]).all()
    alone = pz.drivers(survey_fit, "overall", ["value"])["raw"].item()
    assert alone == pytest.approx(answers["overall"].cov(answers["value"]) / answers["value"].var())


def test_raw_drivers_are_withheld_where_pairwise_covariances_contradict_each_other():
    up, blank = [1, 2, 4, 5], [None] * 4
    table = pd.DataFrame({"a": up + up + blank, "b": up + blank + up, "c": blank + up + up[::-1]})
    fit = short_fit(pz.ScaleUsage(list("abc"), points=5), table)
    assert pz.drivers(fit, "a")["raw"].isna().all()


def test_drivers_are_the_regression_within_the_corrected_scores(survey_fit):
    scores = survey_fit.draws["score"].sel(item=["overall", "quality", "value"]).values
    centred = (scores - scores.mean(axis=2, keepdims=True)).reshape(-1, 3)
    expected = np.linalg.lstsq(centred[:, 1:], centred[:, 0])[0]
    found = pz.drivers(survey_fit, "overall", ["quality", "value"])
    np.testing.assert_allclose(found["mean"], expected, atol=0.02)
    assert (found["chance_positive"] > 0.99).all()


def test_an_average_score_mirrors_its_reversed_items(survey_fit, answers):
    each = pz.corrected_scores(survey_fit)["mean"].unstack()
    both = pz.corrected_scores(survey_fit, ["support", "wait"], reverse="wait")
    np.testing.assert_allclose(both["mean"], (each["support"] + 11 - each["wait"]) / 2, rtol=1e-5)
    mirrored = answers.assign(wait=11 - answers["wait"])[["support", "wait"]]
    np.testing.assert_allclose(both["raw"], mirrored.mean(axis=1))


def test_lift_shares_tied_places_and_favours_corrected_scores(survey_fit, answers):
    table = pz.lift_table(survey_fit, "spend", "overall", top=[0.05, 0.25, 1])
    spend = survey_fit.data.set_index("customer")["spend"][answers["overall"].notna()]
    tens = spend[answers["overall"].dropna() == 10]
    assert len(tens) > 0.05 * len(spend)
    assert table.loc[(0.05, "raw"), "lift"] == pytest.approx(tens.mean() / spend.mean())
    np.testing.assert_allclose(table.loc[1, "lift"], 1)
    assert table.loc[0.25, "lift"].idxmax() == "corrected"


def test_lift_among_a_few_respondents_has_students_interval(survey_fit):
    scores = pz.corrected_scores(survey_fit, "overall").dropna()
    best = survey_fit.data.set_index("customer")["spend"][scores["mean"].nlargest(3).index]
    table = pz.lift_table(survey_fit, "spend", "overall", top=np.array([1, 3]) / len(scores))
    one, three = table.xs("corrected", level="score")[["lower", "upper"]].to_numpy()
    np.testing.assert_allclose(three, stats.ttest_1samp(best, 0).confidence_interval(0.9))
    assert np.isnan(one).all()


def test_an_outcome_is_matched_by_respondent_or_refused(survey_fit):
    spend = survey_fit.data.set_index("customer")["spend"]
    expected = pz.lift_table(survey_fit, "spend", "overall")
    for outcome in (spend[::-1], survey_fit.data["spend"]):
        pd.testing.assert_frame_equal(pz.lift_table(survey_fit, outcome, "overall"), expected)
    assert pz.lift_table(survey_fit, spend[:100], "overall", top=1)["respondents"].max() <= 100
    with pytest.raises(pz.InputError, match="Index the outcome"):
        pz.lift_table(survey_fit, survey_fit.data["spend"][::-1], "overall")
    with pytest.raises(pz.InputError, match="pandas Series, not ndarray"):
        pz.lift_table(survey_fit, spend.to_numpy(), "overall")
