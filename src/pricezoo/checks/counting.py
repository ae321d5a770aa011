"""How often each level was chosen, before any model is fitted."""

import numpy as np
import pandas as pd

from pricezoo.errors import InputError
from pricezoo.inference.intervals import stacked
from pricezoo.models.choice import Choice
from pricezoo.tables import columns

_MOST_VALUES, _BINS = 12, 5


def counts(spec: Choice, data: pd.DataFrame) -> pd.DataFrame:
    """Return how often each level of each attribute was `shown` and `chosen`, and the `share`.

    A number with many values is cut into bins. `MaxDiff` has `best`, `worst` and their difference
    over `shown` as its `score`. A dual response counts its first answer under the attributes, and
    its second under `none`. Held-out tasks count too, and weights do not.
    """
    if not isinstance(spec, Choice):
        raise InputError(f"counts() needs a Choice or MaxDiff spec, not {type(spec).__name__}.")
    table = spec.usable(data)
    outcome, none = spec.outcomes(table), ~spec.priced_rows(table)
    marks = {"shown": np.ones(len(table)), "chosen": outcome != 0}
    if spec.table.answers.best_worst:
        marks = {"shown": marks["shown"], "best": outcome > 0, "worst": outcome < 0}
    rows, found = pd.DataFrame(marks).astype(int), {}
    for name in spec.parsed.predictors:
        kept = ~none & ~columns.is_missing(table, name)
        found[name] = _by_level(table[kept], name, rows[kept], labels=name in spec.label_columns)
    if none.any():
        found["none"] = rows[none].sum().to_frame("none").T
    names = pd.Index([name for name, own in found.items() for _ in own.index], name="attribute")
    result = pd.concat(found.values())
    result.index = stacked([names, result.index.astype(object).rename("level")])
    if "chosen" in result:
        return result.assign(share=result["chosen"] / result["shown"])
    return result.assign(score=(result["best"] - result["worst"]) / result["shown"])


def _by_level(table: pd.DataFrame, name: str, rows: pd.DataFrame, *, labels: bool) -> pd.DataFrame:
    levels = columns.levels_of(table, name)
    if labels or len(levels) <= _MOST_VALUES or isinstance(levels[0], str):
        sums = rows.groupby(columns.membership(table, name, levels).index).sum()
        return sums.set_axis(pd.Index(levels, object))
    values = pd.Series(columns.numbers(table, name))
    bins = pd.qcut(values, _BINS, labels=False, duplicates="drop").to_numpy()
    ends = values.groupby(bins).agg(["min", "max"]).to_numpy()
    return rows.groupby(bins).sum().set_axis([f"{low:g} to {high:g}" for low, high in ends])
