"""A fit of a scale-usage model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_ndtr

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.fit import Fit, kind_of
from pricezoo.inference.intervals import PROB
from pricezoo.inference.variables import end_to_end
from pricezoo.models.scale_usage import ScaleUsage
from pricezoo.priors.survey import SurveyPriors
from pricezoo.tables.survey import Survey

_BATCH_CELLS = 100_000


class SurveyFit(Fit[ScaleUsage, Survey, SurveyPriors]):
    """A fit of `ScaleUsage`."""

    @mark_unconverged
    def predict(self, new: pd.DataFrame | None = None, *, prob: float = PROB) -> pd.DataFrame:
        """Refuse, since a survey has no predictors."""
        raise InputError(
            "A ScaleUsage fit has no predictors. pz.corrected_scores(fit) estimates every "
            "respondent's rating of every item, those left unanswered included."
        )

    def log_likelihood(self) -> xr.DataArray:
        """Return the log chance of each answer, given that respondent's other latent ratings."""
        pieces = conditional_log_chances(self.design, self.draws)
        return self._by_draw(np.concatenate(list(pieces)))


def require_survey(fit: object, function: str) -> SurveyFit:
    """Refuse anything but a fit of `ScaleUsage`."""
    if not isinstance(fit, SurveyFit):
        raise InputError(f"{function}() needs a fit of ScaleUsage, not {kind_of(fit)}.")
    return fit


def conditional_log_chances(survey: Survey, draws: xr.Dataset) -> Iterator[Floats]:
    """Yield what `SurveyFit.log_likelihood` describes, for a few draws at a time."""
    names = ("item_mean", "item_sd", "item_corr", "cutpoints", "shift", "scale", "score")
    arrays, place = [end_to_end(draws, name) for name in names], survey.outcome.astype(int)
    (who, item), batch = np.nonzero(survey.answered), max(_BATCH_CELLS // len(place), 1)
    for first in range(0, len(arrays[0]), batch):
        mean, sd, corr, cuts, shift, scale, score = (a[first : first + batch] for a in arrays)
        precision = np.linalg.inv(corr * sd[:, None] * sd[..., None])
        variance, own = 1 / np.einsum("dii->di", precision), score - mean[:, None]
        expected = (own - own @ precision * variance[:, None])[:, who, item]
        centre = mean[:, item] + shift[:, who] + scale[:, who] * expected
        width = scale[:, who] * np.sqrt(variance)[:, item]
        edges = np.pad(cuts, [(0, 0), (1, 1)], constant_values=[(0, 0), (-np.inf, np.inf)])
        low, high = ((edges[:, place + side] - centre) / width for side in (0, 1))
        low, high = np.minimum(low, -high), np.minimum(high, -low)  # Into the accurate tail.
        top = log_ndtr(high)
        yield top + np.log1p(-np.exp(log_ndtr(low) - top))
