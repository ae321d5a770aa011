"""Groups' integrated likelihoods, against dense algebra and plain simulation."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import pricezoo as pz
from pricezoo.checks import marginal
from pricezoo.checks.scores import find_groups


def integrated(fit, by, posterior, *, seen=False):
    groups = find_groups(fit.data, by)
    wanted = np.ones(len(groups.labels), bool)
    return marginal.Marginal(fit, groups.index).log_likelihood(
        posterior, wanted, None if seen else fit.design.rows
    )


def one_draw(fit, copies):
    """Return a posterior that repeats a single draw."""
    posterior = fit.posterior
    draws = posterior.draws.isel(chain=[0], draw=[500] * copies)
    return type(posterior)(posterior.design, draws, 0)


def same(column):
    return np.equal.outer(column.to_numpy(), column.to_numpy())


def spread(draw, name):
    return draw[f"{name}_corr"][0] * np.outer(draw[f"{name}_sd"][0], draw[f"{name}_sd"][0])


def test_nested_slopes_and_autocorrelation(series_fit):
    draw, expected = one_draw(series_fit, 1), []
    for _, own in series_fit.data.groupby("store"):
        z = np.c_[np.ones(len(own)), np.log(own["price"])]
        lag = np.abs(np.subtract.outer(*[own["week"].to_numpy()] * 2))
        inner = spread(draw, "store:customer") + draw["sigma"] ** 2 * draw["rho"] ** lag
        cov = z @ spread(draw, "store") @ z.T + same(own["customer"]) * inner
        expected.append(
            stats.multivariate_normal.logpdf(np.log(own["units"]), z @ draw["coef"][0], cov)
        )
    assert integrated(series_fit, "store", draw)[:, 0] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::pricezoo.errors.ConvergenceWarning")
def test_crossed_factors_and_weights_in_small_batches(panel, monkeypatch):
    formula = "log(units) ~ 1 + (1 | store:customer) + (1 | store:week) + (1 | week)"
    table = panel.assign(copies=1 + panel["week"] % 2).sample(frac=1, random_state=0)
    fit = pz.Demand(formula, weights="copies").fit(table, seed=1, draws=501, chains=1)
    draw, expected = one_draw(fit, 3), []
    for _, own in table.loc[table.index.repeat(table["copies"])].groupby("store"):
        cov = np.eye(len(own)) * draw["sigma"][0] ** 2
        cov += sum(same(own[name]) * spread(draw, f"store:{name}") for name in ("customer", "week"))
        mean = draw["week_coef"][0, own["week"] - 1, 0]
        expected.append([stats.multivariate_normal.logpdf(np.log(own["units"]), mean, cov)] * 3)
    monkeypatch.setattr(marginal, "_BATCH_CELLS", 1000)
    monkeypatch.setattr(marginal, "_LARGEST_CELLS", 1000)
    assert integrated(fit, "store", draw) == pytest.approx(np.array(expected))


def test_a_groups_own_residual_scale(noise_fit):
    draw, own = one_draw(noise_fit, 2000), noise_fit.data.query("store == 1")
    residual = np.log(own["units"]) - np.polyval(draw["coef"][0, ::-1], np.log(own["price"]))
    variances = 5 * draw["sigma_typical"][0] ** 2 / stats.chi2.ppf((np.arange(500) + 0.5) / 500, 5)
    covs = spread(draw, "store") + variances[:, None, None] * np.eye(len(own))
    expected = logsumexp(
        [stats.multivariate_normal.logpdf(residual, cov=c) for c in covs], b=1 / 500
    )
    found = logsumexp(integrated(noise_fit, "store", draw)[0], b=1 / 2000)
    assert found == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("name", "by"),
    [("bids_fit", "customer"), ("orders_fit", "store"), ("coffee_fit", "respondent")],
)
def test_other_families_match_effects_drawn_from_the_population(name, by, request):
    fit = request.getfixturevalue(name)
    many = one_draw(fit, 200_000 if name == "orders_fit" else 40_000)
    group = find_groups(fit.data, by).index
    table = fit.data[group == 0].assign(**{by: "unseen"})
    rows = fit.spec.rows(table, fit.record.coding)
    predictor = many.predictor(rows, np.arange(len(table)))
    values = fit.spec.log_likelihood(predictor, fit.design.outcome[group == 0]).sum(axis=0)
    ratios = np.exp(values - values.max())
    error = ratios.std() / ratios.mean() / np.sqrt(many.size)
    found = logsumexp(integrated(fit, by, one_draw(fit, 300))[0], b=1 / 300)
    assert error < 0.05
    assert found == pytest.approx(logsumexp(values, b=1 / many.size), abs=4 * error + 0.02)
