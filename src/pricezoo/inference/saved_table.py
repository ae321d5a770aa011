"""Select the part of a fitted table that goes into a saved fit."""

from collections.abc import Iterable, Sequence

import pandas as pd

from pricezoo.errors import InputError
from pricezoo.models.choice import Choice
from pricezoo.models.clusters import Clusters
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.scale_usage import ScaleUsage
from pricezoo.models.segmenting import ROW_ID
from pricezoo.models.spec import Spec
from pricezoo.tables import selection
from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import column
from pricezoo.tables.omitted_columns import (
    DIGESTS_ATTRIBUTE,
    hash_column_name,
    validate_not_omitted,
)

type ColumnNames = str | Iterable[str]

_PRUNING_COLUMNS = (
    selection.NOTE,
    selection.CAUTION,
    selection.BELOW,
    selection.WEIGHT,
    selection.OFFSET,
    selection.OUTCOME,
)


def parse_column_names(columns: ColumnNames | None, table: pd.DataFrame) -> list[str]:
    """Return the value of `columns=` as a list, and check that `table` has each column."""
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        columns = [] if columns is None else [columns]
    # A fit stores column names as text.
    header = table.iloc[:0].rename(columns=str)
    for name in (names := [str(value) for value in columns]):
        if name in header.index.names and name not in header:
            raise InputError(f"columns= names {name!r}, which is the index. Use keep_index=True.")
        validate_not_omitted(header, name)
        column(header, name)
    return names


def get_saved_columns(spec: Spec, table: pd.DataFrame, extra_columns: Sequence[str]) -> list[str]:
    """Return the columns of `table` that `spec` reads or that `extra_columns` names."""
    names = {*spec.columns, *spec.label_columns, *_PRUNING_COLUMNS, *extra_columns}
    if _has_generated_row_ids(spec):
        names.add(ROW_ID)
    if isinstance(spec, Choice) and (none_marker := spec.table.answers.none):
        names.add(none_marker[0])
    return [name for name in table.columns if str(name) in names]


def select_saved_table(
    spec: Spec, table: pd.DataFrame, extra_columns: Sequence[str], keep_index: bool
) -> pd.DataFrame:
    """Return the columns to save, without unused categories or an index of unrelated text."""
    names = get_saved_columns(spec, table, extra_columns)
    saved = table[names]
    for name, values in saved.select_dtypes("category").items():
        saved[name] = values.cat.remove_unused_categories()
    saved = saved if keep_index else drop_unrelated_index(spec, saved, names)
    digests = {hash_column_name(name) for name in table.columns.difference(names)}
    saved.attrs = {DIGESTS_ATTRIBUTE: sorted(digests.union(table.attrs.get(DIGESTS_ATTRIBUTE, ())))}
    return saved


def drop_unrelated_index(spec: Spec, table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Replace an index of text by row numbers, unless it names the units or repeats `columns`."""
    is_unrelated = not _has_row_units(spec) and _has_unrelated_text(table.index, columns)
    return table.reset_index(drop=True) if is_unrelated else table


def validate_custom_spec(spec: Spec, saved: pd.DataFrame, coding: Coding) -> None:
    """Raise `InputError` if a user-defined spec could not rebuild its design from `saved`."""
    if type(spec).__module__.startswith("pricezoo."):
        return
    try:
        spec.design(spec.fitted(saved), coding)
    except (KeyError, InputError) as error:
        raise InputError(
            f"{type(spec).__name__} reads a column that its `columns` property does not list, so "
            f"the saved fit would not work: {error} Add the column to that property or to columns=."
        ) from error


def _has_row_units(spec: Spec) -> bool:
    """Return whether the index identifies the model's units, as a grouping column would."""
    if isinstance(spec, ScaleUsage):
        return spec.respondent is None
    return isinstance(spec, Clusters) or _has_generated_row_ids(spec)


def _has_generated_row_ids(spec: Spec) -> bool:
    """Return whether fitting adds the column `ROW_ID`, as for latent classes of single rows."""
    if not isinstance(spec, FormulaSpec) or ROW_ID in spec.columns:
        return False
    return any(ROW_ID in term.columns for term in spec.parsed.varying)


def _has_unrelated_text(index: pd.Index, saved_columns: Sequence[str]) -> bool:
    levels = (index.get_level_values(level) for level in range(index.nlevels))
    return any(
        level.name not in saved_columns
        and level.dtype.kind not in "biufmM"
        and not isinstance(level, pd.PeriodIndex)
        for level in levels
    )
