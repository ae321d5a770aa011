"""Rank lines of products against fixed rivals, on as many draws as a budget allows."""

import math
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Self

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.decisions.audience import Audience, utilities
from pricezoo.decisions.rivals import Rivals
from pricezoo.decisions.similarity import compute_dissimilarities, compute_odds_multipliers
from pricezoo.inference.prediction import Posterior

_BUDGET = 1e9
"""About how many choices of one person in one draw a search may evaluate."""
_FEWEST_CHOOSERS, _MOST_CHOOSERS, _BLOCK_NUMBERS = 4000, 50_000, 50_000
_STARTS = 6
_SAMPLED_DRAW_COUNT, _SHORTLIST_SIZE, _SHORTLIST_CHOOSER_COUNT = 100, 200, 100_000
_MAX_LOG_ODDS = 60
"""Keeps the float32 odds of the screening finite."""

type Line = tuple[int, ...]


@dataclass(frozen=True)
class Assortment:
    """Products whose sales count in the objective. Each array's first axis is the products."""

    x: Floats
    values: Floats
    """What one sale adds to the objective."""
    coordinates: Floats
    """From `compute_coordinates`."""

    def select(self, indices: Ints | list[int]) -> Self:
        """Return the products at `indices`."""
        return type(self)(self.x[indices], self.values[indices], self.coordinates[indices])

    def concatenate(self, other: Self) -> Self:
        """Return these products, followed by those of `other`."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    def compute_probabilities(self, utility: Floats, rivals: Rivals) -> Floats:
        """Return each product's choice probability, corrected for similarity among them."""
        if len(utility) == 1 or not rivals.temperature:
            return rivals.shared(utility)
        return rivals.shared(utility, compute_odds_multipliers(utility, self.coordinates))


