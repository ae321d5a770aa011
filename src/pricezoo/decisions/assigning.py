"""What `by="class"` and `by="assigned_class"` mean, for a fit with latent classes."""

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.decisions.thinning import affordable
from pricezoo.errors import InputError
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.membership import fitted_chances
from pricezoo.tables.design import STIPULATED

CLASS, ASSIGNED = "class", "assigned_class"
_NEGLIGIBLE = 1e-3


def by_classes(fit: FormulaFit, by: object, table: pd.DataFrame) -> bool:
    """Say whether `by` asks for the latent classes."""
    named = isinstance(by, str) and by in (CLASS, ASSIGNED)
    if named and fit.design.mixture and by not in table:
        raise InputError(
            f"by={by!r} needs LatentClasses. Under a mixture, go by the unit itself, or join "
            "membership() to the table."
        )
    wanted = named and bool(fit.design.classes)
    if wanted and by in table:
        raise InputError(
            f"by={by!r} could mean the latent classes, or the table's own column of that name. "
            "Rename or drop the column."
        )
    return wanted


def row_chances(fit: FormulaFit, table: pd.DataFrame) -> Floats:
    """Return each row's chance of each class. A new unit's rests on its covariates alone."""
    rows, posterior = fit.spec.rows(table, fit.record.coding), fit.posterior
    [members] = rows.members
    traits = np.zeros((1, 0)) if rows.traits is None else rows.traits
    if not members.new:
        return fitted_chances(posterior)[members.index]
    new = np.broadcast_to(
        prior_chances(fit, traits), (len(members.new), posterior["class_size"].shape[1])
    )
    return np.r_[fitted_chances(posterior), new][members.index]


def prior_chances(fit: FormulaFit, traits: Floats) -> Floats:
    """Return the chance of each class, by unit and class, given only the units' traits."""
    posterior = affordable(fit.posterior, len(traits), 2_000_000, 100)
    return np.exp(posterior.log_shares(traits)).mean(axis=2).T


def with_classes(fit: FormulaFit, by: str, table: pd.DataFrame) -> tuple[pd.DataFrame, Floats]:
    """Add the column `by`, and return a weight for each row.

    For `CLASS`, a row appears once in each class that it may be in, weighted by that chance.
    """
    chances = row_chances(fit, table)
    if by == ASSIGNED:
        return table.assign(**{by: chances.argmax(axis=1) + 1}), np.ones(len(table))
    own, row = np.nonzero(_NEGLIGIBLE * chances.max(axis=0)[:, None] < chances.T)
    return table.iloc[row].assign(**{by: own + 1, STIPULATED: own}), chances[row, own]
