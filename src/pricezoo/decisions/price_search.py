"""Search for each group's best price, and recommend it only if it beats the current prices."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats
from pricezoo.decisions.price_response import Responses
from pricezoo.decisions.price_support import SearchBounds, compute_outside_share
from pricezoo.decisions.price_tables import notes, price_table
from pricezoo.decisions.prices import price_levels
from pricezoo.decisions.sales import Sales, excess
from pricezoo.decisions.searching import best_within
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import labelled

_MAX_CHUNK_SIZE = 1_000_000
"""The limit on groups × draws in one evaluation."""


@dataclass(frozen=True)
class Recommendation:
    """A table with one row per group, and the objective's sum over all groups by draw."""

    table: pd.DataFrame
    current_total: Floats
    recommended_total: Floats


class PriceSearch:
    """The problem of choosing one price for each group of `sales`.

    The search may thin the draws. Candidates and current prices are then compared on the draws
    that `price_change` uses, so the two report the same gain.
    """

    def __init__(self, fit: FormulaFit, sales: Sales, costs: Floats, objective: str) -> None:
        self.fit, self.sales, self.costs, self.objective = fit, sales, costs, objective
        self.price = str(fit.spec.price)
        self.current_prices = sales.numbers(self.price)
        grouped = pd.Series(self.current_prices).groupby(sales.group)
        self.current_min, self.current_max = grouped.min().to_numpy(), grouped.max().to_numpy()
        self.posterior = sales.affordable(fit.posterior)

    def recommend_prices(
        self, bounds: SearchBounds, prob: float, rate_column: str | None = None
    ) -> Recommendation:
        """Return each group's best candidate within `bounds`, or its current prices if no worse.

        A quote without a current price always gets the candidate. If `rate_column`
        is given, it names a further estimate: the weighted mean of the expected outcome.
        """
        sales = self.sales
        has_current_price = np.ones(len(sales.labels), bool)
        has_current_price[sales.group] = sales.has_price
        candidates = self._find_candidates(bounds, prob)
        candidate_price = candidates["price"].to_numpy()
        tables, totals = [], np.zeros((2, self.posterior.size))
        for chunk, chunk_totals in self._compare(
            candidate_price, has_current_price, prob, rate_column
        ):
            tables.append(chunk)
            totals += chunk_totals
        comparison = pd.concat(tables, ignore_index=True)
        keep_current = comparison["keep_current"].to_numpy()
        uniform_price = np.where(self.current_min == self.current_max, self.current_min, np.nan)
        price = np.where(keep_current, uniform_price, candidate_price)
        row_prices = np.where(keep_current[sales.group], self.current_prices, price[sales.group])
        is_searched = ~np.isnan(candidate_price)
        table = pd.concat([candidates.drop(columns="note"), comparison], axis=1).assign(
            price=price,
            at_bound=candidates["at_bound"] & (price == candidate_price),
            candidate_price=candidate_price,
            search_min=np.where(is_searched, bounds.low, np.nan),
            search_max=np.where(is_searched, bounds.high, np.nan),
            outside=compute_outside_share(self.fit, sales, row_prices),
        )
        table["note"] = self._write_notes(table, bounds, candidates["note"])
        table.insert(1, "current_price", table.pop("current_price"))
        table.insert(2, "keep_current", table.pop("keep_current"))
        return Recommendation(table.set_axis(sales.labels), *totals)

    def _find_candidates(self, bounds: SearchBounds, prob: float) -> pd.DataFrame:
        """Return the columns of `price_table` and `note`. `price` is NaN for an empty range."""
        levels = price_levels(self.fit, self.price)
        is_empty = bounds.is_empty(levels if bounds.is_default else None)
        low, high = np.where(is_empty, self.current_max, [bounds.low, bounds.high])
        empty_row = {
            "price": np.nan,
            "lower": np.nan,
            "upper": np.nan,
            "at_bound": False,
            "note": "",
        }
        if is_empty.all():
            return pd.DataFrame(empty_row, pd.RangeIndex(len(is_empty)))
        tables = []
        for part in Responses(self.sales, self.fit.posterior, self.price, self.costs).parts():
            optimum, limits = best_within(part.profits, low[part.groups], high[part.groups], levels)
            units, total_cost = part.totals(np.c_[optimum.price, limits])
            value = units[0] * optimum.price[:, None] - total_cost[0]
            index = pd.RangeIndex(part.groups.start, part.groups.stop)
            note = notes(optimum, index, self.objective, value, units)
            tables.append(price_table(optimum, index, prob).assign(note=note))
        candidates = pd.concat(tables)
        candidates.loc[is_empty, [*empty_row]] = [*empty_row.values()]
        return candidates

    def _compare(
        self,
        candidate_price: Floats,
        has_current_price: Flags,
        prob: float,
        rate_column: str | None,
    ) -> Iterator[tuple[pd.DataFrame, Floats]]:
        """Yield estimates for a chunk of groups, with its current and its recommended total."""
        sales, posterior, current_prices = self.sales, self.posterior, self.current_prices
        row_prices = candidate_price[sales.group]
        row_prices = np.where(np.isnan(row_prices), current_prices, row_prices)
        rows, ones = sales.recoded(self.price, row_prices), np.ones(len(row_prices))
        current_factors = [current_prices - self.costs, ones, current_prices]
        group_weights = np.bincount(sales.group, sales.weights)
        chunk_size = max(_MAX_CHUNK_SIZE // posterior.size, 1)
        for start in range(0, len(sales.labels), chunk_size):
            groups = slice(start, start + chunk_size)
            value, units = sales.totals(posterior, rows, [row_prices - self.costs, ones], groups)
            current_value, current_units, current_revenue = sales.totals(
                posterior, sales.rows, current_factors, groups
            )
            gain, is_comparable = excess(value, current_value), has_current_price[groups]
            candidate_gain = gain.mean(axis=1)
            keep_current = is_comparable & ~(candidate_gain > 0)
            value[keep_current], gain[keep_current] = current_value[keep_current], 0
            units[keep_current] = current_units[keep_current]
            mean_price = pd.Series(current_revenue.mean(axis=1)) / current_units.mean(axis=1)
            comparison = labelled("gain", gain, None, prob).assign(
                chance_better=(gain > 0).mean(axis=1),
                current_price=mean_price.clip(self.current_min[groups], self.current_max[groups]),
                candidate_gain=np.where(np.isnan(candidate_price[groups]), np.nan, candidate_gain),
            )
            comparison.loc[~is_comparable] = np.nan
            parts = [labelled(self.objective, value, None, prob), comparison]
            if rate_column:
                parts.insert(
                    0, labelled(rate_column, units / group_weights[groups, None], None, prob)
                )
            totals = np.array([current_value.sum(axis=0), value.sum(axis=0)])
            yield pd.concat(parts, axis=1).assign(keep_current=keep_current), totals

    def _write_notes(
        self, table: pd.DataFrame, bounds: SearchBounds, search_notes: pd.Series
    ) -> list[str]:
        """Return each group's note: why to keep its prices, the search's notes, extrapolation."""
        is_excluded = (self.current_min < bounds.low) | (self.current_max > bounds.high)
        keep_current, outside = table["keep_current"].to_numpy(), table["outside"].to_numpy()
        is_searched, texts = table["candidate_price"].notna().to_numpy(), []
        has_single_row = np.bincount(self.sales.group) == 1
        for index, search_note in enumerate(search_notes):
            sentences = []
            if not is_searched[index] and has_single_row[index]:
                sentences.append(
                    "Keep the current price: the fitted prices for this row's value of "
                    f"{bounds.conflicts[index] or self.price!r} do not overlap with those for its "
                    "other columns. Pass bounds= to extrapolate."
                )
            elif not is_searched[index]:
                sentences.append(
                    "Keep the current prices: no single price is within the fitted range for "
                    f"every value of {bounds.conflicts[index] or self.price!r}. Use a finer by=, "
                    "or pass bounds= to extrapolate."
                )
            elif keep_current[index]:
                sentences.append(
                    f"Keep the current prices: no single price searched has a higher expected "
                    f"{self.objective}."
                )
                if is_excluded[index] and not bounds.is_default:
                    sentences.append(
                        "Not all of them are within bounds=; candidate_price is the best that is."
                    )
            sentences.append(search_note)
            if outside[index]:
                share = "under 1%" if outside[index] < 0.01 else f"{outside[index]:.0%}"
                subject = "The" if has_single_row[index] else f"For {share} of the rows, the"
                sentences.append(
                    f"{subject} price is beyond all that were fitted for comparable rows."
                )
            texts.append(" ".join(filter(None, sentences)))
        return texts