class LineSearch:
    """Searches `offers` for lines to sell beside the `owned` products, against `rival_x`.

    A line never holds two offers with the same entry in `configuration_ids`.
    """

    def __init__(
        self,
        audience: Audience,
        posterior: Posterior,
        rival_x: Floats,
        owned: Assortment,
        offers: Assortment,
        configuration_ids: Ints,
    ) -> None:
        self.audience, self.posterior = audience, posterior
        self.rival_x, self.owned = rival_x, owned
        self.offers, self.configuration_ids = offers, configuration_ids

    def best(self, size: int, count: int) -> tuple[Ints, bool]:
        """Return the best lines that were found, and whether all were tried."""
        offers = len(self.offers.x)
        lines = math.comb(offers, size)
        exhaustive = size == 1 or lines * _FEWEST_CHOOSERS <= _BUDGET
        self._choose_people(_BUDGET / (lines if exhaustive else 3 * _STARTS * size * offers))
        scores: dict[Line, float] = {}
        shortlist_size = count + _SHORTLIST_SIZE * self.audience.is_simulated

        def complete(fixed: Line, first: int = 0) -> list[Line]:
            """Score every way to add one product, and return the best few."""
            totals = self._totals(fixed, first)
            fixed_ids = self.configuration_ids[[*fixed]]
            is_allowed = (self.configuration_ids[first:, None] != fixed_ids).all(axis=1)
            order = np.argsort(-totals)
            order = order[is_allowed[order]][:shortlist_size]
            found = {tuple(sorted((*fixed, first + int(k)))): float(totals[k]) for k in order}
            scores.update(found if len(fixed) == size - 1 else {})
            return list(found)

        if exhaustive:
            for fixed in combinations(range(offers - 1), size - 1):
                if len({*self.configuration_ids[[*fixed]]}) == len(fixed):
                    complete(fixed, max(fixed, default=-1) + 1)
        else:
            spread = np.random.default_rng(0).choice(offers, _STARTS // 2, replace=False)
            for line in complete(())[: _STARTS // 2] + [(int(k),) for k in spread]:
                while len(line) < size:
                    line = complete(line)[0]
                visited = set()
                while line not in visited:
                    visited.add(line)
                    swaps = [complete(kept)[0] for kept in combinations(line, size - 1)]
                    line = max(swaps, key=scores.__getitem__)
        shortlist = np.array(sorted(scores, key=scores.__getitem__, reverse=True)[:shortlist_size])
        if len(shortlist) > count:
            shortlist = shortlist[np.argsort(-self._score_lines(shortlist), kind="stable")[:count]]
        return shortlist, exhaustive

    def outcomes(self, lines: Ints) -> tuple[Floats, Floats, Floats]:
        """Return shares by line, product and draw, and the objective by line and draw.

        The third array is the objective in the current market, by draw.
        """
        audience, size, pieces, current_totals = self.audience, lines.shape[1], [], []
        assortments = [self.offers.select(line).concatenate(self.owned) for line in lines]
        offer_indices, utility_indices = np.unique(lines, return_inverse=True)
        for worths in audience.worths(audience.affordable(self.posterior)):
            rivals, shares = self._aggregate_rivals(utilities(self.rival_x, worths)), []
            offer_utility = utilities(self.offers.x[offer_indices], worths)
            owned_utility = utilities(self.owned.x, worths)
            for assortment, indices in zip(assortments, utility_indices, strict=True):
                utility = np.concatenate([offer_utility[indices], owned_utility])
                shares.append(
                    audience.average(assortment.compute_probabilities(utility, rivals))[0]
                )
            pieces.append(shares)
            current_totals.append(np.zeros(len(worths)))
            if len(owned_utility):
                probabilities = self.owned.compute_probabilities(owned_utility, rivals)
                current_totals[-1] = self.owned.values @ audience.average(probabilities)[0]
        draws = np.concatenate(pieces, axis=-1)
        totals = np.einsum("lp,lpd->ld", [assortment.values for assortment in assortments], draws)
        return draws[:, :size], totals, np.concatenate(current_totals)

    def _score_lines(self, lines: Ints) -> Floats:
        """Return each line's mean objective, on a larger sample of choosers than the screening."""
        self._sample_choosers(_SHORTLIST_CHOOSER_COUNT)
        scores = []
        for line in lines:
            assortment = self.offers.select(line).concatenate(self.owned)
            probabilities = assortment.compute_probabilities(assortment.x @ self.worths, self.field)
            scores.append(assortment.values @ probabilities @ self.weights)
        return np.array(scores)

    def _choose_people(self, wanted: float) -> None:
        """Keep about `wanted` choosers: whole draws of every person, unless they are simulated."""
        weights = self.audience.weights
        assert weights is not None
        choosers = min(max(wanted, _FEWEST_CHOOSERS), _MOST_CHOOSERS)
        if self.audience.is_simulated:
            self._sample_choosers(int(choosers))
            return
        posterior = self.posterior.thinned(math.ceil(choosers / weights.shape[1]))
        worths = np.concatenate(list(self.audience.worths(posterior)))
        chooser_weights = np.tile(weights[0], len(worths))
        self._set_choosers(worths.reshape(len(chooser_weights), -1), chooser_weights)

    def _sample_choosers(self, chooser_count: int) -> None:
        """Sample evenly over people and draws. One whole draw has thousands of simulated people."""
        weights = self.audience.weights
        assert weights is not None
        posterior, person_count = self.posterior.thinned(_SAMPLED_DRAW_COUNT), weights.shape[1]
        person_indices = np.arange(chooser_count) * person_count // chooser_count
        person_weights = weights[0] / np.bincount(person_indices, minlength=person_count).clip(1)
        worths, chooser_weights = [], []
        for draw_index, draw in enumerate(chain.from_iterable(self.audience.worths(posterior))):
            sampled_indices = person_indices[draw_index :: posterior.size]
            worths.append(draw[sampled_indices])
            chooser_weights.append(person_weights[sampled_indices])
        self._set_choosers(np.concatenate(worths), np.concatenate(chooser_weights))

    def _set_choosers(self, worths: Floats, weights: Floats) -> None:
        self.worths, self.weights = worths.T.copy(), weights / weights.sum()
        self.field = self._aggregate_rivals(self.rival_x @ self.worths)

    def _aggregate_rivals(self, utility: Floats) -> Rivals:
        if not len(utility):  # The seller owns every product, so add a rival that nobody chooses.
            utility = np.full((1, *utility.shape[1:]), -1e30)
        return Rivals.of(self.audience.temperature, utility, np.zeros(len(utility)))

    def _totals(self, fixed: Line, first: int) -> Floats:
        """Return the mean objective when each offer from `first` on joins some fixed ones."""
        field, assortment, sums = (
            self.field,
            self.offers.select([*fixed]).concatenate(self.owned),
            [],
        )
        step = max(_BLOCK_NUMBERS // len(self.weights), 1)
        blocks = [slice(start, start + step) for start in range(first, len(self.offers.x), step)]
        if len(assortment.x):
            if field.temperature:
                return self._compute_corrected_totals(assortment, blocks)
            field = field.joined(assortment.x @ self.worths, assortment.values)
        weights = np.array([self.weights, self.weights * field.kept]).T
        for block in blocks:
            sums.append(field.taken(self.offers.x[block] @ self.worths) @ weights)
        share, lost = np.concatenate(sums).T
        return share * self.offers.values[first:] + self.weights @ field.kept - lost

    def _compute_corrected_totals(self, fixed: Assortment, blocks: list[slice]) -> Floats:
        """Do as `_totals` does under the similarity correction, updating it for each offer."""
        temperature, utility = self.field.temperature, fixed.x @ self.worths
        reference = np.maximum(self.field.best, utility.max(axis=0))
        rival_odds, fixed_odds, fixed_multipliers, worths, offset, weights = (
            array.astype(np.float32)
            for array in (
                self.field.count * np.exp((self.field.best - reference) / temperature),
                np.exp((utility - reference) / temperature),
                compute_odds_multipliers(utility, fixed.coordinates),
                self.worths / temperature,
                reference / temperature,
                self.weights,
            )
        )
        totals = []
        for block in blocks:
            odds = self.offers.x[block].astype(np.float32) @ worths
            odds -= offset
            np.exp(odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS, out=odds), out=odds)
            dissimilarities = compute_dissimilarities(
                fixed.coordinates, self.offers.coordinates[block]
            )
            multiplier, total_odds, total_value = np.float32(1), rival_odds, np.float32(0)
            for index, dissimilarity in enumerate(dissimilarities.astype(np.float32)[..., None]):
                # The similarity is deducted from whichever of the two products has lower odds.
                deduction = (odds > fixed_odds[index]) * (1 - dissimilarity)
                multiplier = np.minimum(multiplier, dissimilarity + deduction)
                corrected_odds = np.minimum(fixed_multipliers[index], 1 - deduction)
                corrected_odds *= fixed_odds[index]
                total_odds = total_odds + corrected_odds
                total_value = total_value + corrected_odds * float(fixed.values[index])
            odds *= multiplier
            total_odds += odds
            total_value += odds * self.offers.values[block, None].astype(np.float32)
            totals.append((total_value / total_odds) @ weights)
        return np.concatenate(totals)
