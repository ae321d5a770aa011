"""Read a formula as the releases that wrote format 1 did, with the `Resolver` of `formulae`.

That resolver expands some operators differently from R, reads `a < b < c` as `(a < b) < c`, and
leaves parentheses out of labels.
"""

from dataclasses import replace
from typing import Any

from formulae import terms as algebra
from formulae.parser import ParseError, Parser
from formulae.resolver import Resolver, ResolverError
from formulae.scanner import Scanner
from formulae.terms.call_resolver import CallResolverError, LazyVariable

from pricezoo.tables.expression_nodes import quote_column
from pricezoo.tables.expressions import Part, part_from
from pricezoo.tables.formula import Formula, Term, Terms, Varying, format_term, is_group_specific
from pricezoo.tables.syntax import flatten_sum, is_binary, translate_syntax_errors

# The resolver reports an ill-formed formula through whichever error its code runs into first.
_RESOLVER_ERRORS = (ResolverError, CallResolverError, AttributeError, IndexError, TypeError)


def parse_format1(text: str) -> Formula:
    """Return the formula that was fitted for `text`, with the current labels.

    The `str` of each node in its parts is the format 1 label.
    """
    with translate_syntax_errors(text):
        try:
            return _build_formula(Parser(Scanner(text).scan(add_intercept=False)).parse())
        except _RESOLVER_ERRORS as error:
            raise ParseError("the saved formula is damaged") from error


def get_format1_label(part: Part) -> str:
    """Return the format 1 label of a part from `parse_format1`."""
    return part.label if part.contrast else str(part.node)


def restore_format1_labels(terms: Terms) -> Terms:
    """Return terms from `parse_format1` with each part under its format 1 label."""
    parts = {part: replace(part, label=get_format1_label(part)) for part in terms.parts}
    return Terms(terms.intercept, tuple(tuple(map(parts.__getitem__, t)) for t in terms.terms))


def format_formula(formula: Formula) -> str:
    """Return text that lists every term of `formula` explicitly, in order."""
    operands = [_format_sum(formula.common)]
    for varying in formula.varying:
        group = ":".join(map(quote_column, varying.columns))
        operands.append(f"({_format_sum(varying.terms)} | {group})")
    return (f"{formula.response.source} ~ " if formula.response else "") + " + ".join(operands)


def _format_sum(terms: Terms) -> str:
    operands = [format_term(term) for term in terms.terms]
    return " + ".join(operands if terms.intercept else ["0", *operands]) or "1"


def _build_formula(tree: Any) -> Formula:
    response = None
    if is_binary(tree, "TILDE"):
        [component] = Resolver(tree.left).resolve().components
        response, tree = _build_part(component), tree.right
    common_operands, varying = [], []
    for is_added, operand in flatten_sum(tree):
        if is_added and is_group_specific(operand):
            terms = _resolve_sum(flatten_sum(operand.expression.left))
            for factor in _resolve_sum(flatten_sum(operand.expression.right)).terms:
                varying.append(Varying(tuple(part.columns[0] for part in factor), terms))
        else:
            common_operands.append((is_added, operand))
    return Formula(response, _resolve_sum(common_operands), tuple(varying))


def _resolve_sum(operands: list[tuple[bool, Any]]) -> Terms:
    has_intercept = True
    terms: dict[frozenset[Part], Term] = {}
    for is_added, operand in operands:
        resolved = Resolver(operand).resolve()
        for item in resolved.terms if isinstance(resolved, algebra.Model) else [resolved]:
            if isinstance(item, algebra.Intercept | algebra.NegatedIntercept):
                has_intercept = is_added == isinstance(item, algebra.Intercept)
                continue
            term = tuple(dict.fromkeys(map(_build_part, item.components)))
            if is_added:
                terms.setdefault(frozenset(term), term)
            else:
                terms.pop(frozenset(term), None)
    return Terms(has_intercept, tuple(terms.values()))


def _build_part(component: Any) -> Part:
    is_call = isinstance(component, algebra.Call)
    return part_from(component.call if is_call else LazyVariable(component.name))
