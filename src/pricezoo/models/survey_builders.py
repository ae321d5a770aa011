"""The pieces of the scale-usage graph. Call them inside a model's context."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lcdf

from pricezoo.models import cutpoints as shapes
from pricezoo.models.builders import inverse_wishart
from pricezoo.models.spec import OUTCOME, Tensor
from pricezoo.priors.distributions import stacked
from pricezoo.priors.survey import SurveyPriors, Usage
from pricezoo.tables.survey import Survey

_FAR = 1e4
"""Stands for the scale's open ends, in standard deviations. Infinity would spoil the gradient."""


def item_population(priors: SurveyPriors) -> tuple[Tensor, Tensor]:
    """Add `item_mean`, `item_sd` and `item_corr`, and return the mean and the covariance."""
    size, means = len(priors.item_mean), list(priors.item_mean.values())
    mean = pm.Deterministic("item_mean", stacked("item_mean_raw", means), dims="item")
    if priors.contrast_sd:
        cov = _contrasts_and_average(size, priors)
    elif priors.item_cov:
        nu, scale = priors.item_cov.params["nu"], priors.item_cov.params["scale"]
        cov = inverse_wishart("item_precision_raw", nu, scale * np.eye(size))
    else:
        assert priors.item_sd
        assert priors.item_corr
        lower = pm.LKJCorr("item_corr_raw", n=size, eta=priors.item_corr.params["eta"])
        root = priors.item_sd.variable("item_sd_raw", dims="item")[:, None] * lower
        cov = root @ root.T
    sd = pm.Deterministic("item_sd", pt.sqrt(pt.diag(cov)), dims="item")
    corr = pm.Deterministic("item_corr", cov / pt.outer(sd, sd), dims=("item", "other_item"))
    return mean, corr * pt.outer(sd, sd)


def _contrasts_and_average(size: int, priors: SurveyPriors) -> Tensor:
    """Return the covariance of opinions that are their own average plus contrasts around it."""
    assert priors.contrast_sd
    assert priors.common_weight
    assert priors.common_sd
    nu, typical = priors.contrast_nu, priors.contrast_sd.variable("contrast_sd_raw")
    shape = inverse_wishart("contrast_precision_raw", nu, nu * (np.eye(size - 1) - 1 / size))
    every = np.r_[np.eye(size - 1), -np.ones((1, size - 1))]  # The contrasts sum to 0.
    loading = every + priors.common_weight.variable("common_weight_raw", dims="item") @ every
    common = priors.common_sd.variable("common_sd_raw")
    return typical**2 * (loading @ shape @ loading.T) + common**2


def usage(prior: Usage) -> tuple[Tensor, Tensor]:
    """Add and return each respondent's `shift` and `scale`, whose mean and mode are 0 and 1."""
    if prior.nu:
        cov = inverse_wishart("usage_precision_raw", prior.nu, np.diag(prior.scales))
        shift_sd = pm.Deterministic("shift_sd", pt.sqrt(cov[0, 0]))
        log_sd = pm.Deterministic("log_scale_sd", pt.sqrt(cov[1, 1]))
        corr = pm.Deterministic("usage_corr", cov[0, 1] / (shift_sd * log_sd))
    else:
        assert prior.shift_sd
        assert prior.log_scale_sd
        assert prior.usage_corr
        shift_sd = prior.shift_sd.variable("shift_sd")
        log_sd = prior.log_scale_sd.variable("log_scale_sd")
        eta = prior.usage_corr.params["eta"]
        corr = pm.Deterministic("usage_corr", 2 * pm.Beta("usage_corr_raw", eta, eta) - 1)
    own, wide = (pm.Normal(f"{name}_raw", dims="respondent") for name in ("shift", "scale"))
    shift = shift_sd * (corr * wide + pt.sqrt(1 - corr**2) * own)
    return (
        pm.Deterministic("shift", shift, dims="respondent"),
        pm.Deterministic("scale", pt.exp(log_sd**2 + log_sd * wide), dims="respondent"),
    )


def cutpoints(survey: Survey, priors: SurveyPriors) -> Tensor:
    """Add and return `cutpoints`."""
    even = survey.even_cutpoints
    values = pt.as_tensor(even)
    if priors.curvature:
        values = shapes.quadratic(priors.curvature.variable("curvature"), even)
    elif priors.gap:
        gaps = priors.gap.variable("gap_raw", shape=len(even) - 1)
        values = shapes.standardised(pt.concatenate([[0], gaps.cumsum()]), even)
    return pm.Deterministic("cutpoints", values, dims="cutpoint")


def split(cov: Tensor) -> tuple[Tensor, Tensor]:
    """Return a draw for each respondent, and the sd of noise that brings it to that covariance."""
    precision = pt.linalg.inv(cov)
    diagonal = pt.diag(precision)
    # The Frobenius norm exceeds the largest eigenvalue, so what is left is positive definite.
    noise = 1 / (diagonal * pt.sqrt((precision**2 / pt.outer(diagonal, diagonal)).sum()))
    standard = pm.Normal("score_raw", dims=("respondent", "item"))
    return standard @ pt.linalg.cholesky(cov - pt.diag(noise)).T, pt.sqrt(noise)


def answers(survey: Survey, centre: Tensor, sd: Tensor, cuts: Tensor) -> Tensor:
    """Add the observed answers, and return each cell's standard noise, which agrees with them."""
    cells = np.nonzero(survey.answered)
    outcome = pm.CustomDist(
        OUTCOME,
        centre[cells],
        sd[cells],
        cuts,
        dist=_ordered_probit,
        logp=_log_chance,
        signature="(a),(a),(c)->(a)",
        dtype="int64",
        observed=pm.Data("observed", survey.outcome.astype(np.int64), dims="answer"),
        dims="answer",
    )
    own_low, own_high, own_side = _interval(outcome, centre[cells], sd[cells], cuts)
    low = pt.full_like(centre, -_FAR)[cells].set(own_low)
    high = pt.full_like(centre, _FAR)[cells].set(own_high)
    place = pm.Uniform("noise_raw", dims=("respondent", "item"))
    below = pm.math.invprobit(low) * (1 - place) + pm.math.invprobit(high) * place
    noise = pt.clip(-np.sqrt(2) * pt.erfcinv(2 * below), low, high)
    return pt.ones_like(centre)[cells].set(own_side) * noise


def _ordered_probit(centre: Tensor, sd: Tensor, cuts: Tensor, _size: Tensor) -> Tensor:
    return (pm.Normal.dist(centre, sd)[..., None] > cuts).sum(axis=-1)


def _log_chance(place: Tensor, centre: Tensor, sd: Tensor, cuts: Tensor) -> Tensor:
    """Do as `pm.OrderedProbit` does, but for one point only, and finite however far out."""
    low, high, _ = _interval(place, centre, sd, cuts)
    top = normal_lcdf(0, 1, high)
    return top + pt.log1mexp(normal_lcdf(0, 1, low) - top)


def _interval(place: Tensor, centre: Tensor, sd: Tensor, cuts: Tensor) -> tuple[Tensor, ...]:
    """Return an answer's bounds on its noise, mirrored into the lower tail, and -1 if mirrored."""
    last = cuts.shape[0]
    low = (cuts[pt.maximum(place - 1, 0)] - centre) / sd - _FAR * pt.eq(place, 0)
    high = (cuts[pt.minimum(place, last - 1)] - centre) / sd + _FAR * pt.eq(place, last)
    upper = low + high > 0
    return pt.where(upper, -high, low), pt.where(upper, -low, high), 1.0 - 2 * upper
