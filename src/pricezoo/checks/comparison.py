"""Rank fits of the same data by how well they predict what is left out."""

import re
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from pricezoo.arrays import Floats
from pricezoo.checks.cross_validation import REFITS, remedy, summarise, total
from pricezoo.checks.importance import warn_unreliable
from pricezoo.checks.scores import Groups, find_groups, score_table, scores
from pricezoo.errors import InputError, listing
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit, require_fit
from pricezoo.inference.intervals import PROB, interval_width
from pricezoo.models import picks
from pricezoo.models.demand import Demand
from pricezoo.options import whole_number
from pricezoo.tables.columns import rows
from pricezoo.tables.design import Design, Floor
from pricezoo.tables.indexes import first_rows

BASELINE = "baseline"
_LEFT_SIDE = re.compile(r"(?:`[^`]*`|[^~])*")
_BASELINE_OPTIONS = (
    "weights",
    "win",
    "loss",
    "ignore",
    "accept",
    "exposure",
    "dispersion",
    "truncated_below",
    "censored_below",
)
_MOST_STACKED = 200_000
_HOPELESS = -30.0
"""A log density this far under the best model's is as good as minus infinity for stacking."""


@mark_unconverged
def compare(
    fits: Mapping[str, FormulaFit] | Sequence[FormulaFit] | FormulaFit,
    leave_out: str | None = None,
    *,
    baseline: bool = True,
    refits: int = REFITS,
    prob: float = PROB,
) -> pd.DataFrame:
    """Return a row per fit, best first, with the columns of `loo`.

    `difference` is a fit's elpd less the best one's. Its interval, from `difference_lower` to
    `difference_upper`, pairs the units, and is the one to judge by. `weight` is the fit's share in
    the best-predicting mixture of them all (stacking). If some fits model `log(q)` and others `q`,
    all are scored as densities of `q`.

    Parameters
    ----------
    fits
        Fits of the same rows and outcome, by name. In a list, they are named by their specs.
    baseline
        Whether to fit and add the intercept-only form of the first fit, with its weights, exposure
        and dispersion. For choices, the baseline gives every alternative the same chance.
    leave_out, refits, prob
        As for `loo`.
    """
    named, width = _named(fits), interval_width(prob)
    refits = whole_number("refits", refits, 0)
    (first_name, first), *others = named.items()
    for name, fit in others:
        _require_same_data(first, fit, f"{first_name!r} and {name!r}")
    if baseline and BASELINE in named:
        raise InputError(f"A fit is named {BASELINE!r}. Rename it, or pass baseline=False.")
    groups = None if leave_out is None else _shared_groups(list(named.values()), leave_out)
    tables = {name: scores(fit, groups, refits) for name, fit in named.items()}
    if baseline and first.design.family == "choice":
        tables[BASELINE] = _equal_chances(first, groups, tables[first_name].index)
    elif baseline:
        named[BASELINE] = _intercept_only(first)
        tables[BASELINE] = scores(named[BASELINE], groups, refits)
    logged = [name for name, fit in named.items() if _is_log(fit)]
    for name in logged if len(logged) < len(named) else ():
        design = named[name].design
        weighted = design.row_weights * design.outcome
        tables[name]["elpd"] -= np.bincount(groups.index, weighted) if groups else design.outcome
    result = ranked(tables, width)
    result["converged"] = [name not in named or named[name].converged for name in result.index]
    if (failed := result["unreliable"][result["unreliable"] > 0]).any():
        units = "groups" if groups else f"{first.spec.observation}s"
        where = listing(f"{count:,} in {name!r}" for name, count in failed.items())
        warn_unreliable(
            f"some of the {len(tables[first_name]):,} {units} ({where})", remedy(leave_out)
        )
    return result


def _named(fits: object) -> dict[str, FormulaFit]:
    given = [fits] if isinstance(fits, FormulaFit) else fits
    if isinstance(given, str) or not isinstance(given, Mapping | Sequence) or not given:
        raise InputError("compare() takes one or more fits, as in {'pooled': a, 'by store': b}.")
    if isinstance(given, Mapping):
        return {name: require_fit(fit, "compare") for name, fit in given.items()}
    names = [require_fit(fit, "compare").spec.formula for fit in given]
    if len(set(names)) < len(names):
        names = [repr(fit.spec) for fit in given]
    if len(set(names)) < len(names):
        raise InputError("Two fits have the same spec. Name them, as in {'first': a, 'second': b}.")
    return dict(zip(names, given, strict=True))


def _is_log(fit: FormulaFit) -> bool:
    return isinstance(fit.spec, Demand) and fit.spec.is_log


def _piled(design: Design) -> Floor | None:
    return design.floor if design.floor and design.floor.censored else None


