"""The default priors: weakly informative, and stated in the design's standard basis."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from pricezoo.arrays import Floats
from pricezoo.priors.decorrelation import build_decorrelated_basis, find_indicator_columns
from pricezoo.priors.distributions import Prior
from pricezoo.priors.incidental_parameters import offset_incidental_parameters
from pricezoo.priors.mixtures import default_components
from pricezoo.priors.resolved import Noise, Overdispersion, ResolvedPriors, Spread
from pricezoo.priors.vectors import Independent
from pricezoo.tables.basis import project
from pricezoo.tables.design import Classes, Design

LEVEL_WIDTH = 2.5
FLOOR_WIDENING = 2.0
"""A floor hides part of the outcome's spread."""
SLOPE_WIDTH = {"normal": 2.5, "binary": 2.5, "count": 1.0, "choice": 2.5}
SPREAD_WIDTH = {"normal": 1.0, "binary": 1.0, "count": 1.0, "choice": 1.5}
COVARIATE_WIDTH = 1.0
MEMBERSHIP_WIDTH = 1.5
CORRELATION = Prior("LKJ", eta=2)
AUTOCORRELATION = Prior("Uniform", lower=-1, upper=1)
DISPERSION = Prior("HalfNormal", sigma=1)
NOISE_WEIGHT = 5.0
"""The typical residual scale counts for this many rows of each noise level, or latent class."""


def default_priors(design: Design) -> ResolvedPriors:
    """Return the defaults, in units of a normal outcome's deviation, or else of the link."""
    is_indicator = find_indicator_columns(design)
    coef_basis = build_decorrelated_basis(design, is_indicator)
    constant = _constant(design, coef_basis)
    centre, unit = _outcome_scale(design, has_level=bool(constant.any()))
    widths = np.where(constant != 0, LEVEL_WIDTH, SLOPE_WIDTH[design.family]) * unit
    pairs = zip(constant * centre + 0.0, widths, strict=True)
    priors = [Prior("Normal", mu=mean, sigma=width) for mean, width in pairs]
    priors = offset_incidental_parameters(priors, design, coef_basis, is_indicator)
    sd = Prior("HalfNormal", sigma=SPREAD_WIDTH[design.family] * unit)
    spreads = {
        factor.name: Spread(sd=alike(factor.terms, sd, factor.basis), corr=CORRELATION)
        for factor in design.factors
    }
    components = membership_coef = None
    if design.mixture:
        own = spreads.pop(design.factors[0].name).sd
        assert own
        components = default_components(design.mixture, own)
    if design.classes:
        spreads, membership_coef = {}, membership_prior(design.classes)
    covariate_coef = None
    if design.covariates:
        basis = np.kron(design.covariate_basis, design.factors[0].basis)
        width = Prior("Normal", sigma=COVARIATE_WIDTH)
        covariate_coef = alike(covariate_labels(design), width, basis)
    return ResolvedPriors(
        coef=Independent(labels=design.terms, priors=priors, basis=coef_basis.tolist()),
        spreads=spreads,
        noise=build_default_noise(design, unit) if design.family == "normal" else None,
        rho=AUTOCORRELATION if design.series else None,
        dispersion=None if design.dispersion == "none" else Overdispersion(prior=DISPERSION),
        covariate_coef=covariate_coef,
        components=components,
        membership_coef=membership_coef,
        price_level_count=len(design.coding.price_level_terms),
    )


def build_default_noise(design: Design, unit: float) -> Noise:
    """Return the default for the residual scales of an outcome whose sd is `unit`."""
    has_levels = design.noise_by or (design.classes and design.classes.size > 1)
    return Noise(prior=Prior("HalfNormal", sigma=unit), nu=NOISE_WEIGHT if has_levels else None)


def membership_prior(classes: Classes) -> Independent:
    """Return the default for each class's log odds of membership."""
    basis = block_diag(1, classes.trait_basis)
    return alike(classes.coords["trait"], Prior("Normal", sigma=MEMBERSHIP_WIDTH), basis)


def alike(labels: Sequence[object], prior: Prior, basis: Floats | None = None) -> Independent:
    """Give every coordinate the same prior; without a basis, in the user's units."""
    matrix = np.eye(len(labels)) if basis is None else basis
    return Independent(
        labels=[*map(str, labels)], priors=[prior] * len(labels), basis=matrix.tolist()
    )


def covariate_labels(design: Design) -> list[str]:
    """Label each (covariate, varying term) pair."""
    return [f"{name}, {term}" for name in design.covariates for term in design.factors[0].terms]


def _constant(design: Design, basis: Floats) -> Floats:
    """Return the standard coefficients that add 1 to every row; zeros if there are none."""
    if design.family == "choice":
        return np.zeros(len(design.terms))
    weights, [spanned] = project(design.rows.x @ basis, np.ones((len(design.outcome), 1)))
    return weights[:, 0].round(10) * spanned


def _outcome_scale(design: Design, *, has_level: bool) -> tuple[float, float]:
    """Return the typical linear predictor, and the unit in which priors are stated."""
    y, weights, offset = design.outcome, design.row_weights, design.rows.offset
    if design.family == "count":
        exposure = weights.sum() if offset is None else weights @ np.exp(offset)
        return math.log(weights @ y / exposure), 1.0
    if design.family != "normal":
        return 0.0, 1.0
    # Without an intercept, the slopes must carry the outcome's level too.
    centre = float(np.average(y, weights=weights)) if has_level else 0.0
    spread = math.sqrt(np.average((y - centre) ** 2, weights=weights))
    return centre, spread * (FLOOR_WIDENING if design.floor else 1)
