"""How well a fit predicts rows or tasks that it has not seen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.checks.importance import log_average
from pricezoo.decisions.thinning import affordable
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit, require_fit
from pricezoo.inference.intervals import PROB, interval_width
from pricezoo.inference.likelihood import iterate_forecast_log_likelihood, pointwise
from pricezoo.models import picks
from pricezoo.models.choice import Choice
from pricezoo.models.demand import Demand
from pricezoo.models.populations import Pooled
from pricezoo.tables import columns
from pricezoo.tables.design import Design
from pricezoo.tables.formula import parse
from pricezoo.tables.indexes import combine, first_rows
from pricezoo.tables.series import find_forecast_origins
from pricezoo.tables.validation.accept import CHECK_NAMES

_FEWEST_ANSWERS, _MOST_LEVELS = 30, 60


@mark_unconverged
def holdout(
    fit: FormulaFit, data: pd.DataFrame | None = None, *, pooled: bool = True, prob: float = PROB
) -> pd.DataFrame:
    """Score a fit on other rows or tasks, with their outcomes; by default, the spec's `holdout=`.

    Units that the fit has seen use their own coefficients, and others the population's. There is a
    row for each measure that applies.

    - `log_score` is the log predictive density of a row or task, on average. Under `time=` it
      scores a forecast from the latest earlier fitted row of the series, and uses no held-out
      outcome.
    - `hit_rate` is how often the likeliest alternative, or the likelier of win and loss, happened.
    - `share_error` is the mean absolute error in the shares of tasks that 30 people or more saw
      alike, and `level_share_error` that in each level's share of all choices.

    `chance` scores guessing, and `pooled` the same model fitted with `Pooled()`, unless that is
    turned off. The intervals allow for the units being a sample.
    """
    spec, width = require_fit(fit, "holdout").spec, interval_width(prob)
    if data is None and fit.held_out.empty:
        raise InputError("holdout() needs data=, or a Choice spec with holdout=.")
    table = fit.held_out if data is None else spec.with_outcomes(data)
    design = _build_holdout_design(fit, table)
    scores, errors = _scores(fit, design, table)
    first = np.arange(len(table)) if design.rows.task is None else first_rows(design.rows.task)
    members = design.rows.members
    unit = combine([members[0].index[first]]) if members else np.arange(len(first))

    def averages(found: dict[str, Floats]) -> dict[str, float]:
        return {
            n: float(np.average(own, 0, design.observation_weights)) for n, own in found.items()
        }

    result = pd.Series(averages(scores) | errors, name="mean").rename_axis("measure").to_frame()
    se = pd.Series({name: _error(own, design, unit) for name, own in scores.items()})
    result = result.assign(
        lower=result["mean"] - width * se, upper=result["mean"] + width * se, se=se
    )
    if design.family == "binary":
        result["chance"] = [np.log(0.5), 0.5]
    elif design.rows.task is not None:
        even = 1 / np.bincount(design.rows.task)[design.rows.task]
        guessed = {"log_score": picks.guessing(design), "hit_rate": _hits(design, even)}
        result["chance"] = averages(guessed) | _share_errors(fit, design, table, even)
    if pooled and fit.design.factors:
        plain = _pooled(fit)
        scores, errors = _scores(plain, _build_holdout_design(plain, table), table)
        result["pooled"] = averages(scores) | errors
    return result.assign(count=len(first))


def _build_holdout_design(fit: FormulaFit, table: pd.DataFrame) -> Design:
    """Code the held-out rows. Under `time=`, they do not form a series of their own."""
    spec = fit.spec.model_copy(update={"time": None}) if fit.design.series else fit.spec
    return spec.on_rows(fit.design, table)


def _match_fitted_rows(fit: FormulaFit, table: pd.DataFrame) -> tuple[Ints, Floats]:
    """Return `find_forecast_origins` for the rows of `table`."""
    spec, series = fit.spec, fit.design.series
    assert isinstance(spec, Demand)
    assert spec.time
    assert series
    terms = parse(spec.formula).varying
    names = list({spec.time, *(name for term in terms for name in term.columns)})
    all_rows = pd.concat([fit.data[names], table[names]])
    return find_forecast_origins(all_rows, spec.time, spec.index_series_groups(all_rows), series)


def _pooled(fit: FormulaFit) -> FormulaFit:
    dropped = {"covariates": None, "holdout": ()} if isinstance(fit.spec, Choice) else {}
    spec = fit.spec.changed(population=Pooled(), priors="default", accept=CHECK_NAMES, **dropped)
    return require_fit(spec.fit(fit.data, seed=fit.record.seed, progress=False), "holdout")


def _scores(
    fit: FormulaFit, design: Design, table: pd.DataFrame
) -> tuple[dict[str, Floats], dict[str, float]]:
    """Return the scores of each observation, and the errors in shares."""
    fitted_posterior = affordable(fit.posterior, len(table))
    posterior = replace(fitted_posterior, design=design)
    if fit.design.series:
        origin, gap = _match_fitted_rows(fit, table)
        batches = iterate_forecast_log_likelihood(fit.spec, fitted_posterior, design, origin, gap)
    else:
        batches = pointwise(fit.spec, posterior)
    logs = np.empty(len(design.observation_weights))
    for which, values in batches:
        logs[which] = log_average(values)
    if design.family == "binary":
        return {"log_score": logs, "hit_rate": 1.0 * (logs > np.log(0.5))}, {}
    if design.family != "choice":
        return {"log_score": logs}, {}
    expected = np.empty(len(table))
    for batch in posterior.batches(design.rows):
        expected[batch] = fit.spec.expected(posterior.predictor(design.rows, batch)).mean(axis=1)
    scores = {"log_score": logs, "hit_rate": _hits(design, expected)}
    return scores, _share_errors(fit, design, table, expected)


def _hits(design: Design, expected: Floats) -> Floats:
    """Score each task's likeliest alternative; alternatives that tie share the guess."""
    task = design.rows.task
    assert task is not None
    best = expected >= pd.Series(expected).groupby(task).transform("max").to_numpy() - 1e-12
    return np.bincount(task, best * (design.outcome == 1)) / np.bincount(task, best)


def _share_errors(
    fit: FormulaFit, design: Design, table: pd.DataFrame, expected: Floats
) -> dict[str, float]:
    task, gap, errors = design.rows.task, expected - (design.outcome == 1), {}
    assert task is not None
    product = pd.util.hash_pandas_object(pd.DataFrame(design.rows.x), index=False)
    kind = pd.factorize(product.groupby(task).sum())[0]
    cell, seen = combine([kind[task], pd.factorize(product)[0]]), np.bincount(kind)[kind][task]
    if (fixed := seen >= _FEWEST_ANSWERS).any():
        by_cell = np.bincount(cell, gap / seen)[np.unique(cell[fixed])]
        errors["share_error"] = float(abs(by_cell).mean())
    levels, priced = [], fit.spec.priced_rows(table)
    for name in fit.spec.parsed.predictors:
        kept = priced & ~columns.is_missing(table, name)
        if 1 < table.loc[kept, name].nunique() <= _MOST_LEVELS:
            levels.append(np.bincount(columns.membership(table[kept], name, ()).index, gap[kept]))
    if levels:
        errors["level_share_error"] = float(abs(np.concatenate(levels)).mean() / (task.max() + 1))
    return errors


def _error(values: Floats, design: Design, unit: Ints) -> float:
    """Return the standard error of an average over observations, which come in units."""
    weights = design.observation_weights
    apart = weights * (values - np.average(values, weights=weights))
    return float(np.linalg.norm(np.bincount(unit, apart)) / weights.sum())
