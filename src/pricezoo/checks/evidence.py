"""The marginal likelihood of a small model, from its draws."""

import numpy as np
from scipy import stats

from pricezoo.arrays import Floats
from pricezoo.checks.importance import log_average
from pricezoo.checks.log_prior import log_prior
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.likelihood import pointwise
from pricezoo.inference.prediction import Posterior

_DRAWS_PER_PARAMETER = 40
_CORE = 0.95


def log_evidence(fit: FormulaFit, posterior: Posterior) -> float | None:
    """Return the log marginal likelihood up to the priors' constant, for a model with no groups.

    This is Gelfand and Dey's identity, with a normal density cut to the posterior's core. It gives
    None for a model with too many parameters for that.
    """
    design = posterior.design
    if (
        design.factors
        or design.constraints
        or design.noise_by
        or len(design.terms) * _DRAWS_PER_PARAMETER > posterior.size
    ):
        return None
    free: list[Floats] = [*np.linalg.solve(fit.priors.coef.matrix, posterior["coef"].T)]
    joint = log_prior(posterior, fit.priors)
    for which, values in pointwise(fit.spec, posterior):
        joint += design.observation_weights[which] @ values
    if noise := fit.priors.noise:
        free.append(np.log(posterior["sigma"]) * (1 if noise.prior else 2))  # Or on the variance.
        joint += free[-1]
    if fit.priors.dispersion:
        free.append(np.log(posterior[fit.priors.dispersion.on]))
        joint += free[-1]
    if fit.priors.rho:
        free.append(np.arctanh(posterior["rho"]))
        joint += np.log1p(-(posterior["rho"] ** 2))
    ratios, halves = [], np.array_split(np.arange(posterior.size), 2)
    for shaping, scored in (halves, halves[::-1]):  # Draws must not shape their own density.
        values = np.transpose(free)
        root = np.linalg.cholesky(np.atleast_2d(np.cov(values[shaping].T)))
        standard = np.linalg.solve(root, (values[scored] - values[shaping].mean(axis=0)).T)
        density = stats.norm.logpdf(standard).sum(axis=0) - np.log(np.diag(root)).sum()
        core = (standard**2).sum(axis=0) < stats.chi2.ppf(_CORE, len(free))
        ratios.append(np.where(core, density - np.log(_CORE) - joint[scored], -np.inf))
    return -float(log_average(np.concatenate(ratios)[None])[0])
