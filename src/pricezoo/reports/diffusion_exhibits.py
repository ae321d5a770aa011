"""The pictures of new products."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pricezoo.decisions import diffusion
from pricezoo.inference.diffusion_fit import DiffusionFit
from pricezoo.reports import charts
from pricezoo.reports.exhibits import MEDIANS, Exhibit
from pricezoo.reports.figures import DASHED, INK, panels, short, styled
from pricezoo.reports.panel_charts import band

_MOST_SHOWN, _HEADROOM = 12, 4


def forecast(fit: DiffusionFit, periods: int | None = None) -> Exhibit:
    """Plot each product's sales, fitted and forecast."""
    table = diffusion.forecast(fit, periods, past=True)
    sold = table["observed"].groupby(level=0, sort=False).sum()
    shown = table[table.index.isin(sold.nlargest(_MOST_SHOWN).index, 0)]
    caption = (
        "The points are the sales, and the forecast starts at the dashed line. A band that leaves "
        f"its panel goes on in the table. {MEDIANS}"
    )
    if len(sold) > _MOST_SHOWN:
        caption += f" The {_MOST_SHOWN} that have sold most are drawn."
    return Exhibit("Forecast", caption, _curves(shown, fit.spec.sales), table)


def diffusion_check(fit: DiffusionFit) -> Exhibit:
    """Plot how far each period's sales lie from the curve, which shows what the curve misses."""
    design = fit.design
    sales = fit.curves.sales(design.product, design.age)
    gaps = ((design.outcome[:, None] - sales.mean()) / sales.std()).mean(axis=1)
    index = pd.Index(design.age, name="periods since launch")
    groups = pd.Series(gaps, index).groupby(level=0)
    table = pd.DataFrame({"gap": groups.mean(), "rows": groups.size()})
    caption = (
        "Sales less the curve, in standard deviations of the noise. They should scatter around 0, "
        "mostly within 2. Long runs on one side mean that the curve has the wrong shape, and "
        "that the forecast's intervals are too narrow."
    )
    return Exhibit("Data against the model", caption, charts.gaps(index, gaps), table)


@styled
def _curves(table: pd.DataFrame, label: str) -> Figure:
    groups = table.groupby(level=0, sort=False)
    figure, grid = panels(len(groups), 2, 2.0 if len(groups) > 1 else 3.4)
    for axes, (name, own) in zip(grid, groups, strict=True):
        lines = own.filter(like="sales").set_axis(["mean", "lower", "upper"], axis=1)
        band(axes, own["age"], lines)
        axes.plot(own["age"], own["observed"], ".", color=INK, markersize=4)
        axes.axvline(own["age"][own["observed"].notna()].max() + 0.5, **DASHED)
        axes.set_ylim(0, np.fmin(axes.get_ylim()[1], _HEADROOM * lines["mean"].max()))
        axes.locator_params("x", nbins=5, integer=True)
        flag = "" if own["identified"].iloc[0] else "\n(size not identified)"
        axes.set_title(short(name) + flag, {"fontsize": 9})
    figure.supxlabel("periods since launch", fontsize=10)
    figure.supylabel(short(label), fontsize=10)
    return figure
