"""The priors that the R package bayesm uses by default, in the user's own units."""

import numpy as np
import pandas as pd

from pricezoo.errors import InputError
from pricezoo.priors.defaults import AUTOCORRELATION, DISPERSION, alike, covariate_labels
from pricezoo.priors.distributions import Prior
from pricezoo.priors.mixtures import bayesm_components
from pricezoo.priors.resolved import Noise, Overdispersion, ResolvedPriors, Spread
from pricezoo.tables.design import Design, Factor

_PRECISION = 0.01
_EXTRA_DEGREES = 3
_NOISE_WEIGHT = 3.0
_DISPERSION = {
    "negative_binomial": Overdispersion(prior=Prior("Gamma", alpha=0.5, beta=0.1), on="alpha"),
    "lognormal": Overdispersion(prior=DISPERSION),  # bayesm has no row effect, and no AR(1).
}


def bayesm_priors(design: Design) -> ResolvedPriors:
    """Return the set: an inverse-Wishart covariance, and means that scale with it."""
    if len(design.factors) > 1:
        raise InputError("The 'bayesm' priors cover one grouping factor; use the defaults.")
    if design.classes:
        raise InputError("bayesm has no latent classes, and so no priors for them.")
    vague = Prior("Normal", sigma=_PRECISION**-0.5)
    degrees = {factor.name: len(factor.terms) + _EXTRA_DEGREES for factor in design.factors}
    tied = [block for factor in design.factors for block in _complete_sets(factor)]
    priors = ResolvedPriors(
        coef=alike(design.terms, vague),
        spreads={
            name: Spread(cov=Prior("InverseWishart", nu=nu, scale=nu))
            for name, nu in degrees.items()
        },
        noise=Noise(nu=_NOISE_WEIGHT, scales=_scales(design))
        if design.family == "normal"
        else None,
        rho=AUTOCORRELATION if design.series else None,
        dispersion=_DISPERSION.get(design.dispersion),
        covariate_coef=alike(covariate_labels(design), vague) if design.covariates else None,
        tied=[] if design.dispersion == "lognormal" else tied,
        tie=_PRECISION,
    )
    if not design.mixture:
        return priors
    [factor] = design.factors
    components = bayesm_components(design.mixture, len(factor.terms), len(factor.levels))
    zeroed = np.flatnonzero(factor.own_columns).tolist()
    return priors.model_copy(
        update={"spreads": {}, "tied": [], "components": components, "zeroed": zeroed}
    )


def _complete_sets(factor: Factor) -> list[list[int]]:
    """Find the group-level predictors, the constant included, that shift every varying term."""
    sets = []
    for predictor in range(factor.predictors.shape[1]):
        loading = factor.loading * (factor.predictor_of == predictor)[:, None]
        found = [
            np.flatnonzero((loading == term).all(axis=1)) for term in np.eye(len(factor.terms))
        ]
        if all(len(columns) for columns in found):
            sets.append([int(columns[0]) for columns in found])
    return sets


def _scales(design: Design) -> list[float]:
    """Return each noise level's own deviation of the outcome or, where it has none, the table's."""
    overall = float(design.outcome.std(ddof=1))
    if design.rows.noise is None:
        return [overall]
    own = pd.Series(design.outcome).groupby(design.rows.noise.index).std()
    return [float(scale) if scale > 1e-9 * overall else overall for scale in own]
