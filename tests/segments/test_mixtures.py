"""Mixture populations and clusters: against SciPy, a known truth and the plain normal."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from shortcuts import coffee_spec, short_fit

import pricezoo as pz
from pricezoo.models.forward import forward
from pricezoo.reports.prior_exhibit import prior_posterior

COLUMNS = "log(basket) + log(visits) + deal_index"


@pytest.fixture(scope="module")
def shoppers():
    return pz.examples.shoppers(300)


@pytest.fixture(scope="module")
def cluster_fit(shoppers):
    return pz.Clusters(COLUMNS).fit(shoppers, seed=1)


@pytest.fixture(scope="module")
def split_tastes():
    """Return choices by people of whom 60% mind the price, and 40% prefer the dearer product."""
    rng = np.random.default_rng(0)
    worth = np.where(rng.random((200, 1)) < 0.6, [-2, 1], [1, 0]) + rng.normal(0, 0.3, (200, 2))
    x = rng.normal(size=(200, 14, 3, 2))
    utility = np.einsum("ptak,pk->pta", x, worth) + rng.gumbel(size=x.shape[:3])
    person, task, _ = np.indices(utility.shape).reshape(3, -1)
    table = pd.DataFrame(x.reshape(-1, 2), columns=["price", "size"]).assign(
        person=person, task=task
    )
    return table.assign(chosen=(utility == utility.max(axis=2, keepdims=True)).ravel().astype(int))


def test_bayesm_priors_are_the_stated_distributions(coffee):
    spec = coffee_spec("chosen ~ organic + price", priors="bayesm", population=pz.Mixture(4))
    names = ["component_weight", "component_mean", "component_sd"]
    draw = forward(spec.build(coffee), names)
    weight, mean, sd = (np.array([draw(seed)[name] for seed in range(400)]) for name in names)
    # A diagonal entry of InverseWishart(6, 6 I) over three terms is InverseGamma(2, 3).
    assert stats.kstest(sd[..., 2].ravel() ** 2, stats.invgamma(2, scale=3).cdf).pvalue > 0.001
    assert stats.kstest((mean / sd)[..., 1].ravel(), stats.norm(0, 10).cdf).pvalue > 0.001
    assert stats.kstest(weight[:, 0], stats.beta(5, 15).cdf).pvalue > 0.001


def test_components_recover_the_segments(mixture_fit, market):
    slopes = mixture_fit.posterior["component_mean"][..., 1].mean(axis=0)
    np.testing.assert_allclose(np.sort(slopes), [-2.10, -1.04, -0.46], atol=0.15)
    assigned = pz.membership(mixture_fit)["assigned_class"]
    agreement = pd.crosstab(assigned, market.groupby("customer")["segment"].first())
    assert agreement.max(axis=1).sum() > 0.95 * len(assigned)
    assert not mixture_fit.summary().index.str.startswith("component").any()


def test_densities_match_scipy_and_the_overall_moments(mixture_fit):
    draws, at = mixture_fit.posterior.thinned(500), np.linspace(-6, 4, 401)
    normal = stats.norm(draws["component_mean"][..., 1, None], draws["component_sd"][..., 1, None])
    found = pz.population_density(mixture_fit, "log(price)", at=at)
    for name, values in (("mean", normal.pdf(at)), ("below", normal.cdf(at))):
        expected = (draws["component_weight"][..., None] * values).sum(axis=1).mean(axis=0)
        np.testing.assert_allclose(found[name], expected, rtol=1e-4, atol=1e-6)
    mean = np.average(at, weights=found["mean"])
    assert mean == pytest.approx(draws["coef"][:, 1].mean(), abs=0.01)
    sd = np.average((at - mean) ** 2, weights=found["mean"]) ** 0.5
    assert sd == pytest.approx(draws["customer_sd"][:, 1].mean(), abs=0.01)
    pair = pz.pair_density(mixture_fit, ["Intercept", "log(price)"])["mean"]
    steps = [np.diff(level)[0] for level in pair.index.levels]
    assert pair.sum() * np.prod(steps) == pytest.approx(1, abs=0.05)


def test_a_new_group_is_drawn_from_the_mixture(mixture_fit):
    new = pd.DataFrame({"customer": np.arange(1000, 1040), "price": 1.0, "display": 0})
    draws = mixture_fit.posterior
    rows = mixture_fit.spec.rows(new, mixture_fit.record.coding)
    levels = draws.predictor(rows, np.arange(len(new))).eta
    below = pz.population_density(mixture_fit, "Intercept", at=[3.9, 4.8])["below"]
    np.testing.assert_allclose([(levels < 3.9).mean(), (levels < 4.8).mean()], below, atol=0.01)


def test_other_factors_stay_normal_around_the_whole_mean(market):
    formula = "log(units) ~ log(price) + display + (1 | week) + (log(price) | customer)"
    fit = pz.Demand(formula, population=pz.Mixture(3, of="customer")).fit(market, seed=1)
    # No week has an effect, so each week's level is the population's.
    apart = fit.posterior["week_coef"][..., 0] - fit.posterior["coef"][:, :1]
    assert abs(apart).mean() < 0.02
    assert (np.log(fit.predict()["mean"] / market["units"])).std() < 0.22


@pytest.mark.parametrize("population", [pz.Mixture(2), pz.DirichletProcess(most=10)], ids=repr)
def test_choice_finds_two_humps_and_predicts_new_people_better(population, split_tastes):
    options = {"respondent": "person", "task": "task", "price": "price"}
    seen, unseen = split_tastes.query("task < 10"), split_tastes.query("task >= 10")
    fit = pz.Choice("chosen ~ price + size", population=population, **options).fit(seen, seed=1)
    found = pz.population_density(fit, "price", at=[-2, -0.5, 1])
    assert found["mean"].iloc[1] < 0.2 * found["mean"].iloc[[0, 2]].min()
    assert found["below"].iloc[1] == pytest.approx(0.6, abs=0.1)
    normal = pz.Choice("chosen ~ price + size", **options).fit(seen, seed=1)
    scores = [pz.holdout(own, unseen).loc["log_score", "mean"] for own in (normal, fit)]
    assert scores[1] > scores[0]
    market = pd.DataFrame({"price": [1.0, 0.0], "size": [0.0, 0.0]})
    sample, whole = (pz.shares(fit, market, over=over)["mean"] for over in ("sample", "population"))
    np.testing.assert_allclose(whole, sample, atol=0.01)


def test_calibration_passes(market):
    spec = pz.WinLoss("regular ~ log(price) + (1 | customer)", population=pz.Mixture(2))
    result = pz.sbc(spec, market.query("customer <= 16 and week <= 4"), replicates=60, seed=1)
    assert result.passed, result
    assert not result.table.index.str.startswith("component_").any()


def test_a_process_finds_the_three_kinds(cluster_fit, shoppers):
    assert (pz.segments(cluster_fit)["assigned"] > 10).sum() == 3
    agreement = pd.crosstab(pz.membership(cluster_fit)["assigned_class"], shoppers["kind"])
    assert agreement.max(axis=1).sum() > 0.95 * len(shoppers)
    family = pz.profiles(cluster_fit, "family").loc["family", "mean"]
    assert family[:3].idxmax() == agreement["bulk"].idxmax()


def test_cluster_densities_match_scipy(cluster_fit, shoppers, tmp_path):
    cluster_fit.save(tmp_path / "fit.nc")
    fit, new = pz.load(tmp_path / "fit.nc"), shoppers.head(5)
    x = np.c_[np.log(new[["basket", "visits"]]), new["deal_index"]]
    own = fit.draws.isel(chain=0, draw=0)
    sd, corr = own["component_sd"].to_numpy(), own["component_corr"].to_numpy()
    parts = zip(own["component_mean"].to_numpy(), corr * sd[:, None] * sd[..., None], strict=True)
    density = own["component_weight"].to_numpy() @ [
        stats.multivariate_normal(*p).pdf(x) for p in parts
    ]
    np.testing.assert_allclose(fit.log_likelihood()[0, 0, :5], np.log(density), rtol=1e-6)
    np.testing.assert_allclose(
        fit.predict(new)["mean"],
        np.exp(fit.log_likelihood()[..., :5]).mean(["chain", "draw"]),
        rtol=0.02,
    )
    np.testing.assert_allclose(pz.membership(fit, new), pz.membership(fit).head(5), atol=0.02)


def test_whole_numbers_do_not_become_clusters_of_their_own():
    ratings = (
        np.random.default_rng(0).multivariate_normal([3, 3], [[1, 0.5], [0.5, 1]], 400).round()
    )
    spec = pz.Clusters(["a b", "c"])
    assert (
        pz.compare_classes(spec, pd.DataFrame(ratings, columns=["a b", "c"]), [1, 3], seed=1).k == 1
    )


def test_a_process_that_is_cut_short_warns(shoppers):
    with pytest.warns(pz.ApproximationWarning, match="Raise its most="):
        pz.Clusters(COLUMNS, population=pz.DirichletProcess(most=3)).fit(shoppers, seed=1)


def test_reports_describe_the_shape(mixture_fit, cluster_fit):
    assert "How the population is spread" in pz.report_tables(mixture_fit)
    assert {"The clusters", "Who is in each component"} <= pz.report_tables(cluster_fit).keys()


def test_a_plain_normal_with_covariates_has_a_density(coffee_fit):
    found = pz.population_density(coffee_fit, "organic", at=np.linspace(-6, 8, 141))
    at, draws = found.index.get_level_values(1), coffee_fit.posterior
    shifts = coffee_fit.design.rows.covariates.var() * draws["covariate_coef"][:, 0, 2] ** 2
    expected = (draws["respondent_sd"][:, 2] ** 2 + shifts).mean() + draws["coef"][:, 2].var()
    assert np.cov(at, aweights=found["mean"], ddof=0) == pytest.approx(expected, rel=0.05)


def test_holdout_matches_a_direct_calculation(coffee):
    fit = short_fit(coffee_spec("chosen ~ price", population=pz.Pooled()), coffee.query("task < 7"))
    held = coffee.query("task >= 7")
    x = np.c_[held["price"].fillna(0), held["brand"] == "none"].reshape(-1, 4, 2)
    chances = softmax(x @ fit.posterior["coef"].T, axis=1).mean(axis=2)
    chosen, best = (
        held["chosen"].to_numpy().reshape(-1, 4),
        chances == chances.max(1, keepdims=True),
    )
    expected = (
        np.log((chances * chosen).sum(1)).mean(),
        ((best * chosen).sum(1) / best.sum(1)).mean(),
    )
    found = pz.holdout(fit, held)
    np.testing.assert_allclose(found["mean"].iloc[:2], expected)
    np.testing.assert_allclose(found["chance"].iloc[:2], [np.log(0.25), 0.25])


def test_one_component_can_be_drawn_from_its_prior(market):
    formula = "log(units) ~ log(price) + display + (log(price) | customer)"
    fit = short_fit(pz.Demand(formula, population=pz.Mixture(1)), market.head(160))
    table, width = prior_posterior(fit).table, fit.priors.components.separation.params
    expected = stats.lognorm.ppf(0.95, width["sigma"], scale=np.exp(width["mu"]))
    assert table.loc["separation", "prior_upper"] == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize("option", ["terms", "at"])
def test_densities_refuse_an_empty_list(mixture_fit, option):
    with pytest.raises(pz.InputError, match=f"{option}= is empty"):
        pz.population_density(mixture_fit, **{option: []})