def _require_same_data(one: FormulaFit, other: FormulaFit, both: str) -> None:
    def refuse(problem: str, advice: str = "Fit both to one table, in one row order.") -> None:
        raise InputError(f"Cannot compare {both}: {problem}. {advice}")

    a, b = one.design, other.design
    if a.family != b.family:
        kinds = f"{type(one.spec).__name__} and {type(other.spec).__name__}"
        refuse(f"{kinds} score different kinds of outcome", "Compare fits of one kind.")
    if _piled(a) != _piled(b):
        refuse("only one scores a floor by its chance", "Give both the same censored_below=.")
    if len(one.data) != len(other.data):
        refuse(f"they have {len(one.data):,} and {len(other.data):,} rows")
    x, y = (np.exp(f.design.outcome) if _is_log(f) else f.design.outcome for f in (one, other))
    if (differs := ~np.isclose(x, y, rtol=1e-9, atol=0)).any():
        advice = "Fit both to one outcome in one unit, or to its log(), in one row order."
        refuse(f"their outcomes differ in {rows(one.data, differs)}", advice)
    if not np.array_equal(a.row_weights, b.row_weights):
        advice = "Give both the same weights=; for a pooled choice fit beside another, none."
        refuse("their rows have different weights", advice)
    if a.rows.task is not None and b.rows.task is not None and (a.rows.task != b.rows.task).any():
        refuse("their rows form different tasks")
    if not one.data.index.equals(other.data.index):  # Sorted wins can hide different rows.
        for name in one.data.columns.intersection([*one.spec.columns, *other.spec.columns]):
            if name in other.data and not _same(one.data[name], other.data[name]):
                refuse(f"their rows differ, in the index and in {name!r}")


def _same(one: pd.Series, other: pd.Series) -> bool:
    return one.astype(object).set_axis(other.index).equals(other.astype(object))


def _shared_groups(fits: list[FormulaFit], leave_out: str) -> Groups:
    """Read the groups from whichever tables have them."""
    found, errors = [], []
    for fit in fits:
        try:
            found.append(find_groups(fit.data, leave_out))
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    partitions = [pd.factorize(groups.index)[0] for groups in found]
    if any((partition != partitions[0]).any() for partition in partitions):
        raise InputError(f"The fits' tables disagree on {leave_out!r}. Fit them all to one table.")
    return found[0]


def _intercept_only(fit: FormulaFit) -> FormulaFit:
    spec = fit.spec
    options = {name: getattr(spec, name) for name in _BASELINE_OPTIONS if hasattr(spec, name)}
    formula = f"{_LEFT_SIDE.findall(spec.formula)[0]}~ 1"
    return type(spec)(formula, **options).fit(fit.data, seed=fit.record.seed, progress=False)


def _equal_chances(fit: FormulaFit, groups: Groups | None, index: pd.Index) -> pd.DataFrame:
    task = fit.design.rows.task
    assert task is not None
    elpd, weights = picks.guessing(fit.design), fit.design.observation_weights
    if groups:
        return score_table(np.bincount(groups.index[first_rows(task)], weights * elpd), index)
    return score_table(elpd, index, weight=weights)


def ranked[K](tables: dict[K, pd.DataFrame], width: float) -> pd.DataFrame:
    """Total each model's scores, and set them against the best one's."""
    result = pd.DataFrame([summarise(table, width) for table in tables.values()], list(tables))
    result = result.sort_values("mean", ascending=False, kind="stable").rename_axis("model")
    elpd = np.array([tables[name]["elpd"] for name in result.index])
    weights = tables[result.index[0]]["weight"].to_numpy()
    gaps = pd.DataFrame([total(own - elpd[0], weights, width) for own in elpd], result.index)
    gaps = gaps.add_prefix("difference_").rename(columns={"difference_mean": "difference"})
    gaps["weight"] = _stacking(elpd, weights)
    return pd.concat([result.loc[:, :"se"], gaps, result.loc[:, "units":]], axis=1)


def _stacking(elpd: Floats, weights: Floats) -> Floats:
    """Return ArviZ's stacking weights. It knows no row weights, so rows are repeated for it."""
    from arviz_stats import compare as rank
    from arviz_stats.utils import ELPDDataLOO

    if len(elpd) == 1:
        return np.ones(1)
    whole = not (weights % 1).any() and weights.sum() <= _MOST_STACKED
    edges = np.round(weights.cumsum() * (1 if whole else _MOST_STACKED / weights.sum()))
    # Taking off each unit's best score changes no weight, and stops a group's from underflowing.
    relative = np.maximum(elpd - elpd.max(axis=0), _HOPELESS)
    repeated = relative.repeat(np.diff(edges, prepend=0).astype(int), axis=1)
    unused = {"se": 0, "p": 0, "n_samples": 0, "scale": "log", "warning": False, "good_k": None}
    given = {
        place: ELPDDataLOO(
            elpd=own.sum(), elpd_i=xr.DataArray(own), n_data_points=len(own), **unused
        )
        for place, own in enumerate(repeated)
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern the ranking, which is not used.
        found = rank(given, round_to="none")["weight"].sort_index().to_numpy().clip(0)
    return found / found.sum()
