"""The manual's examples run, its links lead somewhere, and its spec files fit."""

import inspect
import re
import runpy
import shutil

import pytest
from pages import ADDING_A_MODEL, ROOT, run_blocks

import pricezoo as pz

API = ROOT / "docs/api.md"
FOLDERS = ("docs", "models", "priors", "reports", "simulations")


def files(pattern):
    return sorted(path for folder in FOLDERS for path in (ROOT / folder).glob(pattern))


def name(path):
    return path.relative_to(ROOT).as_posix()


PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *files("*.md")]


# The page on adding a model has a test file of its own.
@pytest.mark.parametrize("page", [page for page in PAGES if page != ADDING_A_MODEL], ids=name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    for folder in ("models", "priors"):  # Examples name spec files from the top of the checkout.
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    run_blocks(page)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", files("*.toml"), ids=name)
def test_spec_file_fits_its_example_table(path, tmp_path):
    [example] = re.findall(r"# Table: pz\.examples\.(\w+)\(\)", path.read_text(encoding="utf-8"))
    getattr(pz.examples, example)().to_csv(tmp_path / "table.csv", index=False)
    spec = pz.read_spec(path)
    fit = spec.fit(pz.read_table(tmp_path / "table.csv", spec), seed=1)
    assert fit.converged
    assert fit.sampler == "structured"


def test_the_api_page_is_current():
    rebuilt = runpy.run_path(ROOT / "docs/rebuild_api.py")["text"]()
    assert API.read_text(encoding="utf-8") == rebuilt, "Run docs/rebuild_api.py."


def test_the_api_page_describes_every_public_name():
    text = API.read_text(encoding="utf-8")
    described = set(re.findall(r"^\| `pz\.([\w.]+)[^`]*` \| [^| ]", text, re.MULTILINE))
    wanted = {name for name in pz.__all__ if not inspect.ismodule(getattr(pz, name))}
    for module in pz.plots, pz.examples:
        prefix, own = module.__name__.rpartition(".")[2], vars(module).items()
        made_here = [n for n, f in own if inspect.isfunction(f) and f.__module__ == module.__name__]
        wanted |= {f"{prefix}.{name}" for name in made_here if name[0] != "_"}
    assert wanted - described == set()
