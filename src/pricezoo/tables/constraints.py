"""Constraints on part-worths, as coordinates that are bent to be positive.

Each constraint says that some combination of the coefficients is positive. The design's basis makes
that combination a coordinate of its own. Coefficients are *latent* before those coordinates pass
through a softplus, and *natural* after it. Where no constraint binds, the two are nearly equal.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pricezoo.arrays import Flags, Floats
from pricezoo.errors import InputError

SHARPNESS = 2.0
"""The softplus bends within about the reciprocal of this, in the standard basis."""
MARGIN = 1e-5
"""It stays above this, so that rounding cannot break a constraint."""
_NODES, _ORDERS = 32, 8

type Softplus = Callable[[Any], Any]


def _softplus(values: Floats) -> Floats:
    return np.logaddexp(0, values)


@dataclass(frozen=True)
class Constraints:
    """The methods take NumPy arrays; or, given its `softplus`, PyTensor's."""

    basis: Floats
    bent: Flags
    """The design's basis, and its coordinates that must be positive."""

    def natural(self, latent: Any, softplus: Softplus = _softplus) -> Any:
        """Bend coefficients, whose last axis is the terms."""
        own = latent @ np.linalg.inv(self.basis)[self.bent].T
        return latent + (_bend(own, softplus) - own) @ self.basis[:, self.bent].T

    def of_units(self, own: Any, coef: Any, loading: Floats, softplus: Softplus = _softplus) -> Any:
        """Bend units' varying coefficients, by unit and term, beside the latent `coef`."""
        shared = coef * ~loading.any(axis=1)
        return self.natural(shared[..., None, :] + own @ loading.T, softplus) @ loading

    def moments(
        self, coef: Any, covariance: Any, loading: Floats, softplus: Softplus = _softplus
    ) -> tuple[Any, Any]:
        """Return the natural mean of every term, and the covariance of the varying ones.

        The latent ones are normal. A bent coordinate is expanded in Hermite polynomials, whose
        covariances are powers of the latent correlation.
        """
        inverse, frame = np.linalg.inv(self.basis), loading.T @ self.basis @ loading
        spread = np.linalg.inv(frame) @ covariance @ np.linalg.inv(frame).T
        sd = (spread * np.eye(len(frame))).sum(axis=-1) ** 0.5
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        points = (coef @ inverse.T)[..., None] + (sd @ loading.T)[..., None] * nodes
        values = points + (_bend(points, softplus) - points) * self.bent[:, None]
        polynomials = np.polynomial.hermite_e.hermevander(nodes, _ORDERS)
        parts = values @ (polynomials * weights[:, None] / weights.sum())
        corr, total = spread / sd[..., None] / sd[..., None, :], 0.0
        for order in range(1, _ORDERS + 1):
            own = parts[..., order] @ loading
            total += own[..., None] * own[..., None, :] * corr**order / math.factorial(order)
        return parts[..., 0] @ self.basis.T, frame @ total @ frame.T


def _bend(values: Any, softplus: Softplus) -> Any:
    return softplus(SHARPNESS * values) / SHARPNESS + MARGIN


def constrain(basis: Floats, rules: dict[str, Floats], varies: Flags) -> Constraints:
    """Make a coordinate of each attribute's rules, which are rows of weights on the terms."""
    from scipy.linalg import qr

    basis = np.where(~varies[:, None] & varies, 0, basis)  # Fixed terms stay the same for all.
    rows = np.zeros((0, len(basis)))
    for name, own in rules.items():
        own = _essential(own @ basis)
        reaches = abs(own) > 1e-9
        if (reaches[:, varies].any(axis=1) & reaches[:, ~varies].any(axis=1)).any():
            raise InputError(f"To constrain {name!r}, list all of its terms in fixed=, or none.")
        rows = np.r_[rows, own * reaches]
        if np.linalg.matrix_rank(rows, 1e-7) < len(rows):
            raise InputError(
                f"The constraints on {name!r} contradict each other, or overlap in a way that is "
                "not covered. Orders may branch but not meet again, and of two attributes that "
                "interact, only one may be constrained."
            )
    # The other coordinates stay as near as they can to what they were.
    places = qr(rows, pivoting=True)[2][: len(rows)]
    bent = np.isin(np.arange(len(basis)), places)
    rest = (np.eye(len(basis)) - np.linalg.pinv(rows) @ rows)[~bent]
    left, _, right = np.linalg.svd(rest, full_matrices=False)
    change = np.empty_like(basis)
    change[~bent] = left @ right
    for side in (varies, ~varies):
        change[bent & side] = rows[rows[:, side].any(axis=1)]
    inverse = np.linalg.inv(change)
    return Constraints(basis @ np.where(abs(inverse) > 1e-10, inverse, 0), bent)


def _essential(rows: Floats) -> Floats:
    """Scale rules to length 1, and leave out those that follow from the others."""
    from scipy.optimize import nnls

    lengths = np.linalg.norm(rows, axis=1)
    rows = rows[lengths > 1e-12] / lengths[lengths > 1e-12, None]
    kept = list(np.sort(np.unique(rows.round(9), axis=0, return_index=True)[1]))
    for place in list(kept):
        others = [other for other in kept if other != place]
        if others and nnls(rows[others].T, rows[place])[1] < 1e-7:
            kept = others
    return rows[kept]
