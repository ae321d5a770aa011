"""Posterior predictive checks: the fitted outcomes against outcomes simulated from the fit."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.reports import charts
from pricezoo.reports.exhibits import Exhibit

_MOST_DRAWS, _FEWEST_DRAWS = 200, 20
_MOST_CELLS = 4_000_000
_MOST_REPEATED_ROWS = 100_000
_LINES = 30
_BINS = 10


@dataclass(frozen=True)
class _Replicas:
    """The outcome by row, and its expectation and simulated copies by row and draw."""

    observed: Floats
    expected: Floats
    simulated: Floats


def predictive_check(fit: FormulaFit) -> Exhibit:
    """Return the check that suits the fit's family."""
    return _CHECKS[fit.design.family](fit, _replicas(fit))


def _repeats(weights: Floats) -> Ints:
    """Return how often to repeat each row: its weight, rescaled if the total is unwieldy."""
    total = np.clip(weights.sum(), len(weights), max(len(weights), _MOST_REPEATED_ROWS))
    return np.diff(np.rint(weights.cumsum() * (total / weights.sum())), prepend=0).astype(np.int64)


def _replicas(fit: FormulaFit) -> _Replicas:
    design, repeats = fit.design, _repeats(fit.design.row_weights)
    outcome = design.outcome
    if design.family == "choice":  # Each task counts once, by its first pick.
        outcome, repeats = 1.0 * (outcome == 1), np.ones_like(repeats)
    draws = np.clip(_MOST_CELLS // repeats.sum(), _FEWEST_DRAWS, _MOST_DRAWS)
    posterior, rng = fit.posterior.thinned(int(draws)), np.random.default_rng(fit.record.seed)
    observed, expected, simulated = [], [], []
    for batch in posterior.batches(design.rows):
        if len(repeated := np.repeat(batch, repeats[batch])):
            predictor = posterior.predictor(design.rows, repeated)
            observed.append(outcome[repeated])
            expected.append(fit.spec.expected(predictor))
            simulated.append(fit.spec.replicate(predictor, rng))
    return _Replicas(*(np.concatenate(pieces) for pieces in (observed, expected, simulated)))


def _distribution(fit: FormulaFit, replicas: _Replicas) -> Exhibit:
    some = replicas.simulated[:, :: -(-replicas.simulated.shape[1] // _LINES)]
    figure = charts.distribution_check(replicas.observed, some, fit.spec.response.label)
    caption = "If the model describes the data, the dark line lies among the pale ones."
    if fit.design.series:
        caption += " The simulations leave out the correlation over time, so they vary too little."
    levels = pd.Index([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99], name="quantile")
    table = estimates(np.quantile(replicas.simulated, levels, axis=0), levels, PROB)
    table.insert(0, "observed", np.quantile(replicas.observed, levels))
    return Exhibit("Does the model reproduce the data?", caption, figure, table)


def _counts(fit: FormulaFit, replicas: _Replicas) -> Exhibit:
    top = max(int(replicas.observed.max()), 2)
    bottom = max(int(replicas.observed.min()), 1)
    spaced = np.geomspace(bottom, top + 1, _BINS).round()
    singles = np.arange(min(top + 1, 5) if bottom == 1 else 2)
    starts = np.union1d(singles, spaced).astype(np.int64)
    labels = [f"{a:,}" if b == a + 1 else f"{a:,} to {b - 1:,}" for a, b in pairwise(starts)]

    def shares(counts: Floats) -> Floats:
        place = np.searchsorted(starts, counts, side="right") - 1
        return 100 * np.bincount(place, minlength=len(starts)) / len(counts)

    index = pd.Index([*labels, f"{starts[-1]:,} or more"], name=fit.spec.response.label)
    table = estimates(np.column_stack([shares(own) for own in replicas.simulated.T]), index, PROB)
    table.insert(0, "observed", shares(replicas.observed))
    zeros = table.iloc[0]
    caption = (
        f"The count is zero in {zeros['observed']:.1f}% of rows, and in {zeros['lower']:.1f}% to "
        f"{zeros['upper']:.1f}% of simulated rows. {agreement(table)}"
    )
    return Exhibit(
        "Does the model reproduce the counts?", caption, charts.count_check(table, "rows"), table
    )


def _calibration(fit: FormulaFit, replicas: _Replicas) -> Exhibit:
    # Each draw sorts the rows anew. Sorting once by posterior means, which have seen the outcomes,
    # would make a correct model with small groups look too cautious.
    bins = int(np.clip(len(replicas.observed) // 20, 2, _BINS))
    ranked = np.array_split(np.argsort(replicas.expected, axis=0), bins)

    def rates(values: Floats) -> Floats:
        return 100 * np.array([np.take_along_axis(values, own, 0).mean(axis=0) for own in ranked])

    table = estimates(rates(replicas.simulated), pd.RangeIndex(1, bins + 1, name="bin"), PROB)
    table.insert(0, "observed", rates(replicas.observed[:, None]).mean(axis=1))
    table.insert(0, "predicted", rates(replicas.expected).mean(axis=1))
    things, event = ("Bids", "won") if fit.design.family == "binary" else ("Alternatives", "chosen")
    caption = (
        f"{things} are sorted into {bins} equal bins by their predicted chance of being {event}. "
        f"{agreement(table)} These are the fitted rows, so this is no test of forecasts."
    )
    figure = charts.calibration(table, event)
    return Exhibit("Are the predicted chances right?", caption, figure, table)


def agreement(table: pd.DataFrame) -> str:
    """Count the `observed` values that lie within their intervals, in a sentence."""
    inside = table["observed"].between(table["lower"] - 1e-9, table["upper"] + 1e-9).sum()
    return (
        f"The observed share is inside the {PROB:.0%} interval of the simulations in {inside} of "
        f"{len(table)} bins; a model that describes the data misses few."
    )


_CHECKS: dict[str, Callable[[FormulaFit, _Replicas], Exhibit]] = {
    "normal": _distribution,
    "count": _counts,
    "binary": _calibration,
    "choice": _calibration,
}
