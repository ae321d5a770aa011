"""How the structured sampler behaves: hard posteriors, seeds, budgets and interruption."""

import _thread
import os
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import pricezoo as pz
from pricezoo.inference import runs
from pricezoo.inference.diagnostics import Criteria
from pricezoo.inference.samplers import make_sampler
from pricezoo.inference.structured import chains, sampler
from pricezoo.inference.structured.kernels.signals import DRAWS_DONE

BY_STORE = pz.Demand("log(units) ~ log(price) + log(income) + (log(price) | store)")
NESTED = "log(price) + (log(price) | store) + (1 | store:customer)"


def covers(fit, truths):
    """Say which truths lie within 3.5 posterior sds of the mean."""
    summary = fit.summary()
    return {
        k: abs(summary.loc[k, "mean"] - v) < 3.5 * summary.loc[k, "sd"] for k, v in truths.items()
    }


def grouped(groups, rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"g": np.repeat(np.arange(groups), rows)})
    return table.assign(x=rng.normal(3, 1, len(table))), rng


def test_a_pooled_regression_matches_its_closed_form(stores):
    flat = {"coef": pz.Prior("Normal", sigma=1e4), "sigma": pz.Prior("LogNormal", sigma=1e3)}
    table = stores.sample(12, random_state=0)
    fit = pz.Demand("log(units) ~ log(price)", priors=flat).fit(table, seed=1, draws=4000)
    line = stats.linregress(np.log(table["price"]), np.log(table["units"]))
    slopes = fit.idata["posterior"]["coef"].sel(term="log(price)").values.ravel()
    assert stats.kstest(slopes[::4], stats.t(10, line.slope, line.stderr).cdf).pvalue > 0.001


def known(value):
    return pz.Prior("LogNormal", mu=np.log(value), sigma=1e-4)


def with_known_scales(table, effects, residuals, priors):
    """Return the normal posterior of the intercept, the slope and some factors' effects."""
    dummies = [pd.get_dummies(table[name]).to_numpy(float) for name in effects]
    x = np.column_stack([np.ones(len(table)), table["x"], *dummies])
    sds = np.r_[
        priors, [sd for sd, own in zip(effects.values(), dummies, strict=True) for _ in own.T]
    ]
    weighted = np.linalg.solve(residuals, x).T
    covariance = np.linalg.inv(weighted @ x + np.diag(sds**-2.0))
    return covariance @ weighted @ table["y"], covariance


@pytest.mark.parametrize("rho", [0.7, -0.5])
def test_week_effects_beside_autocorrelation_match_their_closed_form(rho):
    table, rng = grouped(8, 14)
    table = table.assign(week=np.tile(np.arange(14), 8), y=rng.normal(table["x"])).sample(
        frac=0.85, random_state=0
    )
    priors = {"sigma": known(0.8), "g_sd": known(0.5), "week_sd": known(0.6)}
    priors |= {"coef": pz.Prior("Normal", sigma=3)}
    priors |= {"rho": pz.Prior("Uniform", lower=rho, upper=rho + 1e-5)}
    spec = pz.Demand("y ~ x + (1 | g) + (1 | week)", time="week", priors=priors)
    fit = spec.fit(table, seed=1, draws=3000)
    g, week = table["g"].to_numpy(), table["week"].to_numpy()
    residuals = 0.8**2 * rho ** abs(week[:, None] - week) * (g[:, None] == g)
    mean, covariance = with_known_scales(table, {"g": 0.5, "week": 0.6}, residuals, [3, 3])
    totals = np.c_[np.ones(14), np.zeros((14, 9)), np.eye(14)]
    found, sd = fit.summary("week_coef"), np.sqrt(np.diag(totals @ covariance @ totals.T))
    assert fit.sampler == "structured"
    assert (abs(found["mean"] - totals @ mean) < 4.5 * sd / np.sqrt(found["ess_bulk"])).all()
    np.testing.assert_allclose(found["sd"], sd, rtol=0.06)


