"""How well a fit predicts what it has not seen."""

import math

import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.checks.importance import warn_unreliable
from pricezoo.checks.scores import find_groups, scores
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit, require_fit
from pricezoo.inference.intervals import PROB, interval_width
from pricezoo.options import whole_number

REFITS = 20


@mark_unconverged
def loo(
    fit: FormulaFit,
    leave_out: str | None = None,
    *,
    refits: int = REFITS,
    pointwise: bool = False,
    prob: float = PROB,
) -> pd.DataFrame:
    """Return the expected log predictive density (elpd) of data that are left out in turn.

    The one row has the total in `mean`, with `lower`, `upper` and `se` from the variation between
    units. `unreliable` counts the units whose score cannot be trusted, and `worst_k` is the highest
    Pareto k. The density is of the formula's left side.

    Parameters
    ----------
    fit
        Any fit.
    leave_out
        A column, or a factor such as `"store:customer"`, whose levels are left out whole: this asks
        how well a new store would be predicted. The model need not group by it. By default single
        rows are left out, or a choice model's tasks.
    refits
        The most refits to spend on groups for which importance sampling fails. If there are more
        such groups, they share refits as in K-fold cross-validation.
    pointwise
        Return a row per unit instead: `elpd`, `weight`, `pareto_k`, `refitted` and `reliable`.
    prob
        The probability of the interval.
    """
    require_fit(fit, "loo")
    width = interval_width(prob)
    groups = None if leave_out is None else find_groups(fit.data, leave_out)
    table = scores(fit, groups, whole_number("refits", refits, 0))
    if failed := (~table["reliable"]).sum():
        unit = f"{fit.spec.observation}s" if groups is None else "groups"
        warn_unreliable(f"{failed:,} of {len(table):,} {unit}", remedy(leave_out))
    return table if pointwise else pd.DataFrame([summarise(table, width)], ["elpd"])


def total(values: Floats, weights: Floats, width: float) -> dict[str, float]:
    """Return the sum over units with its standard error, each unit counting by its weight."""
    summed = float(weights @ values)
    se = math.sqrt(weights @ (values - summed / weights.sum()) ** 2)
    return {"mean": summed, "lower": summed - width * se, "upper": summed + width * se, "se": se}


def summarise(table: pd.DataFrame, width: float) -> dict[str, float]:
    """Total one model's scores, and count their troubles."""
    return total(table["elpd"].to_numpy(), table["weight"].to_numpy(), width) | {
        "units": len(table),
        "refitted": table["refitted"].sum(),
        "unreliable": (~table["reliable"]).sum(),
        "worst_k": table["pareto_k"].max(),
    }


def remedy(leave_out: str | None) -> str:
    """Say what to do about unreliable scores."""
    advice = (
        "Such scores are too high. They come from outliers, or from groups with very few rows"
        if leave_out is None
        else "Raise refits= if groups had to share them, and treat close scores as tied"
    )
    return f"{advice}. loo(..., pointwise=True) shows which they are."
