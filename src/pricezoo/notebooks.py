"""How objects show in a notebook."""

from html import escape

import pandas as pd


def as_html(title: str, sentences: list[str], table: pd.DataFrame) -> str:
    """Return a heading, some sentences and a table. Dollar signs in them do not start maths."""
    with pd.option_context("display.max_colwidth", None):
        shown = table.to_html(max_rows=40, float_format="{:.4g}".format, border=0)
    lines = "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)
    head = f"<p><strong>{escape(title)}</strong></p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{head}{lines}{shown}</div>'
