import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp

import pricezoo as pz
from pricezoo.checks import importance, scores

pytestmark = pytest.mark.filterwarnings("ignore::pricezoo.errors.ApproximationWarning")


def by_arviz(log_likelihood):
    weights, k = array_stats.psislw(log_likelihood)
    return logsumexp(log_likelihood + weights, axis=1), k


def brute_force(fit, by, level):
    """Refit through the public interface, and average over a new group's simulated effects."""
    out = (fit.data[by] == level).to_numpy()
    again = fit.spec.fit(fit.data[~out], seed=5, draws=5000)
    rows = fit.spec.rows(fit.data[out], again.record.coding)
    predictor = again.posterior.predictor(rows, np.arange(out.sum()))
    values = fit.spec.log_likelihood(predictor, fit.design.outcome[out]).sum(axis=0)
    return logsumexp(values, b=1 / len(values))


def test_tasks_match_arviz(coffee_fit):
    elpd, k = by_arviz(coffee_fit.log_likelihood().stack(sample=("chain", "draw")).values)
    found = pz.loo(coffee_fit, pointwise=True)
    assert found.index.names == ["respondent", "task"]
    assert found["elpd"].to_numpy() == pytest.approx(elpd)
    assert found["pareto_k"].to_numpy() == pytest.approx(k)


def test_weighted_rows_total_as_repeated_rows(weighted_fit):
    copies = weighted_fit.data["copies"].to_numpy()
    single = (weighted_fit.log_likelihood() / copies).stack(sample=("chain", "draw")).values
    elpd = by_arviz(single)[0].repeat(copies)
    found = pz.loo(weighted_fit).loc["elpd"]
    assert [found["mean"], found["se"]] == pytest.approx(
        [elpd.sum(), elpd.std() * len(elpd) ** 0.5]
    )


def test_large_tables_skip_only_smoothing_that_changes_nothing(pooled_fit, monkeypatch):
    exact = pz.loo(pooled_fit, pointwise=True)
    monkeypatch.setattr(importance, "_MANY", 10)
    quick = pz.loo(pooled_fit, pointwise=True)
    assert quick["pareto_k"].isna().mean() > 0.9
    assert quick["elpd"].to_numpy() == pytest.approx(exact["elpd"].to_numpy(), abs=1e-3)


def test_an_autocorrelated_row_is_predicted_from_both_sides(series_fit):
    table, draws = series_fit.data, series_fit.posterior
    own = np.flatnonzero((table["store"] == 1) & (table["customer"] == 1))
    residual = np.log(table["units"].to_numpy()[own, None])
    residual = residual - draws.predictor(series_fit.design.rows, own).eta
    lag = np.abs(np.subtract.outer(*[table["week"].to_numpy()[own]] * 2))
    precision = np.linalg.inv(
        draws["sigma"][:, None, None] ** 2 * draws["rho"][:, None, None] ** lag
    )
    diagonal = np.einsum("dii->id", precision)
    values = stats.norm.logpdf(
        np.einsum("dij,jd->id", precision, residual) / diagonal, 0, diagonal**-0.5
    )
    assert pz.loo(series_fit, pointwise=True)["elpd"].iloc[own].to_numpy() == pytest.approx(
        by_arviz(values)[0]
    )


@pytest.mark.parametrize(("name", "by"), [("bids_fit", "customer"), ("coffee_fit", "respondent")])
def test_the_worst_predicted_group_matches_a_refit(name, by, request):
    fit = request.getfixturevalue(name)
    found = pz.loo(fit, by, refits=0, pointwise=True)["elpd"]
    assert found.min() == pytest.approx(brute_force(fit, by, found.idxmin()), abs=0.25)


@pytest.mark.parametrize(
    ("name", "by"),
    [
        ("series_fit", "store"),
        ("series_fit", "store:customer"),
        ("noise_fit", "store"),
        ("weighted_fit", "store"),
        ("orders_fit", "store"),
        ("coffee_fit", "respondent"),
    ],
)
def test_refits_agree_with_importance_sampling_where_that_works(name, by, request, monkeypatch):
    fit = request.getfixturevalue(name)
    sampled = pz.loo(fit, by, refits=0, pointwise=True)
    easiest = (sampled["pareto_k"] == sampled["pareto_k"].min()).to_numpy()
    monkeypatch.setattr(scores, "_folds", lambda *_: [easiest])
    refitted = pz.loo(fit, by, pointwise=True)[easiest]
    assert refitted["refitted"].item()
    assert refitted["elpd"].item() == pytest.approx(sampled["elpd"][easiest].item(), abs=0.15)


