"""Products that stay on offer while others are tried against them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pricezoo.arrays import Floats, logistic

TIE = 1e-9
"""Utilities this close are equal."""


@dataclass(frozen=True)
class Rivals:
    """Any number of products as one. An entrant takes from each of them in proportion.

    The arrays are by chooser. Utilities that are passed in have the products first.
    """

    temperature: float
    """The scale of each product's own error; with 0, people take their first choice."""
    best: Floats
    """The highest utility."""
    count: Floats
    """How many products as good as the best would be chosen as often as they all are."""
    kept: Floats
    """What a sale of theirs is worth, on average."""

    @classmethod
    def of(cls, temperature: float, utility: Floats, values: Floats) -> Self:
        """Gather products, given what a sale of each is worth."""
        nothing = np.zeros(())
        return cls(temperature, utility.max(axis=0), nothing, nothing).joined(utility, values)

    def joined(self, utility: Floats, values: Floats) -> Self:
        """Return the rivals with some more products among them."""
        best, own, entrants = self._counts(utility)
        count = own + entrants.sum(axis=0)
        kept = (own * self.kept + np.tensordot(values, entrants, 1)) / count
        return type(self)(self.temperature, best, count, kept)

    def shared(self, utility: Floats, odds_multipliers: Floats | None = None) -> Floats:
        """Return the chance of choosing each of some products that enter together.

        `odds_multipliers` scales each product's odds, and has no effect under first choice.
        """
        if not self.temperature:
            threshold = np.maximum(self.best, utility.max(axis=0)) - TIE
            is_best = utility > threshold
            tie_count = self.count * (self.best > threshold) + is_best.sum(axis=0, dtype=np.int32)
            return is_best / tie_count
        _, own, entrants = self._counts(utility)
        if odds_multipliers is not None:
            entrants *= odds_multipliers
        entrants /= own + entrants.sum(axis=0)
        return entrants

    def taken(self, utility: Floats) -> Floats:
        """Return the chance of choosing a product that enters alone. `utility` is overwritten."""
        utility -= self._utility
        if not self.temperature:
            is_preferred = utility > TIE
            is_tied = (utility > -TIE) ^ is_preferred
            np.copyto(utility, is_preferred)
            np.copyto(utility, self._tie_share, where=is_tied)
            return utility
        return logistic(utility if self.temperature == 1 else utility / self.temperature)

    @cached_property
    def _utility(self) -> Floats:
        """The utility of one product that would be chosen as often as they all are."""
        return self.best + self.temperature * np.log(self.count)

    @cached_property
    def _tie_share(self) -> Floats:
        """The share of an entrant that ties with the best rivals, under first choice."""
        return 1 / (1 + self.count)

    def _counts(self, utility: Floats) -> tuple[Floats, Floats, Floats]:
        """Return `best` with some entrants, and what the rivals and each entrant then count for."""
        best = np.maximum(self.best, utility.max(axis=0))
        return best, self.count * self._odds(self.best - best), self._odds(utility - best)

    def _odds(self, behind: Floats) -> Floats:
        if not self.temperature:
            return (behind > -TIE).astype(float)
        behind /= self.temperature
        return np.exp(behind, out=behind)
