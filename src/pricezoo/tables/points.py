"""A table's rows as points, for clustering."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.tables.basis import require_full_rank
from pricezoo.tables.coding import Coding, learn_parts
from pricezoo.tables.columns import Level
from pricezoo.tables.design import Components
from pricezoo.tables.formula import Terms
from pricezoo.tables.matrix import expand


@dataclass(frozen=True)
class Points:
    """A table ready to be clustered."""

    coding: Coding
    names: list[str]
    outcome: Floats
    """By row and column."""
    mixture: Components

    @property
    def coords(self) -> dict[str, list[Level]]:
        """The labels of every dimension of the posterior."""
        return {"column": [*self.names], "other_column": [*self.names], **self.mixture.coords}


def points_of(
    terms: Terms, table: pd.DataFrame, coding: Coding | None, mixture: Components
) -> Points:
    """Check and code the table to be fitted."""
    coding = coding or learn_parts(terms.parts, table)
    for label in coding.levels:
        raise InputError(
            f"Clusters takes numbers, and {label!r} holds labels. Leave it out, and describe the "
            "clusters by it afterwards with profiles()."
        )
    matrix = expand(terms, coding, table)
    require_full_rank(np.c_[np.ones(len(table)), matrix.values], ["a constant", *matrix.labels])
    return Points(coding, matrix.labels, np.ascontiguousarray(matrix.values), mixture)
