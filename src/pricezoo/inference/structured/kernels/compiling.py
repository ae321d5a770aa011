"""How kernels are compiled and cached, and how the engine calls a family's methods.

numba would optimise, and generate machine code for, each kernel together with all that it calls.
Here kernels stay as LLVM text until an entry point links them, which more than halves the first
run's wait.
"""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba import types
from numba.core import caching, codegen, compiler, compiler_machinery, typed_passes
from numba.core.registry import cpu_target
from numba.core.runtime.context import NRTContext
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}

# numba checks only the file of a cached function, not the files of the kernels that it calls.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_FINGERPRINT = hashlib.sha256(_SOURCES).hexdigest()[:12]


class _Unfinished(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A library that is only ever linked into another."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Counting(NRTContext):  # type: ignore[misc]
    """Counts references only if asked, and never in named tuples, which Python keeps alive."""

    def __init__(self, context: Any, *, counts: bool) -> None:
        super().__init__(context, enabled=True)
        self._counts = counts

    def incref(self, builder: Any, kind: Any, value: Any) -> None:
        if self._counts and not isinstance(kind, types.BaseNamedTuple):
            super().incref(builder, kind, value)

    def decref(self, builder: Any, kind: Any, value: Any) -> None:
        if self._counts and not isinstance(kind, types.BaseNamedTuple):
            super().decref(builder, kind, value)


def _holds_array(kind: Any) -> bool:
    plain_tuple = isinstance(kind, types.BaseAnonymousTuple)
    return any(map(_holds_array, kind)) if plain_tuple else isinstance(kind, types.Array)


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=True)
class _CountOnlyOwners(compiler_machinery.AnalysisPass):  # type: ignore[misc]
    """Turn reference counting off in a kernel that never gets or returns a new array.

    numba counts atomically at every call, which would take half of a small model's sweep.
    """

    _name = "pricezoo_count_only_owners"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        calls = [sig for expr, sig in state.calltypes.items() if getattr(expr, "op", "") == "call"]
        results = [state.return_type, *(call.return_type for call in calls)]
        owns = any(map(_holds_array, results))
        state.targetctx = state.targetctx.subtarget()
        state.targetctx.nrt = _Counting(state.targetctx, counts=owns)
        return False


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_CountOnlyOwners, typed_passes.NopythonTypeInference)
        passes.finalize()
        return [passes]


class _OptionalCache(caching.FunctionCache):  # type: ignore[misc]
    """A disk cache whose I/O errors, such as a full disk, only cause recompilation."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, target_context)
        return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compile_result)


@functools.cache
def _compiled(function: Callable[..., Any], arguments: tuple[Any, ...], inline: bool) -> Any:
    context, flags = cpu_target.target_context, compiler.Flags()
    cpu_target.options.parse_as_flags(flags, _OPTIONS | {"nopython": True, "forceinline": inline})
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.nrt = True
    library = _Unfinished(context.codegen(), function.__qualname__)
    return compiler.compile_extra(
        cpu_target.typing_context, context, function, arguments, None, flags, {}, library, _Pipeline
    )


def _register(name: Callable[..., Any], choose: Callable[[Any], Any], inline: bool) -> None:
    """Compile calls to `name` as calls to the function that `choose` picks for their types."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = name

        def generic(self, args: Any, _keywords: Any) -> Any:
            return _compiled(choose(args), tuple(map(types.unliteral, args)), inline).signature

    infer_global(name, types.Function(Typing))

    @lower_builtin(name, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = _compiled(choose(signature.args), signature.args, inline)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that only compiled code calls, with positional arguments."""
    _register(function, lambda _: function, inline=False)
    return function


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Mark a kernel that is copied into its callers, so that results they ignore cost nothing."""
    _register(function, lambda _: function, inline=True)
    return function


def entry[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. It releases the GIL.

    The machine code is cached on disk if one of numba's cache directories is writable.
    """
    function.__qualname__ += f"-{_FINGERPRINT}"
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # numba raises this when no cache directory is writable.
        dispatcher._cache = _OptionalCache(function)
    return cast(F, dispatcher)


def dispatched[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that stands for the method of that name on its first argument."""
    _register(function, lambda args: getattr(args[0].instance_class, function.__name__), False)
    return function
