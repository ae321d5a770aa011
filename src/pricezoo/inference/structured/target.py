"""Translate a design and its priors into what the engine samples."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.structured.kernels.coef_priors import Shaped, shape_of
from pricezoo.inference.structured.kernels.families.count import count_family
from pricezoo.inference.structured.kernels.families.floored import floored_family
from pricezoo.inference.structured.kernels.families.logit import binary_family, choice_family
from pricezoo.inference.structured.kernels.families.normal import normal_family
from pricezoo.inference.structured.kernels.families.protocol import Family, LayerData
from pricezoo.inference.structured.kernels.layout import Layout
from pricezoo.inference.structured.kernels.scales import POWER, WEIGHTS, covers, scale_weights
from pricezoo.inference.structured.kernels.state import Hierarchy, Link
from pricezoo.inference.structured.outlines import Outline, nesting, outlines
from pricezoo.priors import ResolvedPriors
from pricezoo.tables.design import Design

_FAMILIES: dict[str, Callable[[Design, ResolvedPriors, LayerData], tuple[Family, Layout]]] = {
    "normal": normal_family,
    "floored": floored_family,
    "choice": choice_family,
    "binary": binary_family,
    "count": count_family,
}
_PINNING = 1e6
"""A coefficient that is fixed at 0 gets a prior this many times narrower than the others'."""
_MOST_VARYING = 100
_MOST_ALTERNATIVES = 5000
"""The kernels keep a square matrix of varying terms, and a task's odds, on the stack."""


@dataclass(frozen=True)
class Stratum:
    """What all chains share of one layer."""

    family: Family
    hierarchy: Hierarchy
    layout: Layout
    frame: Floats
    typical_root: Floats
    """A square root of the covariance that is on the large side, to start from."""


@dataclass(frozen=True)
class Target:
    """A posterior in the engine's terms."""

    strata: list[Stratum]
    links: list[Link]
    levels: int
    """How many of the family's parameters belong to levels, and not to the population."""
    nuisances: int
    """How many after those belong to the population. Any more are not kept."""


def obstacle(design: Design, priors: ResolvedPriors) -> str | None:
    """Say why the structured sampler cannot take a model, if it cannot."""
    if any(len(factor.terms) > _MOST_VARYING for factor in design.factors):
        return f"more than {_MOST_VARYING} terms vary"
    if design.rows.task is not None and np.bincount(design.rows.task).max() > _MOST_ALTERNATIVES:
        return f"a task has more than {_MOST_ALTERNATIVES} alternatives"
    segmented = design.mixture or design.classes
    if segmented and design.series and not design.series.keeps(design.rows.members[0].index):
        return f"{design.factors[0].name!r} has segments, and changes within a series"
    if design.floor and design.classes:
        return "latent classes have a floor"
    blocks = priors.coef, priors.covariate_coef, priors.membership_coef
    for prior in (p for block in blocks if block for p in block.priors):
        if not (prior.dist == "Normal" and prior.is_builtin) and (segmented or not shape_of(prior)):
            return f"a coefficient has the prior {prior}"
    scales = [p for spread in priors.spreads.values() if spread.sd for p in spread.sd.priors]
    scales += priors.components.distributions if priors.components else []
    for prior in scales + [
        own.prior for own in (priors.noise, priors.dispersion) if own and own.prior
    ]:
        if not covers(prior):
            return f"a scale has the prior {prior}"
    if priors.rho and not (priors.rho.dist == "Uniform" and priors.rho.is_builtin):
        return f"rho has the prior {priors.rho}"
    return None


def target_of(design: Design, priors: ResolvedPriors) -> Target:
    """Lay a model out for the engine."""
    layers = outlines(design, priors)
    lay_out = _FAMILIES["floored" if design.floor else design.family]
    laid_out = [lay_out(design, priors, _data(own, layers)) for own in layers]
    seats = [layout.seat for _, layout in laid_out]
    strata = []
    for own, (family, layout) in zip(layers, laid_out, strict=True):
        planes = [slice(None), design.series and design.series.previous][: family.others.shape[0]]
        hierarchy = _hierarchy(
            own, priors, family, layout, **_neighbours(own, layers, layout, seats, planes)
        )
        typical = hierarchy.inverse_basis * (
            design.outcome.std() if design.family == "normal" else 1.0
        )
        root = np.linalg.cholesky(typical @ typical.T)
        strata.append(Stratum(family, hierarchy, layout, own.frame, root))
    links = [
        Link(parent, child, seats[parent][found[0]], found[1], found[1].any(axis=(0, 1)))
        for parent, child in permutations(range(bool(design.mixture), len(layers)), 2)
        if (found := nesting(layers[parent], layers[child]))
    ]
    levels = len(design.coding.groups[design.noise_by]) if design.noise_by else 0
    row_effects = len(design.outcome) if design.dispersion == "lognormal" else 0
    return Target(strata, links, levels, len(strata[0].family.nuisance) - levels - row_effects)


