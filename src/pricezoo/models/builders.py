"""Pieces of PyMC graph that the models share. Call them inside a model's context.

Variables whose names end in `_raw` are in the basis on which their priors are stated. The rest
are in the user's units, and are what a fit reports.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pricezoo.arrays import Floats
from pricezoo.models import class_builders, mixture_builders
from pricezoo.models.common_terms import register_coefficients, register_design_matrix
from pricezoo.models.spec import OUTCOME, Tensor
from pricezoo.priors.distributions import stacked
from pricezoo.priors.resolved import ResolvedPriors, Spread
from pricezoo.tables.design import Design, Factor, dimension, uncenter_effects


def inverse_wishart(name: str, nu: float, scale: Floats) -> Tensor:
    """Add a precision matrix, and return its inverse, which has that scale matrix."""
    return pt.linalg.inv(pm.Wishart(name, nu=int(nu), V=np.linalg.inv(scale)))


def covariance_root(factor: Factor, prior: Spread) -> Tensor:
    """Add and return a square root of a factor's covariance."""
    size = len(factor.terms)
    if prior.cov:
        nu, scale = prior.cov.params["nu"], prior.scale_matrix(size)
        root = pt.linalg.cholesky(inverse_wishart(factor.variable("precision_raw"), nu, scale))
    else:
        assert prior.sd
        assert prior.corr
        root = pt.diag(stacked(factor.variable("sd_raw"), prior.sd.priors))
        if size > 1:
            root @= pm.LKJCorr(factor.variable("corr_raw"), n=size, eta=prior.corr.params["eta"])
        root = pt.dot(prior.sd.matrix, root)
    return root


def describe_spread(factor: Factor, covariance: Tensor, name: Callable[[str], str]) -> None:
    """Add a covariance's sds and correlations, under the names that `name` gives them."""
    dims = factor.variable("term"), factor.variable("other_term")
    mixture_builders.spread(covariance, name("sd"), name("corr"), dims)


def coefficients(design: Design, priors: ResolvedPriors, roots: list[Tensor]) -> Tensor:
    """Add and return the population coefficients."""
    if not priors.tied:
        return register_coefficients(design, priors.coef.variable("coef"))
    tied = np.array(priors.tied)
    free = np.setdiff1d(np.arange(len(priors.coef.priors)), tied)
    cov = roots[0] @ roots[0].T / priors.tie
    values = [pm.MvNormal("coef_tied_raw", mu=0, cov=cov, shape=tied.shape).ravel()]
    if len(free):
        values.append(stacked("coef_raw", [priors.coef.priors[place] for place in free]))
    order = np.argsort([*tied.ravel(), *free])
    return pm.Deterministic("coef", pt.concatenate(values)[order], dims="term")


def covariate_effects(design: Design, priors: ResolvedPriors) -> Tensor:
    """Add `covariate_coef`, and return how far it moves each respondent from the average."""
    if priors.covariate_coef is None:
        return 0.0
    [factor] = design.factors
    shape = len(design.covariates), len(factor.terms)
    effects = priors.covariate_coef.variable("covariate_coef").reshape(shape)
    pm.Deterministic("covariate_coef", effects @ factor.loading.T, dims=("covariate", "term"))
    return (
        pm.Data("covariate_values", design.rows.covariates, dims=(factor.dim, "covariate"))
        @ effects
    )


def normal_deviations(factor: Factor, root: Tensor) -> Tensor:
    """Add and return how far a factor's groups lie from the population, given a covariance root."""
    dims = factor.dim, factor.variable("term")
    return pm.Normal(factor.variable("effect_raw"), dims=dims) @ root.T


def mixed_population(design: Design, priors: ResolvedPriors) -> tuple[Tensor, Tensor]:
    """Add the first factor's mixture. Return `coef`, its mean, and the groups' deviations."""
    factor, mixture, prior = design.factors[0], design.mixture, priors.components
    assert mixture
    assert prior
    dims = factor.variable("term"), factor.variable("other_term")
    normals = mixture_builders.normals(mixture, prior, len(factor.terms), dims[0])
    centre = priors.coef.variable("coef") * ~np.isin(range(len(design.terms)), priors.zeroed)
    coef = register_coefficients(design, centre + normals.mean @ factor.lift)
    own = (centre * factor.own_columns) @ factor.loading + normals.mean
    normals.describe(own, factor.variable("sd"), factor.variable("corr"), dims)
    deviations = normals.variable(factor.variable("effect_raw"), dims=(factor.dim, dims[0]))
    deviations -= normals.mean
    pm.Deterministic(factor.variable("sample_mean"), own + deviations.mean(axis=0), dims=dims[0])
    pm.Deterministic(factor.variable("sample_sd"), deviations.std(axis=0), dims=dims[0])
    return coef, deviations


