"""How much of the level of a survey's corrected correlations comes from the priors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pricezoo.decisions.ratings import item_correlations, pair_correlations
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.diagnostics import Criteria
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.inference.runs import Request, monitoring
from pricezoo.inference.structured.sampler import Structured
from pricezoo.inference.structured.survey_chains import FlatLevelChains
from pricezoo.inference.survey_fit import SurveyFit, require_survey
from pricezoo.priors.survey import resolve_survey

_SPARE_RESPONDENTS = 20


@dataclass(frozen=True)
class CorrelationLevel:
    """The result of `correlation_level`. Print it for a sentence."""

    table: pd.DataFrame
    """The average correlation: `raw`, `standardised`, `corrected`, and under `flat priors`."""
    prior_share: float
    """The share of the corrected level's precision that the priors supply."""
    pattern: float
    """How the pairs' corrected correlations correlate with those under flat priors."""

    @property
    def pull(self) -> float:
        """How far the priors move the level."""
        return float(self.table["mean"]["corrected"] - self.table["mean"]["flat priors"])

    def __repr__(self) -> str:
        level, flat = self.table.loc["corrected"], self.table.loc["flat priors"]
        return (
            f"The corrected correlations average {level['mean']:.2f} ({level['lower']:.2f} to "
            f"{level['upper']:.2f}). Under flat priors they average {flat['mean']:.2f} "
            f"({flat['lower']:.2f} to {flat['upper']:.2f}), so the priors move the level by "
            f"{self.pull:+z.2f} and supply {self.prior_share:.0%} of its precision."
        )


@mark_unconverged
def correlation_level(
    fit: SurveyFit, *, prob: float = PROB, progress: bool | None = None
) -> CorrelationLevel:
    """Compare the items' average correlation with what the data alone say of it.

    Respondents who rate everything higher may have a shift, or may like everything more. The data
    tell these apart only through the scale, which multiplies liking and not the shift. So the
    model is sampled again, with flat priors on both variances and on the weights of that common
    liking. That takes about as long as the fit did.
    """
    survey = require_survey(fit, "correlation_level").design
    if survey.answered.any(axis=1).sum() < (least := len(survey.items) + _SPARE_RESPONDENTS):
        raise InputError(f"Flat priors need at least {least} respondents for this many items.")
    priors = resolve_survey("default", survey, fit.spec.cutpoints)
    request = Request(fit.record.seed, draws=250, criteria=Criteria(r_hat=1.03, ess=200))
    with monitoring(progress) as monitor, threadpool_limits(1):
        run = Structured(FlatLevelChains, survey, priors).sample(survey.outcome, request, monitor)
    if run.problems:
        raise InputError(
            f"Under flat priors the fit does not converge ({run.problems[0]}), so take the level "
            "of the correlations to rest on the priors."
        )
    own = pair_correlations(fit.idata["posterior"].to_dataset())
    flat = pair_correlations(run.population)
    levels = [pairs.mean(axis=1) for pairs in (own, flat)]
    plain = item_correlations(fit)[["raw", "standardised"]].mean().to_frame("mean")
    names = ["corrected", "flat priors"]
    rows = [estimates(level[None], [n], prob) for n, level in zip(names, levels, strict=True)]
    return CorrelationLevel(
        table=pd.concat([plain, *rows]).rename_axis("correlations"),
        prior_share=max(1 - float(levels[0].var() / levels[1].var()), 0),
        pattern=np.corrcoef(own.mean(axis=0), flat.mean(axis=0))[0, 1] if own.shape[1] > 1 else 1,
    )
