"""Imports run one way, and the command line starts without the scientific stack."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pricezoo

STAGES = [
    "tables",
    "priors",
    "models",
    "inference",
    "decisions",
    "checks",
    "pruning",
    "simulations",
    "reports",
]
SOURCE = Path(pricezoo.__file__).parent


def imported_parts(node):
    """Name the parts of pricezoo that a statement imports, in any of the ways to write it."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return set()
    assert not getattr(node, "level", 0), "Imports are absolute."
    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
    names = [prefix + alias.name for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("pricezoo.")}


def test_no_stage_imports_a_later_one_but_for_spec_fit():
    backwards = set()
    for place, stage in enumerate(STAGES):
        for path in (SOURCE / stage).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                later = imported_parts(node) & {*STAGES[place + 1 :], "scenarios", "cli"}
                backwards |= {(path.relative_to(SOURCE).as_posix(), part) for part in later}
    assert backwards == {("models/spec.py", "inference")}


def test_public_signatures_can_be_inspected():
    members = [getattr(pricezoo, name) for name in pricezoo.__all__]
    for cls in filter(inspect.isclass, list(members)):
        members += [method for name, method in inspect.getmembers_static(cls) if name[0] != "_"]
    signatures = [inspect.signature(member) for member in members if inspect.isfunction(member)]
    assert len(signatures) > len(pricezoo.__all__)


def test_the_command_line_imports_nothing_heavy_until_it_runs():
    script = "import sys, pricezoo.cli; print(*{'numpy', 'pandas', 'pymc'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
