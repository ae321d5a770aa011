"""How far the data moved each parameter from its prior."""

import numpy as np
import pandas as pd

from pricezoo.errors import InputError
from pricezoo.inference.fit import AnyFit, Fit, kind_of
from pricezoo.inference.intervals import PROB, estimates, labelled
from pricezoo.models.forward import forward
from pricezoo.reports import charts
from pricezoo.reports.exhibits import Exhibit

_DRAWS, _MOST_SHOWN = 400, 15


def prior_posterior(fit: AnyFit) -> Exhibit:
    """Plot each population-level parameter's posterior interval within its prior's."""
    if not isinstance(fit, Fit):
        raise InputError(f"prior_posterior() needs a fit, not {kind_of(fit)}.")
    names = list(fit.variables.population)
    draw = forward(fit.spec.graph(fit.design, fit.priors), names)
    drawn = [draw(seed) for seed in range(_DRAWS)]
    prior = fit.variables.dataset(
        {name: np.array([[own[name] for own in drawn]]) for name in names}
    )
    labels, before = fit.variables.scalars(prior, names)
    after = fit.variables.scalars(fit.idata["posterior"].to_dataset(), names)[1]
    index = pd.Index(labels, name="parameter")
    wide = labelled("prior", before[0].T, index, PROB).drop(columns="prior")
    table = estimates(after.reshape(-1, len(labels)).T, index, PROB)
    width = wide["prior_upper"] - wide["prior_lower"]
    placed = table.sub(wide["prior_lower"], axis=0).div(width, axis=0)
    table = table.join(wide).assign(width_kept=placed["upper"] - placed["lower"])
    plain = placed[~index.str.contains("_corr[", regex=False)]
    loosest = (plain["upper"] - plain["lower"]).rank(ascending=False, method="first") <= _MOST_SHOWN
    shown = plain[loosest].rename(lambda name: name.removesuffix("]").replace("[", ": ", 1))
    caption = (
        f"The pale band is each prior's {PROB:.0%} interval, and the line is the posterior's on "
        "the same scale. Where the line fills much of the band, the prior matters. Where it lies "
        "far outside, the data contradict the prior."
    )
    if len(shown) < len(table):
        caption += " The table adds correlations, and parameters that the data narrowed more."
    figure = charts.intervals(shown, "place within the prior's interval", band=(0, 1))
    return Exhibit("Prior against posterior", caption, figure, table)
