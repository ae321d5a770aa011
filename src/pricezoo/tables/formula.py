"""Read lme4-style formulas into terms, without running any of their text.

`formulae` only scans and parses the text. `term_algebra.py` expands the operators, and
`expressions.py` evaluates the few calls that are allowed.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from formulae import expr
from formulae.parser import ParseError
from formulae.terms.call_resolver import LazyVariable

from pricezoo.errors import InputError
from pricezoo.tables.expression_nodes import build_node
from pricezoo.tables.expressions import Part, part_from
from pricezoo.tables.syntax import (
    flatten_sum,
    is_binary,
    parse_syntax,
    strip_parentheses,
    translate_syntax_errors,
)
from pricezoo.tables.term_algebra import TermExpander

MAX_GROUPING_FACTOR_COUNT = 100

type Term = tuple[Part, ...]
"""A product of parts, such as `log(price):brand`."""


def term_name(term: Term) -> str:
    """Spell a term as `formulae` does."""
    return ":".join(part.label for part in term)


def format_term(term: Term) -> str:
    """Return a term as formula text."""
    return ":".join(part.source for part in term)


def term_columns(term: Term) -> set[str]:
    """Return the columns that a term reads."""
    return {name for part in term for name in part.columns}


@dataclass(frozen=True)
class Terms:
    """A sum of terms, with or without an intercept."""

    intercept: bool
    terms: tuple[Term, ...]

    @property
    def parts(self) -> list[Part]:
        """Every part, once each."""
        return list(dict.fromkeys(part for term in self.terms for part in term))

    def partners(self, name: str) -> list[str]:
        """Return the other columns of every term that reads a column."""
        read = [term_columns(term) for term in self.terms]
        return sorted(set().union(*(own for own in read if name in own)) - {name})


@dataclass(frozen=True)
class Varying:
    """Terms whose coefficients vary together across the combinations of `columns`."""

    columns: tuple[str, ...]
    terms: Terms

    @property
    def name(self) -> str:
        """The grouping factor's name."""
        return ":".join(self.columns)


@dataclass(frozen=True)
class Formula:
    """A parsed formula. A right-hand side alone has no `response`."""

    response: Part | None
    common: Terms
    varying: tuple[Varying, ...]

    @property
    def sums(self) -> list[Terms]:
        """The common terms, and then each bracket's."""
        return [self.common, *(varying.terms for varying in self.varying)]

    @property
    def parts(self) -> list[Part]:
        """The parts of the right-hand side, once each."""
        return list(dict.fromkeys(part for terms in self.sums for part in terms.parts))

    @property
    def predictors(self) -> list[str]:
        """The columns that the right-hand side's terms read."""
        return list(dict.fromkeys(name for part in self.parts for name in part.columns))


@lru_cache(maxsize=256)
def parse(text: str) -> Formula:
    """Parse `response ~ terms + (terms | group)`, or a right-hand side alone."""
    with translate_syntax_errors(text):
        tree, response = parse_syntax(text), None
        if is_binary(tree, "TILDE"):
            response, tree = _build_response(strip_parentheses(tree.left)), tree.right
        expander, common_operands = TermExpander(), []
        varying: list[Varying] = []
        for is_added, operand in flatten_sum(tree):
            if is_added and is_group_specific(operand):
                varying += _build_varying(operand.expression, expander)
                _validate_grouping_factors(varying)
            else:
                common_operands.append((is_added, operand))
        return Formula(response, Terms(*expander.expand_sum(common_operands)), tuple(varying))


def is_group_specific(syntax: Any) -> bool:
    """Return whether a syntax tree has the form `(terms | group)`."""
    return isinstance(syntax, expr.Grouping) and is_binary(syntax.expression, "PIPE")


def _build_response(syntax: Any) -> Part:
    if not isinstance(syntax, expr.Variable | expr.QuotedName | expr.Call):
        raise ParseError("the left of '~' is one column or one call, such as I(units / stores)")
    return part_from(build_node(syntax))


def _build_varying(syntax: Any, expander: TermExpander) -> list[Varying]:
    """Expand `terms | group` into one block for each grouping factor in `group`."""
    terms = Terms(*expander.expand_sum(flatten_sum(syntax.left)))
    if not (terms.intercept or terms.terms):
        raise ParseError("a bracket with '|' has nothing that varies")
    has_constant, factors = expander.expand_sum(flatten_sum(syntax.right), default_intercept=False)
    if has_constant or not factors:
        raise InputError(
            "The right of '|' must name grouping columns, as in (x | store), and no constant. For "
            "one coefficient that all rows share, write the term without '|'."
        )
    return [Varying(tuple(map(_grouping_column, factor)), terms) for factor in factors]


def _validate_grouping_factors(varying: list[Varying]) -> None:
    if len(varying) > MAX_GROUPING_FACTOR_COUNT:
        raise InputError(
            f"The formula has {len(varying):,} grouping factors or more, and the limit is "
            f"{MAX_GROUPING_FACTOR_COUNT}. List those that you need, as in (1 | a) + (1 | a:b)."
        )
    column_sets, names = set(), set()
    for block in varying:
        if frozenset(block.columns) in column_sets:
            raise InputError(
                f"The formula groups by {block.name!r} twice. Varying effects are correlated: "
                f"put them in one bracket, as in (a + b | {block.name})."
            )
        if block.name in names:
            raise InputError(
                f"Two grouping factors are both called {block.name!r}. Rename a column."
            )
        column_sets.add(frozenset(block.columns))
        names.add(block.name)


def _grouping_column(part: Part) -> str:
    if not isinstance(part.node, LazyVariable):
        raise InputError(f"Groups must be plain columns, not {part.label!r}. Add it as a column.")
    return part.columns[0]
