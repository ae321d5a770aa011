"""What every picture shares. None touches pyplot's global state."""

import functools
import io
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, ACCENT, FAINT = "#1d2733", "#1f6fb2", "#9db8d2"
RULE, ALARM = "#8793a0", "#b3261e"
DASHED: dict[str, Any] = {"color": RULE, "linewidth": 0.8, "linestyle": "--"}
"""A line to compare with."""
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A label such as "$5 & $10" is the user's text.
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": RULE,
    "axes.labelcolor": INK,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "pricezoo",
}
WIDTH = 7.5
_MOST_CHARACTERS = 40


class Picture(Figure):
    """A figure that keeps its style whenever it is saved, and shows in a notebook."""

    def savefig(self, *args: Any, **options: Any) -> None:
        """Save as Matplotlib does. Tick labels are made only now, so they need the style too."""
        with mpl.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def styled[**P](plot: Callable[P, Figure]) -> Callable[P, Figure]:
    """Make a plotting function draw in the reports' style."""

    @functools.wraps(plot)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with mpl.rc_context(STYLE):
            return plot(*args, **kwargs)

    return wrapped


def short(label: object, line: int = _MOST_CHARACTERS) -> str:
    """Wrap a label. A long one loses its middle, since similar names often differ at the end."""
    # SVG cannot hold control characters.
    text = "".join(letter if letter.isprintable() else " " for letter in str(label))
    if len(text) > _MOST_CHARACTERS:
        half = _MOST_CHARACTERS // 2
        text = f"{text[: half - 1]}…{text[-half:]}"
    return textwrap.fill(text, line)


def canvas(height: float) -> tuple[Figure, Axes]:
    """Return a figure with one panel."""
    figure = Picture((WIDTH, height))
    return figure, figure.subplots()


def panels(count: int, across: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure with a grid of panels, each of some height."""
    across = min(across, count)
    figure = Picture((WIDTH, 0.5 + height * (down := -(-count // across))))
    grid = list(figure.subplots(down, across, squeeze=False, **options).ravel())
    for axes in grid:
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=3)
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def plain_numbers(axes: Axes) -> None:
    """Write the vertical axis's numbers out, or with k, M and bn."""

    def spelt(value: float, _place: object) -> str:
        for size, mark in ((1e9, "bn"), (1e6, "M"), (1e3, "k")):
            if abs(value) >= size:
                return f"{value / size:.4g}{mark}"
        return f"{value:.4g}"

    axes.yaxis.set_major_formatter(spelt)