def constrained_population(
    design: Design, priors: ResolvedPriors, roots: list[Tensor]
) -> list[Tensor]:
    """Add a normal latent population. Return the natural `coef`, and any groups' deviations."""
    constraints, latent = design.constraints, priors.coef.variable("coef")
    assert constraints
    latent = pm.Deterministic("latent_coef", latent, dims="term")
    if not design.factors:
        return [pm.Deterministic("coef", constraints.natural(latent, pt.softplus), dims="term")]
    [factor], [root] = design.factors, roots
    describe_spread(factor, root @ root.T, "latent_{}".format)
    mean, covariance = constraints.moments(latent, root @ root.T, factor.loading, pt.softplus)
    describe_spread(factor, covariance, factor.variable)
    coef = pm.Deterministic("coef", mean, dims="term")
    own = (
        latent @ factor.loading
        + covariate_effects(design, priors)
        + normal_deviations(factor, root)
    )
    own = constraints.of_units(own, latent, factor.loading, pt.softplus)
    return [coef, own - coef @ factor.loading]


def varying_effects(design: Design, place: int, coef: Tensor, deviations: Tensor) -> Tensor:
    """Add `<group>_coef` for one factor, and return what its groups add to each row."""
    factor = design.factors[place]
    dims, centre = (factor.dim, factor.variable("term")), factor.population_part(coef)
    deviations = uncenter_effects(deviations, design.rows.z_centers.get(factor.name))
    own = pm.Deterministic(factor.variable("coef"), centre + deviations, dims=dims)
    z = pm.Data(factor.variable("x"), design.rows.z[place], dims=("row", dims[1]))
    index = pm.Data(factor.variable("index"), design.rows.members[place].index, dims="row")
    return (z * (own - centre)[index]).sum(axis=1)


def linear_predictor(design: Design, priors: ResolvedPriors) -> Tensor:
    """Add the population's and the groups' coefficients, and return their sum for each row.

    With latent classes, the result is by class and row.
    """
    if design.classes:
        return class_builders.class_predictor(design, priors)
    normal = [factor for factor in design.factors if factor.name in priors.spreads]
    roots = [covariance_root(factor, priors.spreads[factor.name]) for factor in normal]
    if design.constraints:
        coef, *deviations = constrained_population(design, priors, roots)
        return _summed(design, coef, deviations)
    for factor, root in zip(normal, roots, strict=True):
        describe_spread(factor, root @ root.T, factor.variable)
    coef, *deviations = (
        mixed_population(design, priors)
        if design.mixture
        else [coefficients(design, priors, roots)]
    )
    shift, deviations = (
        covariate_effects(design, priors),
        [*deviations, *map(normal_deviations, normal, roots, strict=True)],
    )
    return _summed(design, coef, [shift + own for own in deviations])


def _summed(design: Design, coef: Tensor, deviations: list[Tensor]) -> Tensor:
    total = register_design_matrix(design) @ coef
    for place, own in enumerate(deviations):
        total += varying_effects(design, place, coef, own)
    return total


def observe(
    design: Design, distribution: Any, observed: Tensor = None, dim: str = "row", **params: Any
) -> None:
    """Add the observed variable. Weights scale its log density, and leave forward draws alone."""
    observed = pm.Data("observed", design.outcome, dims=dim) if observed is None else observed
    if design.classes:
        class_builders.observe_classes(design, distribution, observed, dim, params)
        return
    outcome = distribution(OUTCOME, **params, observed=observed, dims=dim)
    if (design.row_weights != 1).any():
        extra = pm.Data("weights", design.observation_weights, dims=dim) - 1
        pm.Potential("weighting", extra * pm.logp(outcome, observed), dims=dim)


def dispersion(design: Design, priors: ResolvedPriors) -> Tensor:
    """Add and return a count's `dispersion`; for a negative binomial, add `alpha` too."""
    assert priors.dispersion
    given = priors.dispersion.prior.variable(priors.dispersion.on)
    if priors.dispersion.on == "alpha":
        return pm.Deterministic("dispersion", given**-0.5)
    if design.dispersion == "negative_binomial":
        pm.Deterministic("alpha", given**-2)
    return given


def residual_scale(design: Design, priors: ResolvedPriors) -> Tensor:
    """Add `sigma`, and return its value for each row; or `class_sigma`, for each class."""
    noise = priors.noise
    assert noise is not None
    name, dims = "sigma", design.noise_by and dimension(design.noise_by)
    if design.scaled_classes:
        name, dims = "class_sigma", "class"
    if noise.nu is None:
        assert noise.prior
        sigma = noise.prior.variable(name, dims=dims)
    else:
        typical = (
            noise.prior.variable("sigma_typical") if noise.prior else np.squeeze(noise.scales or [])
        )
        shape, scale = noise.nu / 2, noise.nu / 2 * typical**2
        variance = pm.InverseGamma("variance_raw", alpha=shape, beta=scale, dims=dims)
        sigma = pm.Deterministic(name, pt.sqrt(variance), dims=dims)
    if design.rows.noise is None:
        return sigma[:, None] if design.scaled_classes else sigma
    return sigma[pm.Data("sigma_index", design.rows.noise.index, dims="row")]
