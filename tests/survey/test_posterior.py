"""The scale-usage posterior against references, NUTS, SciPy and the truth."""

import json

import numpy as np
import pytest
from scipy import signal, stats
from shortcuts import compute_z_scores, draws_of, short_fit

import pricezoo as pz
from pricezoo.inference.runs import Monitor, Request
from pricezoo.inference.structured.sampler import Structured
from pricezoo.inference.structured.survey_chains import FlatLevelChains
from pricezoo.inference.variables import end_to_end
from pricezoo.models.cutpoints import quadratic

SMALL = ["overall", "quality", "value"]


def test_customer_satisfaction_matches_the_long_reference_run(real, outside):
    table = real("customer_sat")
    fit = pz.ScaleUsage(table.columns[1:], points=10, priors="bayesm").fit(table, seed=1)
    reference = json.loads(outside("reference/customer_sat_long_run.json").read_text())
    shift, log_scale, corr = (draws_of(fit, n) for n in ("shift_sd", "log_scale_sd", "usage_corr"))
    summary = fit.summary()
    found = {name.removeprefix("item_").replace(" ", ""): v for name, v in summary["mean"].items()}
    found |= {"L11": np.mean(shift**2), "L22": np.mean(log_scale**2), "e": found["curvature"]}
    found["L12"] = np.mean(shift * log_scale * corr)
    for name, known in reference["parameters"].items():
        error = known["sd"] * (1 / known["ess_bulk"] + 1 / summary["ess_bulk"].min()) ** 0.5
        assert found[name] == pytest.approx(known["mean"], abs=3 * error), name


def test_a_personality_survey_converges_with_its_gaps_and_reversed_items(real):
    table = real("bfi")
    fit = pz.ScaleUsage(table.columns[1:26], points=6).fit(table, seed=1)
    assert fit.converged
    assert (~fit.design.answered).sum() == 508
    assert pz.item_correlations(fit).loc[("A1", "A2"), "upper"] < -0.2
    assert pz.item_correlations(fit, reverse="A1").loc[("A1", "A2"), "lower"] > 0.2


def test_nuts_agrees_on_a_small_survey(monkeypatch):
    import nutpie

    # At target_accept=0.9, up to 9% of the draws diverge, and the ESS then understates the error.
    sample = nutpie.sample
    monkeypatch.setattr(
        nutpie, "sample", lambda *args, **kwargs: sample(*args, **kwargs | {"target_accept": 0.99})
    )
    table = pz.examples.satisfaction_survey(25, missing=0.1)
    table.loc[0, SMALL] = 10
    spec = pz.ScaleUsage(SMALL, points=10)
    structured = spec.fit(table, seed=1, draws=4000)
    nuts = short_fit(spec, table, 1200, sampler="nuts")
    names = [*structured.variables.population, "shift", "scale", "score"]
    draws = [fit.variables.scalars(fit.draws, names)[1] for fit in (structured, nuts)]
    # Among these 414 standard normal values, one exceeds 4.5 with probability 0.003.
    assert abs(compute_z_scores(*draws)).max() < 4.5


def test_z_scores_are_standard_normal_for_skewed_autocorrelated_draws():
    rng = np.random.default_rng(0)

    def simulate_run(autocorrelation, scale=1.0):
        innovations = rng.normal(0, (1 - autocorrelation**2) ** 0.5, (2, 1300, 200))
        chains = signal.lfilter([1], [1, -autocorrelation], innovations, axis=1)
        return np.exp(0.7 * scale * chains[:, 100:])

    z_scores = compute_z_scores(simulate_run(0.0), simulate_run(0.7))
    assert np.sqrt((z_scores**2).mean(axis=1)) == pytest.approx(1, abs=0.15)
    assert abs(compute_z_scores(simulate_run(0.0, scale=0.85), simulate_run(0.7))).max() > 4.5


@pytest.mark.parametrize(
    "options",
    [
        {"cutpoints": "free"},
        {"priors": {"item_corr": pz.Prior("LKJ", eta=1)}},
        {"priors": "bayesm"},
    ],
)
def test_the_pymc_model_samples_forward_and_is_finite_for_awkward_answers(options):
    import pymc as pm
    import pytensor

    table = pz.examples.satisfaction_survey(12, missing=0.2)[SMALL].replace(5, 4)
    table.loc[0], table.loc[1], table.loc[2] = 10, 1, np.nan
    model = pz.ScaleUsage(SMALL, points=10, **options).build(table)
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        drawn = pm.sample_prior_predictive(20, model=model, random_seed=1)
        point = model.initial_point()
        point["shift_raw"] += 40  # Every answer is then far out in a tail.
        assert np.isfinite(model.compile_logp()(point))
        assert np.isfinite(model.compile_dlogp()(point)).all()
    prior, answered = drawn["prior"].to_dataset().isel(chain=0), table.notna().to_numpy()
    latent = (
        prior["shift"] + prior["scale"] * (prior["score"] - prior["item_mean"]) + prior["item_mean"]
    )
    places = (latent > prior["cutpoints"]).sum("cutpoint").values[:, answered]
    assert (places == drawn["prior_predictive"]["outcome"].values[0]).all()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_corrected_scores_track_the_truth_better_than_raw_and_centred_ones(simulate, seed):
    table, truth = simulate(seed)
    scores = pz.corrected_scores(pz.ScaleUsage(table.columns, points=7).fit(table, seed=1))
    scores["truth"] = truth.ravel()
    tracking = scores.groupby("item").corr()["truth"].groupby(level=1).mean()
    assert tracking["mean"] > max(tracking["raw"], tracking["centred"]) + 0.02
    assert scores["truth"].between(scores["lower"], scores["upper"]).mean() == pytest.approx(
        0.9, abs=0.05
    )


