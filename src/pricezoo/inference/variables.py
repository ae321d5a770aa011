"""The posterior's variables: their names and dimensions, whichever sampler drew them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import singledispatch
from itertools import product

import numpy as np
import xarray as xr

from pricezoo.arrays import Flags, Floats
from pricezoo.inference.relabelling import SEGMENT_AXES
from pricezoo.models.spec import AnyDesign, AnyPriors
from pricezoo.priors import ResolvedPriors
from pricezoo.priors.clusters import ClusterPriors
from pricezoo.priors.diffusion import DiffusionPriors
from pricezoo.priors.mixtures import ComponentPriors
from pricezoo.priors.survey import SurveyPriors
from pricezoo.tables.columns import Level
from pricezoo.tables.design import (
    PRICE_LEVEL_COEF,
    PRICE_LEVEL_DIM,
    Classes,
    Components,
    Design,
    dimension,
)
from pricezoo.tables.launches import Launches
from pricezoo.tables.points import Points
from pricezoo.tables.survey import Survey

type Dims = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Variables:
    """What a model's posterior holds."""

    population: Dims
    """The variables on which convergence is judged."""
    units: Dims
    """The variables that have a value for each group, respondent or mixture component."""
    coords: dict[str, list[Level]]
    free: dict[str, Flags]
    """For some variables, the entries that are neither fixed nor repeated by construction."""
    summed_out: tuple[str, ...] = ()
    """The unit-level variables that the PyMC model lacks. The first holds each unit's class."""

    @property
    def in_graph(self) -> list[str]:
        """The variables that the PyMC model has."""
        return [name for name in self.dims if name not in self.summed_out]

    @property
    def labelled(self) -> list[str]:
        """The variables that depend on how segments are labelled."""
        if not {"class_size", "component_weight"} & self.dims.keys():
            return []
        return [name for name in self.dims if name in (*SEGMENT_AXES, *self.summed_out[:1])]

    @property
    def dims(self) -> Dims:
        """The dimensions of every variable, after chain and draw."""
        return self.population | self.units

    @property
    def unit_size(self) -> int:
        """How many unit-level numbers a draw has."""
        return sum(math.prod(len(self.coords[dim]) for dim in own) for own in self.units.values())

    def dataset(self, arrays: Mapping[str, Floats], stride: int = 1) -> xr.Dataset:
        """Label arrays whose first axes are chain and draw, holding one draw in every `stride`."""
        chains, draws = next(iter(arrays.values())).shape[:2]
        used = {dim: self.coords[dim] for name in arrays for dim in self.dims[name]}
        return xr.Dataset(
            {name: (("chain", "draw", *self.dims[name]), own) for name, own in arrays.items()},
            coords={"chain": np.arange(chains), "draw": np.arange(draws) * stride, **used},
        )

    def split_coefficients(self, arrays: dict[str, Floats]) -> dict[str, Floats]:
        """Split arrays over `Design.terms` into the formula's part and `price_level_coef`."""
        if PRICE_LEVEL_COEF not in self.population:
            return arrays
        count, names = len(self.coords["term"]), arrays.keys() & {"coef", "class_coef"}
        shared = arrays["coef"] if "coef" in arrays else arrays["class_coef"][..., 0, :]
        formula_parts = {name: np.ascontiguousarray(arrays[name][..., :count]) for name in names}
        return arrays | formula_parts | {PRICE_LEVEL_COEF: shared[..., count:].copy()}

    def scalars(self, draws: xr.Dataset, names: list[str]) -> tuple[list[str], Floats]:
        """Flatten the free entries of some variables into labelled numbers, by chain and draw."""
        labels: list[str] = []
        blocks = []
        for name in names:
            variable = draws[name]
            free = np.broadcast_to(self.free.get(name, True), variable.shape[2:]).ravel()
            places = product(*(draws.indexes[dim] for dim in variable.dims[2:]))
            labels += [
                f"{name}[{', '.join(map(str, place))}]" if place else name
                for place, kept in zip(places, free, strict=True)
                if kept
            ]
            blocks.append(variable.values.reshape(*variable.shape[:2], -1)[..., free])
        return labels, np.concatenate(blocks, axis=2)


def end_to_end(draws: xr.Dataset, name: str) -> Floats:
    """Return a variable's draws with the chains end to end."""
    values = draws.variables[name].values
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def joint(population: xr.Dataset, units: xr.Dataset | None) -> xr.Dataset:
    """Return every variable, in the draws for which unit-level ones were kept."""
    return population if units is None else population.sel(draw=units["draw"]).assign(units)


@singledispatch
def variables_of(design: AnyDesign, priors: AnyPriors) -> Variables:
    """Name a model's variables. Each kind of design registers its own function."""
    raise TypeError(f"No variables are registered for {type(design).__name__}.")


