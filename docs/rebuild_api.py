"""Write `api.md` from the docstrings: `uv run python docs/rebuild_api.py`."""

import inspect
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import pricezoo as pz
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.models.regression import Regression

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/api.md"

TOPICS = {
    "Models": ("models", "models/README.md"),
    "Priors": ("priors", "priors/README.md"),
    "Fits": ("inference", "docs/fits.md", "docs/saved-fits.md", "docs/many-fits.md"),
    "Reading tables": ("tables", "docs/files.md", "docs/conjoint-files.md"),
    "Decisions": (
        "decisions",
        "docs/decisions.md",
        "docs/simulator.md",
        "docs/segments.md",
        "models/scale_usage.md",
        "docs/conjoint.md",
        "models/maxdiff.md",
        "models/bass.md",
    ),
    "Checks": (
        "checks",
        "docs/checks.md",
        "docs/segments.md",
        "docs/conjoint.md",
        "models/scale_usage.md",
    ),
    "Pruning": ("pruning", "docs/pruning.md"),
    "Calibration": ("simulations", "simulations/README.md"),
    "Reports": ("reports", "reports/README.md"),
    "Errors and warnings": ("errors", "docs/fits.md", "docs/saved-fits.md", "docs/checks.md"),
}
"""By heading: a part of the package, and the pages most likely to explain its names."""
MEMBER_PAGES = "docs/fits.md", "priors/README.md", "docs/checks.md"
SPEC_MEMBERS = "fit build resolve_priors prior_predictive changed to_dict to_bambi"
"""A spec's other members are for those who add a model."""
INTRODUCTION = """# API reference

After `import pricezoo as pz`. `help(pz.name)` gives a whole docstring. Tables of estimates are
pandas frames with `mean`, `lower` and `upper`, and `prob` is the interval's probability.

`docs/rebuild_api.py` writes this page from the docstrings.
"""


@cache
def manual() -> dict[str, str]:
    """Return the code that each page shows, in blocks and inline, by the page's path."""
    paths = sorted(ROOT.glob("[!.]*/*.md"))
    return {
        path.relative_to(ROOT).as_posix(): " ".join(
            re.findall(r"```.*?```|`[^`\n]+`", path.read_text(encoding="utf-8"), re.DOTALL)
        )
        for path in paths
        if path != PAGE
    }


def explaining(name: str, likely: Iterable[str], others: Iterable[str] = ()) -> str:
    """Return the likely page that shows a name most; failing that another, or else the first."""
    shown = re.compile(rf"(pz|fit|spec)\.{name}\b|`{name}[(`]")
    for pages in likely, others:
        counts = {page: len(shown.findall(manual()[page])) for page in pages}
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)
    return next(iter(likely))


def call(name: str, thing: Any) -> str:
    """Spell a call, without annotations."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return name
    given = inspect.signature(thing.__init__ if thing is pz.Prior else thing).parameters.values()
    fields = getattr(thing, "model_fields", {})
    plain = [
        own.replace(annotation=own.empty)
        for own in given
        if own.name != "self" and not (own.name == "kind" and fields)
    ]
    # A spec's first argument is optional only so that leaving it out can raise `InputError`.
    if plain and plain[0].name in fields and fields[plain[0].name].is_required():
        plain[0] = plain[0].replace(default=plain[0].empty)
    return f"{name}{inspect.Signature(plain)}"


def row(name: str, thing: Any, page: str = "") -> str:
    """Return a table's row: the call, its docstring's first paragraph, and any link."""
    summary = " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())
    cells = [f"`{call(name, thing)}`", summary]
    if page:
        label = page.removesuffix("/README.md").removesuffix(".md").split("/")[-1]
        link = page.removeprefix("docs/") if page.startswith("docs/") else f"../{page}"
        cells.append(f"[{label}]({link})")
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def section(heading: str, rows: list[str], note: str = "") -> str:
    """Return a heading and its table. Without a note to link to the manual, each row does."""
    header = "| Name | Summary |" + " Manual |" * (not note)
    rule = "|---" * (header.count("|") - 1) + "|"
    return "\n".join([heading, "", *([note, ""] if note else []), header, rule, *rows, ""])


def public_rows(part: str, pages: list[str]) -> Iterator[str]:
    """Yield a row for each public name in one part of the package, module by module."""
    things = {name: getattr(pz, name) for name in pz.__all__}
    homes = {n: own.__module__ for n, own in things.items() if not isinstance(own, ModuleType)}
    for name in sorted(homes, key=lambda name: (homes[name], name)):
        if (path := homes[name].split("."))[1] == part:
            card = f"models/{path[-1]}.md"
            page = card if card in manual() else explaining(name, pages, manual())
            yield row(f"pz.{name}", things[name], page)


def member_rows(prefix: str, kind: type, names: Iterable[str]) -> list[str]:
    """Return a row for each of a class's members."""
    return [row(f"{prefix}.{n}", getattr(kind, n), explaining(n, MEMBER_PAGES)) for n in names]


def members(kind: type) -> list[str]:
    """Name the public methods and properties in a class's own body."""
    return [
        name
        for name, own in vars(kind).items()
        if name[0] != "_" and (callable(own) or isinstance(own, property | cached_property))
    ]


def functions(module: ModuleType) -> list[str]:
    """Return a row for each function that a public module defines."""
    name = module.__name__.rpartition(".")[2]
    return [
        row(f"pz.{name}.{own}", function)
        for own, function in inspect.getmembers(module, inspect.isfunction)
        if own[0] != "_" and function.__module__ == module.__name__
    ]


def text() -> str:
    """Return the whole page."""
    on_fit = [*members(pz.Fit), "predict", "log_likelihood"]
    on_result = [row(f"result.{n}", getattr(pz.Calibration, n)) for n in members(pz.Calibration)]
    extras = {
        "Models": section("### On a spec", member_rows("spec", Regression, SPEC_MEMBERS.split())),
        "Priors": "`pz.priors` is the module that holds `Prior`.\n",
        "Fits": section("### On a fit", member_rows("fit", FormulaFit, on_fit)),
        "Calibration": section(
            "### On a result", on_result, "See [the verdict](../simulations/README.md#the-verdict)."
        ),
        "Reports": section(
            "### Plots",
            functions(pz.plots),
            "Each of `pz.plots` returns [a Matplotlib figure](../reports/README.md#plots).",
        ),
    }
    parts = [INTRODUCTION]
    for heading, (part, *pages) in TOPICS.items():
        parts += [section(f"## {heading}", list(public_rows(part, pages))), extras.get(heading, "")]
    note = "`pz.examples` simulates the tables for the [models' cards](../models/README.md)."
    parts.append(section("## Example tables", functions(pz.examples), note))
    return "\n".join(filter(None, parts))


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
