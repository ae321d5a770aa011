"""Charts of segments and of densities, from tables."""

from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from pricezoo.arrays import Floats, Ints
from pricezoo.reports.figures import ACCENT, DASHED, FAINT, RULE, canvas, panels, short, styled
from pricezoo.reports.panel_charts import band

_COLOURS = "#1f6fb2", "#e08214", "#1b9e77", "#b3261e", "#7b5ea7", "#8c6d31", "#d36fb1", "#1d2733"
_SHAPES = "os^Dv"
_HELD = np.array([0.9, 0.75, 0.5, 0.25])
_TITLE, _LINE = {"fontsize": 8}, 18


@styled
def by_segment(table: pd.DataFrame, most: int, reference: float | None = None) -> Figure:
    """Plot estimates by segment, in a panel for each label of the table's first level."""
    groups = list(islice(table.groupby(level=0, sort=False), most))
    count, kind = len(groups[0][1]), table.index.names[1]
    figure, grid = panels(len(groups), 3, 0.75 + 0.2 * count, sharey=True)
    for axes, (name, own) in zip(grid, groups, strict=True):
        line = own["overall"].iloc[0] if reference is None else reference
        span = own["upper"].max() - own["lower"].min()
        if own["lower"].min() - span < line < own["upper"].max() + span:
            axes.axvline(line, **DASHED)
        axes.hlines(range(count), own["lower"], own["upper"], color=ACCENT)
        axes.plot(own["mean"], range(count), "o", color=ACCENT, markersize=4)
        axes.set_yticks(range(count), [f"{kind} {label}" for _, label in own.index])
        axes.set_ylim(count - 0.4, -0.6)
        axes.set_title(short(name, _LINE), _TITLE)
    return figure


@styled
def density_curves(table: pd.DataFrame, most: int, observed: Floats | None = None) -> Figure:
    """Plot a density for each label of the table's first level, over any values that were seen."""
    groups = list(islice(table.groupby(level=0, sort=False), most))
    figure, grid = panels(len(groups), 3, 1.5 if len(groups) > 3 else 2.2)
    for place, (axes, (name, own)) in enumerate(zip(grid, groups, strict=True)):
        at = own.index.get_level_values(1)
        if observed is not None:
            values = np.unique(observed[place])
            halves = (values[1:] + values[:-1]) / 2
            whole = np.r_[2 * values[0] - halves[0], halves, 2 * values[-1] - halves[-1]]
            edges = whole if len(values) <= 30 else np.linspace(at.min(), at.max(), 31)
            axes.stairs(*np.histogram(observed[place], edges, density=True), color=RULE)
        elif at.min() < 0 < at.max():
            axes.axvline(0, **DASHED)
        band(axes, at, own)
        axes.set(yticks=[], ylim=(0, None))
        axes.spines["left"].set_visible(False)
        axes.set_title(short(name, _LINE), _TITLE)
    return figure


@styled
def contours(density: pd.Series) -> Figure:
    """Shade the regions that hold given shares of a density on a grid."""
    figure, axes = canvas(4.2)
    grid, ordered = density.unstack(sort=False), np.sort(density.to_numpy())[::-1]
    levels = np.unique([*ordered[np.searchsorted(ordered.cumsum(), _HELD * ordered.sum())], np.inf])
    shades = LinearSegmentedColormap.from_list("", ["white", FAINT, ACCENT])(np.linspace(0.3, 1, 4))
    levels[-1] = 1.01 * ordered[0]
    axes.contourf(grid.index, grid.columns, grid.to_numpy().T, levels, colors=shades)
    axes.set(xlabel=short(grid.index.name), ylabel=short(grid.columns.name))
    return figure


@styled
def groups(points: pd.DataFrame, labels: Ints, pairs: list[tuple[int, int]]) -> Figure:
    """Plot points in some pairs of columns, with a colour and a shape for each label."""
    figure, grid = panels(len(pairs), 2, 2.8 if len(pairs) > 1 else 4)
    for axes, pair in zip(grid, pairs, strict=True):
        for label, own in points.iloc[:, [*pair]].groupby(labels):
            place = int(str(label)) - 1
            mark: dict[str, Any] = {
                "color": _COLOURS[place % len(_COLOURS)],
                "marker": _SHAPES[place % len(_SHAPES)],
            }
            axes.plot(
                *own.to_numpy().T, linestyle="", markersize=2.5, alpha=0.7, label=label, **mark
            )
        axes.set_xlabel(short(points.columns[pair[0]], _LINE), fontsize=9)
        axes.set_ylabel(short(points.columns[pair[1]], _LINE), fontsize=9)
    handles = grid[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=6, title="component", markerscale=2)
    return figure
