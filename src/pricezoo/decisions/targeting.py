"""How well raw, centred and corrected ratings pick out the respondents who matter."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pricezoo.arrays import Floats
from pricezoo.decisions.ratings import Items, corrected_scores
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.intervals import PROB, require_probability
from pricezoo.inference.survey_fit import SurveyFit, require_survey
from pricezoo.tables import columns

_SCORES = {"raw": "raw", "centred": "centred", "corrected": "mean"}


@mark_unconverged
def lift_table(
    fit: SurveyFit,
    outcome: str | pd.Series,
    items: Items,
    *,
    reverse: Items = (),
    top: Sequence[float] = (0.05, 0.1, 0.25, 0.5),
    prob: float = PROB,
) -> pd.DataFrame:
    """Rank respondents by each kind of score, and average an outside outcome over the top ones.

    The rows are by `top` share and `score`. `mean` is the outcome's average there, with
    Student's interval, and `lift` is that over everyone's average; it is NaN for an outcome that
    can be negative. Only respondents with an outcome and an answer are ranked, and `respondents`
    counts those in the top share. Tied respondents share the last places equally.

    Parameters
    ----------
    fit
        A fit of `ScaleUsage`.
    outcome
        A numeric column of the fitted table; or a series, indexed like that table or by its
        `respondent=` column.
    items, reverse
        The item to rank by, or several to average, as in `corrected_scores`.
    top
        The shares of respondents to take.
    prob
        The probability of the interval from `lower` to `upper`.
    """
    values = _outcome(require_survey(fit, "lift_table"), outcome)
    scores, shares = corrected_scores(fit, items, reverse=reverse), np.atleast_1d(top)
    if shares.dtype.kind not in "if" or not (len(shares) and ((shares > 0) & (shares <= 1)).all()):
        raise InputError(f"top= takes shares above 0 and up to 1, such as 0.1, not {top!r}.")
    known = ~np.isnan(values) & scores["raw"].notna().to_numpy()
    if known.sum() < 2:
        raise InputError("Fewer than two respondents have both an outcome and an answer.")
    values, scores = values[known], scores[known]
    overall = values.mean() if values.min() >= 0 < values.max() else np.nan
    rows = {}
    for share in shares.tolist():
        for name, column in _SCORES.items():
            weights = _top_weights(scores[column].round(10), share * len(values))
            mean = weights @ values
            error = _margin(weights, values - mean, prob)
            rows[share, name] = (
                share * len(values),
                mean,
                mean - error,
                mean + error,
                mean / overall,
            )
    index = pd.MultiIndex.from_tuples(rows, names=["top", "score"])
    return pd.DataFrame([*rows.values()], index, ["respondents", "mean", "lower", "upper", "lift"])


def _margin(weights: Floats, residuals: Floats, prob: float) -> float:
    """Return half of Student's interval for a weighted mean; NaN for fewer than two respondents."""
    level, count = (1 + require_probability(prob)) / 2, round(1 / float(weights @ weights), 6)
    if count < 2:
        return np.nan
    error = np.linalg.norm(weights * residuals) * (count / (count - 1)) ** 0.5
    return float(stdtrit(count - 1, level) * error)


def _top_weights(scores: pd.Series, count: float) -> Floats:
    """Return weights that sum to 1 over the `count` highest scores."""
    first, last = (scores.rank(method=how, ascending=False).to_numpy() for how in ("min", "max"))
    return np.clip((count - first + 1) / (last - first + 1), 0, 1) / count


def _outcome(fit: SurveyFit, outcome: str | pd.Series) -> Floats:
    """Return the outcome in the order of the fitted table, with NaN where it is not known."""
    name = fit.spec.respondent
    if not isinstance(outcome, str | pd.Series):
        raise InputError(
            f"outcome takes a column's name or a pandas Series, not {type(outcome).__name__}."
        )
    if isinstance(outcome, str):
        values = columns.column(fit.data, outcome)
    elif outcome.index.equals(fit.data.index) and (name is None or outcome.index.name != name):
        values = outcome
    elif outcome.index.is_unique and (name is None or outcome.index.name == name):
        labels = [str(label) for label in fit.design.respondents]
        values = outcome.set_axis(outcome.index.map(columns.spelling)).reindex(labels)
    else:
        by_name = f", or by the column {name!r} and under that name" if name else ""
        raise InputError(f"Index the outcome like the fitted table{by_name}, without repeats.")
    table = values.to_frame(label := str(values.name or "outcome"))
    known = ~columns.is_missing(table, label)
    return np.where(known, columns.numbers_where(table, label, known), np.nan)