def test_reweighting_the_flat_posterior_by_scipys_priors_gives_the_usual_one(simulate):
    table, _ = simulate(4, respondents=300, items=3, corr=0.5)
    priors = {
        "common_sd": pz.Prior("Gamma", alpha=2, beta=8),
        "shift_sd": pz.Prior("Gamma", alpha=3, beta=3),
    }
    spec = pz.ScaleUsage(table.columns, points=7, cutpoints="equal", priors=priors)
    fit = spec.fit(table, seed=1, draws=6000)
    sampler = Structured(FlatLevelChains, fit.design, fit.priors)
    flat = sampler.sample(fit.design.outcome, Request(2, draws=12_000, exact=True), Monitor())
    names = ("item_sd", "item_corr", "shift_sd", "usage_corr")
    sd, corr, shift, rho = (end_to_end(flat.population, name) for name in names)
    sums = np.linalg.inv(corr * sd[:, None] * sd[..., None]).sum(axis=2)
    common = sums.sum(axis=1) ** -0.5
    # The flat prior is on the variances, so each density is divided by its Jacobian.
    weights = (
        stats.gamma(2, scale=1 / 8).pdf(common)
        / common
        * stats.norm(1 / 3, 0.5 / 3**0.5).pdf(sums * common[:, None] ** 2).prod(axis=1)
        * stats.gamma(3, scale=1 / 3).pdf(shift)
        * stats.beta(2, 2).pdf((1 + rho) / 2)
        / shift**2
    )
    level, usual = corr[:, 0, 1], draws_of(fit, "item_corr")[:, 0, 1]
    assert abs(level.mean() - usual.mean()) > 0.5 * usual.std()
    assert np.average(level, weights=weights) == pytest.approx(usual.mean(), abs=0.12 * usual.std())


def test_the_priors_share_of_the_level_shows_a_prior_that_decides_it(simulate):
    table, _ = simulate(5, respondents=300, items=5, corr=0.5)
    no_shift = {"shift_sd": pz.Prior("HalfNormal", sigma=0.01)}
    usual, forced = (
        pz.correlation_level(pz.ScaleUsage(table.columns, points=7, priors=own).fit(table, seed=1))
        for own in ("default", no_shift)
    )
    flat = usual.table.loc["flat priors"]
    assert flat["lower"] - 0.05 < 0.5 < flat["upper"] + 0.05
    assert forced.table.loc["flat priors", "mean"] == flat["mean"]
    assert forced.prior_share > 0.8 > usual.prior_share
    assert forced.pull > 3 * abs(usual.pull)


def test_quadratic_cutpoints_keep_their_two_sums():
    even = np.arange(1.5, 10)
    cuts = quadratic(0.016, even)
    np.testing.assert_allclose([cuts.sum(), cuts @ cuts], [49.5, 332.25])
    np.testing.assert_allclose(np.diff(cuts, 2), 2 * 0.016)
    assert (np.diff(cuts) > 0).all()


def test_the_log_likelihood_is_the_conditional_normals(survey_fit):
    draw = survey_fit.draws.isel(chain=1, draw=3, respondent=0)
    mean, sd, shift, scale = (draw[n].values for n in ("item_mean", "item_sd", "shift", "scale"))
    cov, own = draw["item_corr"].values * np.outer(sd, sd), draw["score"].values - mean
    slopes = np.linalg.solve(cov[1:, 1:], cov[0, 1:])
    law = stats.norm(
        mean[0] + shift + scale * slopes @ own[1:], scale * (cov[0, 0] - slopes @ cov[0, 1:]) ** 0.5
    )
    answer, edges = survey_fit.data["overall"].iloc[0], np.r_[-np.inf, draw["cutpoints"], np.inf]
    expected = np.log(law.cdf(edges[answer]) - law.cdf(edges[answer - 1]))
    assert survey_fit.log_likelihood()[1, 3, 0] == pytest.approx(expected, rel=1e-4)
