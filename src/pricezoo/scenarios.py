"""Scenario files: TOML in which each table asks a fit one question."""

import inspect
from pathlib import Path
from typing import Any

import pandas as pd

import pricezoo
from pricezoo.decisions.audience import Who
from pricezoo.errors import InputError, suggestion
from pricezoo.inference.fit import AnyFit
from pricezoo.models.catalogue import read_toml
from pricezoo.options import listed
from pricezoo.tables.files import read_table
from pricezoo.tables.needs import Needed

_TABLES = ("data", "quotes", "products", "competitors")
_LABEL = "name"


def answers(fit: AnyFit, path: Path, decimal: str | None = None) -> dict[str, pd.DataFrame]:
    """Return a table for each section. Keys above the first serve all that take them."""
    entries = read_toml(path)
    asked = {name: own for name, own in entries.items() if isinstance(own, dict) and "ask" in own}
    shared = {key: value for key, value in entries.items() if key not in asked}
    unused, calls = set(shared), {}
    for name, entry in asked.items():
        options = dict(entry)
        if not _is_question(question := options.pop("ask")):
            hint = suggestion(question, filter(_is_question, dir(pricezoo)))
            raise InputError(f"In {path}, [{name}] asks for {question!r}. {hint}")
        function = getattr(pricezoo, question)
        parameters = dict(list(inspect.signature(function).parameters.items())[1:])
        takes = [*parameters, *(Who.__annotations__ if parameters.pop("who", None) else ())]
        for key in options.keys() - (set(takes) - {"who"}):
            raise InputError(f"In {path}, [{name}] has no option {key!r}. {suggestion(key, takes)}")
        options = {key: value for key, value in shared.items() if key in takes} | options
        for key, parameter in parameters.items():
            if parameter.default is parameter.empty and key not in options:
                raise InputError(f"In {path}, [{name}] needs {key} = ....")
        unused -= set(takes)
        calls[name] = function, options
    if unused or not asked:
        subject = f"nothing uses {min(unused)!r}" if unused else "there is no question"
        raise InputError(f'In {path}, {subject}. A question is a [section] with ask = "...".')
    tables = {}
    for name, (function, options) in calls.items():
        try:
            for key in options.keys() & _TABLES:
                options[key] = _table(fit, options, key, path.parent, decimal)
            tables[name] = function(fit, **options)
        except InputError as error:
            raise InputError(f"In {path}, [{name}]: {error}") from None
    return tables


def _is_question(name: object) -> bool:
    public = getattr(pricezoo, str(name), None)
    return inspect.isfunction(public) and public.__module__.startswith("pricezoo.decisions.")


def _table(
    fit: AnyFit, options: dict[str, Any], key: str, folder: Path, decimal: str | None
) -> pd.DataFrame:
    """Read a file, or rows written in place. A column `name` labels the rows."""
    given = options[key]
    if isinstance(given, str):
        names = [
            *map(options.get, ("cost", "own_cost", "to", "quantity")),
            *listed(options.get("by")),
        ]
        return read_rows(fit, folder / given, decimal, *names)
    if not (isinstance(given, list) and all(isinstance(row, dict) for row in given)):
        raise InputError(f"{key} takes a file's name, or a list of rows such as [{{ price = 5 }}].")
    return _labelled(fit, pd.DataFrame(given, pd.RangeIndex(1, len(given) + 1, name="row")))


def read_rows(fit: AnyFit, path: Path, decimal: str | None, *more: object) -> pd.DataFrame:
    """Read products or quotes for a fit, with any `more` columns."""
    needed = Needed.of(fit.spec, *more, labels=(_LABEL,))
    return _labelled(fit, read_table(path, needed, decimal=decimal))


def _labelled(fit: AnyFit, table: pd.DataFrame) -> pd.DataFrame:
    return (
        table.set_index(_LABEL, drop=_LABEL not in fit.spec.columns) if _LABEL in table else table
    )
