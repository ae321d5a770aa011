"""The people whom a market simulation asks, and the rule by which they choose."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self, TypedDict

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.special import ndtr, ndtri

from pricezoo.arrays import Floats
from pricezoo.decisions.assigning import ASSIGNED, CLASS, by_classes, with_classes
from pricezoo.decisions.facts import Facts
from pricezoo.decisions.grouping import groups_of
from pricezoo.decisions.rivals import TIE, Rivals
from pricezoo.errors import InputError, listing, suggestion
from pricezoo.inference.distributions import drawn_labels
from pricezoo.inference.fit import kind_of
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import crossed
from pricezoo.inference.membership import fitted_chances
from pricezoo.inference.prediction import Posterior
from pricezoo.models.choice import Choice
from pricezoo.models.formula_spec import Predictor
from pricezoo.options import finite, one_of
from pricezoo.tables import columns, tasks
from pricezoo.tables.design import Design
from pricezoo.tables.indexes import first_rows

_BATCH_CELLS = 200_000
_SIMULATED_PEOPLE, _SIMULATED_DRAWS = 8192, 1000


class Who(TypedDict, total=False):
    """The options of every simulation, which `shares` describes."""

    rule: Literal["preference", "first_choice", "randomised_first_choice"]
    product_error: float
    over: Literal["sample", "population"]
    weights: str | None


@dataclass(frozen=True)
class Audience:
    """Weighted people in segments. With noise, each respondent stands for `repeats` people."""

    spec: Choice
    segments: pd.Index | None = None
    weights: Floats | csr_array | None = None
    """By segment and person, summing to 1 in each segment. Without them, all count alike."""
    repeats: int = 1
    population: bool = False
    attribute_root: Floats | None = None
    """A square root of the covariance of the error in each part-worth."""
    temperature: float = 1.0
    """The scale of each product's own error; with 0, people take their first choice."""
    twins: tuple[list[int], Floats] | None = None
    """The terms that read `Facts`, and each respondent's factors for them."""
    classed: bool = False
    """Whether the people are the latent classes; with `twins`, each respondent in each class."""

    @classmethod
    def of(cls, fit: FormulaFit, function: str, who: Who, by: str | None = None) -> Self:
        """Check the options, and gather the people."""
        spec = require_choice(fit, function)
        for name in who.keys() - Who.__annotations__.keys():
            hint = suggestion(name, Who.__annotations__)
            raise InputError(f"{function}() has no option {name!r}. {hint}")
        rules = "preference", "first_choice", "randomised_first_choice"
        rule = one_of("rule", who.get("rule", rules[0]), *rules)
        error = finite("product_error", who.get("product_error", 0))
        if not 0 <= error <= 1 or (error and rule != rules[2]):
            raise InputError(f"product_error= is a share from 0 to 1, for the rule {rules[2]!r}.")
        over = one_of("over", who.get("over", "sample"), "sample", "population")
        classed = by == CLASS and by_classes(fit, by, fit.data)
        population = over == "population" and bool(fit.design.factors) and not classed
        root = _attribute_root(fit.design, 1 - error) if rule == rules[2] and error < 1 else None
        facts = Facts(fit, spec)
        twins = (facts.twinned, facts.factors()) if facts.names else None
        alike = not ((fit.design.factors and not classed) or twins)
        column = spec.weights if who.get("weights") is None else who["weights"]
        segments, weights = _segments(fit, spec, by, column, alike=alike)
        if twins and classed:
            twins = twins[0], np.tile(twins[1], (len(segments), 1))
        repeats = -(-_SIMULATED_PEOPLE // weights.shape[1]) if population or root is not None else 1
        spread = weights[:, np.arange(weights.shape[1]).repeat(repeats)] / repeats
        temperature = 1.0 if rule == rules[0] else math.sqrt(error)
        spread = spread if len(segments) > 1 else spread.toarray()
        named = segments if by else None
        return cls(spec, named, spread, repeats, population, root, temperature, twins, classed)

    @property
    def is_simulated(self) -> bool:
        """Whether people get random part-worths of their own."""
        return self.population or self.attribute_root is not None

    def affordable(self, posterior: Posterior) -> Posterior:
        """Thin the draws if each needs many simulated people."""
        return posterior.thinned(_SIMULATED_DRAWS) if self.is_simulated else posterior

    def worths(self, posterior: Posterior) -> Iterator[Floats]:
        """Yield part-worths by draw, person and term, for a few draws at a time."""
        posterior = posterior.latent if self.population else posterior
        design, coef = posterior.design, posterior["coef"]
        respondents = len(design.factors[0].levels) if design.factors else 1
        respondents = design.classes.size if design.classes and self.classed else respondents
        people = self.repeats * (len(self.twins[1]) if self.twins else respondents)
        size = coef.shape[1]
        segmented = bool(design.classes or design.mixture)
        noise = _normal_points(people, 2 * size + segmented) if self.is_simulated else None
        batch = max(_BATCH_CELLS // (people * size), 1)
        for first in range(0, posterior.size, batch):
            some = slice(first, first + batch)
            worths = _centres(posterior, some, population=self.population)
            worths = posterior["class_coef"][some] if self.classed else worths
            if noise is not None:
                # Rotating the points over the people averages their error out over the draws.
                turned = np.roll(noise, 7919 * first * self.repeats, axis=0)
                worths = worths.repeat(people // respondents, axis=1)
                if self.population:
                    worths += _tastes(posterior, some, turned[:, :size], ndtr(turned[:, -1]))
                if self.population and design.constraints and not design.classes:
                    worths = design.constraints.natural(worths)
                if self.attribute_root is not None:
                    worths += turned[:, size : 2 * size] @ self.attribute_root.T
            if self.twins:
                twinned, factors = self.twins
                worths = worths.repeat(people // worths.shape[1], axis=1)
                worths = np.dstack([worths, worths[..., twinned] * factors.repeat(self.repeats, 0)])
            yield worths

    def chances(self, utility: Floats) -> Floats:
        """Turn utilities, whose first axis is the products, into chances of being chosen."""
        if not self.temperature:
            best = utility > utility.max(axis=0) - TIE
            return best / best.sum(axis=0)
        scaled = utility.reshape(len(utility), -1) / self.temperature
        chances = self.spec.expected(Predictor(scaled, task_starts=np.zeros(1, np.int64)))
        return chances.reshape(utility.shape)

    def average(self, values: Floats) -> Floats:
        """Average over people, who are the last axis, and put the segments first."""
        if self.weights is None:
            return values.mean(axis=-1)[None]
        averaged = self.weights @ values.reshape(-1, values.shape[-1]).T
        return averaged.reshape(-1, *values.shape[:-1])

    def median(self, values: Floats) -> Floats:
        """Do as `average` does, for the weighted median."""
        assert self.weights is not None
        weights = csr_array(self.weights)
        starts, sizes = weights.indptr[:-1], np.diff(weights.indptr)
        medians = np.empty((*values.shape[:-1], len(sizes)))
        for size in np.unique(sizes):  # There may be as many segments as people, but few sizes.
            segments = np.flatnonzero(sizes == size)
            places = starts[segments, None] + np.arange(size)
            people, shares = weights.indices[places], weights.data[places]
            even = np.ptp(shares, axis=1) == 0
            medians[..., segments[even]] = np.median(values[..., people[even]], axis=-1)
            for k in np.flatnonzero(~even):
                medians[..., segments[k]] = np.quantile(
                    values[..., people[k]], 0.5, -1, weights=shares[k], method="inverted_cdf"
                )
        return np.moveaxis(medians, -1, 0)

    def shares(self, posterior: Posterior, markets: Floats) -> Floats:
        """Return shares by market, segment, product and draw, given terms by market and product."""
        pieces = [
            [self.average(self.chances(utilities(x, worths))) for x in markets]
            for worths in self.worths(posterior)
        ]
        return np.concatenate(pieces, axis=-1)

    def contest(
        self, posterior: Posterior, rivals: Floats, values: Floats, offers: Floats
    ) -> Floats:
        """Return, by offer and draw, its share against some rivals, and the value they keep."""
        return self.contests(posterior, rivals, values, offers[:, None])[:, :, 0]

    def contests(
        self, posterior: Posterior, rivals: Floats, values: Floats, offers: Floats
    ) -> Floats:
        """Do as `contest` does, where offers and results go by segment too."""
        asked, pieces, apart = self, [], offers.shape[1] > 1
        if apart:  # Someone who stands in several segments is asked once in each.
            weights = coo_array(self.weights)
            own = csr_array((weights.data, (weights.row, np.arange(weights.nnz))))
            asked = replace(self, weights=own)
        for worths in self.worths(posterior):
            tried: Iterable[Floats]
            if apart:
                worths = worths[:, weights.col]
                tried = (np.einsum("dpt,pt->dp", worths, x[weights.row]) for x in offers)
            else:
                tried = utilities(offers[:, 0], worths)
            field, found = Rivals.of(self.temperature, utilities(rivals, worths), values), []
            whole = asked.average(field.kept)
            for utility in tried:
                taken = field.taken(utility)
                found.append([asked.average(taken), whole - asked.average(taken * field.kept)])
            pieces.append(found)
        return np.concatenate(pieces, axis=-1).swapaxes(0, 1)

    def index(self, inner: pd.Index) -> pd.Index:
        """Label a result that repeats for each segment."""
        return inner if self.segments is None else crossed(self.segments, inner)


def utilities(x: Floats, worths: Floats) -> Floats:
    """Return utilities by product, draw and person."""
    return (x @ worths.reshape(-1, worths.shape[2]).T).reshape(len(x), *worths.shape[:2])


def require_choice(fit: FormulaFit, function: str) -> Choice:
    """Refuse anything but a fit of `Choice`."""
    if not isinstance(fit, FormulaFit) or not isinstance(fit.spec, Choice):
        raise InputError(f"{function}() needs a fit of Choice, not {kind_of(fit)}.")
    return fit.spec


def _centres(posterior: Posterior, some: slice, *, population: bool) -> Floats:
    """Return each respondent's own part-worths, or those expected from their covariates."""
    design, coef = posterior.design, posterior["coef"][some, None]
    if not design.factors:
        return coef
    [factor] = design.factors
    varies = factor.loading.any(axis=1)
    if varies.all() and not population:
        return posterior[factor.variable("coef")][some].astype(float, copy=False)
    worths = coef.repeat(len(factor.levels), axis=1)
    if not population:
        worths[..., varies] = posterior[factor.variable("coef")][some]
    elif design.rows.covariates is not None:
        worths += design.rows.covariates @ posterior["covariate_coef"][some]
    return worths


def _tastes(posterior: Posterior, some: slice, normal: Floats, uniform: Floats) -> Floats:
    """Return how new people differ from `_centres`, given standard normal and uniform numbers."""
    [factor], classes = posterior.design.factors, posterior.design.classes
    if classes is None:
        distribution = posterior.distribution(factor, some)
        return distribution.deviations(normal[:, : len(factor.terms)], uniform) @ factor.loading.T
    chances = np.exp(posterior.log_shares(classes.values, some))
    picked = drawn_labels(chances.repeat(len(uniform) // len(classes.values), 1), uniform[:, None])
    own = posterior["class_coef"][some] - posterior["coef"][some, None]
    return np.take_along_axis(own, picked.T[..., None], axis=1)


def _normal_points(count: int, size: int) -> Floats:
    """Return standard normal points that fill space far more evenly than random ones."""
    from scipy.stats import qmc

    return ndtri(qmc.Sobol(size, bits=52, rng=0).random_base2((count - 1).bit_length())[:count])


def _attribute_root(design: Design, share: float) -> Floats:
    """Spread a share of the logit's error variance evenly over what the tasks varied."""
    assert design.rows.task is not None
    within = tasks.within_tasks(design.rows.x @ design.basis, design.rows.task)
    shown = within.T @ within / (len(within) - design.rows.task.max() - 1)
    variance = share * math.pi**2 / 6 / len(shown)
    return design.basis @ np.linalg.cholesky(variance * np.linalg.inv(shown))


def _segments(
    fit: FormulaFit, spec: Choice, by: str | None, weights: str | None, *, alike: bool
) -> tuple[pd.Index, csr_array]:
    """Return the segments, and each respondent's weight in each."""
    if not isinstance(weights, str | None):
        raise InputError("weights= takes the name of one column of the fitted table.")
    index = fit.record.coding.members([spec.respondent], fit.data).index
    table, classed = fit.data, by_classes(fit, by, fit.data)
    if classed:
        table = with_classes(fit, ASSIGNED, table)[0]
    labels, group = groups_of(spec, ASSIGNED if classed else by, table)
    own = np.ones(len(index)) if weights is None else columns.positive(fit.data, weights)
    first = first_rows(index)
    for name, values in ((by, group), (weights, own)):
        if (changes := values != values[first][index]).any():
            raise InputError(
                f"{name!r} must describe the respondent, but changes within {spec.respondent} "
                f"{listing(fit.data.loc[changes, spec.respondent].unique())}."
            )
    group, own = group[first], own[first]
    person = np.arange(len(first)) * (not alike)  # People who are all alike are one person.
    if classed and by == CLASS:
        labels, chances = fit.draws.indexes[CLASS], fitted_chances(fit.posterior).T + 1e-12
        group, own = np.arange(len(labels)).repeat(len(own)), (chances * own).ravel()
        person = group if alike else np.arange(len(group))
    return labels, csr_array((own / np.bincount(group, own)[group], (group, person)))
