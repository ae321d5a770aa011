"""Search for prices on grids that close in, for many groups at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError

type Evaluate = Callable[[Floats], Floats]
"""From prices by group and place, to values by place, group and draw."""

_FIRST_POINTS, _LATER_POINTS, _ROUNDS = 33, 7, 5


@dataclass(frozen=True)
class Found:
    """The price that serves the posterior mean, and the one that each draw would choose."""

    price: Floats
    by_draw: Floats
    at_low: Flags
    at_high: Flags


class _Axis:
    """Maps 0 to 1 onto each group's bounds: in equal ratios, if prices are positive."""

    def __init__(self, low: Floats, high: Floats) -> None:
        self.low, self.high = low[:, None], high[:, None]
        self.groups = np.arange(len(low))
        self.grid: Floats = np.tile(np.linspace(0, 1, _FIRST_POINTS), (len(low), 1))

    def __call__(self, place: Floats) -> Floats:
        low, high = self.low, self.high
        if (low > 0).all():
            return np.where(place < 1, low * (high / low) ** place, high)
        return np.where(place < 1, low + (high - low) * place, high)

    def closer(
        self, evaluate: Evaluate, places: Floats, means: Floats, first: Ints, last: Ints
    ) -> tuple[Floats, Floats]:
        """Return a finer grid between two places of each group, and the mean values on it."""
        ends = [(places[self.groups, k], means[self.groups, k]) for k in (first, last)]
        finer = np.linspace(ends[0][0], ends[1][0], _LATER_POINTS + 2, axis=1)
        inner = evaluate(self(finer[:, 1:-1])).mean(axis=2).T
        return finer, np.c_[ends[0][1], inner, ends[1][1]]

    def found(self, place: Floats, by_draw: Floats) -> Found:
        price = self(place[:, None])
        return Found(
            price[:, 0], self(by_draw), (price == self.low)[:, 0], (price == self.high)[:, 0]
        )


def best_within(
    evaluate: Evaluate, low: Floats, high: Floats, levels: Floats | None
) -> tuple[Found, Floats]:
    """Maximise over a range, or over the price levels in it. Return the ends that were used too."""
    if levels is None:
        return _maximise(evaluate, low, high), np.c_[low, high]
    first, last = np.searchsorted(levels, low), np.searchsorted(levels, high, side="right") - 1
    if (first > last).any():
        raise InputError(f"The model knows only the prices {levels}, and none is within bounds=.")
    return _best_level(evaluate, levels[first], levels[last], levels), levels[np.c_[first, last]]


def _maximise(evaluate: Evaluate, low: Floats, high: Floats) -> Found:
    """Find each group's price with the highest mean value."""
    axis = _Axis(low, high)
    values = evaluate(axis(axis.grid))
    places, means = axis.grid, values.mean(axis=2).T
    for _ in range(_ROUNDS):
        best, last = means.argmax(axis=1), means.shape[1] - 1
        around = np.maximum(best - 1, 0), np.minimum(best + 1, last)
        places, means = axis.closer(evaluate, places, means, *around)
    return axis.found(places[axis.groups, means.argmax(axis=1)], _peaks(values))


def _best_level(evaluate: Evaluate, low: Floats, high: Floats, levels: Floats) -> Found:
    """Do as `_maximise` does, where only some prices are allowed and the bounds are among them."""
    prices = levels.clip(low[:, None], high[:, None])
    values = evaluate(prices)
    price = np.take_along_axis(prices, values.mean(axis=2).argmax(axis=0)[:, None], 1)[:, 0]
    by_draw = np.take_along_axis(prices, values.argmax(axis=0), 1)
    return Found(price, by_draw, price == low, price == high)


def highest_reaching(
    evaluate: Evaluate, target: Floats | float, low: Floats, high: Floats, rounds: int = _ROUNDS
) -> Found:
    """Find each group's highest price at which a chance reaches a target; if none, the lowest."""
    axis = _Axis(low, high)
    values = evaluate(axis(axis.grid))
    places, means = axis.grid, values.mean(axis=2).T
    for _ in range(rounds):
        below = _last_reaching(means.T - np.mean(target))
        above = np.minimum(below + 1, means.shape[1] - 1)
        places, means = axis.closer(evaluate, places, means, below, above)
    # Between two points of the grid, log odds are nearly straight.
    below, goal = _last_reaching(values - target), _log_odds(target)
    here, beyond = (_log_odds(_at(values, below + step)) - goal for step in (0, 1))
    part = np.divide(here, here - beyond, out=np.zeros_like(here), where=(here >= 0) & (beyond < 0))
    best = places[axis.groups, _last_reaching(means.T - np.mean(target))]
    return axis.found(best, (below + part) / (len(values) - 1))


def _log_odds(chance: Floats | float) -> Floats:
    return logit(np.clip(chance, 1e-12, 1 - 1e-12))


def _last_reaching(values: Floats) -> Ints:
    reaches = values >= 0
    return (len(values) - 1 - reaches[::-1].argmax(axis=0)) * reaches.any(axis=0)


def _at(values: Floats, place: Ints) -> Floats:
    within = np.arange(place.size).reshape(place.shape)
    return values.take(place.clip(0, len(values) - 1) * place.size + within)


def _peaks(values: Floats) -> Floats:
    """Return where each draw peaks, from 0 to 1, by a parabola through its best three points."""
    # `argmax` copies its input to bring the axis last, and flags are an eighth of the size.
    best, last = (values == values.max(axis=0)).argmax(axis=0), len(values) - 1
    middle = best.clip(1, last - 1)
    before, here, after = (_at(values, middle + step) for step in (-1, 0, 1))
    bend = 2 * here - before - after
    offset = np.divide(after - before, 2 * bend, out=(best - middle) * 1.0, where=bend > 0)
    return (middle + offset.clip(-1, 1)) / last
