"""The values of the spec option `accept=`, each of which disables one check."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from pricezoo.errors import InputError, suggestion

type CheckName = Literal[
    "derived_price_columns",
    "price_levels",
    "price_outliers",
    "revenue_outcome",
    "similar_labels",
]

CHECK_NAMES: tuple[CheckName, ...] = get_args(CheckName.__value__)


def parse_accept(value: Any) -> tuple[CheckName, ...]:
    """Return one check name, a collection of them or None as a sorted tuple without duplicates."""
    is_collection = isinstance(value, list | tuple | set | frozenset)
    names = list(value) if is_collection else [] if value is None else [value]
    for name in names:
        if not isinstance(name, str) or name not in CHECK_NAMES:
            raise InputError(f"accept= has no value {name!r}. {suggestion(name, CHECK_NAMES)}")
    return tuple(name for name in CHECK_NAMES if name in names)


def format_accept(name: CheckName, accepted: Iterable[CheckName] = ()) -> str:
    """Return the option that adds `name` to `accepted`, in syntax valid in Python and TOML."""
    names = [f'"{each}"' for each in parse_accept([name, *accepted])]
    return f"accept={names[0]}" if len(names) == 1 else f"accept=[{', '.join(names)}]"
