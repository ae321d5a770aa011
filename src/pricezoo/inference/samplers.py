"""Choose a model's sampler: the structured one wherever it covers the model, and else NUTS."""

from functools import partial
from typing import Any

from pricezoo.inference.nuts import Nuts
from pricezoo.inference.runs import Monitor, Sampler
from pricezoo.inference.structured.chains import Chains
from pricezoo.inference.structured.class_chains import ClassChains
from pricezoo.inference.structured.cluster_chains import ClusterChains
from pricezoo.inference.structured.diffusion_chains import DiffusionChains
from pricezoo.inference.structured.engine import Engine
from pricezoo.inference.structured.mixture_chains import MixtureChains
from pricezoo.inference.structured.sampler import Structured
from pricezoo.inference.structured.survey_chains import SurveyChains
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.populations import LatentClasses
from pricezoo.models.spec import AnyDesign, AnyPriors, Spec
from pricezoo.options import one_of
from pricezoo.tables.design import Design
from pricezoo.tables.launches import Launches
from pricezoo.tables.points import Points
from pricezoo.tables.survey import Survey

_ENGINES: dict[type, type[Engine[Any]]] = {
    Design: Chains,
    Survey: SurveyChains,
    Points: ClusterChains,
    Launches: DiffusionChains,
}
"""The structured sampler's chains, by kind of design."""


def nuts_reason(spec: Spec, sampler: str, design: AnyDesign, priors: AnyPriors) -> str | None:
    """Say why NUTS is to be used, if it is."""
    one_of("sampler", sampler, "auto", "nuts")
    if not spec.is_structured:
        return f"the {type(spec).__name__} model has no other sampler"
    return "it was asked for" if sampler == "nuts" else _engine(design).obstacle(design, priors)


def make_sampler(
    spec: Spec, design: AnyDesign, priors: AnyPriors, reason: str | None, monitor: Monitor
) -> Sampler:
    """Return the structured sampler, unless there is a reason not to or it lacks the model."""
    if reason or not spec.is_structured:
        return Nuts(spec, design, priors, monitor)
    if isinstance(spec, FormulaSpec) and isinstance(spec.population, LatentClasses):
        return Structured(partial(ClassChains, spec), design, priors)
    return Structured(_engine(design), design, priors)


def _engine(design: AnyDesign) -> type[Engine[Any]]:
    mixed = isinstance(design, Design) and design.mixture
    return MixtureChains if mixed else _ENGINES[type(design)]
