"""The pictures of a scale-usage fit."""

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.decisions import ratings
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.inference.survey_fit import SurveyFit, require_survey
from pricezoo.inference.variables import end_to_end
from pricezoo.reports import charts
from pricezoo.reports.exhibits import MEANS, Exhibit
from pricezoo.reports.predictive import agreement

_REPLICAS = 100


def item_means(fit: SurveyFit) -> Exhibit:
    """Plot the corrected item means, sorted, beside the raw ones."""
    table = ratings.item_means(fit).sort_values("mean", ascending=False)
    caption = f"{MEANS} Crosses mark the raw means. The corrected scale has no ends to pile up at."
    figure = charts.intervals(table, "mean rating", marks=table["raw"].to_numpy())
    return Exhibit("Item means", caption, figure, table)


def response_styles(fit: SurveyFit) -> Exhibit:
    """Plot the range of each respondent's answers against their median."""
    table, raw = ratings.response_styles(fit), ratings.raw_table(fit.design)
    habits = pd.DataFrame(
        {"median": raw.median(axis=1), "range": raw.max(axis=1) - raw.min(axis=1)}
    )
    caption = (
        "Each circle's area counts the respondents with that median and range over their answers. "
        "If all used the scale alike, they would form one tight cloud."
    )
    return Exhibit(
        "How respondents use the scale", caption, charts.bubbles(habits.value_counts()), table
    )


def correlations(fit: SurveyFit) -> Exhibit:
    """Plot the corrected correlations against the raw ones."""
    table = ratings.item_correlations(fit)
    caption = (
        "Each point is a pair of items. Below the dashed line, habits inflated its correlation."
    )
    figure = charts.against(table["raw"], table, "raw correlation", "corrected correlation")
    return Exhibit("Raw and corrected correlations", caption, figure, table)


def cutpoints(fit: SurveyFit) -> Exhibit:
    """Plot the cutpoints beside equally spaced ones."""
    draws = require_survey(fit, "cutpoints").draws
    table = estimates(end_to_end(draws, "cutpoints").T, draws.indexes["cutpoint"], PROB)
    caption = f"Where one answer gives way to the next. {MEANS} Crosses mark equal spacing."
    figure = charts.intervals(table, "latent rating", marks=fit.design.even_cutpoints)
    return Exhibit("Cutpoints", caption, figure, table)


def answer_check(fit: SurveyFit) -> Exhibit:
    """Compare the share of each answer with simulated surveys."""
    survey, rng = fit.design, np.random.default_rng(fit.record.seed)
    draws = fit.draws.thin(draw=-(-fit.draws["shift_sd"].size // _REPLICAS))

    def shares(places: Floats) -> Floats:
        return 100 * np.bincount(places.astype(int), minlength=len(survey.points)) / len(places)

    simulated, names = [], ("item_mean", "item_sd", "item_corr", "cutpoints", "shift", "scale")
    for mean, sd, corr, cuts, shift, scale in zip(
        *(end_to_end(draws, n) for n in names), strict=True
    ):
        own = sd * (rng.standard_normal(survey.answered.shape) @ np.linalg.cholesky(corr).T)
        latent = mean + shift[:, None] + scale[:, None] * own
        simulated.append(shares(np.searchsorted(cuts, latent[survey.answered])))
    index = pd.Index(map(str, survey.points), name="answer")
    table = estimates(np.column_stack(simulated), index, PROB)
    table.insert(0, "observed", shares(survey.outcome))
    caption = agreement(table)
    missed = ~table["observed"].between(table["lower"], table["upper"])
    if missed.sum() > 2 and not fit.priors.gap:
        caption += ' If some points are favourites, cutpoints="free" allows for that.'
    figure = charts.count_check(table, "answers")
    return Exhibit("Does the model reproduce the answers?", caption, figure, table)
