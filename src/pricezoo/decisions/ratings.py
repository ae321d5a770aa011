"""Ratings corrected for scale usage, beside the raw and the row-standardised ones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from pricezoo.arrays import Floats
from pricezoo.errors import InputError, suggestion
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.intervals import PROB, estimates, labelled
from pricezoo.inference.survey_fit import SurveyFit, require_survey
from pricezoo.inference.variables import end_to_end
from pricezoo.options import listed
from pricezoo.tables.survey import Survey

type Items = str | Sequence[str]


@mark_unconverged
def item_means(fit: SurveyFit, *, reverse: Items = (), prob: float = PROB) -> pd.DataFrame:
    """Return each item's mean: `raw`, row-`standardised`, and corrected, with its interval.

    The corrected `mean` is on the latent scale, which has no ends, so an item that many give the
    top mark lies above its raw mean. The items in `reverse` are mirrored.
    """
    survey = require_survey(fit, "item_means").design
    sign, origin = _keys(survey, reverse)
    raw = raw_table(survey)
    table = estimates((origin + sign * _population(fit, "item_mean")).T, raw.columns, prob)
    before = {
        "answers": raw.count(),
        "raw": origin + sign * raw.mean(),
        "standardised": sign * row_standardised(raw).mean(),
    }
    return pd.DataFrame(before).join(table)


@mark_unconverged
def item_correlations(fit: SurveyFit, *, reverse: Items = (), prob: float = PROB) -> pd.DataFrame:
    """Return each pair's correlation: `raw`, row-`standardised`, and corrected, with its interval.

    Raw ones are inflated by respondents' shifts, and standardised ones are forced to average below
    zero. Both use the respondents who answered the pair. The items in `reverse` are mirrored.
    """
    survey = require_survey(fit, "item_correlations").design
    raw, sign = raw_table(survey), _keys(survey, reverse)[0]
    first, second = np.triu_indices(len(sign), 1)
    flip = sign[first] * sign[second]
    pairs = [raw.columns[first], raw.columns[second]]
    index = pd.MultiIndex.from_arrays(pairs, names=["item", "other_item"])
    table = estimates((flip * _population(fit, "item_corr")[:, first, second]).T, index, prob)
    for place, (name, own) in enumerate(
        {"raw": raw, "standardised": row_standardised(raw)}.items()
    ):
        table.insert(place, name, flip * own.corr().to_numpy()[first, second])
    return table


@mark_unconverged
def response_styles(fit: SurveyFit, *, prob: float = PROB) -> pd.DataFrame:
    """Return each respondent's `shift`, in points of the scale, and `scale`, with intervals."""
    raw = raw_table(require_survey(fit, "response_styles").design)
    parts = [labelled(n, end_to_end(fit.draws, n).T, raw.index, prob) for n in ("shift", "scale")]
    return pd.concat([raw.count(axis=1).rename("answers"), *parts], axis=1)


@mark_unconverged
def corrected_scores(
    fit: SurveyFit, items: Items | None = None, *, reverse: Items = (), prob: float = PROB
) -> pd.DataFrame:
    """Return what each respondent would rate with no shift and the usual scale, with an interval.

    Beside the corrected `mean` stand the `raw` answer and the answer `centred` on that
    respondent's average. An unanswered item has a corrected score too.

    Parameters
    ----------
    fit
        A fit of `ScaleUsage`.
    items
        One item, or several to average, for a row per respondent. By default there is a row for
        each respondent and item.
    reverse
        Items to mirror, since a high answer to them means less of what the others measure.
    prob
        The probability of the interval from `lower` to `upper`.
    """
    survey = require_survey(fit, "corrected_scores").design
    sign, origin = _keys(survey, reverse)
    raw, draws = raw_table(survey), end_to_end(fit.draws, "score")
    before = {"raw": origin + sign * raw, "centred": sign * raw.sub(raw.mean(axis=1), axis=0)}

    def averaged(places: list[int]) -> pd.DataFrame:
        own = sum(float(sign[k]) * draws[..., k] + float(origin[k]) for k in places) / len(places)
        table = estimates(np.ascontiguousarray(np.transpose(own)), raw.index, prob)
        plain = {name: values.iloc[:, places].mean(axis=1) for name, values in before.items()}
        return pd.DataFrame(plain).join(table)

    if items is not None:
        return averaged(item_places(survey, items, required=True))
    tables = {item: averaged([place]) for place, item in enumerate(survey.items)}
    order = pd.MultiIndex.from_product([raw.index, raw.columns])
    return pd.concat(tables, names=["item"]).swaplevel().reindex(order)


