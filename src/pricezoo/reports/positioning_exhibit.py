"""The positioning map."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pricezoo.arrays import Floats
from pricezoo.decisions.audience import Who
from pricezoo.decisions.positioning import map_of
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB
from pricezoo.reports.choice_exhibits import label_extrapolated
from pricezoo.reports.exhibits import Exhibit
from pricezoo.reports.figures import ACCENT, FAINT, INK, canvas, short, styled

_MOST_NAMED = 20
_LABEL_ROOM = np.array([0.2, 0.05])
"""Labels nearer than this, as shares of the map's width, would overlap."""


def positioning(
    fit: FormulaFit,
    products: pd.DataFrame | None = None,
    *,
    attribute: str | None = None,
    extrapolate: bool = False,
    **who: Unpack[Who],
) -> Exhibit:
    """Plot products so that close substitutes lie together."""
    found = map_of(fit, products, attribute, PROB, who, extrapolate=extrapolate)
    caption = (
        "Products lie close if the same people choose between them, so each takes most from its "
        f"neighbours. Areas are shares, and lines are {PROB:.0%} intervals. Only distances mean "
        f"anything; the two axes show {sum(found.explained):.0%} of the differences."
    )
    if products is None:
        caption += f" The products differ only in {found.table.index.name}."
    figure = _map(found.table, found.explained)
    if "extrapolated" in found.table:
        label_extrapolated(figure)
    return Exhibit("Positioning map", caption, figure, found.table)


@styled
def _map(table: pd.DataFrame, explained: Floats) -> Figure:
    figure, axes = canvas(5.2)
    axes.hlines(table["y"], table["x_lower"], table["x_upper"], color=FAINT, linewidth=0.8)
    axes.vlines(table["x"], table["y_lower"], table["y_upper"], color=FAINT, linewidth=0.8)
    sizes = 8 + 250 * table["share"] / table["share"].max()
    axes.scatter(table["x"], table["y"], sizes, color=ACCENT, alpha=0.7, linewidths=0, zorder=3)
    named = table.nlargest(_MOST_NAMED, "share").sort_values("y")
    room, taken = _LABEL_ROOM * np.ptp(table["x"]), np.zeros((0, 2))
    for label, place in zip(named.index, named[["x", "y"]].to_numpy(), strict=True):
        spot = place + np.array([0, room[1]])
        while (abs(taken - spot) < room * 0.99).all(axis=1).any():
            spot[1] += room[1] / 2
        taken = np.r_[taken, spot[None]]
        line = {"arrowstyle": "-", "color": INK, "linewidth": 0.4}
        axes.annotate(short(label), place, spot, ha="center", fontsize=9, arrowprops=line)
    axes.update_datalim(taken)
    axes.set_aspect("equal", "datalim")
    axes.margins(0.12)
    labels = [f"axis {place}: {share:.0%}" for place, share in enumerate(explained, 1)]
    axes.set(xlabel=labels[0], ylabel=labels[1], xticks=[], yticks=[])
    return figure