@pytest.mark.parametrize("bracket", ["(1 | g)", "(0 + x | g)"])
@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (pz.Prior("TruncatedNormal", mu=0, sigma=2, upper=0), stats.truncnorm(-np.inf, 0, 0, 2)),
        (pz.Prior("Uniform", lower=0.9, upper=1), stats.uniform(0.9, 0.1)),
        (pz.Prior("StudentT", nu=3, mu=0.5, sigma=0.1), stats.t(3, 0.5, 0.1)),
        (pz.Prior("Cauchy", alpha=0.95, beta=0.005), stats.cauchy(0.95, 0.005)),
        (pz.Prior("Laplace", mu=0, b=0.002), stats.laplace(0, 0.002)),
        (pz.Prior("Laplace", mu=0.8, b=0.1), stats.laplace(0.8, 0.1)),
        (pz.Prior("Gamma", alpha=2, beta=20), stats.gamma(2, scale=0.05)),
    ],
    ids=lambda own: getattr(own, "dist", "") if isinstance(own, pz.Prior) else "",
)
def test_a_shaped_prior_times_the_normal_likelihood_is_the_posterior(prior, density, bracket):
    table, rng = grouped(8, 6)
    table["y"] = rng.normal(table["x"])
    priors = {"sigma": known(1), "g_sd": known(0.3), "Intercept": pz.Prior("Normal", sigma=3)}
    fit = pz.Demand(f"y ~ x + {bracket}", priors=priors | {"x": prior}).fit(table, seed=1)
    z = (table["x"] if "x" in bracket else table["x"] ** 0).to_numpy()
    residuals = np.eye(48) + 0.3**2 * np.outer(z, z) * np.equal.outer(*[table["g"].to_numpy()] * 2)
    mean, covariance = with_known_scales(table, {}, residuals, [3, 1e6])
    grid = np.linspace(-1, 3, 40_001)
    height = density.pdf(grid) * stats.norm.pdf(grid, mean[1], covariance[1, 1] ** 0.5)
    mass = integrate.cumulative_trapezoid(height, initial=0)
    draws = fit.draws["coef"].sel(term="x").to_numpy().ravel()
    gap = stats.kstest(draws, lambda at: np.interp(at, grid, mass / mass[-1])).statistic
    assert fit.sampler == "structured"
    assert gap < 2 / np.sqrt(fit.summary().loc["coef[x]", "ess_bulk"])


def test_a_varying_term_without_a_common_one_matches_its_closed_form():
    table, rng = grouped(40, 5)
    table = table.assign(y=rng.normal(table["x"]), w=rng.normal(1, 1, 200))
    priors = {"sigma": known(1), "g_sd": known(0.7), "coef": pz.Prior("Normal", sigma=3)}
    spec = pz.Demand("y ~ x + (w | g)", priors=priors | {"g_corr": pz.Prior("LKJ", eta=1e5)})
    found, w, g = spec.fit(table, seed=1).summary().iloc[:2], *table[["w", "g"]].to_numpy().T
    residuals = np.eye(200) + 0.7**2 * (1 + np.outer(w, w)) * np.equal.outer(g, g)
    mean, covariance = with_known_scales(table, {}, residuals, [3, 3])
    assert (abs(found["mean"] - mean) < 4.5 * found["sd"] / np.sqrt(found["ess_bulk"])).all()
    np.testing.assert_allclose(found["sd"], np.sqrt(np.diag(covariance)), rtol=0.06)


@pytest.mark.parametrize(
    "priors",
    [
        {"Intercept": pz.Prior("StudentT", nu=3, sigma=2.5)},
        {"x": pz.Prior("Cauchy", alpha=0, beta=0.01)},
    ],
)
def test_data_far_out_in_a_heavy_tail_overrule_it(priors):
    table, rng = grouped(20, 10)
    table["y"] = rng.normal(10_000 - 200 * table["x"] + rng.normal(0, 50, 20)[table["g"]], 30)
    fit = pz.Demand("y ~ x + (1 | g)", priors=priors).fit(table, seed=1)
    assert all(covers(fit, {"coef[Intercept]": 10_000, "coef[x]": -200, "sigma": 30}).values())


def test_the_six_stores_converge_and_pooling_misses_them_all(stores_fit, stores):
    truth = pz.examples.STORES["elasticity"]
    found = pz.elasticity(stores_fit, by="store", prob=0.999).loc[truth.index]
    assert ((found["lower"] < truth) & (truth < found["upper"])).all()
    pooled = pz.Demand(
        stores_fit.spec.formula.replace(" * location", ""), price="price", population=pz.Pooled()
    )
    assert pz.elasticity(pooled.fit(stores, seed=1))["upper"].item() < truth.min()


@pytest.mark.parametrize(("groups", "rows"), [(6, 100), (300, 8)])
def test_a_group_variance_of_zero_converges_near_zero(groups, rows):
    table, rng = grouped(groups, rows)
    fit = pz.Demand("y ~ x + (x | g)").fit(table.assign(y=rng.normal(1 - table["x"], 0.3)), seed=1)
    assert fit.converged
    assert fit.summary().loc["g_sd[x]", "lower"] < 0.01


