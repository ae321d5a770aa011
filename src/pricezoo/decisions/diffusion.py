"""What a fit of `Bass` says of the future. Its posteriors are so skewed that medians are given."""

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.diffusion_fit import DiffusionFit
from pricezoo.inference.fit import kind_of
from pricezoo.inference.intervals import PROB, require_probability, stacked
from pricezoo.options import whole_number

_MOST_PERIODS = 2000


@mark_unconverged
def outlook(fit: DiffusionFit, *, prob: float = PROB) -> pd.DataFrame:
    """Return each product's `market_size`, and the time and height of its peak.

    `peak_age` is in periods since launch, `peak` is the period that holds it, and `peak_sales` is
    the rate per period then. `identified` is false unless the peak very probably lies within the
    data. Where it is false, the other figures say more about the priors than about the product.
    """
    design, curves = require_diffusion(fit, "outlook").design, fit.curves
    ratio = np.maximum(curves.ratio, 1)
    height = curves.size * curves.speed * (1 + ratio) ** 2 / (4 * ratio * (1 + curves.ratio))
    table = {
        "sold": design.sold,
        **_medians("market_size", curves.size, prob),
        **_medians("peak_age", curves.peak, prob),
    }
    for end in ("", "_lower", "_upper"):
        periods = design.launched + table[f"peak_age{end}"].astype(int)
        table[f"peak{end}"] = design.calendar.times(periods)
    table |= _medians("peak_sales", height, prob)
    found = pd.DataFrame(table, pd.Index(design.names, name="product"))
    return found.assign(chance_peaked=fit.chance_peaked, identified=fit.identified)


@mark_unconverged
def forecast(
    fit: DiffusionFit, periods: int | None = None, *, past: bool = False, prob: float = PROB
) -> pd.DataFrame:
    """Return each product's `sales` in the periods after its last, and their running `total`.

    The intervals are for the sales themselves, noise included. `total` counts from launch, with
    the model's estimate for any period that the table lacks. `periods` is by default the length
    of the longest series. `past=True` adds the fitted periods. `identified` is as in `outlook`.
    """
    design, curves = require_diffusion(fit, "forecast").design, fit.curves
    count = int(design.ages.max()) if periods is None else whole_number("periods", periods, 1)
    if periods and count > _MOST_PERIODS:
        raise InputError(f"periods= can be at most {_MOST_PERIODS:,}.")
    rng, pieces = np.random.default_rng(fit.record.seed), []
    products = zip(design.names, design.ages, fit.identified, strict=True)
    for place, (name, last, identified) in enumerate(products):
        age, own = np.arange(1, last + count + 1), design.product == place
        sales = curves.sales(np.full(len(age), place), age).rvs(random_state=rng).astype(float)
        observed = np.full(len(age), np.nan)
        observed[design.age[own] - 1] = design.outcome[own]
        total = np.where(np.isnan(observed)[:, None], sales, observed[:, None]).cumsum(axis=0)
        times = pd.Index(
            design.calendar.times(design.launched[place] + age - 1), name=fit.spec.time
        )
        table = {"age": age, "observed": observed, **_medians("sales", sales, prob)}
        table |= _medians("total", total, prob)
        index = stacked([pd.Index([name] * len(age), name="product"), times])
        piece = pd.DataFrame(table, index).assign(identified=identified)
        pieces.append(piece if past else piece.iloc[last:].drop(columns="observed"))
    return pd.concat(pieces)


def require_diffusion(fit: object, function: str) -> DiffusionFit:
    """Refuse anything but a fit of `Bass`."""
    if not isinstance(fit, DiffusionFit):
        raise InputError(f"{function}() needs a fit of Bass, not {kind_of(fit)}.")
    return fit


def _medians(name: str, draws: Floats, prob: float) -> dict[str, Floats]:
    tail = (1 - require_probability(prob)) / 2
    values = np.quantile(draws, [0.5, tail, 1 - tail], axis=1)
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), values, strict=True))
