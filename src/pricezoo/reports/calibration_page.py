"""The report of calibration studies, with their ranks' departures from uniformity."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pricezoo.reports.exhibits import Exhibit
from pricezoo.reports.figures import ACCENT, ALARM, FAINT, WIDTH, Picture, short, styled
from pricezoo.reports.rendering import write_page
from pricezoo.simulations import uniformity
from pricezoo.simulations.calibration import Calibration
from pricezoo.simulations.replicates import DRAWS
from pricezoo.simulations.suite import verdicts

PANELS, _PANELS_IN_A_SUITE = 24, 2
_CAPTION = (
    "Each line is the share of replicates in which the truth lies below a posterior quantile, less "
    "that quantile. A line that leaves the band fails. A hump means a posterior that is too high, "
    "and a dip one that is too low. A hump and then a dip means too narrow; the reverse, too wide."
)


def calibration_report(results: dict[str, Calibration], path: str | Path) -> Path:
    """Write one page for some studies, by name."""
    most = PANELS if len(results) == 1 else _PANELS_IN_A_SUITE
    return write_page(
        "calibration.html",
        path,
        failed=[name for name, result in results.items() if not result.passed],
        # Each study's own section gives these two, and with them the table is wider than the page.
        verdicts=verdicts(results).drop(columns=["rejected", "quantities"]),
        studies=[(name, own, rank_exhibit(own, most)) for name, own in results.items()],
    )


def rank_exhibit(result: Calibration, most: int) -> Exhibit | None:
    """Show the least uniform quantities; after a failure, more of them."""
    if result.table.empty:
        return None
    most = most if result.passed else PANELS
    shown = f" These are the {most} least uniform quantities." * (len(result.table) > most)
    return Exhibit("Ranks", _CAPTION + shown, ecdf_differences(result, most), result.table)


@styled
def ecdf_differences(result: Calibration, most: int) -> Figure:
    """Plot how far the ranks' distribution function lies from the uniform one, by quantity."""
    table, total = result.table.sort_values("p_value").head(most), len(result.ranks)
    inside = uniformity.band(total, DRAWS + 1, result.rate_per_quantity)
    quantile, lines = np.arange(1, DRAWS + 1) / (DRAWS + 1), -(-len(table) // 2)
    edges = np.array([inside.argmax(axis=1), total - inside[:, ::-1].argmax(axis=1)]) / total
    figure = Picture((WIDTH, 0.5 + 1.5 * lines))
    figure.set_layout_engine("none")
    # Fixed margins, since fitting so many panels would take seconds.
    margins = {"left": 0.13, "right": 0.98, "hspace": 0.55, "wspace": 0.12}
    margins |= {"top": 1 - 0.4 / figure.get_figheight(), "bottom": 0.5 / figure.get_figheight()}
    panels = figure.subplots(lines, 2, sharex=True, sharey=True, gridspec_kw=margins).ravel()
    for axes, (name, row) in zip(panels, table.iterrows(), strict=False):
        below = uniformity.counts_below(result.ranks[name].to_numpy(), DRAWS + 1) / total
        axes.fill_between(quantile, *(edges - quantile), color=FAINT, alpha=0.4, linewidth=0)
        axes.plot(quantile, below - quantile, color=ACCENT if row["passed"] else ALARM)
        axes.set_title(short(name, 24), fontsize=8)
        axes.set_xticks([0.1, 0.5, 0.9])
    for spare in panels[len(table) :]:
        spare.set_visible(False)
    figure.supxlabel("posterior quantile", fontsize=10)
    return figure