def test_a_three_level_panel_gives_back_its_autocorrelation_and_variances():
    fit = pz.Demand(f"log(units) ~ {NESTED}", time="week").fit(pz.examples.weekly_panel(40), seed=1)
    truths = {"rho": 0.6, "sigma": 0.25, "store:customer_sd[Intercept]": 0.35}
    truths |= {"store_sd[log(price)]": 0.3, "store_sd[Intercept]": np.hypot(0.5, 0.3 * np.log(3))}
    assert all(covers(fit, truths).values())
    assert fit.summary().loc["rho", "sd"] < 0.03


@pytest.mark.parametrize("dispersion", ["lognormal", "negative_binomial", "none"])
@pytest.mark.parametrize("level", [-3, 12])
def test_counts_from_mostly_zero_to_hundreds_of_thousands(dispersion, level):
    table, rng = grouped(30, 30)
    mean = np.exp(level - 0.5 * (table["x"] - 3) + rng.normal(0, 0.4, 30)[table["g"]])
    mean *= {
        "lognormal": rng.lognormal(0, 0.3, 900),
        "negative_binomial": rng.gamma(1 / 0.09, 0.09, 900),
    }.get(dispersion, 1)
    fit = pz.Orders("y ~ x + (1 | g)", dispersion=dispersion).fit(
        table.assign(y=rng.poisson(mean)), seed=1
    )
    truths = {"coef[x]": -0.5, "g_sd[Intercept]": 0.4} | (
        {} if dispersion == "none" else {"dispersion": 0.3}
    )
    assert all(covers(fit, truths).values())


def test_perfect_separation_and_single_bids_give_a_finite_fit():
    table, _ = grouped(60, [1] * 40 + [5] * 20)
    fit = pz.WinLoss("won ~ x + (x | g)").fit(table.assign(won=table["x"] < 3), seed=1)
    assert -30 < fit.summary().loc["coef[x]", "mean"] < -3


