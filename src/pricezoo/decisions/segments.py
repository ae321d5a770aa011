"""The sizes, members and profiles of a fit's segments."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricezoo.arrays import Floats
from pricezoo.decisions.assigning import ASSIGNED
from pricezoo.decisions.segmentation import Segmentation, classified, segmentation, segments_of
from pricezoo.errors import InputError
from pricezoo.inference.convergence import mark_unconverged
from pricezoo.inference.fit import AnyFit
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, crossed, estimates
from pricezoo.options import listed
from pricezoo.tables import columns as cells
from pricezoo.tables.sums import adder

TINY = 0.01
_MOST_LEVELS = 30


@mark_unconverged
def segments(fit: AnyFit, *, prob: float = PROB) -> pd.DataFrame:
    """Return each class's or component's share of the population, largest first.

    `assigned` counts the fitted units for which it is the likeliest, and `certainty` is their
    average chance of being in it. `tiny` flags a share under 1%, which the data hardly support.
    """
    return size_table(segmentation(fit, "segments"), prob)


def size_table(found: Segmentation, prob: float) -> pd.DataFrame:
    """Do what `segments` does."""
    best = pd.Series(found.chances.max(axis=1)).groupby(found.chances.argmax(axis=1))
    own = best.agg(["size", "mean"]).reindex(range(len(found.segments)))
    table = estimates(found.sizes, found.segments, prob)
    return table.assign(
        assigned=own["size"].fillna(0).to_numpy(int),
        certainty=own["mean"].to_numpy(),
        tiny=table["mean"] < TINY,
    )


@mark_unconverged
def membership(fit: AnyFit, data: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return each unit's chance of being in each segment, and the likeliest as `assigned_class`.

    Parameters
    ----------
    fit
        A fit with `LatentClasses`, `Mixture` or `DirichletProcess`, or of `Clusters`.
    data
        Other units to classify, for `LatentClasses` or `Clusters`. Only what this table holds
        counts: its outcomes if it has that column, and any covariates.
    """
    if data is None:
        found = segmentation(fit, "membership")
        units, chances = found.units, found.chances
    else:
        units, chances = classified(fit, data)
    table = pd.DataFrame(chances, units, segments_of(fit).rename(None))
    return table.assign(**{ASSIGNED: chances.argmax(axis=1) + 1})


@mark_unconverged
def profiles(
    fit: AnyFit, columns: str | Sequence[str] | None = None, *, prob: float = PROB
) -> pd.DataFrame:
    """Return the average of some columns among each segment's members, and among all in `overall`.

    A column of labels gives a share for each level. Each unit counts once, by the average of its
    rows that are not empty. By default, the columns are those that the model reads. The
    intervals allow for doubt about membership, and for the units being a sample.

    Where membership is uncertain, this understates how the segments differ in a column that the
    model does not read. `three_step` corrects for that.
    """
    return profile_table(fit, segmentation(fit, "profiles"), columns, prob)


def profile_table(fit: AnyFit, found: Segmentation, columns: object, prob: float) -> pd.DataFrame:
    """Do what `profiles` does."""
    names = _described(fit) if columns is None else listed(columns)
    values = {label: own for name in names for label, own in _numbers(fit, name).items()}
    if not values:
        raise InputError("profiles() needs columns= to describe the segments by.")
    rows, add = np.column_stack([*values.values()]), adder(found.unit)
    known = add @ np.isfinite(rows).astype(float)
    means, known = add @ np.nan_to_num(rows) / np.maximum(known, 1), (known > 0).astype(float)
    overall, draws = means.sum(axis=0) / known.sum(axis=0), []
    # A Bayesian bootstrap, since the units are a sample.
    luck = np.random.default_rng(fit.record.seed).standard_exponential(found.labels.shape)
    for segment in range(len(found.segments)):
        inside = (found.labels == segment) * luck
        sums, counts = means.T @ inside, known.T @ inside
        # In a draw where the segment is empty, its average over the other draws stands in.
        with np.errstate(invalid="ignore"):
            usual = sums.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True)
            draws.append(np.where(counts > 0, sums / counts, usual))
    index = crossed(pd.Index([*values], name="column"), found.segments)
    table = estimates(np.stack(draws, axis=1).reshape(len(index), -1), index, prob)
    return table.assign(overall=overall.repeat(len(found.segments)))


def _described(fit: AnyFit) -> list[str]:
    if not isinstance(fit, FormulaFit):
        return list(fit.spec.columns)
    covariates = fit.spec.traits or getattr(getattr(fit.spec, "table", None), "covariates", None)
    names = covariates.columns if covariates else []
    if fit.design.family == "choice":
        return names
    own = [*names, *fit.spec.response.columns, *fit.spec.parsed.predictors]
    few = [name for name in own if fit.data[name].nunique() <= _MOST_LEVELS]
    return [name for name in dict.fromkeys(own) if name in few or not _is_labels(fit, name)]


def _is_labels(fit: AnyFit, name: str) -> bool:
    return name in fit.spec.label_columns or cells.column(fit.data, name).dtype.kind not in "biuf"


def _numbers(fit: AnyFit, name: str) -> dict[str, Floats]:
    """Return a column as numbers, or as a mark for each level. An empty cell is NaN."""
    present = ~cells.is_missing(fit.data, name)
    if not present.any():
        raise InputError(f"Column {name!r} is empty.")
    table, values = fit.data.loc[present, [name]], np.full(len(present), np.nan)
    if not (
        _is_labels(fit, name)
        and (name in fit.spec.label_columns or cells.holds_labels(table, name))
    ):
        values[present] = cells.numbers(table, name)
        return {name: values}
    if len(levels := cells.levels_of(table, name)) > _MOST_LEVELS:
        raise InputError(
            f"{name!r} has {len(levels):,} levels, and a profile takes {_MOST_LEVELS}."
        )
    values[present] = cells.membership(table, name, levels).index
    return {
        f"{name}[{level}]": np.where(present, values == code, np.nan)
        for code, level in enumerate(levels)
    }
