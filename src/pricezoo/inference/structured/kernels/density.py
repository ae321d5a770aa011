"""The pieces of the log posterior that several steps share."""

import math

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels import algebra as la
from pricezoo.inference.structured.kernels.coef_priors import correction
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.families.protocol import Family, log_likelihood
from pricezoo.inference.structured.kernels.lanes import Lanes, total
from pricezoo.inference.structured.kernels.racks import Rack, scratch
from pricezoo.inference.structured.kernels.scales import scale_log_density, scale_slope
from pricezoo.inference.structured.kernels.state import Chain, Hierarchy, Units


@kernel
def effect_precision(model: Hierarchy, root: Floats) -> Floats:
    """Return the inverse of the effects' covariance."""
    return la.square(la.transposed(la.product(la.invert_lower(root), model.inverse_basis)))


@kernel
def standardise(model: Hierarchy, chain: Chain) -> None:
    """Set the standardised effects from the current ones."""
    size = len(chain.root)
    whitening = scratch(chain.standard, (size, size))
    la.broadcast(la.product(la.invert_lower(chain.root), model.inverse_basis), whitening)
    for block in range(chain.standard.shape[0]):
        la.apply(whitening, chain.now.effect[block], chain.standard[block])


@kernel
def add_centre(model: Hierarchy, block: int, beta: Floats, coef: Rack) -> None:
    """Add the population's part to a block's coefficients."""
    column, predictor, predictors = model.column, model.predictor, model.predictors[block]
    for c in range(len(beta)):
        coef[column[c]] += beta[c] * predictors[predictor[c]]


@kernel
def pull_centre(model: Hierarchy, block: int, gradient: Rack, sums: Rack) -> None:
    """Carry a gradient in a block's first columns back to `beta`, adding it to `sums`."""
    column, predictor, predictors = model.column, model.predictor, model.predictors[block]
    for c in range(len(column)):
        if column[c] < gradient.shape[0]:
            sums[c] += gradient[column[c]] * predictors[predictor[c]]


@kernel
def set_coef(model: Hierarchy, block: int, beta: Floats, units: Units) -> None:
    """Bring a block's coefficients up to date with its effects."""
    coef = units.coef[block]
    la.clear(coef)
    la.copy(units.effect[block], coef)
    add_centre(model, block, beta, coef)


@kernel
def evaluate(
    family: Family, model: Hierarchy, block: int, beta: Floats, units: Units, valued: bool
) -> Lanes:
    """Bring a block's coefficients, likelihood and gradient up to date with its effects."""
    set_coef(model, block, beta, units)
    coef, gradient = units.coef[block], units.gradient[block]
    units.height[block] = log_likelihood(family, block, coef, gradient, valued)
    return units.height[block]


@kernel
def adopt(trial: Units, now: Units) -> None:
    """Make a trial point the current one."""
    for block in range(now.coef.shape[0]):
        la.copy(trial.effect[block], now.effect[block])
        la.copy(trial.coef[block], now.coef[block])
        la.copy(trial.gradient[block], now.gradient[block])
        now.height[block] = trial.height[block]


@kernel
def drain(sums: Rack, out: Floats) -> None:
    """Add accumulators' lanes to a vector, and leave them at zero for the next user."""
    for k in range(len(out)):
        out[k] += total(sums[k])
        sums[k] = 0.0


@kernel
def beta_prior(model: Hierarchy, beta: Floats, precision: Floats, gradient: Floats) -> float:
    """Return the log prior of `beta` up to a term in the covariance, and set its gradient."""
    value = normal_prior(model, beta, precision, gradient)
    return value + correction(model.shaped, beta, gradient)


@kernel
def normal_prior(model: Hierarchy, beta: Floats, precision: Floats, gradient: Floats) -> float:
    """Do the same, with a normal stand-in for any prior of another shape."""
    mean, tied, own = model.prior_mean, model.tied, model.prior_precision
    value = 0.0
    for c in range(len(beta)):
        pull = 0.0
        for other in range(len(beta)):
            pull += own[c, other] * (mean[other] - beta[other])
        gradient[c] = pull
        value += 0.5 * pull * (beta[c] - mean[c])
    for row in range(len(tied)):
        for i in range(len(precision)):
            for j in range(len(precision)):
                pull = -model.tie * precision[i, j] * beta[tied[row, j]]
                gradient[tied[row, i]] += pull
                value += 0.5 * pull * beta[tied[row, i]]
    return value


@kernel
def beta_prior_curvature(model: Hierarchy, precision: Floats) -> Floats:
    """Return the negative Hessian of `normal_prior`."""
    curvature, tied = la.transposed(model.prior_precision), model.tied
    for row in range(len(tied)):
        for i in range(len(precision)):
            for j in range(len(precision)):
                curvature[tied[row, i], tied[row, j]] += model.tie * precision[i, j]
    return curvature


@kernel
def scatter_of_prior(model: Hierarchy, beta: Floats) -> Floats:
    """Return the scatter that the prior and the tied coefficients lend the covariance.

    Coefficients are tied only under priors whose basis is the identity.
    """
    scatter, tied = la.transposed(model.prior_scatter), model.tied
    for row in range(len(tied)):
        for i in range(len(scatter)):
            for j in range(len(scatter)):
                scatter[i, j] += model.tie * beta[tied[row, i]] * beta[tied[row, j]]
    return scatter


@kernel
def population_prior(
    model: Hierarchy, beta: Floats, root: Floats, beta_gradient: Floats, root_gradient: Floats
) -> float:
    """Return the log prior of `beta` and any square root, and set both gradients."""
    covariance = la.square(root)
    lower = la.cholesky(covariance)
    precision = la.square(la.transposed(la.invert_lower(lower)))
    value = beta_prior(model, beta, precision, beta_gradient)
    inverse = la.product(precision, root)
    pressure = la.product(precision, la.product(scatter_of_prior(model, beta), inverse))
    power = model.determinant_power - len(model.tied)
    for i in range(len(root)):
        sd = math.sqrt(covariance[i, i])
        value += power * math.log(lower[i, i]) + scale_log_density(model.sd_weights, i, sd)
        slope = scale_slope(model.sd_weights, i, sd) / sd
        for j in range(len(root)):
            value -= 0.5 * model.prior_scatter[i, j] * precision[i, j]
            root_gradient[i, j] = power * inverse[i, j] + pressure[i, j] + slope * root[i, j]
    return value