def test_a_pooled_fit_matches_the_closed_form_where_sampling_fails(stores):
    vague = {"coef": pz.Prior("Normal", sigma=100), "sigma": pz.Prior("LogNormal", sigma=50)}
    fit = pz.Demand("log(units) ~ log(price)", priors=vague).fit(stores, seed=1)
    x, y = np.c_[np.ones(600), np.log(stores["price"])], np.log(stores["units"].to_numpy())
    expected = []
    for store in sorted(set(stores["store"])):
        out = (stores["store"] == store).to_numpy()
        coef, [squares], *_ = np.linalg.lstsq(x[~out], y[~out])
        df = (~out).sum() - 2
        shape = np.eye(out.sum()) + x[out] @ np.linalg.inv(x[~out].T @ x[~out]) @ x[out].T
        expected.append(
            stats.multivariate_t.logpdf(y[out], x[out] @ coef, shape * squares / df, df)
        )
    with pytest.warns(pz.ApproximationWarning, match="of 6 groups"):
        assert pz.loo(fit, "store", refits=0)["unreliable"].item() > 0
    found = pz.loo(fit, "store", pointwise=True)
    assert found["reliable"].all()
    assert found["elpd"].to_numpy() == pytest.approx(expected, abs=0.4)


def test_the_bridge_finds_a_normal_predictive_density():
    rng = np.random.default_rng(0)  # A mean with the prior N(0, 1), and one value of 4.
    seen, unseen = rng.normal(2, 0.5**0.5, 1000), rng.normal(0, 1, 4000)
    found, overlap = importance.bridged(stats.norm.logpdf(4, seen), stats.norm.logpdf(4, unseen))
    assert found == pytest.approx(stats.norm.logpdf(4, 0, 2**0.5), abs=4 * overlap**-0.5)
    assert overlap > 100


def test_groups_share_refits_when_there_are_too_few(pooled_fit):
    found = pz.loo(pooled_fit, "store", pointwise=True)
    troubled = found.index[found["refitted"]]
    out = pooled_fit.data["store"].isin(troubled)
    again = pooled_fit.spec.fit(pooled_fit.data[~out], seed=2).posterior
    predictor = again.predictor(pooled_fit.design.rows, np.flatnonzero(out))
    values = pooled_fit.spec.log_likelihood(predictor, pooled_fit.design.outcome[out])
    sums = pd.DataFrame(values).groupby(pooled_fit.data["store"][out].to_numpy()).sum()
    shared = pz.loo(pooled_fit, "store", refits=1, pointwise=True)["elpd"][troubled]
    assert len(troubled) > 1
    assert shared.to_numpy() == pytest.approx(logsumexp(sums, axis=1, b=1 / again.size), rel=0.05)


def test_an_outlier_is_reported(panel):
    table = panel[:30].assign(units=lambda t: t["units"].mask(t.index == 7, 1e9))
    fit = pz.Demand("log(units) ~ log(price)").fit(table, seed=1)
    with pytest.warns(pz.ApproximationWarning, match="1 of 30 rows"):
        found = pz.loo(fit, pointwise=True)
    pd.testing.assert_index_equal(found.index[~found["reliable"]], pd.Index([7]), exact=False)


def test_refusals(series_fit, coffee_fit):
    for fit, options, message in [
        (series_fit, {"leave_out": "stor"}, "Did you mean 'store'"),
        (series_fit, {"leave_out": ["store"]}, "column's name"),
        (series_fit, {"leave_out": "week"}, "cuts through the series"),
        (coffee_fit, {"leave_out": "brand"}, "within a task"),
        (series_fit, {"refits": -1}, "refits must be"),
        (series_fit, {"prob": 90}, "prob must be"),
    ]:
        with pytest.raises(pz.InputError, match=message):
            pz.loo(fit, **options)
