"""The density of a fit's priors at its draws, on the quantities that the priors are stated on."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from pricezoo.arrays import Floats
from pricezoo.checks.shared import covariance
from pricezoo.inference.prediction import Posterior
from pricezoo.priors import Prior, ResolvedPriors
from pricezoo.priors.resolved import Noise, Spread
from pricezoo.priors.vectors import Independent

_SCIPY: dict[str, Callable[..., Any]] = {
    "Normal": lambda mu, sigma: stats.norm(mu, sigma),
    "StudentT": lambda nu, mu=0, sigma=1: stats.t(nu, mu, sigma),
    "HalfNormal": lambda sigma: stats.halfnorm(scale=sigma),
    "Uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
}
"""The defaults' distributions, for which PyMC need not be imported."""


def log_density(prior: Prior, values: Floats) -> Floats:
    """Return a one-dimensional prior's log density."""
    if prior.is_builtin and prior.dist in _SCIPY:
        return _SCIPY[prior.dist](**prior.params).logpdf(values)
    import pymc as pm

    return pm.logp(prior.unnamed(), values).eval(mode="FAST_COMPILE")


def log_prior(posterior: Posterior, priors: ResolvedPriors) -> Floats:
    """Return the log density of the top-level priors in each draw, up to a constant.

    The population distributions, of the groups' effects and of pooled residual scales, are part of
    the model's structure and are left out.
    """
    factors, coef = posterior.design.factors, posterior["coef"]
    tied = [place for block in priors.tied for place in block]
    total = np.delete(_coordinates(priors.coef, coef), tied, axis=0).sum(axis=0)
    for block in priors.tied:
        spread, own = covariance(posterior, factors[0]) / priors.tie, coef[:, block, None]
        total -= (
            np.linalg.slogdet(spread)[1] + (own.mT @ np.linalg.solve(spread, own)).ravel()
        ) / 2
    if priors.covariate_coef:
        effects = (posterior["covariate_coef"] @ factors[0].loading).reshape(posterior.size, -1)
        total += _coordinates(priors.covariate_coef, effects).sum(axis=0)
    for factor in factors:
        total += _spread(priors.spreads[factor.name], covariance(posterior, factor))
    if priors.noise:
        total += _noise(priors.noise, posterior)
    if priors.rho:
        total += log_density(priors.rho, posterior["rho"])
    if priors.dispersion:
        total += log_density(priors.dispersion.prior, posterior[priors.dispersion.on])
    return total


def log_variance_density(nu: float, scale: Floats, sigma: Floats) -> Floats:
    """Return the scaled inverse chi-squared log density of `sigma**2`."""
    return stats.invgamma.logpdf(sigma**2, nu / 2, scale=nu / 2 * scale**2)


def _each(priors: list[Prior], values: Floats) -> Floats:
    return np.array([log_density(*pair) for pair in zip(priors, values, strict=True)])


def _coordinates(prior: Independent, values: Floats) -> Floats:
    return _each(prior.priors, np.linalg.solve(prior.matrix, values.T))


def _spread(prior: Spread, spread: Floats) -> Floats:
    if prior.cov:
        nu, scale = prior.cov.params["nu"], prior.cov.params["scale"]
        trace = np.linalg.trace(np.linalg.inv(spread))
        return -((nu + spread.shape[1] + 1) * np.linalg.slogdet(spread)[1] + scale * trace) / 2
    assert prior.sd
    assert prior.corr
    inverse = np.linalg.inv(prior.sd.matrix)
    standard = inverse @ spread @ inverse.T
    sd = np.sqrt(np.einsum("dii->id", standard))
    log_determinant = np.linalg.slogdet(standard)[1] - 2 * np.log(sd).sum(axis=0)
    return _each(prior.sd.priors, sd).sum(axis=0) + (prior.corr.params["eta"] - 1) * log_determinant


def _noise(noise: Noise, posterior: Posterior) -> Floats:
    values = posterior["sigma_typical" if noise.is_pooled else "sigma"].reshape(posterior.size, -1)
    if noise.prior:
        return log_density(noise.prior, values).sum(axis=1)
    assert noise.nu
    return log_variance_density(noise.nu, np.array(noise.scales), values).sum(axis=1)
