"""The log predictive density of each row, task or group, when it is left out of the fit."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.checks.class_marginal import ClassMarginal
from pricezoo.checks.evidence import log_evidence
from pricezoo.checks.importance import bridged, k_limit, log_average, smoothed, without_each_row
from pricezoo.checks.marginal import Marginal
from pricezoo.checks.refitting import refit
from pricezoo.checks.shared import checked_draws, lies_within
from pricezoo.errors import InputError, suggestion
from pricezoo.inference.cluster_fit import ClusterFit
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.models.choice import Choice
from pricezoo.tables.coding import levels_in
from pricezoo.tables.indexes import first_rows
from pricezoo.tables.omitted_columns import validate_not_omitted

_LEAST_OVERLAP = 50
_FOLD_SHARE = 0.005
"""Groups share a refit while together they hold no more than this share of the rows."""


@dataclass(frozen=True)
class Groups:
    """A partition of the fitted rows."""

    labels: pd.Index
    index: Ints


def find_groups(table: pd.DataFrame, leave_out: object) -> Groups:
    """Read `leave_out=`: a column, or several joined by colons."""
    if not isinstance(leave_out, str):
        raise InputError(f"leave_out= takes a column's name, such as 'store', not {leave_out!r}.")
    names = [leave_out] if leave_out in table.columns else leave_out.split(":")
    for name in names:
        if name not in table.columns:
            validate_not_omitted(table, name)
            raise InputError(
                f"leave_out= names {name!r}, which is not a column of the fitted table. "
                f"{suggestion(name, table.columns)} To leave out single rows or tasks, omit it."
            )
    groups = Groups(*levels_in(table, names, leave_out))
    if len(groups.labels) == 1:
        raise InputError(f"{leave_out!r} has one level, so leaving it out leaves nothing to fit.")
    return groups


def scores(fit: FormulaFit, groups: Groups | None, refits: int) -> pd.DataFrame:
    """Return `elpd`, `weight`, `pareto_k`, `refitted` and `reliable` for each unit left out."""
    return _row_scores(fit) if groups is None else _group_scores(fit, groups, refits)


def score_table(elpd: Floats, index: pd.Index, **known: object) -> pd.DataFrame:
    """Lay scores out. Unless told otherwise, they are exact and count once."""
    exact = {"weight": 1.0, "pareto_k": np.nan, "refitted": False, "reliable": True}
    return pd.DataFrame({"elpd": elpd} | exact | known, index)


def _row_scores(fit: FormulaFit) -> pd.DataFrame:
    design, posterior, index = fit.design, checked_draws(fit), fit.data.index
    if isinstance(fit.spec, Choice) and design.rows.task is not None:
        tasks = fit.data[[fit.spec.respondent, fit.spec.task]].iloc[first_rows(design.rows.task)]
        index = pd.MultiIndex.from_frame(tasks)
    elpd, k = np.empty((2, len(index)))
    for which, values, log_weights, own_k in without_each_row(fit.spec, posterior):
        elpd[which], k[which] = log_average(values, log_weights), own_k
    weight = design.observation_weights
    return score_table(elpd, index, weight=weight, pareto_k=k, reliable=_trusted(k, posterior.size))


def _group_scores(fit: FormulaFit, groups: Groups, refits: int) -> pd.DataFrame:
    _require_whole(fit, groups)
    marginal, count = _marginal(fit, groups), len(groups.labels)
    posterior = marginal.thinned(fit.posterior, len(fit.data))
    values = marginal.log_likelihood(posterior, np.ones(count, bool))
    elpd, k = np.empty((2, count))
    for some in np.array_split(np.arange(count), math.ceil(values.size / 1e6))[:count]:
        log_weights, k[some] = smoothed(-values[some], count)
        elpd[some] = log_average(values[some], log_weights)
    reliable, refitted = _trusted(k, posterior.size), np.zeros(count, bool)
    for number, fold in enumerate(_folds(np.bincount(groups.index), ~reliable, refits), 1):
        found = _held_out(fit, marginal, groups, fold, values[fold], number)
        elpd[fold], k[fold], reliable[fold] = found
        refitted |= fold
    return score_table(elpd, groups.labels, pareto_k=k, refitted=refitted, reliable=reliable)


def _marginal(fit: FormulaFit, groups: Groups) -> Marginal:
    design = fit.design
    whole = bool(design.factors) and lies_within(design.rows.members[0].index, groups.index)
    if whole and not design.classes and (design.mixture or design.constraints):
        raise InputError(
            f"Under {'a mixture' if design.mixture else 'constraints'}, whole levels of "
            f"{design.factors[0].name!r} cannot be left out. "
            "Leave out single rows or tasks, or score other units with holdout()."
        )
    return (ClassMarginal if whole and design.classes else Marginal)(fit, groups.index)


def cluster_scores(fit: ClusterFit) -> pd.DataFrame:
    """Do as `scores` does, for the rows of `Clusters`."""
    mixture, found = fit.distribution(len(fit.data)), []
    for values in mixture.log_densities(fit.points()):
        log_weights, k = smoothed(-values, len(fit.data))
        found.append((log_average(values, log_weights), k))
    elpd, k = np.hstack(found)
    reliable = _trusted(k, len(mixture.weights))
    return score_table(elpd, fit.data.index, pareto_k=k, reliable=reliable)


def _require_whole(fit: FormulaFit, groups: Groups) -> None:
    series, task = fit.design.series, fit.design.rows.task
    if series and not series.keeps(groups.index):
        raise InputError(
            f"leave_out={groups.labels.name!r} cuts through the series that time= follows. Leave "
            "out single rows, or a unit that holds whole series."
        )
    if task is not None and not lies_within(task, groups.index):
        raise InputError(
            f"leave_out={groups.labels.name!r} changes within a task. Leave out single tasks, or "
            "a unit that holds whole tasks, such as the respondent."
        )


def _trusted(k: Floats, draws: int) -> Flags:
    return ~(k > k_limit(draws))


def _folds(sizes: Ints, troubled: Flags, most: int) -> list[Flags]:
    """Deal the troubled groups out to refits, largest first."""
    needed = math.ceil(sizes[troubled].sum() / sizes.sum() / _FOLD_SHARE)
    count = min(most, int(troubled.sum()), needed)
    if count == 1 and troubled.all():
        return []  # Nothing would be left to fit.
    ordered = np.flatnonzero(troubled)[np.argsort(-sizes[troubled], kind="stable")]
    return [np.isin(np.arange(len(sizes)), ordered[fold::count]) for fold in range(count)]


def _held_out(
    fit: FormulaFit, marginal: Marginal, groups: Groups, fold: Flags, seen: Floats, number: int
) -> tuple[Floats | float, Floats | float, Flags | bool]:
    """Score some groups by a refit without them, given their log likelihood as `seen` by the fit.

    Return the scores, any Pareto k of the average over the refit's draws, and what can be trusted.
    """
    out = fold[groups.index]
    again = refit(fit, ~out, fit.record.seed + number)
    posterior = marginal.thinned(again.posterior, int(out.sum()))
    values = marginal.log_likelihood(posterior, fold, again.rows)
    if len(values) == 1:
        elpd, overlap = bridged(seen[0], values[0])
        if overlap > _LEAST_OVERLAP:
            return elpd, np.nan, again.converged
        # A pooled model is so surprised by a large group that no draw comes near predicting it.
        whole = checked_draws(fit)
        both = log_evidence(fit, whole), log_evidence(fit, again.posterior.thinned(whole.size))
        if both[0] is not None and both[1] is not None:
            return both[0] - both[1], np.nan, again.converged
    k = smoothed(values, len(values))[1]
    return log_average(values), k, _trusted(k, posterior.size) & again.converged
