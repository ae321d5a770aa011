"""Allocate a chain, and put it at a random starting point."""

from dataclasses import dataclass

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels.families.protocol import Family
from pricezoo.inference.structured.kernels.layers import Normals, Population
from pricezoo.inference.structured.kernels.racks import Rack
from pricezoo.inference.structured.kernels.state import Chain, Hierarchy, Tuning, Units
from pricezoo.inference.structured.target import Stratum, Target


@dataclass(frozen=True)
class Runner:
    """All that belongs to one chain. The lists are by layer."""

    families: list[Family]
    models: list[Hierarchy]
    chains: list[Chain]
    tunings: list[Tuning]
    coef: Floats
    rng: np.random.Generator
    population: Population


def start(target: Target, rng: np.random.Generator) -> Runner:
    """Return a chain with its own random stream."""
    first = target.strata[0]
    nuisance = first.family.nuisance * rng.uniform(0.3, 1.0)
    return Runner(
        families=[stratum.family.for_chain(nuisance) for stratum in target.strata],
        models=[stratum.hierarchy for stratum in target.strata],
        chains=[_chain(stratum, rng) for stratum in target.strata],
        tunings=[_tuning(stratum) for stratum in target.strata],
        coef=first.hierarchy.to_user @ first.hierarchy.prior_mean,
        rng=rng,
        population=Normals(),
    )


def _sizes(stratum: Stratum) -> tuple[int, int, int, int]:
    """Return the numbers of blocks, varying columns, all columns and entries of `beta`."""
    model = stratum.hierarchy
    return stratum.layout.blocks, len(model.basis), stratum.family.x.shape[1], len(model.column)


def _chain(stratum: Stratum, rng: np.random.Generator) -> Chain:
    (blocks, size, columns, count), dtype = _sizes(stratum), stratum.family.x.values.dtype

    def units() -> Units:
        by_column = Rack(dtype, blocks, columns), Rack(dtype, blocks, columns)
        return Units(Rack(dtype, blocks, size), *by_column, Rack(float, blocks))

    shared = max(count, columns) > size
    return Chain(
        beta=np.zeros(count),
        root=stratum.typical_root * rng.uniform(0.3, 1.5, size),
        now=units(),
        trial=units(),
        mean=Rack(dtype, 1, size),
        precision=Rack(dtype, 1, size, size),
        standard=Rack(dtype, blocks, size),
        momentum=Rack(dtype, blocks, size),
        shear=Rack(dtype, blocks * shared, size, columns),
        sums=Rack(dtype, count if shared else 1, count),
    )


def _tuning(stratum: Stratum) -> Tuning:
    (blocks, size, columns, count), dtype = _sizes(stratum), stratum.family.x.values.dtype
    tuning = Tuning(
        curvature=Rack(dtype, blocks, size, columns),
        shared_curvature=np.zeros((1, columns - size, columns - size)),
        unit_step=Rack(dtype, blocks),
        steps=np.array([0.3, 0.5 if stratum.family.quadratic else 0.25]),
        counts=np.zeros(4, np.int64),
        beta_mass=np.zeros((count, count)),
        root_mass=np.zeros((size, size)),
        precision=np.zeros((size, size)),
        effect_mobility=Rack(dtype, blocks),
        cushion=np.zeros(size),
    )
    tuning.unit_step.values[:] = 0.3
    return tuning