def test_one_long_panel_among_short_ones_neither_overflows_nor_stalls():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(20), [1500] + [2] * 19).repeat(3)
    x = rng.normal(size=len(person))
    utility = (x * np.where(person == 0, 2, 1) + rng.gumbel(size=len(x))).reshape(-1, 3)
    chosen = (utility == utility.max(axis=1, keepdims=True)).ravel()
    table = pd.DataFrame({"id": person, "task": np.arange(len(x)) // 3, "x": x, "chosen": chosen})
    own = (
        pz.Choice("chosen ~ x", respondent="id", task="task")
        .fit(table, seed=1)
        .summary("id_coef")
        .iloc[0]
    )
    assert abs(own["mean"] - 2) < 3.5 * own["sd"] < 0.35


@pytest.mark.parametrize("kind", [pz.Demand, pz.WinLoss, pz.Orders])
def test_a_weight_is_that_many_identical_rows(kind):
    table, rng = grouped(12, 8)
    table = table.assign(y=rng.integers(0, 2, 96), w=rng.integers(1, 5, 96))
    options = {"dispersion": "negative_binomial"} if kind is pz.Orders else {}
    weighted = kind("y ~ x + (1 | g)", weights="w", **options).fit(table, seed=1).summary()
    repeated = (
        kind("y ~ x + (1 | g)", **options)
        .fit(table.loc[table.index.repeat(table["w"])], seed=2)
        .summary()
    )
    both = pd.concat([weighted, repeated], axis=1, keys=["a", "b"]).drop("alpha", errors="ignore")
    assert (abs(both["a", "mean"] - both["b", "mean"]) < 0.25 * both["a", "sd"]).all()
    np.testing.assert_allclose(both["a", "sd"], both["b", "sd"], rtol=0.15)


def test_the_same_seed_gives_the_same_draws_on_any_number_of_cores(stores, monkeypatch):
    fits = []
    for cores in (1, 4):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        fits.append(BY_STORE.fit(stores, seed=7).idata["posterior"])
    assert fits[0].equals(fits[1])
    assert not fits[0].equals(BY_STORE.fit(stores, seed=8).idata["posterior"])


def test_short_chains_are_extended_until_they_converge(stores, monkeypatch):
    monkeypatch.setattr(runs.Request, "draws", 50)
    fit = BY_STORE.fit(stores, seed=1)
    assert fit.summary()["r_hat"].max() <= 1.01
    assert fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None) >= 400


def test_a_spent_budget_is_reported_loudly(stores, monkeypatch):
    monkeypatch.setattr(runs.Request, "draws", 20)
    monkeypatch.setattr(sampler, "BUDGET", 1)
    with pytest.warns(pz.ConvergenceWarning, match="NOT converged"):
        assert not BY_STORE.fit(stores, seed=1).converged


def test_unit_draws_are_thinned_to_fit_in_memory(stores, monkeypatch):
    monkeypatch.setattr(runs, "UNIT_MEMORY", 1)
    fit = BY_STORE.fit(stores, seed=1, draws=2000)
    assert fit.idata["posterior"].sizes["draw"] == 2000
    assert fit.idata["unit_posterior"].sizes["draw"] == 250
    monkeypatch.undo()
    whole = BY_STORE.fit(stores, seed=1, draws=2000).idata["posterior"].to_dataset()
    assert fit.posterior.draws.equals(whole.isel(draw=slice(None, None, 8)))


def test_with_room_for_few_unit_draws_the_population_keeps_all_of_its_own(stores, monkeypatch):
    monkeypatch.setattr(runs, "UNIT_MEMORY", 1)
    request = runs.Request(seed=1, criteria=Criteria(ess=3000))
    monkeypatch.setattr(runs.Request, "of", lambda *_: request)
    fit = BY_STORE.fit(stores)
    assert fit.summary()["ess_bulk"].min() >= 3000
    assert 4 * fit.draws.sizes["draw"] <= 1004 < 3000 < 4 * fit.idata["posterior"].sizes["draw"]


@pytest.mark.parametrize(
    "spec",
    [
        pz.Demand("log(units) ~ log(price) + (1 | store:customer) + (1 | week)", time="week"),
        pz.Demand("log(units) ~ days + (1 | store)", censored_below=9, noise_by="store"),
        pz.Demand("log(units) ~ days + (1 | store)", population=pz.LatentClasses(2)),
        pz.Demand("log(units) ~ days + (1 | store)", population=pz.Mixture(2)),
        pz.Orders(f"orders ~ {NESTED}", priors={"coef": pz.Prior("StudentT", nu=4)}),
        pz.WinLoss(f"regular ~ {NESTED}"),
    ],
    ids=["weeks", "floor", "classes", "mixture", "orders", "win_loss"],
)
def test_sweeps_free_all_that_they_allocate(spec):
    design = spec.design(pz.examples.weekly_panel(6, 3, 6))
    priors = spec.priors_for(design)
    with make_sampler(spec, design, priors, None, runs.Monitor()).engine(
        design, priors, 1, 0
    ) as own:
        own.compile()
        own.warm_up()
        own.planned_sweeps = 1
        tracemalloc.start()
        own.advance(2000)
        left = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert left < 50_000  # The smallest array, left by each sweep, would come to four times this.


@pytest.fixture
def default_sigint_handler():
    """Install the handler that Python omits if its parent process ignores SIGINT."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.usefixtures("default_sigint_handler")
def test_ctrl_c_stops_the_chains_and_harms_nothing(stores, monkeypatch):
    expected, records, making = BY_STORE.fit(stores, seed=1).summary(), [], chains._records

    def interrupt_sampling(raw, stride):
        records[:] = making(raw, stride)
        if stride:
            threading.Timer(0.05, _thread.interrupt_main).start()
        return records

    monkeypatch.setattr(chains, "_records", interrupt_sampling)
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        BY_STORE.fit(stores, seed=1, draws=2_000_000)
    assert max(record.signals[DRAWS_DONE] for record in records) < 2_000_000
    assert threading.active_count() == threads
    monkeypatch.undo()
    pd.testing.assert_frame_equal(BY_STORE.fit(stores, seed=1).summary(), expected)


def test_the_progress_bar_shows_only_when_wanted(stores, capsys):
    BY_STORE.fit(stores, seed=1)
    assert capsys.readouterr().err == ""
    BY_STORE.fit(stores, seed=1, progress=True)
    assert "━" in capsys.readouterr().err


def test_thinned_respondents_stay_paired_with_their_draws_when_chains_are_extended(monkeypatch):
    monkeypatch.setattr(runs, "UNIT_MEMORY", 1)
    monkeypatch.setattr(runs.Request, "draws", 130)
    monkeypatch.setattr(sampler, "_MOST_DRAWS", 1600)
    table = pz.examples.satisfaction_survey(80, missing=0)
    fit = pz.ScaleUsage(["overall", "quality", "value"], points=10).fit(table, seed=1)
    draws = fit.draws
    assert draws["shift_sd"].size <= 204 < 130 * 4 < fit.idata["posterior"]["shift_sd"].size
    own = draws["score"] - draws["item_mean"]
    latent = draws["item_mean"] + draws["shift"] + draws["scale"] * own
    places = (latent > draws["cutpoints"]).sum("cutpoint").transpose(..., "respondent", "item")
    assert (places.values == fit.design.places).mean() > 0.9999
