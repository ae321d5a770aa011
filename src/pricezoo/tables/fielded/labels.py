"""The names of a study's attributes and levels, and their place in a long table of codes."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pricezoo.errors import InputError, counted, listing, suggestion
from pricezoo.tables import columns, tasks
from pricezoo.tables.fielded.long import RESERVED, attribute_names, require_free
from pricezoo.tables.fielded.sources import (
    Source,
    described,
    folded,
    read_second,
    refuse_rows,
    whole_numbers,
)
from pricezoo.tables.needs import Needed

type Labels = Source | Mapping[str, Sequence[object] | Mapping[int, object]]
type _Levels = dict[str, dict[int, str]]

_LISTED = ("attribute", "code", "label")
_LAYOUTS = "Labels come in a column for each attribute, or in the columns attribute, code, label."
_NUMBERED = re.compile(r"(?i)(att|attr|attribute|a|x|v)[\s_.]*\d+")
_NUMBER_FIRST = re.compile(r"(?i)^att\w*\s*\d+\s*[-:]\s*")


def labelled(table: pd.DataFrame, labels: Labels | None) -> pd.DataFrame:
    """Give a long table's attributes their names, and its codes their labels."""
    if labels is None:
        return table
    where = described(labels, "labels")
    levels = _levels(labels, attribute_names(table), where)
    names = _matched(attribute_names(table), [*levels], where)
    require_free([names.get(name, name) for name in table if name not in RESERVED])
    table = table.copy()
    for column, name in names.items():
        _check(name, levels[name], where)
        own, codes = dict(sorted(levels[name].items())), table[column].cat
        if lacking := [code for code in codes.categories if code not in own]:
            shown = tasks.name_tasks(table, "respondent", "task", table[column].isin(lacking))
            raise InputError(
                f"{name!r} has no label in {where} for code {listing(lacking)}, which is shown in "
                f"{shown}. Add the label, and check that the attributes are in the data's order."
            )
        table[column] = codes.set_categories([*own]).cat.rename_categories(own)
    return table.rename(columns=names)


def _levels(labels: Labels, attributes: list[str], where: str) -> _Levels:
    if isinstance(labels, Mapping):
        return {str(name): _by_code(name, own) for name, own in labels.items()}
    likely = [*_LISTED, *attributes, *(f"Att {k + 1}" for k in range(len(attributes)))]
    table = read_second(labels, likely, lambda names: Needed(names, names, []))
    by_folded = {folded(name): name for name in table}
    if {*_LISTED} <= {*by_folded}:
        return _listed(table, [by_folded[name] for name in _LISTED], where)
    return {
        name: _by_code(name, table[name].astype(object).mask(columns.is_missing(table, name)))
        for name in table
    }


def _check(name: str, labels: dict[int, str], where: str) -> None:
    if 0 in labels:
        raise InputError(
            f"{name!r} has a label for code 0 in {where}, but 0 means that an attribute was not "
            "shown. Remove that label or, if it is a level, number the levels from 1."
        )
    first: dict[str, int] = {}
    for code, label in labels.items():
        if first.setdefault(label, code) != code:
            raise InputError(
                f"{name!r} has the label {label!r} for codes {first[label]} and {code} in {where}. "
                f"Give each its own. {_LAYOUTS}"
            )


def _by_code(name: object, labels: object) -> dict[int, str]:
    if not pd.api.types.is_list_like(labels) or isinstance(labels, set):
        raise InputError(f"The labels of {name!r} must be a list, in the order of their codes.")
    pairs = labels.items() if isinstance(labels, Mapping) else enumerate(labels, 1)  # type: ignore[arg-type]
    return {code: columns.spelling(label).strip() for code, label in pairs if not pd.isna(label)}


def _listed(table: pd.DataFrame, names: list[str], where: str) -> _Levels:
    """Read the layout that has a row for each level."""
    attribute, code, label = names
    for name in (attribute, label):
        refuse_rows(table, columns.is_missing(table, name), where, f"{name!r} is blank", "Fill it.")
    keys = pd.DataFrame(
        {"name": table[attribute].map(columns.spelling), "code": whole_numbers(table, code, where)}
    )
    twice = np.asarray(keys.duplicated(keep=False))
    refuse_rows(table, twice, where, "an attribute has the same code twice", "Keep one label.")
    found: _Levels = {}
    for name, number, text in zip(keys["name"], keys["code"], table[label], strict=True):
        found.setdefault(name, {})[number] = columns.spelling(text).strip()
    return found


def _matched(in_data: list[str], in_labels: list[str], where: str) -> dict[str, str]:
    """Pair attributes by name or, where the data only number them, in order."""

    def key(name: str) -> str:
        return folded(_NUMBER_FIRST.sub("", name))

    by_key = {key(name): name for name in in_labels}
    if len(by_key) < len(in_labels):
        twin = next(name for name in in_labels if by_key[key(name)] != name)
        raise InputError(f"{where} has both {twin!r} and {by_key[key(twin)]!r}. Spell them alike.")
    if not (lacking := [name for name in in_data if key(name) not in by_key]):
        return {name: by_key[key(name)] for name in in_data}
    if not all(map(_NUMBERED.fullmatch, in_data)):
        raise InputError(
            f"There are no labels for {listing(map(repr, lacking))} in {where}. Add them or, for a "
            "column that is no attribute, list those that are, with attributes= or --attributes. "
            f"{suggestion(lacking[0], in_labels)} {_LAYOUTS}"
        )
    if len(in_data) != len(in_labels):
        raise InputError(
            f"The data have {counted(len(in_data), 'attribute')}, but there are labels for "
            f"{len(in_labels)} in {where}: {listing(map(repr, in_labels), 12)}. Label each one, "
            f"in the data's order. {_LAYOUTS}"
        )
    in_order = sorted(in_data, key=lambda name: int(re.sub(r"\D", "", name)))
    return dict(zip(in_order, in_labels, strict=True))
