"""Expand the operators `+`, `-`, `:`, `*`, `/` and `**` into terms, by the rules of R's `terms`."""

from collections.abc import Hashable, Iterable
from itertools import chain, product
from typing import Any

from formulae import expr
from formulae.parser import ParseError

from pricezoo.errors import InputError
from pricezoo.tables.expression_nodes import build_node
from pricezoo.tables.expressions import Part, part_from
from pricezoo.tables.syntax import flatten_sum, is_binary, strip_parentheses

MAX_TERM_COUNT = 2500
_MAX_OPERATION_COUNT = 1_000_000
"""Bounds the time for a formula whose terms stay few because they repeat or are subtracted."""

type _TermSet = dict[frozenset[int], tuple[int, ...]]
"""Each term's part indices in the order written, keyed by their set: `a:b` equals `b:a`."""


class TermExpander:
    """Expands the sums of one formula, within limits on their size and on the total work."""

    def __init__(self) -> None:
        self._operation_count = 0
        self._has_intercept = True
        self._parts: list[Part] = []
        self._part_indices: dict[Hashable, int] = {}

    def expand_sum(
        self, operands: list[tuple[bool, Any]], *, default_intercept: bool = True
    ) -> tuple[bool, tuple[tuple[Part, ...], ...]]:
        """Return whether a sum has an intercept, and its terms in order of first appearance.

        Parameters
        ----------
        operands
            The `(is_added, syntax tree)` pairs from `flatten_sum`.
        default_intercept
            Whether a sum that contains neither 0 nor 1 has an intercept.
        """
        self._has_intercept, self._parts, self._part_indices = default_intercept, [], {}
        terms = self._add_operands(operands, is_positive=True).values()
        return self._has_intercept, tuple(tuple(self._parts[i] for i in term) for term in terms)

    def _add_operands(self, operands: list[tuple[bool, Any]], is_positive: bool) -> _TermSet:
        terms: _TermSet = {}
        for is_added, operand in operands:
            operand_terms = self._expand(operand, is_positive == is_added)
            if is_added:
                self._insert_terms(terms, operand_terms.values())
            else:
                for key in operand_terms:
                    terms.pop(key, None)
        return terms

    def _expand(self, syntax: Any, is_positive: bool) -> _TermSet:
        """Return the terms of `syntax`. `is_positive` is false under an odd number of `-`."""
        syntax = strip_parentheses(syntax)
        if is_binary(syntax, "PLUS", "MINUS"):
            return self._add_operands(flatten_sum(syntax), is_positive)
        if is_binary(syntax, "COLON", "STAR", "SLASH"):
            left, right = (self._expand(side, is_positive) for side in (syntax.left, syntax.right))
            return self._combine_terms(syntax.operator.lexeme, left, right)
        if is_binary(syntax, "STAR_STAR"):
            return self._expand_power(syntax, is_positive)
        if is_binary(syntax, "PIPE"):
            raise ParseError("a term with '|' must be added on its own, as in x + (x | store)")
        if isinstance(syntax, expr.Binary):
            symbol = syntax.operator.lexeme
            raise ParseError(f"{symbol!r} does not combine terms; arithmetic goes inside I()")
        if isinstance(syntax, expr.Unary):
            if syntax.operator.kind == "PLUS":
                return self._expand(syntax.right, is_positive)
            if self._expand(syntax.right, not is_positive):
                raise ParseError(
                    "'-' has no terms on its left to remove from; to negate, use I(-x)"
                )
            return {}
        if isinstance(syntax, expr.Literal):
            if syntax.value not in (0, 1) or isinstance(syntax.value, bool):
                raise ParseError(f"{syntax.value!r} is not a term")
            self._has_intercept = is_positive == (syntax.value == 1)
            return {}
        part = part_from(build_node(syntax))
        index = self._part_indices.setdefault(part.structure, len(self._parts))
        if index == len(self._parts):
            self._parts.append(part)
        return {frozenset([index]): (index,)}

    def _combine_terms(self, symbol: str, left: _TermSet, right: _TermSet) -> _TermSet:
        if not (left and right):
            raise ParseError(f"{symbol!r} needs a column on each side; arithmetic goes inside I()")
        if symbol == "/":
            outer = tuple(dict.fromkeys(chain.from_iterable(left.values())))
            return self._insert_terms(left, (outer + term for term in right.values()))
        interactions = (a + b for a, b in product(left.values(), right.values()))
        margins = [*left.values(), *right.values()] if symbol == "*" else []
        return self._insert_terms({}, chain(margins, interactions))

    def _expand_power(self, syntax: Any, is_positive: bool) -> _TermSet:
        exponent = syntax.right.value if isinstance(syntax.right, expr.Literal) else None
        if type(exponent) is not int or exponent < 1 or is_binary(syntax.left, "STAR_STAR"):
            raise ParseError("'**' takes one positive integer; arithmetic goes inside I()")
        terms = self._expand(syntax.left, is_positive)
        if len(terms) < 2:
            raise ParseError(
                "'**' gives the interactions of a sum, as in (a + b)**2; an arithmetic power goes "
                "inside I(), as in I(price**2)"
            )
        base_terms = newest_terms = list(terms.values())
        while exponent > 1 and newest_terms:
            term_count, exponent = len(terms), exponent - 1
            self._insert_terms(terms, (a + b for a, b in product(newest_terms, base_terms)))
            newest_terms = list(terms.values())[term_count:]
        return terms

    def _insert_terms(self, terms: _TermSet, additions: Iterable[tuple[int, ...]]) -> _TermSet:
        """Add to `terms` in place. The limits are checked before each further term is generated."""
        for term in additions:
            if (key := frozenset(term)) not in terms:
                terms[key] = tuple(dict.fromkeys(term))
            self._operation_count += len(term)
            if len(terms) > MAX_TERM_COUNT or self._operation_count > _MAX_OPERATION_COUNT:
                raise InputError(
                    f"The formula expands to too many terms: the limit is {MAX_TERM_COUNT:,}, "
                    "counting those that repeat or are subtracted. List the interactions that "
                    "you need, or limit their order, as in (a + b + c)**2."
                )
        return terms
