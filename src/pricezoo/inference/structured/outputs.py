"""Turn the engine's draws into the posterior's variables, in the user's units."""

from dataclasses import dataclass

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.distributions import sd_and_corr
from pricezoo.inference.natural import natural_population
from pricezoo.inference.structured.engine import Join
from pricezoo.inference.structured.target import Target
from pricezoo.tables.design import Design, uncenter_effects

_DOUBLE_UP_TO = 4_000_000
"""Unit-level draws with more numbers than this are kept in single precision."""


@dataclass(frozen=True)
class Raw:
    """Draws in the engine's terms, by chain and draw. See `Record`; the lists are by layer."""

    coef: Floats
    nuisance: Floats
    levels: Floats
    summary: Floats
    details: Floats
    roots: list[Floats]
    effects: list[Floats]

    def joined(self, later: Raw, join: Join, join_units: Join) -> Raw:
        """Return some of these draws, followed by later ones."""
        return Raw(
            join(self.coef, later.coef),
            join(self.nuisance, later.nuisance),
            join_units(self.levels, later.levels),
            join(self.summary, later.summary),
            join_units(self.details, later.details),
            list(map(join, self.roots, later.roots, strict=True)),
            list(map(join_units, self.effects, later.effects, strict=True)),
        )


def population_arrays(design: Design, target: Target, raw: Raw) -> dict[str, Floats]:
    """Return the population-level variables, and perhaps some that the model lacks."""
    arrays = {"coef": np.ascontiguousarray(raw.coef[..., : len(design.terms)])}
    for factor, stratum, roots in zip(design.factors, target.strata, raw.roots, strict=False):
        root = stratum.frame @ stratum.hierarchy.basis @ roots
        arrays[factor.variable("sd")], arrays[factor.variable("corr")] = sd_and_corr(root @ root.mT)
    if design.covariates:
        effects = _covariate_effects(design, raw.coef)
        arrays["covariate_coef"] = effects @ design.factors[0].loading.T
    return natural_population(design, arrays) | nuisance_arrays(design, raw)


def nuisance_arrays(design: Design, raw: Raw) -> dict[str, Floats]:
    """Return the family's own population-level variables, and perhaps some that the model lacks."""
    if design.family == "normal":
        names = {"sigma": 0, "sigma_typical": -2, "rho": -1}
        return {name: raw.nuisance[..., place].copy() for name, place in names.items()}
    if design.dispersion == "none":
        return {}
    return {"dispersion": raw.nuisance[..., 0], "alpha": raw.nuisance[..., 0] ** -2}


def unit_arrays(design: Design, raw: Raw, stride: int) -> dict[str, Floats]:
    """Return the unit-level variables. Large draws of the effects are overwritten."""
    arrays = {"sigma": raw.levels}
    for factor, effects in zip(design.factors, raw.effects, strict=False):
        own = effects.astype(float) if effects.size <= _DOUBLE_UP_TO else effects
        batch = max(_DOUBLE_UP_TO // 8 // own[0, 0].size, 1)
        for chain, coef in enumerate(raw.coef[:, ::stride]):
            for first in range(0, len(coef), batch):
                some, out = coef[first : first + batch], own[chain, first : first + batch]
                centre = factor.population_part(some[:, : len(design.terms)])
                if design.rows.covariates is not None:
                    centre += design.rows.covariates @ _covariate_effects(design, some)
                centers = design.rows.z_centers.get(factor.name)
                centre += uncenter_effects(out @ factor.basis.T, centers)
                if design.constraints:
                    latent = some[:, : len(design.terms)]
                    centre = design.constraints.of_units(centre, latent, factor.loading)
                out[:] = centre
        arrays[factor.variable("coef")] = own
    return arrays


def _covariate_effects(design: Design, coef: Floats) -> Floats:
    return coef[..., len(design.terms) :].reshape(*coef.shape[:-1], len(design.covariates), -1)
