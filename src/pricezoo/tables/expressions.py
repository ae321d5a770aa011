"""The calls that a formula may make, checked against a list and evaluated on a table."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from formulae.terms.call_resolver import LazyCall, LazyOperator, LazyValue, LazyVariable

from pricezoo.arrays import Floats
from pricezoo.errors import InputError, suggestion
from pricezoo.tables import columns
from pricezoo.tables.expression_nodes import COMPARISONS, format_expression

type Contrast = Literal["treatment", "sum"]
type Moments = Mapping[str, tuple[float, float]]

_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
} | {"I": np.positive}
_STANDARDISERS = ("center", "scale")
_FACTORS: dict[str, Contrast] = {
    "C": "treatment",
    "factor": "treatment",
    "T": "treatment",
    "S": "sum",
}
_UNSUPPORTED_CALLS = {
    "offset": "For a count model, name the column in Orders' exposure=.",
    "cbind": "Give WinLoss a row for wins and a row for losses, with their counts in weights=.",
}


@dataclass(frozen=True)
class Part:
    """One factor of a term: a column, a numeric expression, or a column declared categorical."""

    label: str
    structure: Hashable = field(repr=False)
    """Equal for two spellings of one expression, such as `I(x ** 2)` and `I(x ** 2.0)`."""
    source: str = field(compare=False, repr=False)
    """The part as formula text: unlike `label`, it has backticks around column names."""
    node: Any = field(compare=False, repr=False)
    columns: tuple[str, ...] = ()
    contrast: Contrast | None = None
    baseline: str | None = None


def function_name(node: Any) -> str | None:
    """Return the function that a node calls, if it is a call; `np.log` counts as `log`."""
    return str(node.callee).removeprefix("np.") if isinstance(node, LazyCall) else None


def walk(node: Any) -> Iterator[Any]:
    """Yield a node's descendants, innermost first, and then the node."""
    stack, nodes = [node], []
    while stack:
        nodes.append(stack.pop())
        stack += getattr(nodes[-1], "args", ())
    yield from reversed(nodes)


def get_structure(node: Any) -> Hashable:
    """Return a key that is equal for two expression trees only if they compute the same values."""
    return tuple(_get_node_key(inner) for inner in walk(node))


def _get_node_key(node: Any) -> Hashable:
    if isinstance(node, LazyVariable):
        return "column", node.name
    if isinstance(node, LazyValue):
        return "constant", node.value, isinstance(node.value, bool)
    if isinstance(node, LazyCall):
        keywords = ((name, get_structure(value)) for name, value in node.kwargs.items())
        return "call", function_name(node), len(node.args), *keywords
    return "operation", len(node.args), *getattr(node, "symbols", [node.symbol])


def part_from(node: Any) -> Part:
    """Check a parsed expression against the allowed calls."""
    label, name, structure = format_expression(node), function_name(node), get_structure(node)
    source = format_expression(node, parsable=True)
    if name in _FACTORS:
        arguments = [*node.args, *node.kwargs.values()]
        inner, *rest = arguments or [None]
        plain = isinstance(inner, LazyVariable) and all(isinstance(v, LazyValue) for v in rest)
        if not plain or len(rest) > 1 or set(node.kwargs) - {"ref", "omit"}:
            raise InputError(
                f"Cannot read {label!r}. Write {name}(column), or {name}(column, 'level') to name "
                "the level that is left out."
            )
        baseline = columns.spelling(rest[0].value) if rest else None
        return Part(label, structure, source, inner, (inner.name,), _FACTORS[name], baseline)
    for inner in walk(node):
        _check(inner)
    names = dict.fromkeys(inner.name for inner in walk(node) if isinstance(inner, LazyVariable))
    if not names:
        raise InputError(f"{label!r} reads no column. Remove it from the formula.")
    return Part(label, structure, source, node, tuple(names))


def _check(node: Any) -> None:
    if (name := function_name(node)) is not None:
        if name not in (*_FUNCTIONS, *_STANDARDISERS):
            remedy = _UNSUPPORTED_CALLS.get(name) or (
                "Compute it as a column of the table instead. "
                + suggestion(name, [*_FUNCTIONS, *_STANDARDISERS])
            )
            raise InputError(f"A formula cannot call {node.callee!r} there. {remedy}")
        if len(node.args) != 1 or node.kwargs:
            raise InputError(f"Cannot read {str(node)!r}: {name}() takes one argument.")
    constants = [arg.value for arg in getattr(node, "args", ()) if isinstance(arg, LazyValue)]
    if not _label_test(node) and not all(isinstance(c, int | float) for c in constants):
        raise InputError(f"Cannot read {str(node)!r}: it does arithmetic on text.")


def _label_test(node: Any) -> bool:
    """Say whether a node has the form `column == "text"`."""
    if not (isinstance(node, LazyOperator) and node.symbol in ("==", "!=")):
        return False
    left, right, *chained = node.args
    is_text = isinstance(getattr(right, "value", None), str)
    return isinstance(left, LazyVariable) and is_text and not chained


def label_columns(part: Part) -> list[str]:
    """Return the columns that a part reads as labels, whatever they hold."""
    if part.contrast:
        return list(part.columns)
    return [node.args[0].name for node in walk(part.node) if _label_test(node)]


def factor_levels(
    parts: Iterable[Part], name: str, levels: Mapping[str, list[columns.Level]]
) -> list[columns.Level] | None:
    """Return a column's levels, from those by part, if any part takes it as a factor."""
    return next((levels[p.label] for p in parts if name in p.columns and p.label in levels), None)


def jumps(part: Part, column: str) -> bool:
    """Say whether a part compares a column with something, as `I(price > 5)` does."""
    tests = (node for node in walk(part.node) if getattr(node, "symbol", "") in COMPARISONS)
    return any(getattr(inner, "name", None) == column for test in tests for inner in walk(test))


def get_standardizing_calls(part: Part) -> list[Any]:
    """Return the `center` and `scale` calls in `part`, innermost first."""
    return [node for node in walk(part.node) if function_name(node) in _STANDARDISERS]


def learn_moments(part: Part, table: pd.DataFrame) -> Moments:
    """Return the centre and scale that each `center` and `scale` call in a part takes."""
    moments: dict[str, tuple[float, float]] = {}
    for node in get_standardizing_calls(part):
        values = evaluate(node.args[0], table, moments)
        scale = float(values.std()) if function_name(node) == "scale" else 1.0
        moments[str(node)] = float(values.mean()), scale or 1.0
    return moments


def evaluate(node: Any, table: pd.DataFrame, moments: Moments) -> Floats:
    """Return a checked expression's finite value in each row."""
    if isinstance(node, LazyVariable):
        return columns.numbers(table, node.name)
    if isinstance(node, LazyValue):
        return np.full(len(table), node.value, float)
    if _label_test(node):
        match = columns.membership(table, node.args[0].name, [node.args[1].value]).index == 0
        return (match == (node.symbol == "==")).astype(float)
    arguments = [evaluate(argument, table, moments) for argument in node.args]
    name = function_name(node)
    if name in _STANDARDISERS:
        centre, scale = moments[str(node)]
        return (arguments[0] - centre) / scale
    with np.errstate(all="ignore"):
        values = np.asarray((_FUNCTIONS[name] if name else node.op)(*arguments), float)
    if (bad := ~np.isfinite(values)).any():
        raise InputError(
            f"{str(node)!r} has no finite value in {columns.rows(table, bad)}, where its input is "
            f"{arguments[-1][bad][0]:g}. Correct those cells or change the term."
        )
    return values
