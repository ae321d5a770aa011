"""Surveys as people really hold them."""

import numpy as np
import pandas as pd
import pytest
from shortcuts import short_fit

import pricezoo as pz

LABELS = ["Poor", "Fair", "Good", "Very good", "Excellent"]
TIDY = pd.DataFrame(
    {"a": [1, 2, 5, 4, None, 5], "b": [2, 2, 5, 1, 4, None], "c": [1, 4, 5, 2, 4, 2]}
)


def places(table, **options):
    return pz.ScaleUsage(list("abc"), **options).design(table).places


def test_labels_in_any_case_and_words_for_no_answer_give_the_tidy_table(tmp_path):
    worded = TIDY.map(lambda k: LABELS[int(k) - 1], na_action="ignore")
    worded.loc[4, "a"], worded.loc[5, "b"], worded.loc[3, "a"] = (
        "N/A",
        "Don\u2019t know",
        " very  GOOD",
    )
    assert (places(worded, points=LABELS) == places(TIDY, points=5)).all()
    TIDY.astype(object).fillna("Not applicable").to_csv(tmp_path / "table.csv", sep=";")
    read = pz.read_table(tmp_path / "table.csv", pz.ScaleUsage(list("abc"), points=5))
    assert (places(read, points=5) == places(TIDY, points=5)).all()


def test_numbers_written_as_text_keep_their_values():
    design = pz.ScaleUsage(list("abc"), points=list("01234")).design(TIDY - 1)
    np.testing.assert_array_equal(design.ratings, TIDY - 1)


def test_fractional_points_match_despite_rounding():
    tenths = (TIDY / 10).astype({"a": "float32"})
    assert (places(tenths, points=0.1 * np.arange(1, 6)) == places(TIDY, points=5)).all()


def test_a_word_for_no_answer_can_be_a_point():
    table = pd.DataFrame({"a": ["no", "no opinion"], "b": ["yes", "n/a"], "c": "no"})
    assert places(table, points=["no", "no opinion", "yes"]).tolist() == [[0, 2, 0], [1, 3, 0]]


@pytest.mark.parametrize(("origin", "step"), [(0, 1), (-3, 1), (0, 25)])
def test_results_are_in_the_scales_own_numbers(simulate, origin, step):
    table, _ = simulate(1, respondents=100, items=3)
    usual = pz.ScaleUsage(table.columns, points=7).fit(table, seed=1)
    points = range(origin, origin + 7 * step, step)
    moved = pz.ScaleUsage(table.columns, points=points).fit(origin + step * (table - 1), seed=1)
    expected = origin + step * (pz.item_means(usual)[["raw", "mean"]] - 1)
    np.testing.assert_allclose(pz.item_means(moved)[["raw", "mean"]], expected, atol=0.03 * step)
    np.testing.assert_allclose(
        *(pz.item_correlations(f)["mean"] for f in (usual, moved)), atol=0.04
    )


@pytest.mark.parametrize("cutpoints", ["quadratic", "equal", "free"])
def test_straight_liners_blank_rows_and_unused_points_converge(simulate, cutpoints):
    table = simulate(2, respondents=150, items=4)[0].replace({1: 2, 5: 4})
    table.iloc[:12], table.iloc[12:18], table.iloc[18] = 7, 4, np.nan
    fit = pz.ScaleUsage(table.columns, points=7, cutpoints=cutpoints).fit(table, seed=1)
    styles = pz.response_styles(fit)
    assert fit.converged
    assert styles["shift"].iloc[0] > styles["shift"].iloc[19:].quantile(0.9)
    assert styles["scale"].iloc[12] < styles["scale"].median()
    assert styles["shift"].iloc[18] == pytest.approx(0, abs=0.25)


@pytest.mark.parametrize(("points", "items"), [(3, 2), (4, 3), (101, 3)])
def test_the_shortest_and_longest_scales_converge(points, items):
    rng = np.random.default_rng(0)
    latent = rng.normal(0.5, 0.15, (120, 1)) + rng.normal(0, 0.2, (120, items))
    table = pd.DataFrame(np.ceil(latent * points).clip(1, points)).add_prefix("q")
    assert pz.ScaleUsage(table.columns, points=points).fit(table, seed=1).converged


@pytest.mark.parametrize(
    ("value", "cause"),
    [(6, "'b' has '6' in 1 row .index 3"), (0, "starts at 0"), (2.5, "'2.5'"), ("Good", "labels")],
)
def test_an_answer_outside_the_scale_is_refused_by_cell(value, cause):
    table = TIDY.astype(object)
    table.loc[3, "b"] = value
    with pytest.raises(pz.InputError, match=cause):
        places(table, points=5)


@pytest.mark.parametrize(
    ("options", "table", "cause"),
    [
        ({"items": "abc"}, TIDY, "list of column"),
        ({"items": ["a"]}, TIDY, "2 to"),
        ({"items": ["a", "a"]}, TIDY, "twice"),
        ({"points": (1, 5)}, TIDY, "names every point"),
        ({"points": ["low", "Low", "high"]}, TIDY, "twice"),
        ({"points": [1, 2, 5, 4, 3]}, TIDY, "out of order"),
        ({"points": [1, 2, 3, 4, 5, np.nan]}, TIDY, "empty"),
        ({"points": [*LABELS, None]}, TIDY, "empty"),
        ({"cutpoints": "even"}, TIDY, "cutpoints"),
        ({"price": "a"}, TIDY, "no option 'price'"),
        ({"priors": {"curvature": pz.Prior("Normal")}}, TIDY, "cross"),
        ({"priors": {"item_men": pz.Prior("Normal")}}, TIDY, "Did you mean 'item_mean'"),
        ({"respondent": "id"}, TIDY.assign(id=[1, 2, 3, 3, 4, 5]), "repeats 1 value .3"),
        ({}, TIDY.assign(b=None), "Nobody answered 'b'"),
        ({}, TIDY * 0 + 3, "Every answer is 3"),
    ],
)
def test_unusable_specs_and_tables_name_the_cause(options, table, cause):
    with pytest.raises(pz.InputError, match=cause):
        pz.ScaleUsage(**{"items": list("abc"), "points": 5} | options).fit(table)


def test_a_fit_with_every_option_survives_saving_and_keeps_text_as_text(tmp_path):
    table = TIDY.map(lambda k: LABELS[int(k) - 1], na_action="ignore").assign(
        id=["007", "7", *"wxyz"]
    )
    table = table.rename(columns={"a": "<b>$5 & $10</b>"})
    priors = {"item_mean[b]": pz.Prior("Normal", mu=4, sigma=0.01)}
    spec = pz.ScaleUsage(
        table.columns[:3], points=LABELS, respondent="id", cutpoints="free", priors=priors
    )
    fit = short_fit(spec, table)
    fit.save(tmp_path / "fit.nc")
    loaded = pz.load(tmp_path / "fit.nc")
    assert (loaded.spec, loaded.priors) == (spec, fit.priors)
    pd.testing.assert_frame_equal(pz.corrected_scores(loaded), pz.corrected_scores(fit))
    assert pz.item_means(loaded).loc["b", "mean"] == pytest.approx(4, abs=0.03)
    page = pz.report(loaded, tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$5 &amp; $10" in page
    assert "<b>" not in page


def test_functions_for_other_models_say_so(survey_fit, stores_fit):
    for function in (pz.elasticity, pz.loo, pz.icc, pz.optimal_price, pz.importance):
        with pytest.raises(pz.InputError, match="not a fit of ScaleUsage"):
            function(survey_fit)
    with pytest.raises(pz.InputError, match="not a fit of Demand"):
        pz.item_means(stores_fit)
