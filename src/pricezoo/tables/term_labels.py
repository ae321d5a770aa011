"""Check that no two different expressions share a label. Labels are keys of codings and results."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from pricezoo.errors import InputError
from pricezoo.tables.columns import Level
from pricezoo.tables.expression_nodes import format_expression
from pricezoo.tables.expressions import get_standardizing_calls, get_structure
from pricezoo.tables.formula import Term, format_term, term_name


def validate_distinct_labels(terms: Sequence[Term], levels: Mapping[str, list[Level]]) -> None:
    """Refuse a column whose name makes two labels equal, as in `` `log(x)` + log(x) ``.

    Parameters
    ----------
    terms
        The terms whose labels must be distinct.
    levels
        The levels of each categorical part, by label.
    """
    meanings: dict[str, tuple[Hashable, str]] = {}
    for label, structure, text in _iterate_labels(terms, levels):
        first_structure, first_text = meanings.setdefault(label, (structure, text))
        if structure != first_structure:
            raise InputError(
                f"{first_text} and {text} are both called {label!r}. Rename the column whose "
                "name is in backticks."
            )


def _iterate_labels(
    terms: Sequence[Term], levels: Mapping[str, list[Level]]
) -> Iterator[tuple[str, Hashable, str]]:
    """Yield each label, with the structure and the formula text of what it names."""
    for part in dict.fromkeys(part for term in terms for part in term):
        yield part.label, part.structure, part.source
        for level in levels.get(part.label, ()):
            yield f"{part.label}[{level}]", (part.structure, level), f"a level of {part.source}"
        for call in get_standardizing_calls(part):
            yield str(call), get_structure(call), format_expression(call, parsable=True)
    for term in terms:
        if len(term) > 1:
            yield term_name(term), term, format_term(term)
