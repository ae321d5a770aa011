"""Charts with one panel, from tables."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pricezoo.arrays import Floats
from pricezoo.reports.figures import ACCENT, DASHED, FAINT, INK, canvas, short, styled

_MOST_LABELS, _MOST_MARKS, _LINE = 40, 150, 17


@styled
def intervals(
    table: pd.DataFrame,
    label: str,
    *,
    reference: float | None = None,
    band: tuple[float, float] | None = None,
    marks: Floats | None = None,
) -> Figure:
    """Plot estimates from top to bottom. `band` shades a range behind them.

    `marks` are values to compare with. A long table that is sorted by its means is drawn without
    names, at evenly spaced ranks.
    """
    count = len(table)
    ranked = table["mean"].is_monotonic_increasing or table["mean"].is_monotonic_decreasing
    named = count <= _MOST_LABELS or not ranked
    step = 1 if named else math.ceil(count / _MOST_MARKS)
    place = np.union1d(np.arange(0, count, step), [count - 1])
    shown = table.iloc[place]
    names = [short(_joined(name), _LINE) for name in shown.index]
    lines = 1 + max(name.count("\n") for name in names)
    figure, axes = canvas(0.9 + (0.13 + 0.17 * lines) * count if named else 4.2)
    if reference is not None:
        axes.axvline(reference, **DASHED)
    if band is not None:
        axes.axvspan(*band, color=FAINT, alpha=0.3, linewidth=0)
    axes.hlines(place + 1, shown["lower"], shown["upper"], color=ACCENT if named else FAINT)
    axes.plot(shown["mean"], place + 1, "o", color=ACCENT, markersize=5 if named else 2)
    if marks is not None:
        axes.plot(marks[place], place + 1, "x", color=INK, markersize=5)
    if named:
        axes.set_yticks(place + 1, names)
    else:
        drawn = f" ({len(place)} of {count:,} drawn)" * (len(place) < count)
        axes.set_ylabel(f"{short(table.index.name or 'row')}, ranked{drawn}")
    margin = 0.7 if named else 0.02 * count
    axes.set(xlabel=short(label), ylim=(count + margin, 1 - margin))
    return figure


@styled
def distribution_check(observed: Floats, replicated: Floats, label: str) -> Figure:
    """Plot the distribution of the outcome against those of simulated outcomes, one a column."""
    low, high = np.quantile(np.c_[observed, replicated], [0.001, 0.999])
    edges = np.linspace(low, high, 31)
    middles = (edges[1:] + edges[:-1]) / 2
    figure, axes = canvas(3.2)
    for place, outcome in enumerate(replicated.T):
        name = None if place else "simulated"
        axes.plot(middles, np.histogram(outcome, edges)[0], color=FAINT, linewidth=0.7, label=name)
    axes.plot(middles, np.histogram(observed, edges)[0], color=INK, linewidth=2, label="observed")
    axes.set(xlabel=short(label), ylabel="rows")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@styled
def count_check(table: pd.DataFrame, things: str) -> Figure:
    """Plot the `observed` percentage of things in each class, over simulated intervals."""
    figure, axes = canvas(1.3 + 0.28 * len(table))
    place = np.arange(len(table))
    axes.hlines(place, table["lower"], table["upper"], color=FAINT, linewidth=9, label="simulated")
    axes.plot(table["observed"], place, "o", color=INK, markersize=5, label="observed")
    axes.set_yticks(place, [short(name) for name in table.index])
    axes.set(xlabel=f"% of {things}", ylabel=short(table.index.name), ylim=(len(table) - 0.3, -0.7))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@styled
def calibration(table: pd.DataFrame, event: str) -> Figure:
    """Plot `observed` against `predicted` percentages, over simulated intervals."""
    figure, axes = canvas(3.8)
    predicted = table["predicted"]
    axes.plot(*[predicted.iloc[[0, -1]]] * 2, **DASHED)
    band = table["lower"], table["upper"]
    axes.vlines(predicted, *band, color=FAINT, linewidth=9, label="simulated")
    axes.plot(predicted, table["observed"], "o", color=INK, markersize=4, label="observed")
    axes.set(xlabel="predicted chance, %", ylabel=f"% {event}")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@styled
def histogram(values: pd.Series, label: str, mark: float) -> Figure:
    """Plot the distribution of a value over respondents, with a dashed line at one."""
    figure, axes = canvas(2.8)
    axes.hist(values, 30, color=FAINT)
    axes.axvline(mark, color=INK, linewidth=0.8, linestyle="--")
    axes.set(xlabel=label, ylabel="respondents")
    return figure


@styled
def bubbles(counts: pd.Series) -> Figure:
    """Plot counts over the two levels of their index, as the areas of circles."""
    figure, axes = canvas(3.8)
    x, y = (counts.index.get_level_values(level) for level in (0, 1))
    axes.scatter(x, y, 300 * counts / counts.max(), color=ACCENT, alpha=0.6, linewidths=0)
    axes.set(xlabel=x.name, ylabel=y.name)
    axes.margins(0.07)
    return figure


@styled
def against(x: pd.Series, table: pd.DataFrame, x_label: str, y_label: str) -> Figure:
    """Plot estimates against other values of the same things, with the line of equality."""
    figure, axes = canvas(4.2)
    middle = float(table["mean"].mean())
    axes.axline((middle, middle), slope=1, **DASHED)
    axes.vlines(x, table["lower"], table["upper"], color=FAINT, linewidth=1)
    axes.plot(x, table["mean"], "o", color=ACCENT, markersize=3)
    axes.set(xlabel=short(x_label), ylabel=short(y_label))
    axes.locator_params("x", nbins=5)  # More run together on a phone.
    return figure


@styled
def gaps(x: pd.Index, values: Floats) -> Figure:
    """Plot standardised residuals, over the band that should hold most of them."""
    figure, axes = canvas(3.0)
    axes.axhspan(-2, 2, color=FAINT, alpha=0.3, linewidth=0)
    axes.axhline(0, **DASHED)
    axes.plot(x, values, "o", color=INK, markersize=3)
    axes.set(xlabel=short(x.name), ylabel="standard deviations")
    return figure


def _joined(label: object) -> object:
    return ": ".join(map(str, label)) if isinstance(label, tuple) else label