def _data(own: Outline, layers: list[Outline]) -> LayerData:
    others = [other for other in layers if other is not own]
    return LayerData(
        x=np.c_[own.z, own.shared],
        unit=own.unit,
        others=np.hstack([own.z[:, :0], *(other.z for other in others)]),
        other_units=[other.unit for other in others if other.unit is not None],
    )


def _neighbours(
    own: Outline, layers: list[Outline], layout: Layout, seats: list[Ints], planes: list[Any]
) -> dict[str, Ints]:
    """Find the other layers' units, for the rows that each of the family's `planes` holds."""
    others = [place for place, other in enumerate(layers) if other is not own]
    by_row = [seats[place][layers[place].unit] for place in others]
    found = [[layout.index_rows(seat[rows]) for rows in planes] for seat in by_row]
    return {
        "other_layers": np.array(others, np.int64),
        "other_seats": np.array(found) if found else np.zeros((0, 0, 0, 0), np.int32),
    }


def _hierarchy(
    own: Outline, priors: ResolvedPriors, family: Family, layout: Layout, **neighbours: Any
) -> Hierarchy:
    predictors = np.ones((len(layout.seat), 1)) if own.unit is None else own.predictors
    size, from_user = len(own.frame), np.linalg.inv(own.to_user)
    blocks = [prior for prior in (priors.coef, priors.covariate_coef) if prior]
    basis = block_diag(*(block.matrix for block in blocks))
    shapes = [(prior, shape_of(prior)) for block in blocks for prior in block.priors]
    mean, sd = np.transpose(
        [(s.mean, s.sd) if s else (p.params["mu"], p.params["sigma"]) for p, s in shapes]
    )
    stated_on = np.linalg.inv(basis) @ own.to_user
    whitening = stated_on / sd[:, None]
    whitening[np.ravel(priors.tied).astype(int)] = 0
    whitening[priors.zeroed] *= _PINNING
    tied = [sorted(entries, key=own.column.__getitem__) for entries in priors.tied]
    spread = _spread_prior(own)
    return Hierarchy(
        seat=layout.seat,
        predictors=layout.rack_units(predictors, family.x.values.dtype),
        gram=predictors.T @ predictors,
        column=own.column,
        predictor=own.predictor,
        to_user=np.ascontiguousarray(own.to_user),
        from_user=from_user,
        prior_mean=from_user @ basis @ mean,
        prior_precision=whitening.T @ whitening,
        shaped=Shaped.of([s for _, s in shapes if s], stated_on[[bool(s) for _, s in shapes]]),
        tied=np.array(tied, np.int64).reshape(len(tied), size),
        tie=priors.tie,
        inverse_basis=np.linalg.inv(spread["basis"]),
        **spread,
        **neighbours,
    )


def _spread_prior(own: Outline) -> dict[str, Any]:
    """Write a prior on the covariance as a density over its full square roots."""
    size, spread, unframe = len(own.frame), own.spread, np.linalg.inv(own.frame)
    weights, scatter, power = np.zeros((size, WEIGHTS)), np.zeros((size, size)), 0.0
    basis: Floats = np.eye(size)
    if spread.cov:
        scatter = unframe @ spread.scale_matrix(size) @ unframe.T
        power = -spread.cov.params["nu"] - size
    elif spread.sd:
        if not np.array_equal(spread.sd.matrix, own.frame):
            basis = unframe @ spread.sd.matrix
        power = 2 * spread.corr.params["eta"] - 1 if spread.corr and size > 1 else 0.0
        weights = np.array([scale_weights(prior) for prior in spread.sd.priors])
        weights[:, POWER] -= size + power - 1
    return {
        "basis": basis,
        "determinant_power": float(power),
        "prior_scatter": scatter,
        "sd_weights": weights,
        "conjugate": spread.cov is not None,
    }
