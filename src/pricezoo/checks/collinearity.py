"""Variance inflation factors: how far other terms blur each term's effect."""

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.models.choice import Choice
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.tables.basis import project
from pricezoo.tables.design import Design
from pricezoo.tables.tasks import within_tasks

NOTABLE = 5
PROBLEM = 10


def vif(spec: FormulaSpec | FormulaFit, data: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the variance inflation factor of each term outside the formula's brackets.

    Give a spec and a table, before any fit, or give a fit. `gvif` is Fox and Monette's generalised
    factor, which does not depend on how a term's `columns` are coded. `vif` is its root,
    `gvif ** (1 / columns)`: the usual factor for a single column, and on the same scale for
    several. `verdict` is "notable" over 5 and "problem" over 10.

    Rows count by their weights. For a choice model, only differences within a task count.
    """
    if isinstance(spec, FormulaFit) and data is None:
        design, spec = spec.design, spec.spec
    elif isinstance(spec, FormulaSpec) and data is not None:
        design = spec.design(spec.fitted(spec.usable(data)))
    else:
        raise InputError("Call vif() with a formula's spec and its table, or with its fit alone.")
    x, parents = _variation(design)
    if isinstance(spec, Choice) and spec.table.none:  # Its constant plays the part of an intercept.
        x, parents = x[:, :-1] - x[:, -1:] @ project(x[:, -1:], x[:, :-1])[0], parents[:-1]
    if not len(parents):
        raise InputError("vif() needs a predictor, and the formula has only an intercept.")
    # The triangle keeps the digits that a correlation matrix would lose to near-collinearity.
    triangle = np.linalg.qr(x / np.linalg.norm(x, axis=0), mode="r")
    inverse = np.linalg.inv(triangle)
    table = pd.DataFrame(index=pd.Index(pd.unique(parents), name="term"))
    blocks = [parents == term for term in table.index]
    logs = np.array([_log_volume(triangle[:, own]) + _log_volume(inverse[own].T) for own in blocks])
    sizes = np.sum(blocks, axis=1)
    factor = np.exp(logs / sizes)
    verdict = np.select([factor > PROBLEM, factor > NOTABLE], ["problem", "notable"], "fine")
    return table.assign(vif=factor, gvif=np.exp(logs), columns=sizes, verdict=verdict)


def _variation(design: Design) -> tuple[Floats, np.ndarray]:
    """Return the columns less whatever a constant explains of them, and each one's term."""
    count, weights = len(design.formula_terms), design.row_weights
    x, parents = design.rows.x[:, :count], np.array(design.parents[:count])
    if design.rows.task is not None:
        return within_tasks(x, design.rows.task), parents
    constant, [spanned] = project(x, np.ones((len(x), 1)))
    if spanned:  # By the intercept, or by a factor with all its levels: one column is redundant.
        kept = np.arange(len(parents)) != np.flatnonzero(constant)[0]
        x, parents = (x - np.average(x, axis=0, weights=weights))[:, kept], parents[kept]
    return x * np.sqrt(weights)[:, None], parents


def _log_volume(columns: Floats) -> float:
    """Return the log determinant of `columns.T @ columns`."""
    return 2 * float(np.log(np.linalg.svdvals(columns)).sum())
