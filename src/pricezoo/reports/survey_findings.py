"""What a report says about a scale-usage fit."""

import numpy as np

from pricezoo.checks.correlation_level import correlation_level
from pricezoo.errors import InputError
from pricezoo.inference.survey_fit import SurveyFit
from pricezoo.reports import survey_exhibits as show
from pricezoo.reports.exhibits import Findings, estimate, number

_UNCONVERGED_NOTE = (
    "The level of the corrected ones is not assessed, since the fit has not converged."
)


def survey_findings(fit: SurveyFit) -> Findings:
    """Work out everything that the report shows of the posterior."""
    survey, means, pairs = fit.design, show.item_means(fit), show.correlations(fit)
    scale = f"{len(survey.items)} items, rated from {survey.points[0]} to {survey.points[-1]}"
    shift, log_scale = (float(fit.draws[name].mean()) for name in ("shift_sd", "log_scale_sd"))
    ranked, level = means.table, pairs.table[["raw", "mean"]].mean()
    sentences = [
        f"Corrected for how each respondent uses the scale, “{ranked.index[0]}” rates highest, at "
        f"{estimate(ranked.iloc[0], '.2f')}, and “{ranked.index[-1]}” lowest, at "
        f"{estimate(ranked.iloc[-1], '.2f')}.",
        f"Respondents' habits shift their ratings by {shift:.1f} points up or down (one sd), and "
        f"stretch or shrink their spread by a factor of {np.exp(log_scale):.1f}.",
        f"As answered, the items' correlations average {number(level['raw'])}. {_level(fit)}",
    ]
    exhibits = [means, show.response_styles(fit), pairs]
    exhibits += [show.cutpoints(fit)] if fit.priors.curvature or fit.priors.gap else []
    return Findings("Ratings, corrected for scale usage", scale, sentences, exhibits)


def _level(fit: SurveyFit) -> str:
    try:
        return str(correlation_level(fit)) if fit.converged else _UNCONVERGED_NOTE
    except InputError as reason:
        return f"The level of the corrected ones leans on the priors. {reason}"
