"""The PyMC graph of a mixture of normals, or a Dirichlet process. Indicators are summed out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pricezoo.models.spec import Tensor
from pricezoo.priors.distributions import stacked
from pricezoo.priors.mixtures import ComponentPriors, scalar_variable
from pricezoo.priors.vectors import Independent
from pricezoo.tables.design import Components


@dataclass(frozen=True)
class Normals:
    """The components' weights, means and covariances."""

    weights: Tensor
    means: Tensor
    covariances: Tensor

    @property
    def mean(self) -> Tensor:
        """The mean of the whole mixture."""
        return self.weights @ self.means

    def variable(self, name: str, **options: Any) -> Tensor:
        """Add vectors that follow the mixture."""
        normals = pm.MvNormal.dist(self.means, cov=self.covariances)
        return pm.Mixture(name, self.weights, normals, **options)

    def describe(self, centre: Tensor, sd: str, corr: str, dims: tuple[str, str]) -> None:
        """Add the components' own variables, and the spread of a whole mixture around `centre`."""
        apart = self.means - self.mean
        pm.Deterministic("component_mean", centre + apart, dims=("component", dims[0]))
        spread(self.covariances, "component_sd", "component_corr", ("component", *dims))
        second = self.covariances + apart[:, :, None] * apart[:, None]
        spread((self.weights[:, None, None] * second).sum(axis=0), sd, corr, dims)


def normals(mixture: Components, priors: ComponentPriors, size: int, dim: str) -> Normals:
    """Add the components of a mixture over `size` terms, whose means lie around 0."""
    if isinstance(priors.sd, Independent):
        scale = priors.sd.matrix * stacked("within_sd_raw", priors.sd.priors)
    else:
        scale = np.eye(size) * scalar_variable("within_sd_raw", priors.sd)
    pm.Deterministic("within_sd", pt.sqrt((scale**2).sum(axis=1)), dims=dim)
    degrees = scalar_variable("degrees", priors.degrees)
    # Bartlett's decomposition of an inverse Wishart, which takes any real degrees of freedom.
    shape, below = (mixture.size, size), np.tril_indices(size, -1)
    diagonal = pm.ChiSquared("bartlett_diagonal", degrees + np.arange(size), shape=shape)
    bartlett = pt.sqrt(diagonal)[..., None] * np.eye(size)
    if size > 1:
        rest = pm.Normal("bartlett_rest", shape=(mixture.size, len(below[0])))
        bartlett = bartlett[:, below[0], below[1]].set(rest)
    roots = pt.sqrt(degrees + priors.lent) * scale @ pt.linalg.inv(bartlett)
    standard = pm.Normal("component_mean_raw", shape=shape)
    means = scalar_variable("separation", priors.separation) * (roots * standard[:, None]).sum(2)
    return Normals(_weights(mixture, priors), means, roots @ roots.mT)


def _weights(mixture: Components, priors: ComponentPriors) -> Tensor:
    concentration, name = scalar_variable("concentration", priors.concentration), "component_weight"
    if mixture.size == 1:
        return pm.Deterministic(name, pt.ones(1), dims="component")
    if mixture.process:
        weights = pm.StickBreakingWeights(name, concentration, mixture.size - 1, dims="component")
    else:
        weights = pm.Dirichlet(name, concentration * np.ones(mixture.size), dims="component")
    pm.Deterministic("effective_components", 1 / (weights**2).sum())
    return weights


def spread(covariance: Tensor, sd_name: str, corr_name: str, dims: tuple[str, ...]) -> None:
    """Add the sds and correlations of covariance matrices."""
    sd = pt.sqrt(pt.diagonal(covariance, axis1=-2, axis2=-1))
    pm.Deterministic(sd_name, sd, dims=dims[:-1])
    pm.Deterministic(corr_name, covariance / sd[..., None] / sd[..., None, :], dims=dims)
