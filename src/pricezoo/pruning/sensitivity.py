"""Refit under several pruning rules, and compare each fit with that to the whole table."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from pricezoo.decisions.elasticities import elasticity
from pricezoo.decisions.prices import stepped_part
from pricezoo.decisions.segmentation import segmentation
from pricezoo.errors import ApproximationWarning, InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, require_probability
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.notebooks import as_html
from pricezoo.options import choose_seed
from pricezoo.pruning.popularity import Items, require_prunable, row_weights
from pricezoo.pruning.pruning import prune
from pricezoo.tables import columns

FULL = "all data"
_CONSTANTS = {frozenset({"Intercept"}), frozenset({"none"})}


@dataclass(frozen=True, repr=False)
class PruningSensitivity:
    """Tables by rule. In each, `full` is what the fit to all the data gives.

    Attributes
    ----------
    rules
        A line for each rule: its rows, whether it converged, and the worst of each table below.
    coefficients
        The terms that mean the same in both fits. `shift` is in the full fit's posterior sds.
    elasticities
        Each item's, over the rows that the rule kept.
    popularity
        Each item's predicted `share` of those rows' sales, and its `rank`.
    segments
        Each segment's `size`, and the share of its units that the full fit also puts together.
    fits
        The fits, by rule.
    """

    rules: pd.DataFrame
    coefficients: pd.DataFrame
    elasticities: pd.DataFrame
    popularity: pd.DataFrame
    segments: pd.DataFrame
    fits: dict[str, FormulaFit]

    def __repr__(self) -> str:
        return f"{self.rules.round(3).to_string()}\n\n{self.coefficients.round(3).to_string()}"

    def _repr_html_(self) -> str:
        return as_html("Sensitivity to pruning", [], self.rules)


@mark_unconverged
def pruning_sensitivity(
    spec: FormulaSpec,
    data: pd.DataFrame,
    by: str | None = None,
    rules: Mapping[str, Mapping[str, Any] | pd.DataFrame] | None = None,
    *,
    seed: int | None = None,
    prob: float = PROB,
) -> PruningSensitivity:
    """Fit the whole table and each pruned one, and show how the answers move.

    Parameters
    ----------
    spec, data, by
        As for `prune`.
    rules
        By name, the options of `prune`, as in `{"top 4": {"top": 4}}`; or a table that you have
        pruned yourself. By default: the top half and the top 80% of sales, both uncorrected, and a
        random and a proportional half.
    seed
        For the samples and the fits.
    prob
        The probability of the intervals.
    """
    spec, seed = require_prunable(spec, "pruning_sensitivity"), choose_seed(seed)
    require_probability(prob)
    tables = {FULL: data}
    for name, rule in _rules(spec, data, by, rules).items():
        given = isinstance(rule, pd.DataFrame)
        tables[name] = rule if given else prune(spec, data, **{"by": by, "seed": seed, **rule})
    fits = {name: _fit(spec, table, name, seed) for name, table in tables.items()}
    full, pruned = fits[FULL], {name: own for name, own in fits.items() if name != FULL}
    found = [
        pd.concat({name: part(own, full, by, prob) for name, own in pruned.items()}, names=["rule"])
        for part in (_coefficients, _elasticities, _popularity, _segments)
    ]
    lines = {name: _line(own, name, *found) for name, own in fits.items()}
    summary = pd.DataFrame.from_dict(lines, orient="index").rename_axis("rule")
    return PruningSensitivity(summary.dropna(axis=1, how="all"), *found, fits)  # type: ignore[call-arg]


def _rules(spec: FormulaSpec, data: pd.DataFrame, by: str | None, given: object) -> dict[str, Any]:
    if given is None:
        half = -(-len(Items.of(spec, spec.usable(data), by).sold) // 2)
        return {
            f"top {half}": {"top": half, "correction": "none"},
            "top 80% of sales": {"cumulative": 0.8, "correction": "none"},
            f"random {half}": {"random": half},
            f"proportional {half}": {"proportional": half},
        }
    rules = dict(given) if isinstance(given, Mapping) and FULL not in given else {}
    if not (rules and all(isinstance(own, Mapping | pd.DataFrame) for own in rules.values())):
        raise InputError("rules= names each rule's options, as in {'top 4': {'top': 4}}.")
    return rules


def _fit(spec: FormulaSpec, table: pd.DataFrame, name: str, seed: int) -> FormulaFit:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*pruning_sensitivity", ApproximationWarning)
            return spec.fit(table, seed=seed)
    except InputError as error:
        raise InputError(f"Under the rule {name!r}: {error}") from None


def _coefficients(fit: FormulaFit, full: FormulaFit, by: str | None, prob: float) -> pd.DataFrame:
    """Leave out the terms whose meaning follows levels, a centre or a scale that has changed."""
    own, whole = fit.record.coding.levels, full.record.coding.levels
    changed = {label for label in whole if own.get(label) != whole[label]}
    centred, rescaled = _moved(fit, full)
    changed |= rescaled
    terms = [{part.label for part in term} for term in fit.spec.parsed.common.terms]
    # A term is relative to the levels of any factor that it interacts with.
    tied = [
        term
        for term in terms
        if any(term - changed <= other and other & changed for other in terms)
        or any(term < other and (other - term) & centred for other in terms)
    ]
    lost = {frozenset(term) for term in tied} | (_CONSTANTS if changed or centred else set())
    pairs = zip(fit.design.formula_terms, fit.design.parents, strict=False)
    kept = [
        t
        for t, parent in pairs
        if frozenset(parent.split(":")) not in lost and t in full.design.terms
    ]
    table, known = (
        each.summary("coef", prob=prob)
        .set_axis(pd.Index(each.design.formula_terms, name="term"))
        .loc[kept]
        for each in (fit, full)
    )
    shift = (table["mean"] - known["mean"]) / known["sd"]
    return table[["mean", "lower", "upper"]].assign(full=known["mean"], shift=shift)


def _moved(fit: FormulaFit, full: FormulaFit) -> tuple[set[str], set[str]]:
    """Return the parts that `center` has only shifted, and the others that it or `scale` moved."""
    own, whole = fit.record.coding.moments, full.record.coding.moments
    centred, rescaled = set(), set()
    for call in (call for call in whole if not np.allclose(own[call], whole[call], atol=0)):
        labels = {part.label for part in fit.spec.parsed.parts if call in str(part.node)}
        if labels == {call} and own[call][1] == whole[call][1]:
            centred |= labels
        else:
            rescaled |= labels
    return centred, rescaled


def _on_same_rows(fit: FormulaFit, full: FormulaFit, by: str | None) -> list[pd.DataFrame]:
    """Return the rows on which to ask each fit: the pruned ones, unless some are merged."""
    if by is not None:
        seen = columns.levels_of(full.data[full.spec.priced_rows(full.data)], by)
        if not (columns.holds(fit.data, by, seen) | ~fit.spec.priced_rows(fit.data)).all():
            return [fit.data, full.data]
    return [fit.data, fit.data]


def _elasticities(fit: FormulaFit, full: FormulaFit, by: str | None, prob: float) -> pd.DataFrame:
    if not full.spec.price or stepped_part(full.spec, full.record.coding, full.spec.price):
        return pd.DataFrame()
    pairs = zip((fit, full), _on_same_rows(fit, full, by), strict=True)
    several = by is not None and by in full.spec.columns
    own, whole = (elasticity(f, by if several else None, data=rows, prob=prob) for f, rows in pairs)
    return own[["mean", "lower", "upper"]].assign(full=_matched(whole["mean"], own.index))


def _popularity(fit: FormulaFit, full: FormulaFit, by: str | None, prob: float) -> pd.DataFrame:
    sold = []
    for each, rows in zip((fit, full), _on_same_rows(fit, full, by), strict=True):
        items = Items.of(each.spec, rows, by)
        expected = each.predict(rows)["mean"].to_numpy() * row_weights(full.spec, rows)
        totals = np.bincount(items.item, expected[items.on_sale])
        sold.append(pd.Series(totals / totals.sum(), items.labels))
    table = pd.DataFrame({"share": sold[0], "full": _matched(sold[1], sold[0].index)}).dropna()
    ranks = table.rank(ascending=False, method="min").astype(int)
    return table.assign(rank=ranks["share"], full_rank=ranks["full"]).sort_values("rank")


def _segments(fit: FormulaFit, full: FormulaFit, by: str | None, prob: float) -> pd.DataFrame:
    """Pair each segment with the full fit's that shares the most units with it."""
    if not (full.design.classes or full.design.mixture):
        return pd.DataFrame()
    own, whole = (segmentation(each, "pruning_sensitivity") for each in (fit, full))
    mine, theirs = (pd.Series(each.chances.argmax(axis=1), each.units) for each in (own, whole))
    theirs = _matched(theirs, mine.index).to_numpy()
    seen, shared = ~np.isnan(theirs), np.zeros((len(own.segments), len(whole.segments)))
    np.add.at(shared, (mine.to_numpy()[seen], theirs[seen].astype(int)), 1)
    rows, partner = linear_sum_assignment(shared, maximize=True)
    units = shared.sum(axis=1)
    table = {
        "size": own.sizes.mean(axis=1),
        "full": whole.sizes.mean(axis=1)[partner],
        "full_segment": whole.segments[partner],
        "units": units.astype(int),
        "agreement": shared[rows, partner] / np.where(units, units, np.nan),
    }
    return pd.DataFrame(table, own.segments.rename("segment"))


def _matched(values: pd.Series, index: pd.Index) -> pd.Series:
    """Look values up by the spelling of their labels, which merging turns into text."""
    if values.index.equals(index):
        return values.astype(float)
    known = dict(zip(map(columns.spelling, values.index), values, strict=True))
    return pd.Series([known.get(columns.spelling(label), np.nan) for label in index], index, float)


def _line(fit: FormulaFit, name: str, *tables: pd.DataFrame) -> dict[str, object]:
    line: dict[str, object] = {"rows": len(fit.data), "converged": fit.converged}
    coef, slopes, order, segments = (own[own.index.get_level_values(0) == name] for own in tables)
    if len(coef):
        line["largest_shift"] = coef["shift"].abs().max()
    if len(slopes):
        line["elasticity_gap"] = (slopes["mean"] - slopes["full"]).abs().max()
    if len(order) > 1:
        line["order_agreement"] = order["rank"].corr(order["full_rank"], method="kendall")
    if len(segments):
        together = (segments["agreement"] * segments["units"]).sum()
        line["segment_agreement"] = together / segments["units"].sum()
    return line
