"""How a factor's coefficients are distributed over the population, in each draw."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.variables import end_to_end

_BATCH_CELLS = 4_000_000


@dataclass(frozen=True)
class Distribution:
    """A mixture of normals, by draw and component. One normal has one component."""

    weights: Floats
    means: Floats
    roots: Floats
    """Cholesky factors of the covariances."""

    def deviations(self, normal: Floats, uniform: Floats) -> Floats:
        """Turn standard normal and uniform numbers, by draw and unit, into units' deviations."""
        if self.weights.shape[1] == 1:
            return normal @ self.roots[:, 0].mT
        picked = drawn_labels(self.weights.T[..., None], uniform)
        result = np.empty((*picked.shape, normal.shape[-1]))
        normal = np.broadcast_to(normal, result.shape)
        for k in np.unique(picked):
            draws = np.flatnonzero((picked == k).any(axis=1))
            own = self.means[draws, k, None] + normal[draws] @ self.roots[draws, k].mT
            result[picked == k] = own[picked[draws] == k]
        return result

    def centred(self) -> Distribution:
        """Return the same mixture around 0."""
        return replace(self, means=self.means - self.weights[:, None] @ self.means)

    def log_joint(self, points: Floats) -> Floats:
        """Return the log density of each component with each point, by component, point and draw.

        The points are the same in every draw, or else by draw.
        """
        apart = points[..., None, :, :] - self.means[:, :, None]
        white = apart @ self._whitenings.mT
        weights = np.maximum(self.weights, 1e-300)  # PyMC's last stick can round to just below 0.
        scales = np.log(weights) - np.log(np.einsum("dkii->dki", self.roots)).sum(2)
        scales -= points.shape[-1] * np.log(2 * np.pi) / 2
        return (scales[..., None] - np.einsum("dkpi,dkpi->dkp", white, white) / 2).transpose(
            1, 2, 0
        )

    def log_joints(self, points: Floats) -> Iterator[Floats]:
        """Yield `log_joint` for a few points at a time."""
        batch = max(_BATCH_CELLS // self.means.size, 1)
        return (self.log_joint(points[at : at + batch]) for at in range(0, len(points), batch))

    def log_densities(self, points: Floats) -> Iterator[Floats]:
        """Yield the log density by point and draw, for a few points at a time."""
        return (logsumexp(own, axis=0) for own in self.log_joints(points))

    @cached_property
    def _whitenings(self) -> Floats:
        return np.linalg.inv(self.roots)


def components_in(draws: xr.Dataset, some: slice | Ints = slice(None)) -> Distribution:
    """Return the mixture in some of a posterior's draws."""
    names = "component_weight", "component_mean", "component_sd", "component_corr"
    weights, means, sd, corr = (end_to_end(draws, name)[some] for name in names)
    return Distribution(weights, means, covariance_root(sd, corr))


def drawn_labels(chances: Floats, uniform: Floats) -> Ints:
    """Turn uniform numbers into labels from 0, given chances whose first axis is the label."""
    return (chances.cumsum(axis=0)[:-1] < uniform).sum(axis=0, dtype=np.int8)


def covariance_root(sd: Floats, corr: Floats) -> Floats:
    """Return Cholesky factors."""
    return sd[..., None] * np.linalg.cholesky(corr + 1e-12 * np.eye(sd.shape[-1]))


def sd_and_corr(covariance: Floats) -> tuple[Floats, Floats]:
    """Split covariance matrices."""
    sd = np.sqrt(np.einsum("...ii->...i", covariance))
    return sd, covariance / sd[..., None] / sd[..., None, :]