@mark_unconverged
def drivers(
    fit: SurveyFit, overall: str, items: Items | None = None, *, prob: float = PROB
) -> pd.DataFrame:
    """Regress one item on others, on the latent scale, with the largest coefficient first.

    `mean` is how much higher `overall` is where an item is one point higher and the other `items`
    (by default, all) are the same. `raw` is that from the answers as given, and `chance_positive`
    is the posterior probability that it is above zero. These are associations. `raw` is NaN
    where so many answers are missing that the pairs' covariances contradict each other.
    """
    survey = require_survey(fit, "drivers").design
    if not isinstance(overall, str):
        raise InputError(f"overall takes one item's name, not {overall!r}.")
    [target] = item_places(survey, overall)
    others = [
        k for k in item_places(survey, survey.items if items is None else items) if k != target
    ]
    if not others:
        raise InputError(f"items= needs at least one item beside {overall!r}.")

    raw = raw_table(survey)
    draws = latent_slopes(fit.idata["posterior"].to_dataset(), target, others).T
    table = estimates(draws, raw.columns[others], prob).assign(chance_positive=(draws > 0).mean(1))
    cov = raw.cov().to_numpy()
    known = _is_covariance(cov[np.ix_([target, *others], [target, *others])])
    table.insert(0, "raw", _slopes(cov[None], target, others)[0] if known else np.nan)
    return table.sort_values("mean", key=abs, ascending=False)


def pair_correlations(draws: xr.Dataset) -> Floats:
    """Return the correlation of each pair of items, by draw."""
    return end_to_end(draws, "item_corr")[:, *np.triu_indices(draws.sizes["item"], 1)]


def latent_slopes(draws: xr.Dataset, target: int, others: list[int]) -> Floats:
    """Return one item's regression on others, by draw."""
    sd = end_to_end(draws, "item_sd")
    return _slopes(end_to_end(draws, "item_corr") * sd[:, None] * sd[..., None], target, others)


def _is_covariance(cov: Floats) -> bool:
    """Pairs answered by different respondents can have covariances that no one table has."""
    return bool(np.isfinite(cov).all() and np.linalg.eigvalsh(cov)[0] > -1e-9 * cov.trace())


def _slopes(cov: Floats, target: int, others: list[int]) -> Floats:
    inverse = np.linalg.pinv(cov[:, others][..., others], hermitian=True)
    return (inverse @ cov[:, others, target, None])[..., 0]


def raw_table(survey: Survey) -> pd.DataFrame:
    """Return the answers as numbers, by respondent and item."""
    index = pd.Index(survey.respondents, name="respondent")
    return pd.DataFrame(survey.ratings, index, pd.Index(survey.items, name="item"))


def row_standardised(raw: pd.DataFrame) -> pd.DataFrame:
    """Give each respondent's answers mean 0 and sd 1. Answers that are all alike become NaN."""
    spread = raw.std(axis=1).where(raw.max(axis=1) > raw.min(axis=1))
    return raw.sub(raw.mean(axis=1), axis=0).div(spread, axis=0)


def item_places(survey: Survey, items: Items, *, required: bool = False) -> list[int]:
    """Find items by name."""
    names = listed(items)
    if required and not names:
        raise InputError("items= needs at least one item.")
    for name in names:
        if name not in survey.items:
            raise InputError(f"The fit has no item {name!r}. {suggestion(name, survey.items)}")
    return [survey.items.index(str(name)) for name in names]


def _keys(survey: Survey, reverse: Items) -> tuple[Floats, Floats]:
    """Return the sign and the origin that mirror some items around the scale's middle."""
    mirrored = np.isin(np.arange(len(survey.items)), item_places(survey, reverse))
    return np.where(mirrored, -1.0, 1.0), mirrored * (survey.values[0] + survey.values[-1])


def _population(fit: SurveyFit, name: str) -> Floats:
    return end_to_end(fit.idata["posterior"].to_dataset(), name)
