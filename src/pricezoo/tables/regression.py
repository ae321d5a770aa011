"""From a formula and a table to the design of a multilevel regression."""

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.errors import InputError
from pricezoo.tables.basis import project, require_full_rank, standard_basis
from pricezoo.tables.coding import Coding, learn_group, learn_parts
from pricezoo.tables.design import Design, Factor, Family, Rows
from pricezoo.tables.formula import Formula, Varying
from pricezoo.tables.indexes import first_rows
from pricezoo.tables.matrix import Matrix, expand
from pricezoo.tables.price_level_design import append_price_levels


def learn_coding(formula: Formula, table: pd.DataFrame) -> Coding:
    """Learn a regression's levels from the table that it is fitted to."""
    groups = {varying.name: learn_group(varying.columns, table) for varying in formula.varying}
    return learn_parts(formula.parts, table).model_copy(update={"groups": groups})


def regression_rows(formula: Formula, coding: Coding, table: pd.DataFrame) -> Rows:
    """Code any table as the fitted one was coded."""
    rows = Rows(
        x=expand(formula.common, coding, table).values,
        z=tuple(expand(varying.terms, coding, table).values for varying in formula.varying),
        members=tuple(coding.members(varying.columns, table) for varying in formula.varying),
    )
    return append_price_levels(rows, formula, coding)


def regression_design(
    family: Family,
    formula: Formula,
    coding: Coding,
    table: pd.DataFrame,
    rows: Rows,
    outcome: Floats,
) -> Design:
    """Check the table to be fitted, whose `rows` are coded already."""
    common = expand(formula.common, coding, table)
    require_full_rank(common.values, common.labels)
    factors = tuple(
        _factor(varying, members.index, common, coding, table)
        for varying, members in zip(formula.varying, rows.members, strict=True)
    )
    basis = standard_basis(formula.common, coding, table)
    return Design(family, coding, rows, outcome, common.labels, common.terms, basis, factors)


def _factor(
    varying: Varying, index: Ints, common: Matrix, coding: Coding, table: pd.DataFrame
) -> Factor:
    levels = coding.groups[varying.name]
    if len(levels) == 1:
        raise InputError(
            f"{varying.name!r} has only the level {levels[0]!r}, so nothing can vary across it. "
            "Remove its bracket from the formula."
        )
    own = expand(varying.terms, coding, table)
    require_full_rank(own.values, own.labels)
    basis = standard_basis(varying.terms, coding, table)
    return Factor(varying.name, levels, own.labels, basis, *_second_stage(common, own, index))


def _second_stage(common: Matrix, own: Matrix, index: Ints) -> tuple[Floats, Floats, Ints]:
    """Find the common columns that are a varying column times something constant in each group."""
    first = first_rows(index)
    group_level = {
        label: values[first]
        for label, values in common.pieces.items()
        if np.array_equal(values[first][index], values)
    }
    loading, spanned = project(own.values, common.values)
    loading = np.where(spanned, loading, 0).T.round(12)
    multipliers: dict[frozenset[str], int] = {frozenset(): 0}
    predictor_of = np.zeros(len(common.products), np.int64)
    for column, pieces in enumerate(map(frozenset, common.products)):
        leftovers = {
            place: pieces.difference(varying)
            for place, varying in enumerate(own.products)
            if pieces.issuperset(varying) and pieces.difference(varying) <= group_level.keys()
        }
        if leftovers and not spanned[column]:
            place = min(leftovers, key=lambda place: len(leftovers[place]))
            loading[column, place] = 1
            predictor_of[column] = multipliers.setdefault(leftovers[place], len(multipliers))
    predictors = np.ones((len(first), len(multipliers)))
    for labels, place in multipliers.items():
        for label in sorted(labels):
            predictors[:, place] *= group_level[label]
    return loading, predictors, predictor_of
