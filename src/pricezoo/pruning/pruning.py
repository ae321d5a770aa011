"""Keep some of a table's items, and record how they were picked."""

from typing import Literal, Unpack

import numpy as np
import pandas as pd

from pricezoo.arrays import Flags, Floats
from pricezoo.errors import InputError
from pricezoo.models.choice import Choice
from pricezoo.models.demand import Demand
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.options import choose_seed, one_of
from pricezoo.pruning import merging
from pricezoo.pruning.popularity import Items, require_prunable, row_weights
from pricezoo.pruning.rules import Keep, Rule, chances
from pricezoo.tables import columns, selection

type Correction = Literal["auto", "truncation", "weights", "none"]

_CHECK = "pruning_sensitivity() shows how far."
_SELECTED = f"The items were picked by their outcomes, which can bias the fit; {_CHECK}"
_UNSOLD = f"Items that sold nothing could not be drawn, which can bias the fit; {_CHECK}"
_MERGED = f"“other” stands for many products as one, which can bias the fit; {_CHECK}"


def prune(
    spec: FormulaSpec,
    data: pd.DataFrame,
    by: str | None = None,
    *,
    rest: Literal["drop", "other"] = "drop",
    correction: Correction = "auto",
    seed: int | None = None,
    **rule: Unpack[Keep],
) -> pd.DataFrame:
    """Return a table with some of its items, and a record of how they were picked.

    The record is in columns named `pruned_…`. A fit applies any correction that they hold, warns
    of any bias that remains, and shows both in its report.

    Parameters
    ----------
    spec
        The model that the table is for. Its outcome, summed by item, measures popularity.
    data
        The whole table.
    by
        The column of items, such as the brand, or of an attribute's levels. Without it, each row
        is an item.
    top, above, cumulative
        Keep the n most popular; those above a share; or the most popular up to a total share.
    random, proportional
        Keep n, drawn with equal chances, or with chances in proportion to share.
    rest
        "drop" leaves the other items out and, for `Choice`, the tasks in which one was chosen.
        "other" renames them and, for `Choice`, merges them into one alternative per task.
    correction
        "auto" takes "truncation" where `Demand` has a row per item and keeps the most popular,
        "weights" for a proportional sample, and else "none".
    seed
        The same seed draws the same sample.
    """
    spec, keep = require_prunable(spec, "prune"), Rule.of(rule)
    merged = one_of("rest", rest, "drop", "other") == "other"
    one_of("correction", correction, "auto", "truncation", "weights", "none")
    if merged and by is None:
        raise InputError("rest='other' needs by=, the column in which to write it.")
    table = spec.usable(data)
    spec.adapted(table)  # Refuses an earlier record that does not suit this spec.
    items = Items.of(spec, table, by)
    kept = keep.pick(items.shares, np.random.default_rng(choose_seed(seed)))
    if not kept.any():
        raise InputError(
            f"No item has a share above {keep.value:g}; the most is {items.shares.max():.3g}."
        )
    if kept.all():
        return table.copy()
    done = (
        f"Of {len(kept):,} {f'levels of {by}' if by else 'rows'}, {kept.sum():,} were kept: "
        f"{keep}. They have {items.shares[kept].sum():.0%} of the sales."
    )
    obstacles = _obstacles(spec, items, keep, by, merged=merged)
    if obstacle := obstacles.get(correction):
        raise InputError(f"correction={correction!r} {obstacle}.")
    if correction == "auto":
        wanted: Correction = "weights" if keep.name == "proportional" else "truncation"
        correction = "none" if obstacles[wanted] else wanted
    rows = items.by_row(kept, True)
    if merged:
        assert by
        table = merging.merged(spec, table, by, ~rows, items.by_row(items.shares, 0.0))
        risk = _MERGED * isinstance(spec, Choice)
        return selection.recorded(table, f"{done} The rest became “{merging.OTHER}”.", risk)
    risk = _SELECTED * (keep.name != "random")
    if isinstance(spec, Choice):
        rows = _whole_tasks(spec, table, rows)
        done += " Tasks in which another was chosen were dropped."
    elif correction == "truncation":
        assert isinstance(spec, Demand)
        record = {selection.BELOW: _floor(items.sold, kept), selection.OUTCOME: spec.quantity}
        table, risk = table.assign(**record), ""
        done += " The likelihood allows for the dropped rows, all of which sold less."
    elif correction == "weights":
        table = table.assign(**{selection.WEIGHT: _weights(spec, table, items, kept)})
        done += " Rows are weighted by the inverse of their chance in a proportional sample."
        if (own := getattr(spec, "weights", None)) not in (None, selection.WEIGHT):
            done += f" That multiplies “{own}”."
        if keep.by_lot:
            risk = _UNSOLD * (not items.shares.all())
    return selection.recorded(table[rows], done, risk)


def _obstacles(
    spec: FormulaSpec, items: Items, keep: Rule, by: str | None, *, merged: bool
) -> dict[str, str]:
    """Say, for each correction, why it cannot be made; empty if it can."""
    if merged or isinstance(spec, Choice) or getattr(spec, "time", None):
        return dict.fromkeys(("truncation", "weights"), "is not for Choice, time= or rest='other'")
    single = isinstance(spec, Demand) and not (spec.floor or spec.weights)
    single &= len(items.item) == len(items.sold) and not keep.by_lot
    grouped = by is not None and any(by in own.columns for own in spec.parsed.varying)
    unweighted = grouped or spec.population or getattr(spec, "dispersion", None) == "lognormal"
    return {
        "truncation": "needs Demand, with one row for each item, a rule of popularity, and no "
        "weights or floor" * (not single),
        "weights": "weights rows, so it is not for random=, population=, a lognormal row effect or "
        "items that have a bracket" * bool(unweighted or keep.name == "random"),
    }


def _floor(sold: Floats, kept: Flags) -> float:
    """Return the largest dropped outcome; if outcomes are rounded, the most that rounds to it."""
    dropped, least = sold[~kept].max(), sold[kept].min()
    if len(np.unique(sold)) < len(sold):
        dropped = (dropped + least) / 2
    # A file's rounding must not lift the floor above a kept row.
    return float(f"{min(dropped, least * (1 - 1e-9)):.12g}")


def _weights(spec: FormulaSpec, table: pd.DataFrame, items: Items, kept: Flags) -> Floats:
    """Return inverse chances, scaled to the number of equal rows that would say as much."""
    chance = chances(items.shares, int(kept.sum()))
    inverse = items.by_row(np.divide(kept, chance, np.zeros(len(kept)), where=chance > 0), 1.0)
    earlier = selection.WEIGHT in table
    own = columns.positive(table, selection.WEIGHT) if earlier else row_weights(spec, table)
    return own * inverse * (own @ inverse) / (own @ inverse**2)


def _whole_tasks(spec: Choice, table: pd.DataFrame, rows: Flags) -> Flags:
    """Keep the tasks whose answers are all still there, and which still offer a choice."""
    task, answered = spec.table.answers.number(table), spec.outcomes(table) != 0
    intact = (np.bincount(task, answered & ~rows) == 0) & (np.bincount(task, rows) > 1)
    if not intact.any():
        raise InputError("No task is left with two alternatives. Keep more items.")
    return rows & intact[task]
