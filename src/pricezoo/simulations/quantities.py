"""What calibration ranks beside the population's parameters."""

from collections.abc import Callable
from dataclasses import replace
from functools import singledispatch

import numpy as np
import xarray as xr
from scipy.special import logsumexp, ndtr

from pricezoo.arrays import Floats
from pricezoo.decisions.audience import Audience
from pricezoo.decisions.elasticities import Slopes
from pricezoo.decisions.prices import stepped_part
from pricezoo.decisions.ratings import latent_slopes, pair_correlations
from pricezoo.decisions.sales import Sales
from pricezoo.inference.diffusion_fit import Curves
from pricezoo.inference.distributions import components_in
from pricezoo.inference.likelihood import pointwise
from pricezoo.inference.membership import unit_log_likelihood
from pricezoo.inference.prediction import Posterior
from pricezoo.inference.survey_fit import conditional_log_chances
from pricezoo.models.choice import Choice
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.spec import AnyDesign
from pricezoo.simulations.study import Study
from pricezoo.tables.design import Design
from pricezoo.tables.launches import Launches
from pricezoo.tables.points import Points
from pricezoo.tables.survey import Survey

type Quantities = Callable[[xr.Dataset, Floats], dict[str, Floats]]
"""From draws and the outcome that they were fitted to, to named values by draw."""

LOG_LIKELIHOOD = "log likelihood"
"""A fit that ignored its data would pass every check but this one."""


@singledispatch
def quantities_of(fitted: AnyDesign, study: Study) -> Quantities:
    """Return the log likelihood and the decisions of a study's model, prepared once.

    Each kind of design, as `study.fitted` is, registers its own function.
    """
    raise TypeError(f"No quantities are registered for {type(fitted).__name__}.")


@quantities_of.register
def _of_formula(fitted: Design, study: Study) -> Quantities:
    spec, design = study.spec, study.design
    assert isinstance(spec, FormulaSpec)
    assert isinstance(design, Design)
    response = None
    if spec.price and not stepped_part(spec, design.coding, spec.price):
        sales = Sales.grouped(spec, design.coding, study.table, None, design.rows)
        response = Slopes(sales, spec.price)

    def quantities(draws: xr.Dataset, outcome: Floats) -> dict[str, Floats]:
        posterior = Posterior(replace(fitted, outcome=outcome), draws, 0)
        terms = [own.sum(axis=0) for _, own in pointwise(spec, posterior)]
        found = {LOG_LIKELIHOOD: np.sum(terms, axis=0)}
        if response:
            with np.errstate(all="ignore"):  # Wide priors can put all demand at 0.
                level, slope = response.totals(posterior)
                found["elasticity"] = np.nan_to_num(slope[0] / level[0], posinf=0, neginf=0)
        if isinstance(spec, Choice):
            first_task = design.rows.x[design.rows.task == 0]
            found["share in a task"] = Audience(spec).shares(posterior, first_task[None])[0, 0, 0]
        if design.classes:
            found |= _of_classes(spec, posterior)
        if design.mixture:
            factor = design.factors[0]
            joint = posterior.distribution(factor).log_joint(posterior.compute_effects(factor))
            found |= _of_mixture(draws, {"log density of the units": logsumexp(joint, 0).sum(0)})
        return found

    return quantities


def _of_classes(spec: FormulaSpec, posterior: Posterior) -> dict[str, Floats]:
    """Describe the classes without their labels: by rank, or as the first unit's."""
    design, each = posterior.design, np.arange(posterior.size)
    assert design.classes
    labels = posterior.labels
    first, last = labels[:, 0], posterior["class_coef"][..., design.classes.varies][..., -1]
    found = {
        "log likelihood, classes summed out": unit_log_likelihood(spec, posterior).sum(axis=0),
        "largest class": posterior["class_size"].max(axis=1),
        "smallest class": posterior["class_size"].min(axis=1),
        "highest class coefficient": last.max(axis=1),
        "lowest class coefficient": last.min(axis=1),
        "units in the first unit's class": (labels == first[:, None]).sum(axis=1),
        "first unit's class's membership_coef": posterior["membership_coef"][each, -1, first],
    }
    if design.scaled_classes:
        found["first unit's class's sigma"] = posterior["class_sigma"][each, first]
    return found if design.classes.size > 1 else {}


def _of_mixture(draws: xr.Dataset, found: dict[str, Floats]) -> dict[str, Floats]:
    """Add a description of the components that does not use their labels."""
    own = components_in(draws)
    each, largest = np.arange(len(own.weights)), own.weights.argmax(axis=1)
    apart, sd = own.centred().means[..., -1], np.linalg.norm(own.roots[..., -1, :], axis=2)
    found["largest component's mean"] = own.means[each, largest, -1]
    found["largest component's sd"] = sd[each, largest]
    if own.weights.shape[1] > 1:
        found["largest weight"] = own.weights.max(axis=1)
        found["share below the mean"] = (own.weights * ndtr(-apart / sd)).sum(axis=1)
    return found


@quantities_of.register
def _of_points(_points: Points, _study: Study) -> Quantities:
    def quantities(draws: xr.Dataset, outcome: Floats) -> dict[str, Floats]:
        rows = np.concatenate(list(components_in(draws).log_densities(outcome)))
        return _of_mixture(draws, {LOG_LIKELIHOOD: rows.sum(axis=0), "density at a row": rows[0]})

    return quantities


@quantities_of.register
def _of_launches(launches: Launches, _study: Study) -> Quantities:
    def quantities(draws: xr.Dataset, outcome: Floats) -> dict[str, Floats]:
        curves = Curves.of(replace(launches, outcome=outcome), draws)
        later = curves.expected(np.zeros(1, np.int64), 2 * launches.ages[:1])
        return {
            LOG_LIKELIHOOD: curves.log_likelihood().sum(axis=0),
            "first product's peak": curves.peak[0],
            "its sales at twice its age": later[0],
        }

    return quantities


@quantities_of.register
def _of_survey(survey: Survey, _study: Study) -> Quantities:
    others = list(range(1, len(survey.items)))

    def quantities(draws: xr.Dataset, outcome: Floats) -> dict[str, Floats]:
        pieces = conditional_log_chances(replace(survey, outcome=outcome), draws)
        return {
            LOG_LIKELIHOOD: np.concatenate([own.sum(axis=1) for own in pieces]),
            "average correlation": pair_correlations(draws).mean(axis=1),
            "a driver of the first item": latent_slopes(draws, 0, others)[:, 0],
        }

    return quantities
