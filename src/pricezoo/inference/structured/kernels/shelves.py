"""A list of like records for kernels to index, compiled once whatever its length.

numba compiles a tuple anew for each length. A shelf is plain bytes, so Python must keep the
records that it was filled from alive.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

from pricezoo.inference.structured.kernels.compiling import entry

type Shelf = NDArray[np.uint8]


def _uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Emit a record whose arrays have no reference count."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()
    for place, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
        own = _uncounted(context, builder, member, builder.extract_value(value, place))
        value = builder.insert_value(value, own, place)
    return value


def _slot(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    shelf = context.make_array(signature.args[0])(context, builder, values[0])
    start = builder.bitcast(shelf.data, context.get_value_type(signature.args[2]).as_pointer())
    return builder.gep(start, [values[1]])


@intrinsic
def _put(_typing: Any, shelf: Any, place: Any, record: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        plain = _uncounted(context, builder, record, values[2])
        builder.store(plain, _slot(context, builder, signature, values))
        return context.get_dummy_value()

    return types.none(shelf, types.intp, record), emit


@intrinsic
def take(_typing: Any, shelf: Any, place: Any, like: Any) -> Any:
    """Return a record from a shelf, whose records have the type of `like`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_slot(context, builder, signature, values))

    return like(shelf, types.intp, like), emit


@entry
def _shelve(shelf: Shelf, place: int, record: Any) -> None:
    _put(shelf, place, record)


class Shelver:
    """Fills shelves with records of one type. Making one compiles, or reads the cache."""

    def __init__(self, like: Any) -> None:
        self.kind, context = numba.typeof(like), cpu_target.target_context
        self._put = _shelve.compile((types.uint8[:, ::1], types.intp, self.kind))  # type: ignore[attr-defined]
        self._size = context.get_abi_sizeof(context.get_value_type(self.kind))

    def __call__(self, records: list[Any]) -> Shelf:
        """Return a shelf of those records."""
        shelf = np.zeros((len(records), self._size), np.uint8)
        for place, record in enumerate(records):
            self._put(shelf, place, record)
        return shelf
