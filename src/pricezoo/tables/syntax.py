"""Turn formula text into a syntax tree, with the scanner and parser of `formulae`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner

from pricezoo.errors import InputError

MAX_FORMULA_LENGTH = 100_000
_MAX_EXCERPT_LENGTH = 200
_UNSUPPORTED_OPERATORS = {
    "^": "Write '**' in place of '^', as in I(price**2) or (a + b)**2.",
    "&": "A formula has no '&'. Multiply the conditions, as in I((a > 0) * (b > 0)).",
}


class _FormulaScanner(Scanner):  # type: ignore[misc]
    """Ends a string at its own quote character, and names the R syntax that is not supported."""

    def char(self) -> None:
        self.add_token("STRING", self._read_quoted())

    def backquote(self) -> None:
        self._read_quoted()
        self.add_token("BQNAME")

    def scan_token(self) -> None:
        if remedy := _UNSUPPORTED_OPERATORS.get(self.peek()):
            raise InputError(remedy)
        super().scan_token()

    def _read_quoted(self) -> str:
        quote = self.code[self.start]
        if (end := self.code.find(quote, self.start + 1)) < 0:
            raise ScanError(f"the opening {quote} is never closed")
        self.current = end + 1
        return str(self.code[self.start + 1 : end])


def parse_syntax(text: str) -> Any:
    """Return the syntax tree of `text`. Call it inside `translate_syntax_errors`."""
    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_FORMULA_LENGTH:,}. "
            "Use fewer terms or shorter column names."
        )
    tokens = _FormulaScanner(text).scan(add_intercept=False)
    for first, second in pairwise(tokens):
        if first.kind == second.kind == "PIPE":
            raise InputError("Varying effects are always correlated: write '|' in place of '||'.")
        if first.kind == "NUMBER" and re.fullmatch(r"[eE]\d*", second.lexeme):
            raise ParseError("write numbers without an exponent, as in 1000 for 1e3")
    parser = Parser(tokens)
    tree = parser.parse()
    if not parser.at_end():
        raise ParseError(f"unexpected {parser.peek().lexeme!r}")
    return tree


@contextmanager
def translate_syntax_errors(text: str) -> Iterator[None]:
    """Raise `InputError` in place of the errors that reading the formula `text` raises."""
    try:
        yield
    except InputError:
        raise
    except (ScanError, ParseError, RecursionError, ValueError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        excerpt = text if len(text) <= _MAX_EXCERPT_LENGTH else f"{text[:_MAX_EXCERPT_LENGTH]}…"
        raise InputError(
            f"Cannot read the formula {excerpt!r}: {cause.rstrip('.')}. A formula looks like "
            "'log(units) ~ log(price) + (log(price) | store)'; put a column name that has spaces "
            "or symbols in backticks."
        ) from None


def is_binary(node: Any, *token_kinds: str) -> bool:
    """Return whether `node` is a binary operation whose operator is one of `token_kinds`."""
    return isinstance(node, expr.Binary) and node.operator.kind in token_kinds


def strip_parentheses(node: Any) -> Any:
    """Return the expression inside any parentheses that enclose `node`."""
    while isinstance(node, expr.Grouping):
        node = node.expression
    return node


def flatten_sum(node: Any) -> list[tuple[bool, Any]]:
    """Return the operands of a sum as `(is_added, operand)` pairs, from left to right."""
    operands = []
    while is_binary(node, "PLUS", "MINUS"):
        operands.append((node.operator.kind == "PLUS", node.right))
        node = node.left
    return [(True, node), *reversed(operands)]
