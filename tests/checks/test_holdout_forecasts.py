"""`holdout` under `time=`, against the normal forecast distribution of an AR(1) process."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from shortcuts import draws_of, short_fit

import pricezoo as pz

# Short fits do not converge.
pytestmark = pytest.mark.filterwarnings("ignore::pricezoo.errors.ConvergenceWarning")

SPEC = pz.Demand("y ~ x + (1 | store)", time="week")


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    residuals = rng.normal(0, 0.3, (8, 30))
    for week in range(1, 30):
        residuals[:, week] += 0.7 * residuals[:, week - 1]
    store, week = np.indices(residuals.shape).reshape(2, -1)
    x = rng.normal(size=store.size)
    y = rng.normal(size=8)[store] - x + residuals.ravel()
    table = pd.DataFrame({"store": store, "week": week, "x": x, "y": y})
    return table.query("store != 0 or week not in (22, 23)").sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def fit(panel):
    return short_fit(SPEC, panel.query("week < 24"), 50)


def compute_mean(fit, row):
    intercept = draws_of(fit, "store_coef", store=row.store)[:, 0]
    return intercept + draws_of(fit, "coef", term="x") * row.x


def compute_forecast_score(fit, table):
    rho, sigma, scores = draws_of(fit, "rho"), draws_of(fit, "sigma"), []
    for row in table.itertuples():
        history = fit.data[(fit.data["store"] == row.store) & (fit.data["week"] < row.week)]
        mean, sd = compute_mean(fit, row), sigma
        for origin in history.nlargest(1, "week").itertuples():
            autocorrelation = rho ** (row.week - origin.week)
            mean = mean + autocorrelation * (origin.y - compute_mean(fit, origin))
            sd = sigma * np.sqrt(1 - autocorrelation**2)
        scores.append(np.log(stats.norm.pdf(row.y, mean, sd).mean()))
    return np.mean(scores)


def get_score(fit, table):
    return pz.holdout(fit, table, pooled=False).loc["log_score", "mean"]


@pytest.mark.parametrize(
    "selection",
    ["week >= 24", "week == 24", "week in (25, 28)", "week == 26 and store == 3", "week < 2"],
)
def test_score_is_the_forecast_from_the_latest_fitted_row(fit, panel, selection):
    table = panel.query(selection)
    assert get_score(fit, table) == pytest.approx(compute_forecast_score(fit, table), rel=1e-4)


def test_scores_do_not_depend_on_other_held_out_rows(fit, panel):
    table = panel.query("week >= 24").replace({"store": {7: 99}})
    weekly_scores = [get_score(fit, rows) for _, rows in table.groupby("week")]
    assert get_score(fit, table) == pytest.approx(np.mean(weekly_scores))


def test_one_new_week_of_dates_as_text_matches_week_numbers(fit, panel):
    dated = panel.assign(week=pd.Timestamp("2026-01-05") + pd.to_timedelta(7 * panel["week"], "D"))
    dated_fit = short_fit(SPEC, dated[panel["week"] < 24], 50)
    table = dated[panel["week"] == 25].astype({"week": str})
    result = pz.holdout(dated_fit, table).loc["log_score"]
    assert result["mean"] == pytest.approx(get_score(fit, panel.query("week == 25")))
    assert result["pooled"] < result["mean"]