@variables_of.register
def _of_formula(design: Design, priors: ResolvedPriors) -> Variables:
    free = {factor.variable("corr"): _pairs(len(factor.terms)) for factor in design.factors}
    if design.covariates:
        free["covariate_coef"] = design.factors[0].loading.any(axis=1)
    population, units = _population_dims(design, priors), _unit_dims(design)
    if design.classes:
        return _of_classes(design, design.classes, population, units)
    if design.constraints:
        population["latent_coef"] = ("term",)
        for factor, name in product(design.factors, ("sd", "corr")):
            population[f"latent_{name}"] = population[factor.variable(name)]
            free["latent_corr"] = _pairs(len(factor.terms))
    if design.mixture and priors.components:
        factor = design.factors[0]
        dims = factor.variable("term"), factor.variable("other_term")
        population |= {factor.variable(name): dims[:1] for name in ("sample_mean", "sample_sd")}
        common, own = _mixture_dims(design.mixture, priors.components, dims)
        population, units = population | common, units | own
        free["component_corr"] = _pairs(len(factor.terms))
    return Variables(population, units, design.coords, free)


def _mixture_dims(
    mixture: Components, priors: ComponentPriors, dims: tuple[str, str]
) -> tuple[Dims, Dims]:
    """Return the variables that do not depend on labels, and the components' own."""
    common: Dims = {"effective_components": ()} if mixture.size > 1 else {}
    common |= {} if isinstance(priors.sd, float) else {"within_sd": dims[:1]}
    own: Dims = {
        "component_weight": ("component",),
        "component_mean": ("component", dims[0]),
        "component_sd": ("component", dims[0]),
        "component_corr": ("component", *dims),
    }
    return common | dict.fromkeys(priors.learned, ()), own


@variables_of.register
def _of_launches(launches: Launches, priors: DiffusionPriors) -> Variables:
    each: Dims = dict.fromkeys(("market_size", "innovation", "imitation"), ("product",))
    return Variables(each | dict.fromkeys(priors.common, ()), {}, launches.coords, {})


@variables_of.register
def _of_points(points: Points, priors: ClusterPriors) -> Variables:
    dims = "column", "other_column"
    common, own = _mixture_dims(points.mixture, priors.components, dims)
    overall: Dims = {"column_mean": dims[:1], "column_sd": dims[:1], "column_corr": dims}
    free = dict.fromkeys(("column_corr", "component_corr"), _pairs(len(points.names)))
    return Variables(overall | common, own, points.coords, free)


def _of_classes(design: Design, classes: Classes, population: Dims, units: Dims) -> Variables:
    [factor], several = design.factors, classes.size > 1
    own: Dims = {"coef": ("term",), "class_size": ("class",), "class_coef": ("class", "term")}
    own |= {"class_sigma": ("class",)} if design.scaled_classes else {}
    own |= {"membership_coef": ("trait", "class")}
    free = {
        "class_size": np.array(several),
        "class_coef": classes.varies[: len(design.formula_terms)] & several,
        "membership_coef": np.full((1, 1), several and bool(classes.traits)),
    }
    summed_out = factor.variable("class"), factor.variable("coef")
    units = {summed_out[0]: (factor.dim,)} | units
    return Variables(own | population, units, design.coords, free, summed_out)


def _pairs(size: int) -> Flags:
    return np.triu(np.ones((size, size), bool), 1)


@variables_of.register
def _of_survey(survey: Survey, priors: SurveyPriors) -> Variables:
    population: Dims = {
        "item_mean": ("item",),
        "item_sd": ("item",),
        "item_corr": ("item", "other_item"),
        "shift_sd": (),
        "log_scale_sd": (),
        "usage_corr": (),
        **({"curvature": ()} if priors.curvature else {}),
        "cutpoints": ("cutpoint",),
    }
    units: Dims = {
        "shift": ("respondent",),
        "scale": ("respondent",),
        "score": ("respondent", "item"),
    }
    # One curvature decides all quadratic cutpoints, and some of them barely depend on it.
    free = {"item_corr": _pairs(len(survey.items)), "cutpoints": np.array(bool(priors.gap))}
    return Variables(population, units, survey.coords, free)


def _population_dims(design: Design, priors: ResolvedPriors) -> Dims:
    dims: Dims = {"coef": ("term",)}
    if design.coding.price_level_terms:
        dims[PRICE_LEVEL_COEF] = (PRICE_LEVEL_DIM,)
    if design.covariates:
        dims["covariate_coef"] = ("covariate", "term")
    for factor in () if design.classes else design.factors:
        dims[factor.variable("sd")] = (factor.variable("term"),)
        dims[factor.variable("corr")] = (factor.variable("term"), factor.variable("other_term"))
    if priors.noise and priors.noise.is_pooled:
        dims["sigma_typical"] = ()
    if priors.noise and not (design.noise_by or design.classes):
        dims["sigma"] = ()
    if priors.rho:
        dims["rho"] = ()
    if priors.dispersion:
        dims["dispersion"] = ()
    if design.dispersion == "negative_binomial":
        dims["alpha"] = ()
    return dims


def _unit_dims(design: Design) -> Dims:
    dims: Dims = {f.variable("coef"): (f.dim, f.variable("term")) for f in design.factors}
    if design.noise_by:
        dims["sigma"] = (dimension(design.noise_by),)
    return dims
