"""The usual scores of a MaxDiff study."""

from typing import Literal

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, logistic
from pricezoo.decisions.audience import Audience, utilities
from pricezoo.decisions.products import Products, shown_levels
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.fit import kind_of
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.models.maxdiff import MaxDiff
from pricezoo.options import one_of

type Scale = Literal["probability", "raw", "zero_to_100"]

SCALES = "probability", "raw", "zero_to_100"
_MOST_DRAWS = 1000


@mark_unconverged
def item_scores(
    fit: FormulaFit,
    scale: Scale = "probability",
    *,
    by: str | None = None,
    weights: str | None = None,
    prob: float = PROB,
) -> pd.DataFrame:
    """Return each item's score, averaged over respondents. `chance_first` is that it leads.

    On the scale "probability", a respondent's score is the item's chance of being best among
    average items in a task of the usual size, rescaled so that all sum to 100; an item with twice
    the score is picked twice as often. "raw" is in logits around the respondent's average, and
    "zero_to_100" runs from their worst item to their best. `by` and `weights` are as in `shares`.
    """
    scorer = Scorer(fit, "item_scores", scale)
    audience = Audience.of(fit, "item_scores", {"weights": weights}, by)
    worths = audience.worths(fit.posterior.thinned(_MOST_DRAWS))
    draws = np.concatenate([audience.average(scorer(own)) for own in worths], axis=2)
    index, first = audience.index(scorer.items), draws == draws.max(axis=1, keepdims=True)
    table = estimates(draws.reshape(len(index), -1), index, prob)
    return table.assign(chance_first=first.mean(axis=2).ravel())


class Scorer:
    """Turns part-worths by draw, person and term into scores by item, draw and person."""

    def __init__(self, fit: FormulaFit, function: str, scale: str) -> None:
        if not (isinstance(fit, FormulaFit) and isinstance(fit.spec, MaxDiff)):
            raise InputError(f"{function}() needs a fit of MaxDiff, not {kind_of(fit)}.")
        assert fit.design.rows.task is not None
        self.scale = one_of("scale", scale, *SCALES)
        self.shown = np.bincount(fit.design.rows.task).mean()
        self.items = pd.Index(shown_levels(fit, fit.spec.item, 0), name=fit.spec.item)
        x = Products.of(fit, function, self.items.to_frame()).x
        self._x = x - x.mean(axis=0)

    def __call__(self, worths: Floats) -> Floats:
        """Return the scores."""
        raw = utilities(self._x, worths)
        if self.scale == "zero_to_100":
            return 100 * (raw - raw.min(axis=0)) / np.ptp(raw, axis=0)
        if self.scale == "raw":
            return raw
        chances = logistic(raw - np.log(self.shown - 1))
        return 100 * chances / chances.sum(axis=0)
