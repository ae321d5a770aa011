"""Each respondent's utilities, to take to a spreadsheet or another program."""

import numpy as np
import pandas as pd

from pricezoo.decisions.audience import Audience, require_choice, utilities
from pricezoo.decisions.best_worst import SCALES, Scorer
from pricezoo.decisions.part_worths import Levels
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.models.maxdiff import MaxDiff
from pricezoo.options import one_of

_MOST_DRAWS = 1000


@mark_unconverged
def respondent_utilities(fit: FormulaFit, scale: str | None = None) -> pd.DataFrame:
    """Return each respondent's posterior mean utilities, in a row.

    By default there is a column for each level, such as `brand: Crema`, on the scales of
    `part_worths`: "raw" or "zero_centred_differences". Without interactions, raw levels add up to a
    product's utility, which `none` is to be compared with. "coefficients" gives the model's own
    terms. For `MaxDiff`, the scales are those of `item_scores`.

    Shares from these means are too extreme, since they leave out what is not known about each
    respondent. `shares` uses every draw.
    """
    spec = require_choice(fit, "respondent_utilities")
    scales = SCALES if isinstance(spec, MaxDiff) else ("raw", "zero_centred_differences")
    scale = one_of("scale", scale or scales[0], *scales, "coefficients")
    audience, posterior = Audience.of(fit, "", {}), fit.posterior.thinned(_MOST_DRAWS)
    if scale == "coefficients":
        labels, size = fit.design.terms, len(fit.design.terms)
        pieces = (own[..., :size].transpose(2, 0, 1) for own in audience.worths(posterior))
    elif isinstance(spec, MaxDiff):
        scorer = Scorer(fit, "", scale)
        labels = [*map(str, scorer.items)]
        pieces = (scorer(own) for own in audience.worths(posterior))
    else:
        levels = Levels(fit)
        labels = [f"{name}: {level}" for name, level in levels.index] + ["none"] * len(levels.none)
        x = np.concatenate([*levels.blocks, levels.none])
        pieces = (
            utilities(x, own) * (1 if scale == "raw" else 100 / levels.ranges(own).mean(axis=0))
            for own in audience.worths(posterior)
        )
    means = np.sum([own.sum(axis=1) for own in pieces], axis=0).T / posterior.size
    people = pd.Index(fit.record.coding.groups[spec.respondent], name=spec.respondent)
    return pd.DataFrame(np.broadcast_to(means, (len(people), len(labels))), people, labels)
