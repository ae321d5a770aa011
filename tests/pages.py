"""The manual's pages, and how to run their examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
ADDING_A_MODEL = ROOT / "docs/adding-a-model.md"


def run_blocks(page):
    """Run a page's Python blocks in order, and return the names that they define."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        padding = "\n" * text.count("\n", 0, block.start(1))  # Tracebacks give the page's lines.
        exec(compile(padding + block[1], str(page), "exec"), namespace)
    return namespace
