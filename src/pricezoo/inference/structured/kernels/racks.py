"""Arrays whose last axis is the lanes.

In a kernel, indexing every axis of a `Rack` but the last gives `Lanes`; one index more gives a
single number, and fewer give a smaller rack. A rack is a bare pointer with a shape: Python owns
the memory, and nothing is counted or checked per access.
"""

import math
import operator
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    unbox,
)
from numpy.typing import DTypeLike

from pricezoo.inference.structured.kernels.lanes import (
    WIDTH,
    LanesType,
    convert,
    llvm_type,
    load_each,
)

_CACHE_LINE = 64


class RackType(types.Type):  # type: ignore[misc]
    """Numba's type for a `Rack`; `ndim` leaves out the lanes."""

    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"Rack({dtype}, {ndim})")


class Rack:
    """Zeroed memory of shape `(*shape, WIDTH)`, which Python reads and writes as `values`."""

    def __init__(self, dtype: DTypeLike, *shape: int) -> None:
        size = math.prod(shape) * WIDTH * np.dtype(dtype).itemsize
        memory = np.zeros(size + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        self.values = memory[start : start + size].view(dtype).reshape(*shape, WIDTH)
        self.shape = shape
        self._numba_type_ = RackType(numba.from_dtype(self.values.dtype), len(shape))

    if TYPE_CHECKING:

        def __getitem__(self, index: int | tuple[int, ...]) -> Any: ...
        def __setitem__(self, index: int | tuple[int, ...], value: Any) -> None: ...


@register_model(RackType)
class _RackModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: RackType) -> None:
        shape = types.UniTuple(types.intp, kind.ndim)
        super().__init__(manager, kind, [("data", types.CPointer(kind.dtype)), ("shape", shape)])


make_attribute_wrapper(RackType, "shape", "shape")


def _make(context: Any, builder: Any, kind: RackType, data: Any, shape: list[Any]) -> Any:
    rack = cgutils.create_struct_proxy(kind)(context, builder)
    rack.data, rack.shape = data, cgutils.pack_array(builder, shape)
    return rack._getvalue()


@unbox(RackType)
def _unbox(kind: RackType, rack: Any, c: Any) -> Any:
    array_kind = types.Array(kind.dtype, kind.ndim + 1, "C")
    values = c.pyapi.object_getattr_string(rack, "values")
    native = c.unbox(array_kind, values)
    array = c.context.make_array(array_kind)(c.context, c.builder, native.value)
    shape = cgutils.unpack_tuple(c.builder, array.shape)[:-1]
    made = _make(c.context, c.builder, kind, array.data, shape)
    c.context.nrt.decref(c.builder, array_kind, native.value)
    c.pyapi.decref(values)
    return NativeValue(made, is_error=native.is_error)


def _integers(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    if not isinstance(kind, types.BaseTuple):
        return [context.cast(builder, value, kind, types.intp)]
    pairs = zip(cgutils.unpack_tuple(builder, value), kind, strict=True)
    return [context.cast(builder, *pair, types.intp) for pair in pairs]


def _item_type(rack: RackType, index: Any) -> Any:
    left = rack.ndim - (len(index) if isinstance(index, types.BaseTuple) else 1)
    if left > 0:
        return RackType(rack.dtype, left)
    return LanesType(rack.dtype) if left == 0 else rack.dtype


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, list[Any]]:
    """Emit the address of an item, and the lengths of the axes that were not indexed."""
    kind, index_kind = signature.args[:2]
    rack = cgutils.create_struct_proxy(kind)(context, builder, values[0])
    index = _integers(context, builder, index_kind, values[1])
    shape = [*cgutils.unpack_tuple(builder, rack.shape), cgutils.intp_t(WIDTH)]
    offset = index[0]
    for axis in range(1, len(shape)):
        offset = builder.mul(offset, shape[axis])
        if axis < len(index):
            offset = builder.add(offset, index[axis])
    return builder.gep(rack.data, [offset], inbounds=True), shape[len(index) : -1]


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, _keywords: Any) -> Any:
        return _item_type(*args)(*args) if isinstance(args[0], RackType) else None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, _keywords: Any) -> Any:
        return types.none(*args) if isinstance(args[0], RackType) else None


@lower_builtin(operator.getitem, RackType, types.Any)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, shape = _locate(context, builder, signature, values)
    item = signature.return_type
    if isinstance(item, RackType):
        return _make(context, builder, item, address, shape)
    if isinstance(item, LanesType):
        vector = llvm_type(item.dtype)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=_CACHE_LINE)
    return builder.load(address)


@lower_builtin(operator.setitem, RackType, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, _ = _locate(context, builder, signature, values)
    rack, index, source = signature.args
    if isinstance(_item_type(rack, index), LanesType):
        value = convert(context, builder, values[2], source, rack.dtype)
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=_CACHE_LINE)
    else:
        builder.store(context.cast(builder, values[2], source, rack.dtype), address)
    return context.get_dummy_value()


@intrinsic
def scratch(_typing: Any, like: Any, shape: Any) -> Any:
    """Return an uninitialised rack on the stack, in `like`'s precision. Call it outside loops."""
    kind = RackType(like.dtype, len(shape) if isinstance(shape, types.BaseTuple) else 1)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        lengths = _integers(context, builder, shape, values[1])
        count = cgutils.intp_t(WIDTH)
        for length in lengths:
            count = builder.mul(count, length)
        data = builder.alloca(context.get_value_type(like.dtype), size=count)
        data.align = _CACHE_LINE
        return _make(context, builder, kind, data, lengths)

    return kind(like, shape), emit


@intrinsic
def zero(_typing: Any, like: Any) -> Any:
    """Return lanes of 0 in the precision of the rack `like`; for an array, a plain 0."""
    kind = LanesType(like.dtype) if isinstance(like, RackType) else like.dtype

    def emit(context: Any, _builder: Any, _signature: Any, _values: Any) -> Any:
        return context.get_value_type(kind)(None)

    return kind(like), emit


@intrinsic
def gather(_typing: Any, rack: Any, column: Any, seats: Any) -> Any:
    """Return lanes with one column's value for each of some seats, from a rack by block."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        own = cgutils.create_struct_proxy(rack)(context, builder, values[0])
        places = context.make_array(seats)(context, builder, values[2]).data
        columns, width = builder.extract_value(own.shape, 1), cgutils.intp_t(WIDTH)

        def address(seat: Any) -> Any:
            row = builder.add(builder.mul(builder.udiv(seat, width), columns), values[1])
            offset = builder.add(builder.mul(row, width), builder.urem(seat, width))
            return builder.gep(own.data, [offset])

        return load_each(builder, rack.dtype, places, address)

    return LanesType(rack.dtype)(rack, types.intp, seats), emit
