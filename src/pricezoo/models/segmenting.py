"""What a mixture, or latent classes, change in a spec's formula and in its design."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pricezoo.errors import InputError, listing, suggestion
from pricezoo.models.populations import DirichletProcess, LatentClasses, Mixture
from pricezoo.tables.coding import Coding
from pricezoo.tables.covariates import Covariates, covariates_of
from pricezoo.tables.design import STIPULATED, Classes, Components, Design, Rows
from pricezoo.tables.formula import Formula, Terms, Varying
from pricezoo.tables.indexes import combine

type Segmented = Mixture | DirichletProcess | LatentClasses

ROW_ID = "row_id"
"""The unit of latent classes in a formula without a bracket. Fitting adds it to the table."""
_TAKEN = ("class", "component", "membership", "within", "separation", "concentration", "degrees")


def segmented_formula(formula: Formula, population: Segmented) -> Formula:
    """Put the population's bracket first, and give each of its terms a common coefficient."""
    brackets, kind = list(formula.varying), type(population).__name__
    names = [bracket.name for bracket in brackets]
    if isinstance(population, LatentClasses):
        if len(brackets) > 1:
            raise InputError(
                f"{kind} takes one bracket, which names the unit, and this formula groups by "
                f"{listing(names)}. Make the others ordinary terms, as in C({names[-1]})."
            )
        brackets = brackets or [Varying((ROW_ID,), formula.common)]
    elif not brackets:
        raise InputError(f"{kind} describes how groups differ. Add one, as in (price | store).")
    elif population.of is None and len(brackets) > 1:
        raise InputError(f"Say which of {listing(names)} follows the {kind}, with its of=.")
    elif population.of is not None:
        if population.of not in names:
            hint = suggestion(population.of, names)
            raise InputError(f"of= names {population.of!r}, which no bracket groups by. {hint}")
        brackets.insert(0, brackets.pop(names.index(population.of)))
    own, common = brackets[0].terms, formula.common
    present = set(map(frozenset, common.terms))
    terms = (*common.terms, *(term for term in own.terms if frozenset(term) not in present))
    return Formula(formula.response, Terms(common.intercept or own.intercept, terms), (*brackets,))


def with_row_ids(table: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Give the rows numbers, unless they have their `ROW_ID` already."""
    if ROW_ID in table:
        return table
    numbers = pd.RangeIndex(1, len(table) + 1)
    return table.assign(**{ROW_ID: prefix + numbers.astype(str) if prefix else numbers})


def traits_of(population: object, unit: tuple[str, ...], weights: str | None) -> Covariates | None:
    """Return what predicts a unit's latent class, if anything does."""
    if not isinstance(population, LatentClasses):
        return None
    return covariates_of(population.covariates, unit, weights)


def class_rows(rows: Rows, traits: Covariates | None, coding: Coding, table: pd.DataFrame) -> Rows:
    """Add the class that each row is stipulated to be in, or else what predicts new units'."""
    if STIPULATED in table:
        classes = table[STIPULATED].to_numpy()
        task = None if rows.task is None else combine([classes, rows.task])
        return replace(rows, classes=classes, task=task)
    index = rows.members[0].index
    return replace(rows, traits=traits.of_new(coding, table, index)) if traits else rows


def components_of(population: Mixture | DirichletProcess) -> Components:
    """Return a mixture as a design has it."""
    if isinstance(population, Mixture):
        return Components(population.k, process=False)
    return Components(population.most, process=True)


def segmented_design(
    design: Design, population: Segmented, traits: Covariates | None, table: pd.DataFrame
) -> Design:
    """Give the first factor of a design its mixture, or its classes."""
    kind = type(population).__name__
    if not design.factors:
        raise InputError(f"{kind} needs a term that varies, and fixed= names them all.")
    factor = design.factors[0]
    for name in {*(own.name for own in design.factors), design.noise_by} & {*_TAKEN}:
        raise InputError(f"With {kind}, results use the name {name!r}. Rename that column.")
    if factor.own_columns.sum() != len(factor.terms):
        raise InputError(
            f"{kind} needs the terms in the bracket of {factor.name!r} to be coded as they are "
            "outside it. Write both alike, with or without the intercept."
        )
    if not isinstance(population, DirichletProcess) and population.k > len(factor.levels):
        raise InputError(
            f"{len(factor.levels)} levels of {factor.name!r} are too few for {population!r}."
        )
    if not isinstance(population, LatentClasses):
        return replace(design, mixture=components_of(population))
    if traits:
        given = design.coding, table, design.rows.members[0].index
        (labels, basis), values = traits.described(*given), traits.values(*given)
        shares = traits.shares(*given[1:])
    else:
        labels, basis, values = [], np.zeros((0, 0)), np.zeros((len(factor.levels), 0))
        shares = np.full(len(values), 1 / len(values))
    # A class's members are alike, so a term that describes whole units is an ordinary shared one.
    factor = replace(
        factor,
        loading=factor.loading * factor.own_columns[:, None],
        predictors=factor.predictors[:, :1],
        predictor_of=0 * factor.predictor_of,
    )
    classes = Classes(
        population.k, population.starts, factor.own_columns, labels, basis, values, shares
    )
    return replace(design, factors=(factor,), classes=classes)
