"""Fill a template, and write it as one HTML page that needs nothing else."""

import base64
import hashlib
import io
import math
from importlib import resources
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from pricezoo.writing import atomically

_MOST_TABLE_ROWS = 300
_PRICE_COLUMNS = ("price", "current_price", "quoted")
_WIDTHS = {"desk": 7.5, "phone": 3.9}
"""Inches. Each picture is laid out twice, so that its text is never shrunk."""


def write_page(template: str, path: str | Path, **values: object) -> Path:
    """Write a page, and return its path."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pricezoo.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"picture": _picture, "cell": _cell}
    script = resources.files("pricezoo.reports").joinpath("templates/slider.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    templates.globals |= {"most_rows": _MOST_TABLE_ROWS, "script": script, "script_digest": digest}
    page = templates.get_template(template).render(**values)
    with atomically(path) as partial:
        partial.write_text(page, encoding="utf-8")
    return Path(path)


def _picture(figure: Figure, screen: str) -> str:
    """Return a figure as an image's address. Its text stays text, set in the browser's fonts."""
    svg = io.BytesIO()
    figure.set_figwidth(_WIDTHS[screen])
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _cell(value: object, column: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "n/a"
    if column in _PRICE_COLUMNS and 1 <= abs(value) < 1000:
        return f"{value:.2f}"
    if column == "r_hat":
        return f"{value:.3f}"
    return f"{value:,.0f}" if column.startswith("ess") or abs(value) >= 100 else f"{value:#.3g}"
