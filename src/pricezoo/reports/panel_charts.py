"""Charts with several panels, from tables."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pricezoo.arrays import Floats
from pricezoo.reports.figures import (
    ACCENT,
    DASHED,
    FAINT,
    INK,
    panels,
    plain_numbers,
    short,
    styled,
)

_TITLE = {"fontsize": 8}
_NARROW, _WIDE = 14, 22


def band(axes: Axes, x: object, table: pd.DataFrame) -> None:
    """Draw estimates as a line within its interval."""
    places = np.asarray(x, float)
    axes.fill_between(places, table["lower"], table["upper"], color=FAINT, alpha=0.5, linewidth=0)
    axes.plot(places, table["mean"], color=ACCENT)
    plain_numbers(axes)


def _label(figure: Figure, x_label: str, y_label: str = "") -> Figure:
    figure.supxlabel(short(x_label), fontsize=10)
    if y_label:
        figure.supylabel(short(y_label), fontsize=10)
    return figure


@styled
def trellis(lines: pd.DataFrame, points: list[tuple[Floats, Floats]], y_label: str) -> Figure:
    """Plot each group's data under its fitted line; `lines` is by group and x."""
    figure, grid = panels(len(points), 3, 1.7 if len(points) > 3 else 2.6)
    groups = lines.groupby(level=0, sort=False)
    for axes, (name, own), (x, y) in zip(grid, groups, points, strict=True):
        axes.plot(x, y, ".", color=INK, markersize=2.5 if len(x) > 20 else 5, alpha=0.5)
        band(axes, own.index.get_level_values(1), own)
        axes.set_title(short(name, _NARROW), _TITLE)
    return _label(figure, lines.index.names[1], y_label)


@styled
def curves(table: pd.DataFrame, x_label: str, across: int, marks: dict[object, float]) -> Figure:
    """Plot a curve with its interval for each label of a table's first level, marked at one x."""
    groups = table.groupby(level=0, sort=False)
    figure, grid = panels(len(groups), across, 1.7, sharey=across > 1)
    for axes, (name, own) in zip(grid, groups, strict=True):
        band(axes, own.index.get_level_values(1), own)
        axes.locator_params("x", nbins=7 if across == 1 else 3)
        if name in marks:
            axes.axvline(marks[name], **DASHED)
        axes.set_title(short(name, _WIDE), {"fontsize": 9})
    return _label(figure, x_label)


@styled
def scatters(pairs: list[tuple[pd.Series, pd.DataFrame, str]]) -> Figure:
    """Plot estimates against a number or a label, in a panel for each pair."""
    figure, grid = panels(len(pairs), 2, 2.4)
    for axes, (x, table, name) in zip(grid, pairs, strict=True):
        places = x.to_numpy()
        if x.dtype.kind not in "iuf" or x.nunique() <= 3:
            codes, levels = x.factorize(sort=True)
            places = codes + np.linspace(-0.2, 0.2, len(codes))
            turn: dict[str, Any] = {"rotation": 30, "ha": "right"} if len(levels) > 3 else {}
            axes.set_xticks(range(len(levels)), [short(own, _NARROW) for own in levels], **turn)
        axes.vlines(places, table["lower"], table["upper"], color=FAINT, linewidth=0.8)
        axes.plot(places, table["mean"], "o", color=ACCENT, markersize=3)
        axes.set_xlabel(short(x.name, _WIDE), fontsize=9)
        axes.set_ylabel(short(name, _WIDE), fontsize=9)
    return figure


@styled
def densities(values: dict[str, Floats], x_label: str) -> Figure:
    """Plot the distribution of each set of values, with a line at 0."""
    figure, grid = panels(len(values), 3, 1.2)
    for axes, (name, own) in zip(grid, values.items(), strict=True):
        heights, edges = np.histogram(own, 40, tuple(np.quantile(own, [0.002, 0.998])))
        axes.fill_between((edges[1:] + edges[:-1]) / 2, heights, color=FAINT, linewidth=0)
        axes.axvline(0, color=INK, linewidth=0.8, linestyle="--")
        axes.set(yticks=[], ylim=(0, None))
        axes.spines["left"].set_visible(False)
        axes.set_title(short(name, _NARROW), _TITLE)
    return _label(figure, x_label)
