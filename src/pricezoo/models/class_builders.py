"""The PyMC graph of latent classes. Each unit's class is summed out of its likelihood."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pricezoo.models.common_terms import register_coefficients, register_design_matrix
from pricezoo.models.spec import OUTCOME, Tensor
from pricezoo.priors.distributions import stacked
from pricezoo.priors.resolved import ResolvedPriors
from pricezoo.tables.design import Design
from pricezoo.tables.indexes import first_rows


def class_predictor(design: Design, priors: ResolvedPriors) -> Tensor:
    """Add the classes' sizes and coefficients, and return the predictor by class and row."""
    classes, prior = design.classes, priors.membership_coef
    assert classes
    assert prior
    raw = stacked("membership_coef_raw", prior.priors * classes.size).reshape((classes.size, -1))
    odds = prior.matrix @ (raw - raw.mean(axis=0)).T
    odds = pm.Deterministic("membership_coef", odds, dims=("trait", "class"))
    traits = pm.Data("traits", classes.predictors, dims=(design.factors[0].dim, "trait"))
    log_shares = pm.Deterministic("log_shares", pt.special.log_softmax(traits @ odds, axis=1))
    size = pm.Deterministic("class_size", classes.shares @ pt.exp(log_shares), dims="class")
    own = priors.coef.by_class(classes).variable("class_coef")[classes.entries]
    own = design.constraints.natural(own, pt.softplus) if design.constraints else own
    pm.Deterministic("class_coef", own[:, : len(design.formula_terms)], dims=("class", "term"))
    register_coefficients(design, size @ own)
    return own @ register_design_matrix(design).T


def observe_classes(
    design: Design, distribution: Any, observed: Tensor, dim: str, params: dict[str, Tensor]
) -> None:
    """Add the observed variable, whose `params` are by class. A unit's first entry has its logp."""
    unit, task = design.rows.members[0].index, design.rows.task
    unit, weights = unit if task is None else unit[first_rows(task)], design.observation_weights

    def by_class(values: tuple[Tensor, ...]) -> Tensor:
        return distribution.dist(**dict(zip(params, values, strict=False)))

    def forward(log_shares: Tensor, *values: Tensor) -> Tensor:
        member = pm.Categorical.dist(logit_p=log_shares)
        return by_class(values)[member[unit], np.arange(len(unit))]

    def log_density(value: Tensor, log_shares: Tensor, *values: Tensor) -> Tensor:
        rows = weights * pm.logp(by_class(values), value[None])
        summed = pt.logsumexp(log_shares[unit].inc(rows.T), axis=1)
        return pt.zeros(len(unit))[first_rows(unit)].set(summed)

    given = pm.modelcontext(None)["log_shares"], *params.values()
    pm.CustomDist(OUTCOME, *given, dist=forward, logp=log_density, observed=observed, dims=dim)
