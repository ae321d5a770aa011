"""Upgrade the contents of a fit that was saved in an earlier format."""

from collections import defaultdict
from collections.abc import Hashable
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pricezoo.errors import InputError, listing
from pricezoo.inference.format1_formulas import (
    format_formula,
    get_format1_label,
    parse_format1,
    restore_format1_labels,
)
from pricezoo.inference.format1_labels import LabelRenamer
from pricezoo.models.populations import DirichletProcess, Mixture, population_of
from pricezoo.models.segmenting import segmented_formula
from pricezoo.tables.coding import Coding
from pricezoo.tables.design import Factor
from pricezoo.tables.expression_nodes import format_expression
from pricezoo.tables.expressions import Part, get_standardizing_calls, get_structure
from pricezoo.tables.formula import Formula, Terms, Varying, parse
from pricezoo.tables.matrix import expand
from pricezoo.tables.regression import _second_stage

_LABEL_DIMENSIONS = ("term", "column", "other_column", "covariate", "trait")


def migrate_fit(
    format_version: int, idata: xr.DataTree, table: pd.DataFrame, record: dict[str, Any]
) -> tuple[xr.DataTree, dict[str, Any]]:
    """Return the draws and the fields of the record in the current format."""
    if format_version == 1:
        idata, record = idata.copy(), deepcopy(record)
        _migrate_formulas(idata, table, record)
    return idata, record


def _migrate_formulas(idata: xr.DataTree, table: pd.DataFrame, record: dict[str, Any]) -> None:
    """Update `idata` and `record` in place, so that they still describe the fitted model."""
    spec, cautions = record["spec"], record.setdefault("cautions", [])
    formula = _rewrite_option(spec, "formula" if "formula" in spec else "variables", cautions)
    if formula is None:
        return
    population = spec.get("population") or {}
    covariates = _rewrite_option(
        spec if spec.get("covariates") else population, "covariates", cautions
    )
    parts = [*formula.parts, *(covariates.parts if covariates else ())]
    format1_coding = Coding.model_validate(record["coding"])
    record["coding"] |= _rename_coding_keys(format1_coding, parts)
    renamer = LabelRenamer.from_formulas(
        formula, covariates, format1_coding.levels, population.get("of")
    )
    _rename_record_labels(record, renamer)
    _rename_coordinates(idata, renamer)
    if shared_labels := _find_shared_labels(parts):
        cautions.append(
            f"This fit gave the name {listing(map(repr, shared_labels))} to different expressions, "
            "so its estimates may be wrong. It predicts as it did when saved; refit it."
        )
        _shift_group_coefficients(idata, table, record, formula, format1_coding)


def _rewrite_option(options: dict[str, Any], name: str, cautions: list[str]) -> Formula | None:
    """Return the formula fitted for `options[name]`, and spell it out if it now reads otherwise."""
    if not (isinstance(text := options.get(name), str) and text):
        return None
    fitted_formula = parse_format1(text)
    try:
        is_unchanged = parse(text) == fitted_formula
    except InputError:
        is_unchanged = False
    if not is_unchanged:
        options[name] = format_formula(fitted_formula)
        cautions.append(
            f"An earlier release read {name}={text!r} as {options[name]!r}, and fitted that model. "
            "The fit predicts as it did when saved; refit it with the formula that you intend."
        )
    return fitted_formula


def _rename_coding_keys(coding: Coding, parts: list[Part]) -> dict[str, Any]:
    """Return the fields `moments` and `blanks` under the current labels."""
    moments = {
        format_expression(call): coding.moments[str(call)]
        for part in parts
        for call in get_standardizing_calls(part)
        if str(call) in coding.moments  # A pooled fit ignores its group-specific terms.
    }
    blanks = {
        part.label: coding.blanks[label]
        for part in parts
        if (label := get_format1_label(part)) in coding.blanks
    }
    return {"moments": moments, "blanks": blanks}


def _rename_record_labels(record: dict[str, Any], renamer: LabelRenamer) -> None:
    spec = record["spec"]
    if "fixed" in spec:
        spec["fixed"] = [renamer.rename_label("coef", label) for label in spec["fixed"]]
    if isinstance(priors := spec.get("priors"), dict):
        spec["priors"] = {renamer.rename_prior_key(key): prior for key, prior in priors.items()}
    renamer.rename_prior_labels(record["priors"])
    record["problems"] = [renamer.rename_in_message(problem) for problem in record["problems"]]


def _rename_coordinates(idata: xr.DataTree, renamer: LabelRenamer) -> None:
    for group in idata.children.values():
        for dim in map(str, list(group.coords)):
            if dim in _LABEL_DIMENSIONS or dim.endswith("_term"):
                format1_labels = group[dim].to_numpy().tolist()
                labels = [renamer.rename_label(dim, label) for label in format1_labels]
                if labels != format1_labels:
                    group.dataset = group.to_dataset().assign_coords({dim: labels})


def _find_shared_labels(parts: list[Part]) -> list[str]:
    structures: dict[str, set[Hashable]] = defaultdict(set)
    for part in parts:
        structures[get_format1_label(part)].add(part.structure)
        for call in get_standardizing_calls(part):
            structures[str(call)].add(get_structure(call))
    return [label for label, distinct in structures.items() if len(distinct) > 1]


def _shift_group_coefficients(
    idata: xr.DataTree,
    table: pd.DataFrame,
    record: dict[str, Any],
    formula: Formula,
    format1_coding: Coding,
) -> None:
    """Keep each group's deviation from the population, on which predictions depend.

    A group's saved coefficients are that deviation plus the common coefficients that match its
    terms by label, and a shared label matched the wrong ones.
    """
    population = population_of(record["spec"].get("population"))
    if isinstance(population, Mixture | DirichletProcess) and formula.varying:
        formula = segmented_formula(formula, population)
    elif population is not None:
        return
    coding, current = Coding.model_validate(record["coding"]), parse(format_formula(formula))
    format1_common = restore_format1_labels(formula.common)
    for format1_block, block in zip(formula.varying, current.varying, strict=True):
        format1_block = Varying(block.columns, restore_format1_labels(format1_block.terms))
        format1_factor = _build_factor(format1_common, format1_block, format1_coding, table)
        factor = _build_factor(current.common, block, coding, table)
        for group in idata.children.values():
            if (name := factor.variable("coef")) in group:
                coef = idata["posterior"]["coef"].sel(draw=group["draw"]).to_numpy()
                shift = factor.population_part(coef) - format1_factor.population_part(coef)
                group[name] = group[name] + shift


def _build_factor(common: Terms, block: Varying, coding: Coding, table: pd.DataFrame) -> Factor:
    """Return a grouping factor with the fields that `population_part` reads."""
    matrix, index = expand(block.terms, coding, table), coding.members(block.columns, table).index
    second_stage = _second_stage(expand(common, coding, table), matrix, index)
    basis = np.eye(len(matrix.labels))
    return Factor(block.name, coding.groups[block.name], matrix.labels, basis, *second_stage)
