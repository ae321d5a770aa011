"""Whether the priors or the data decide each estimate, by power-scaling."""

import numpy as np
import pandas as pd
import xarray as xr

from pricezoo.arrays import Floats
from pricezoo.checks.log_prior import log_prior
from pricezoo.checks.shared import checked_draws
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit, require_fit
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.inference.likelihood import pointwise

THRESHOLD = 0.05
_STEP = 0.01
_WIDEST_LOG_WEIGHTS = 0.5
_FEWEST_DRAWS = 100


@mark_unconverged
def prior_sensitivity(fit: FormulaFit, *, prob: float = PROB) -> pd.DataFrame:
    """Return how far each population-level parameter moves when prior or likelihood is scaled.

    `prior` and `likelihood` are ArviZ's power-scaling sensitivities, which need no refit. Only the
    top-level priors are scaled. From 0.05 a parameter counts as sensitive, and `verdict` reads
    "prior-data conflict" if it is sensitive to both, and "prior dominates" if to the prior alone.
    """
    design = require_fit(fit, "prior_sensitivity").design
    if design.classes or design.mixture:
        raise InputError(
            "prior_sensitivity() does not cover mixtures or latent classes. Fit again with other "
            "priors=, or see plots.prior_posterior()."
        )
    posterior = checked_draws(fit)
    if posterior.size < _FEWEST_DRAWS:
        raise InputError(f"Power-scaling needs {_FEWEST_DRAWS} draws. Fit again without draws=.")
    labels, values = fit.variables.scalars(posterior.draws, list(fit.variables.population))
    log_likelihood = np.zeros(posterior.size)
    for which, own in pointwise(fit.spec, posterior):
        log_likelihood += design.observation_weights[which] @ own
    prior = _compute_sensitivity(values, log_prior(posterior.latent, fit.priors))
    likelihood = _compute_sensitivity(values, log_likelihood)
    verdict = np.select(
        [prior < THRESHOLD, likelihood < THRESHOLD],
        ["fine", "prior dominates"],
        "prior-data conflict",
    )
    table = estimates(
        values.reshape(posterior.size, -1).T, pd.Index(labels, name="parameter"), prob
    )
    return table.assign(prior=prior, likelihood=likelihood, verdict=verdict)


def _compute_sensitivity(values: Floats, log_density: Floats) -> Floats:
    """Return each parameter's sensitivity to one factor of the posterior density.

    `values` has shape (chain, draw, parameter), and `log_density` has one value per draw.
    """
    from arviz_stats import psense

    if np.ptp(log_density) == 0:
        return np.zeros(values.shape[2])
    # With thousands of groups, the usual step would put all the weight on a few draws.
    step = min(_STEP, _WIDEST_LOG_WEIGHTS / float(log_density.std()))
    centered = (log_density - log_density.mean()).reshape(values.shape[:2])
    sample_dims = ["chain", "draw"]
    tree = xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset({"value": ([*sample_dims, "parameter"], values)}),
            # ArviZ scales the prior and the likelihood alike, so either factor can use this group.
            "log_prior": xr.Dataset({"log_density": (sample_dims, centered)}),
        }
    )
    alphas = 1 - step, 1 + step
    return psense(tree, group="prior", alphas=alphas, sample_dims=sample_dims)["value"].to_numpy()
