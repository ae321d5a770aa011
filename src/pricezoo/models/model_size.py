"""Refuse a model with too many parameters, before any of its matrices is built."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pricezoo.errors import InputError
from pricezoo.models.populations import LatentClasses
from pricezoo.tables.choices import ChoiceTable
from pricezoo.tables.coding import Coding
from pricezoo.tables.formula import Terms, term_name
from pricezoo.tables.matrix import MAX_COLUMN_COUNT, count_columns
from pricezoo.tables.term_labels import validate_distinct_labels

if TYPE_CHECKING:
    from pricezoo.models.formula_spec import FormulaSpec

MAX_CORRELATED_COUNT = 200
"""A draw of a covariance matrix has the square of this many entries."""


def validate_model_size(spec: FormulaSpec, coding: Coding) -> None:
    """Check the parameter counts, and the labels across sums, of a spec that is being fitted.

    Parameters
    ----------
    spec
        A regression or a choice model.
    coding
        The levels just learned for its formula and its covariates.
    """
    formula, covariates = spec.parsed, spec.traits
    if isinstance(table := getattr(spec, "table", None), ChoiceTable):
        covariates = covariates or table.covariates
        counts_by_factor = {table.respondent: _count_part_worths(table, coding)}
        remedy = "List an attribute with many levels in fixed=, or merge its levels."
    else:
        counts_by_factor = {v.name: count_columns(v.terms, coding) for v in formula.varying}
        remedy = "Move a factor with many levels to the right of '|', as in (1 | store:product)."
    sums = [*formula.sums, *([covariates.terms] if covariates else [])]
    validate_distinct_labels([term for terms in sums for term in terms.terms], coding.levels)
    covariate_count = len(coding.covariate_means)
    for factor, counts in counts_by_factor.items():
        varying_count = sum(counts.values())
        if isinstance(spec.population, LatentClasses):
            class_count = spec.population.k
            _validate_product(class_count, "classes", varying_count, "terms that differ by class")
            _validate_product(class_count, "classes", covariate_count, "columns of covariates=")
        else:
            _validate_correlated_count(counts, f"coefficients that vary by {factor!r}", remedy)
            _validate_product(
                varying_count, "varying terms", covariate_count, "columns of covariates="
            )


def validate_cluster_size(terms: Terms) -> None:
    """Check the number of `terms` that `Clusters` is to fit, each of which is one column."""
    counts = dict.fromkeys(map(term_name, terms.terms), 1)
    _validate_correlated_count(counts, "columns to cluster", "Select fewer columns.")


def _validate_correlated_count(counts: Mapping[str, int], description: str, remedy: str) -> None:
    """Refuse a covariance matrix with too many rows. `counts` has each term's number of them."""
    if (total_count := sum(counts.values())) > MAX_CORRELATED_COUNT:
        largest_term = max(counts, key=counts.__getitem__)
        source = f", {counts[largest_term]:,} of them from {largest_term!r}"
        raise InputError(
            f"The model has {total_count:,} {description}"
            f"{source if counts[largest_term] > 1 else ''}. Every pair has a correlation, so the "
            f"limit is {MAX_CORRELATED_COUNT}. {remedy}"
        )


def _count_part_worths(table: ChoiceTable, coding: Coding) -> dict[str, int]:
    """Count the part-worths that vary by respondent, by term. `fixed=` may name their levels."""
    if table.pooled:
        return {}
    counts = count_columns(table.attributes, coding)
    return {
        name: counts[name] - sum(label.startswith(f"{name}[") for label in table.fixed)
        for name in map(term_name, table.attributes.terms)
        if name not in table.fixed
    }


def _validate_product(count: int, noun: str, other_count: int, other_noun: str) -> None:
    if count * other_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"{count:,} {noun} times {other_count:,} {other_noun} give {count * other_count:,} "
            f"coefficients, and the limit is {MAX_COLUMN_COUNT:,}. Remove terms, or merge the "
            "levels of a factor that has many."
        )
