"""Part-worths by attribute and level, and the attributes' importance."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.decisions.audience import Audience, require_choice, utilities
from pricezoo.decisions.facts import Facts
from pricezoo.decisions.products import attributes, shown, shown_levels
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, estimates, stacked
from pricezoo.options import one_of

_MOST_LEVELS, _MOST_DRAWS = 9, 1000


@mark_unconverged
def part_worths(
    fit: FormulaFit,
    scale: Literal["raw", "zero_centred_differences"] = "raw",
    *,
    by: str | None = None,
    weights: str | None = None,
    prob: float = PROB,
) -> pd.DataFrame:
    """Return the average respondent's utility for each level, less that attribute's average.

    Under interactions, the other attributes are as they were shown. The column `scale` names the
    units. "raw" is in logits. "zero_centred_differences" first rescales each respondent so that
    their attributes span 100 on average: that is for reading, and cannot be used to simulate.
    `by` and `weights` are as in `shares`.
    """
    audience = Audience.of(fit, "part_worths", {"weights": weights}, by)
    rescaled = one_of("scale", scale, "raw", "zero_centred_differences") != "raw"
    levels, pieces = Levels(fit), []
    for worths, ranges in levels.draws(audience):
        pieces.append(audience.average(worths * 100 / ranges.mean(axis=0) if rescaled else worths))
    table = _table(pieces, audience.index(levels.index), prob)
    return table.assign(scale="zero-centred differences" if rescaled else "raw, in logits")


@mark_unconverged
def importance(
    fit: FormulaFit, *, by: str | None = None, weights: str | None = None, prob: float = PROB
) -> pd.DataFrame:
    """Return each attribute's share of a respondent's total range of utility, on average.

    An attribute's range is from its worst level that was shown to its best, so a study with a
    wider range of prices finds price more important. `by` and `weights` are as in `shares`.
    """
    audience, levels = Audience.of(fit, "importance", {"weights": weights}, by), Levels(fit)
    pieces = [audience.average(own / own.sum(axis=0)) for _, own in levels.draws(audience)]
    return _table(pieces, audience.index(levels.index.unique("attribute")), prob)


class Levels:
    """Each attribute's levels, as the average terms of the shown products set to that level."""

    def __init__(self, fit: FormulaFit) -> None:
        self.fit, self.blocks, labels, first = fit, [], [], {}
        facts = Facts(fit, require_choice(fit, ""))
        products, terms = shown(fit).drop(columns=facts.names), fit.spec.parsed.common
        for name in (own for own in attributes(fit) if own not in facts.names):
            partners = [other for other in terms.partners(name) if other in products]
            # Terms without this attribute cancel, so only its partners' combinations matter.
            keys = [products[other] for other in partners] or [np.zeros(len(products))]
            grouped = products.groupby(keys, observed=True, sort=False, dropna=False)
            table, weights = grouped.head(1), grouped.size().to_numpy() / len(products)
            levels = shown_levels(fit, name, _MOST_LEVELS)
            coded = (facts.terms(table.assign(**{name: level})) for level in levels)
            x = np.array([weights @ own for own in coded])
            self.blocks.append(x - x.mean(axis=0))
            labels += [(name, level) for level in levels]
            first[name] = levels[0]
        self.none = np.zeros((0, self.blocks[0].shape[1]))
        """The none option's terms, less those of a product whose levels are all average."""
        if facts.spec.table.none:
            average = facts.terms(products[:1].assign(**first)) - sum(x[0] for x in self.blocks)
            self.none = np.eye(average.shape[1])[len(fit.design.terms) - 1] - average
        names, values = zip(*labels, strict=True)
        self.index = stacked(
            [pd.Index(names, name="attribute"), pd.Index(values, object, name="level")]
        )

    def draws(self, audience: Audience) -> Iterator[tuple[Floats, Floats]]:
        """Yield utilities by level, and ranges by attribute; both then by draw and person."""
        for worths in audience.worths(self.fit.posterior.thinned(_MOST_DRAWS)):
            yield utilities(np.concatenate(self.blocks), worths), self.ranges(worths)

    def ranges(self, worths: Floats) -> Floats:
        """Return each attribute's range of utility, by attribute, draw and person."""
        return np.array([np.ptp(utilities(x, worths), axis=0) for x in self.blocks])


def _table(pieces: list[Floats], index: pd.Index, prob: float) -> pd.DataFrame:
    return estimates(np.concatenate(pieces, axis=2).reshape(len(index), -1), index, prob)
