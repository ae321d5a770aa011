"""What `by=` names, and each row's level of it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricezoo.arrays import Ints
from pricezoo.errors import InputError
from pricezoo.inference.intervals import stacked
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.options import brief
from pricezoo.tables.coding import levels_in
from pricezoo.tables.columns import spelling
from pricezoo.tables.indexes import combine, first_rows

type By = str | Sequence[str]
"""A column, a cross such as `"a:b"`, or a list of them."""


def parse_by(by: object) -> list[str]:
    """Validate `by`, and return its distinct names. None gives an empty list."""
    if by is None:
        return []
    names = list(by) if isinstance(by, list | tuple) else [by]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(
            f"by= takes a column's name, a list of names or a cross such as 'a:b', not {brief(by)}."
        )
    return list(dict.fromkeys(map(str, names)))


def grouping_columns(spec: FormulaSpec, by: object, table: pd.DataFrame) -> tuple[str, ...]:
    """Return the columns that `by` names, with crosses and grouping factors expanded."""
    factors = {term.name: term.columns for term in spec.parsed.varying}
    return tuple(
        column
        for name in parse_by(by)
        for column in factors.get(name, [name] if name in table else name.split(":"))
    )


def groups_of(spec: FormulaSpec, by: By | None, table: pd.DataFrame) -> tuple[pd.Index, Ints]:
    """Return the levels of `by` and each row's group index. Several names give a MultiIndex."""
    factors = [levels_in(table, grouping_columns(spec, name, table), name) for name in parse_by(by)]
    if not factors:
        return pd.Index(["all"]), np.zeros(len(table), np.int64)
    if len(factors) == 1:
        return factors[0]
    group = combine([index for _, index in factors])
    row_indices = first_rows(group)
    return stacked([labels[index[row_indices]] for labels, index in factors]), group


def format_group_key(label: object) -> str:
    """Return the text by which group labels are matched. A tuple is formatted like a cross."""
    if not isinstance(label, tuple):
        return spelling(label)
    return ":".join(spelling(level).replace(":", "\\:") for level in label)
