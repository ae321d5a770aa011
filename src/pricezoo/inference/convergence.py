"""Warn about results that come from an unconverged fit, and mark their tables."""

import functools
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import is_dataclass, replace
from typing import Any, Protocol, runtime_checkable

import pandas as pd

from pricezoo.errors import ConvergenceWarning

CONVERGED_COLUMN = "converged"

_is_internal_call: ContextVar[bool] = ContextVar("is_internal_call", default=False)


@runtime_checkable
class _HasConvergenceStatus(Protocol):
    """The part of `Fit` that this module reads. `Fit` itself imports this module."""

    @property
    def converged(self) -> bool: ...

    @property
    def verdict(self) -> str: ...


def mark_unconverged[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a public function that takes fits, or returns a result with the attribute `fits`.

    If a fit has not converged, the call issues one `ConvergenceWarning`, and each table in its
    result gets the column `converged`. Calls nested in a decorated function do neither.
    """

    @functools.wraps(function)
    def call_and_mark(*args: P.args, **kwargs: P.kwargs) -> R:
        if _is_internal_call.get():
            return function(*args, **kwargs)
        with suppress_convergence_marks():
            result = function(*args, **kwargs)
        verdicts = _get_unconverged_verdicts(
            [*args, *kwargs.values(), getattr(result, "fits", None)]
        )
        if not verdicts:
            return result
        warnings.warn(" ".join(verdicts), ConvergenceWarning, stacklevel=2)
        return add_converged_column(result)

    call_and_mark.__dict__["marks_unconverged"] = True
    return call_and_mark


@contextmanager
def suppress_convergence_marks() -> Iterator[None]:
    """Make decorated functions return unmarked tables, without a warning, in this block."""
    token = _is_internal_call.set(True)
    try:
        yield
    finally:
        _is_internal_call.reset(token)


def add_converged_column(result: Any) -> Any:
    """Add `converged=False` to a table, or to each table in a dictionary or a dataclass.

    A table that has the column already, with a value for each of several fits, is unchanged.
    """
    if isinstance(result, pd.DataFrame):
        return result if CONVERGED_COLUMN in result else assign_converged(result, False)
    if isinstance(result, dict):
        return {name: add_converged_column(value) for name, value in result.items()}
    if is_dataclass(result) and not isinstance(result, type):
        return replace(result, **add_converged_column(vars(result)))
    return result


def assign_converged(table: pd.DataFrame, is_converged: bool) -> pd.DataFrame:
    """Return a copy of `table` with the column `converged`, for any number of column levels."""
    result, padding = table.copy(deep=False), ("",) * (table.columns.nlevels - 1)
    result[(CONVERGED_COLUMN, *padding) if padding else CONVERGED_COLUMN] = is_converged
    return result


def _get_unconverged_verdicts(arguments: list[object]) -> list[str]:
    verdicts = []
    for argument in arguments:
        if isinstance(argument, Mapping):
            candidates = {f"For {name!r}: ": value for name, value in argument.items()}
        elif isinstance(argument, list | tuple):
            candidates = {f"At index {index}: ": value for index, value in enumerate(argument)}
        else:
            candidates = {"": argument}
        verdicts += [
            prefix + fit.verdict
            for prefix, fit in candidates.items()
            if isinstance(fit, _HasConvergenceStatus) and not fit.converged
        ]
    return verdicts
