"""A vector number for numba, so that a kernel written for one unit runs sixteen at a time.

Inside a kernel, `Lanes` behaves as a float does. It compiles to LLVM's portable vectors, which
each processor splits to its own register width. A plain number that meets a `Lanes` takes its
precision, so constants never widen single-precision code.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from pricezoo.inference.structured.kernels import elementary

WIDTH = 16

type Lanes = Any
"""Annotates a value that exists only in compiled code."""

_FUSE = ("contract",)  # Fused multiply-add, while NaN keeps its meaning and rejects a proposal.
_INDEX = ir.IntType(32)


class LanesType(types.Type):  # type: ignore[misc]
    """Numba's type for `WIDTH` floats or booleans."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


def llvm_type(dtype: Any) -> Any:
    """Return the LLVM type of `LanesType(dtype)`."""
    scalars = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
    return ir.VectorType(scalars.get(dtype, ir.IntType(1)), WIDTH)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, llvm_type(kind.dtype))


def convert(context: Any, builder: Any, value: Any, source: Any, dtype: Any) -> Any:
    """Emit `value`, a number or lanes of either precision, as lanes of `dtype`."""
    vector = llvm_type(dtype)
    if not isinstance(source, LanesType):
        blank = ir.Constant(vector, ir.Undefined)
        scalar = context.cast(builder, value, source, dtype)
        first = builder.insert_element(blank, scalar, _INDEX(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(_INDEX, WIDTH)(None))
    if source.dtype == dtype:
        return value
    return (builder.fpext if dtype == types.float64 else builder.fptrunc)(value, vector)


def _widest(kinds: Any) -> Any:
    wide = any(kind == LanesType(types.float64) for kind in kinds)
    return types.float64 if wide else types.float32


def _define(function: Any, arity: int, emit: Callable[..., Any], *, boolean: bool = False) -> None:
    """Teach numba `function` for any mix of lanes and numbers."""

    @infer_global(function)
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, _keywords: Any) -> Any:
            if len(args) == arity and any(isinstance(arg, LanesType) for arg in args):
                return LanesType(types.boolean if boolean else _widest(args))(*args)
            return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = _widest(signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(convert(context, builder, *pair, dtype) for pair in pairs))

    mixes = [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]
    for mix in mixes if arity == 2 else [(LanesType,)]:
        lower_builtin(function, *mix)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, *values: getattr(builder, instruction)(*values, flags=_FUSE)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), 2, _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), 2, _arithmetic(_instruction))
_define(operator.neg, 1, _arithmetic("fneg"))
_define(operator.gt, 2, lambda builder, a, b: builder.fcmp_ordered(">", a, b), boolean=True)
_define(max, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
_define(min, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
_define(math.sqrt, 1, elementary.sqrt)
_define(math.exp, 1, elementary.exp)
_define(math.log, 1, elementary.log)


@intrinsic
def where(_typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Choose between two values lane by lane."""
    dtype = _widest([yes, no])

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first = convert(context, builder, values[1], yes, dtype)
        return builder.select(values[0], first, convert(context, builder, values[2], no, dtype))

    return LanesType(dtype)(condition, yes, no), emit


@intrinsic
def wide(_typing: Any, value: Any) -> Any:
    """Return a number, or lanes, as double-precision lanes."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return convert(context, builder, values[0], value, types.float64)

    return LanesType(types.float64)(value), emit


def load_each(builder: Any, dtype: Any, places: Any, address: Callable[[Any], Any]) -> Any:
    """Emit lanes from memory, at the `address` of each of the 32-bit numbers at `places`."""
    found = llvm_type(dtype)(None)
    for lane in map(_INDEX, range(WIDTH)):
        place = builder.zext(builder.load(builder.gep(places, [lane])), ir.IntType(64))
        found = builder.insert_element(found, builder.load(address(place)), lane)
    return found


@intrinsic
def looked_up(_typing: Any, array: Any, places: Any) -> Any:
    """Return lanes with a vector's value at each of some places."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        own, index = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args, values, strict=True)
        )
        return load_each(builder, array.dtype, index, lambda place: builder.gep(own, [place]))

    return LanesType(array.dtype)(array, places), emit


@intrinsic
def total(_typing: Any, value: Any) -> Any:
    """Add the lanes up, in double precision and in a fixed order."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        vector = convert(context, builder, values[0], value, types.float64)
        while (half := vector.type.count // 2) > 0:
            picks = ir.VectorType(_INDEX, half)
            low = builder.shuffle_vector(vector, vector, picks(list(range(half))))
            high = builder.shuffle_vector(vector, vector, picks(list(range(half, 2 * half))))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(value), emit
