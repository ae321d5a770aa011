"""Build the expression tree of a column or a call, and format it as a label or as formula text."""

import operator
import re
from itertools import pairwise
from typing import Any

import numpy as np
from formulae import expr
from formulae.parser import ParseError
from formulae.terms.call_resolver import (
    CallResolver,
    LazyCall,
    LazyOperator,
    LazyValue,
    LazyVariable,
)

from pricezoo.arrays import Flags, Floats
from pricezoo.errors import InputError
from pricezoo.tables.syntax import is_binary

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_COMPARISON_TOKENS = ("EQUAL_EQUAL", "BANG_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
_BINARY_PRECEDENCE = dict.fromkeys(COMPARISONS, 0) | {"+": 1, "-": 1, "*": 2, "/": 2, "**": 3}
_UNARY_PRECEDENCE, _ATOM_PRECEDENCE = 4, 5
_MAX_DEPTH = 500
"""Formatting and evaluation use one stack frame for each level of the tree."""
_MAX_LITERAL = 1e300
_IDENTIFIER = re.compile(r"(?!(True|False|None)$)[A-Za-z][A-Za-z0-9_.]*")


class Operation(LazyOperator):  # type: ignore[misc]
    """A unary or binary operation, whose `str` has the parentheses that its meaning needs."""

    def __str__(self) -> str:
        return format_expression(self)


class ComparisonChain(Operation):
    """A chain such as `a < b <= c`, which is true where all of its comparisons are."""

    def __init__(self, operators: list[Any], operands: list[Any]) -> None:
        super().__init__(operators[0], *operands)
        self.operators, self.op = operators, self._compare_operands
        self.symbols = [self.SYMBOLS[function.__name__] for function in operators]

    def _compare_operands(self, *operands: Floats) -> Flags:
        links = zip(self.operators, pairwise(operands), strict=True)
        return np.all([compare(*pair) for compare, pair in links], axis=0)


def build_node(syntax: Any, depth: int = 0) -> Any:
    """Return the expression tree for the syntax tree of a column, a call or a call's argument."""
    if depth > _MAX_DEPTH:
        raise ParseError(f"an expression has over {_MAX_DEPTH} levels; compute it as a column")
    match syntax:
        case expr.Grouping():
            return build_node(syntax.expression, depth + 1)
        case expr.Variable(level=None):
            return LazyVariable(syntax.name.lexeme)
        case expr.Variable():
            raise ParseError("'[' cannot select a level; write I(column == 'level')")
        case expr.QuotedName():
            return LazyVariable(syntax.expression.lexeme[1:-1])
        case expr.Literal(value=int() | float() as number) if number > _MAX_LITERAL:
            raise ParseError(f"a number is above {_MAX_LITERAL:g}")
        case expr.Literal():
            return LazyValue(syntax.value, syntax.lexeme)
        case expr.Call(callee=expr.Variable(level=None)):
            return _build_call(syntax, depth)
        case expr.Unary():
            function = CallResolver.UNARY_OPERATORS[syntax.operator.kind]
            return Operation(function, build_node(syntax.right, depth + 1))
        case expr.Binary() if _is_comparison(syntax) and _is_comparison(syntax.left):
            return _build_chain(syntax, depth)
        case expr.Binary() if function := CallResolver.BINARY_OPERATORS.get(syntax.operator.kind):
            _validate_power(syntax)
            left, right = build_node(syntax.left, depth + 1), build_node(syntax.right, depth + 1)
            return Operation(function, left, right)
        case expr.Binary():
            raise ParseError(f"{syntax.operator.lexeme!r} is not an arithmetic operator")
    raise ParseError("unexpected '='" if isinstance(syntax, expr.Assign) else "unexpected '('")


def _is_comparison(syntax: Any) -> bool:
    return is_binary(syntax, *_COMPARISON_TOKENS)


def _build_call(syntax: Any, depth: int) -> Any:
    args, kwargs = [], {}
    for argument in syntax.args:
        if not isinstance(argument, expr.Assign):
            args.append(build_node(argument, depth + 1))
        elif (keyword := argument.name.name.lexeme) in kwargs:
            raise ParseError(f"the argument {keyword!r} is repeated")
        else:
            kwargs[keyword] = build_node(argument.value, depth + 1)
    return LazyCall(syntax.callee.name.lexeme, args, kwargs)


def _build_chain(syntax: Any, depth: int) -> ComparisonChain:
    operators, operands = [], []
    while _is_comparison(syntax):
        operators.append(CallResolver.BINARY_OPERATORS[syntax.operator.kind])
        operands.append(build_node(syntax.right, depth + 1))
        syntax = syntax.left
    operands.append(build_node(syntax, depth + 1))
    return ComparisonChain(operators[::-1], operands[::-1])


def _validate_power(syntax: Any) -> None:
    """Refuse `-a ** b` and `a ** b ** c`, which the parser groups differently from arithmetic."""
    base = syntax.left
    if is_binary(syntax, "STAR_STAR") and (
        isinstance(base, expr.Unary) or is_binary(base, "STAR_STAR")
    ):
        raise InputError(
            "A power such as '-a ** b' or 'a ** b ** c' can be read in two ways. Add parentheses, "
            "as in -(a ** b) or a ** (b ** c)."
        )


def format_expression(node: Any, *, parsable: bool = False) -> str:
    """Format an expression tree, with only the parentheses that preserve its structure.

    Parameters
    ----------
    node
        The root of the tree.
    parsable
        Whether to return formula text, in which column names have backticks where they need them
        and numbers have no exponent. The default is the label that results show.
    """
    if isinstance(node, LazyVariable):
        return quote_column(node.name) if parsable else str(node.name)
    if isinstance(node, LazyValue):
        if isinstance(node.value, str):
            return f"{node.lexeme[0]}{node.value}{node.lexeme[0]}"
        if parsable and isinstance(node.value, float):
            return np.format_float_positional(node.value, trim="0")
        return str(node.value)
    texts = [format_expression(argument, parsable=parsable) for argument in node.args]
    if isinstance(node, LazyCall):
        for keyword, value in node.kwargs.items():
            texts.append(f"{keyword}={format_expression(value, parsable=parsable)}")
        return f"{node.callee}({', '.join(texts)})"
    first, *rest = (
        f"({text})" if _needs_parentheses(node, index) else text for index, text in enumerate(texts)
    )
    if not rest:
        return f"{node.symbol}{first}"
    symbols = node.symbols if isinstance(node, ComparisonChain) else [node.symbol]
    return first + "".join(f" {symbol} {text}" for symbol, text in zip(symbols, rest, strict=True))


def quote_column(name: str) -> str:
    """Return a column name as formula text, in backticks unless it is an identifier."""
    return name if _IDENTIFIER.fullmatch(name) else f"`{name}`"


def _get_precedence(node: Any) -> int:
    if not isinstance(node, LazyOperator):
        return _ATOM_PRECEDENCE
    return _UNARY_PRECEDENCE if len(node.args) == 1 else _BINARY_PRECEDENCE[node.symbol]


def _needs_parentheses(parent: Any, operand_index: int) -> bool:
    outer, inner = _get_precedence(parent), _get_precedence(parent.args[operand_index])
    if parent.op is operator.pow and operand_index == 0:
        return inner < _ATOM_PRECEDENCE
    if parent.symbol in COMPARISONS or operand_index > 0:
        return inner <= outer
    return inner < outer
