import arviz_stats
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy import special, stats

import pricezoo as pz
from pricezoo.checks.log_prior import log_prior
from pricezoo.checks.shared import checked_draws
from pricezoo.inference.prediction import Posterior

SLOPES = "log(units) ~ log(price) * days + (log(price) + days | store)"
OVERRIDES = {
    "log(price)": pz.Prior("StudentT", nu=4, mu=-1, sigma=1),
    "store_sd": pz.Prior("Gamma", alpha=2, beta=3),
    "alpha": pz.Prior("LogNormal"),
}


@pytest.mark.parametrize(
    "spec",
    [
        pz.Demand(SLOPES, noise_by="store"),
        pz.Demand(SLOPES, noise_by="store", priors="bayesm"),
        pz.Demand(
            "units ~ 1 + (1 | store:customer)",
            time="week",
            priors={"rho": pz.Prior("Beta", alpha=2, beta=3)},
        ),
        pz.Orders(
            "orders ~ log(price) + (1 | store)", dispersion="negative_binomial", priors=OVERRIDES
        ),
        pz.Choice(
            "chosen ~ organic + price",
            respondent="respondent",
            task="task",
            covariates="age",
            none={"brand": "none"},
            fixed=["price"],
        ),
    ],
    ids=["default", "bayesm", "rho", "overrides", "choice"],
)
def test_the_log_prior_is_the_pymc_models(spec, panel, coffee):
    table = coffee if isinstance(spec, pz.Choice) else panel
    model, priors = spec.build(table), spec.resolve_priors(table)
    lower = (
        ("effect_raw", "variance_raw") if priors.noise and priors.noise.is_pooled else "effect_raw"
    )
    top = [variable for variable in model.free_RVs if not variable.name.endswith(lower)]
    every = [*model.free_RVs, *model.deterministics]
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        drawn = dict(zip((v.name for v in every), pm.draw(every, 6, random_seed=1), strict=True))
        expected = np.zeros(6)
        for variable in top:
            if "corr_raw" in variable.name:  # PyMC's density is on the Cholesky factor.
                expected += [np.linalg.slogdet(root @ root.T)[1] for root in drawn[variable.name]]
                continue
            density = pm.logp(variable, value := variable.type()).sum()
            parents = [v for v in model.free_RVs if v is not variable]
            function = pytensor.function([value, *parents], density, on_unused_input="ignore")
            expected += [
                function(*(drawn[v.name][d] for v in [variable, *parents])) for d in range(6)
            ]
            if "precision_raw" in variable.name:  # The prior is stated on its inverse.
                expected += 4 * np.linalg.slogdet(drawn[variable.name])[1]
    draws = xr.Dataset(
        {
            k: (["chain", "draw", *(f"{k}{i}" for i in range(v.ndim - 1))], v[None])
            for k, v in drawn.items()
        }
    )
    found = log_prior(Posterior(spec.design(table), draws, 0), priors)
    assert found - found[0] == pytest.approx(expected - expected[0], abs=1e-6)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_wrong_tight_prior_conflicts_as_arviz_finds(panel, pooled_fit):
    priors = {
        "Intercept": pz.Prior("Normal", sigma=10),
        "log(price)": pz.Prior("Normal", sigma=0.3),
        "sigma": pz.Prior("HalfNormal"),
    }
    fit = pz.Demand("log(units) ~ log(price)", priors=priors).fit(panel, seed=1)
    draws = fit.idata["posterior"].to_dataset()
    density = stats.norm.logpdf(draws["coef"], 0, [10, 0.3]).sum(axis=2) - draws["sigma"] ** 2 / 2
    tree = xr.DataTree.from_dict(
        {
            "posterior": draws,
            "log_prior": density.to_dataset(),
            "log_likelihood": fit.log_likelihood().to_dataset(),
        }
    )
    found = pz.prior_sensitivity(fit)
    for group in ("prior", "likelihood"):
        expected = arviz_stats.psense(tree, group=group)["coef"].values
        assert found[group][:2].to_numpy() == pytest.approx(expected, rel=1e-3)
    assert found.loc["coef[log(price)]", "verdict"] == "prior-data conflict"
    assert set(pz.prior_sensitivity(pooled_fit)["verdict"]) == {"fine"}


def test_a_prior_that_the_data_cannot_move_dominates(panel):
    priors = {"log(price)": pz.Prior("Normal", mu=-1.5, sigma=0.01)}
    fit = pz.Demand("log(units) ~ log(price)", priors=priors).fit(panel, seed=1)
    assert pz.prior_sensitivity(fit).loc["coef[log(price)]", "verdict"] == "prior dominates"


def compute_normal_sensitivity(get_scaled_posterior, grid):
    """Integrate the cumulative Jensen-Shannon distance of Kallioinen et al. (2024) on `grid`."""

    def compute_distance(p, q):
        divergence = special.rel_entr(p, (p + q) / 2) + special.rel_entr(q, (p + q) / 2)
        return np.sqrt(divergence.sum() / np.log(2) / (p + q).sum())

    base, slopes = get_scaled_posterior(1), []
    for alpha in (0.99, 1.01):
        scaled = get_scaled_posterior(alpha)
        pairs = (base.cdf(grid), scaled.cdf(grid)), (base.sf(grid), scaled.sf(grid))
        slopes.append(max(compute_distance(*pair) for pair in pairs) / abs(np.log2(alpha)))
    return np.mean(slopes)


@pytest.mark.parametrize(("prior_mean", "prior_sd"), [(0, 0.2), (1.5, 0.1), (-3, 0.5)])
def test_sensitivities_match_the_conjugate_normal_posterior(prior_mean, prior_sd):
    rng = np.random.default_rng(0)
    x = rng.normal(size=50)
    y = x + rng.normal(size=50)
    priors = {
        "x": pz.Prior("Normal", mu=prior_mean, sigma=prior_sd),
        "sigma": pz.Prior("LogNormal", mu=0, sigma=1e-3),  # In effect, sigma is known to be 1.
    }
    table = pd.DataFrame({"x": x, "y": y})
    fit = pz.Demand("y ~ 0 + x", priors=priors).fit(table, seed=1, draws=2000)

    def get_posterior(prior_power, likelihood_power):
        precision = prior_power / prior_sd**2 + likelihood_power * x @ x
        weighted_sum = prior_power * prior_mean / prior_sd**2 + likelihood_power * x @ y
        return stats.norm(weighted_sum / precision, precision**-0.5)

    # The distance is normalized over the range of the draws.
    draws = checked_draws(fit).draws["coef"].to_numpy()
    grid = np.linspace(draws.min(), draws.max(), 2001)
    expected = [
        compute_normal_sensitivity(lambda alpha: get_posterior(alpha, 1), grid),
        compute_normal_sensitivity(lambda alpha: get_posterior(1, alpha), grid),
    ]
    actual = pz.prior_sensitivity(fit).loc["coef[x]", ["prior", "likelihood"]].tolist()
    assert actual == pytest.approx(expected, rel=0.1)
