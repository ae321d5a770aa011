"""Check the plain options that a user passes to a function."""

import math
import secrets
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from pricezoo.errors import InputError, suggestion


def one_of(option: str, given: object, *choices: str) -> str:
    """Check an option that names one of a few things."""
    if not isinstance(given, str) or given not in choices:
        raise InputError(f"{option}= cannot be {given!r}. {suggestion(given, choices)}")
    return given


def listed(given: Any) -> list[Any]:
    """Read an option that takes one thing or several, as a list without repeats."""
    many = isinstance(given, Iterable) and not isinstance(given, str)
    return list({repr(item): item for item in given}.values()) if many else [given]


def finite(name: str, value: object, wanted: str = "a number") -> float:
    """Check an option that is one number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(float(value)):
        raise InputError(f"{name}= takes {wanted}, not {brief(value)}.")
    return float(value)


def whole_number(name: str, value: object, least: int) -> int:
    """Check an option that counts something."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) < 2**63
    ):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def choose_seed(seed: int | None) -> int:
    """Check the user's seed, or draw one."""
    return secrets.randbits(31) if seed is None else whole_number("seed", seed, 0)


def brief(value: object) -> str:
    """Name a refused value in a message, without printing a whole table."""
    return f"a whole {type(value).__name__}" if getattr(value, "ndim", 0) else repr(value)
