"""Emit square roots, exponentials and logarithms of whole LLVM vectors.

The C library would take the lanes one at a time. These are accurate to a few units in the last
place, in either precision.
"""

import math
import struct
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils


@dataclass(frozen=True)
class _Precision:
    bits: int
    mantissa: int
    codes: str
    """The `struct` codes of the float, and of the integer with the same bits."""
    exp_range: tuple[float, float]
    """Arguments are clamped to this, which keeps later products clear of slow subnormal numbers."""
    exp_terms: int
    log_terms: int


_SINGLE = _Precision(32, 23, "fi", (-60.0, 80.0), exp_terms=7, log_terms=5)
_DOUBLE = _Precision(64, 52, "dq", (-300.0, 300.0), exp_terms=13, log_terms=10)
_LOG_2_HIGH, _LOG_2_LOW = 355 / 512, -2.1219444005469058277e-4
"""log 2 in two parts, the first so short that a whole number times it is exact."""


class _Emitter:
    def __init__(self, builder: Any, vector: Any) -> None:
        self.builder, self.floats = builder, vector
        self.precision = _SINGLE if isinstance(vector.element, ir.FloatType) else _DOUBLE
        self.integers = ir.VectorType(ir.IntType(self.precision.bits), vector.count)

    def number(self, value: float) -> Any:
        return self.floats([float(value)] * self.floats.count)

    def integer(self, value: int) -> Any:
        return self.integers([value] * self.floats.count)

    def call(self, name: str, *values: Any) -> Any:
        full = f"llvm.{name}.v{self.floats.count}{self.floats.element.intrinsic_name}"
        shape = ir.FunctionType(self.floats, [self.floats] * len(values))
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, shape, full), values
        )

    def polynomial(self, x: Any, weights: list[float]) -> Any:
        """Evaluate the even and odd powers apart, so that two chains of steps run side by side."""
        square, halves = self.builder.fmul(x, x), []
        for own in (weights[::2], weights[1::2]):
            result = self.number(own[-1])
            for weight in own[-2::-1]:
                result = self.call("fmuladd", result, square, self.number(weight))
            halves.append(result)
        return self.call("fmuladd", halves[1], x, halves[0])


def sqrt(builder: Any, x: Any) -> Any:
    """Emit the square root."""
    return _Emitter(builder, x.type).call("sqrt", x)


def exp(builder: Any, x: Any) -> Any:
    """Split x into n log 2 + r, and multiply the series for exp(r) by 2**n."""
    emit = _Emitter(builder, x.type)
    precision = emit.precision
    for comparison, limit in zip("<>", map(emit.number, precision.exp_range), strict=True):
        x = builder.select(builder.fcmp_ordered(comparison, x, limit), limit, x)
    # Adding this rounds to a whole number, which then stands in the sum's low bits.
    rounder = emit.number(1.5 * 2**precision.mantissa)
    shifted = emit.call("fmuladd", x, emit.number(1 / math.log(2)), rounder)
    n = builder.fsub(shifted, rounder)
    r = emit.call("fmuladd", n, emit.number(-_LOG_2_HIGH), x)
    r = emit.call("fmuladd", n, emit.number(-_LOG_2_LOW), r)
    series = emit.polynomial(r, [1 / math.factorial(k) for k in range(precision.exp_terms)])
    bias = 2 ** (precision.bits - precision.mantissa - 2) - 1
    exponent = builder.add(builder.bitcast(shifted, emit.integers), emit.integer(bias))
    power = builder.bitcast(builder.shl(exponent, emit.integer(precision.mantissa)), x.type)
    return builder.fmul(series, power)


def log(builder: Any, x: Any) -> Any:
    """Split a positive x into 2**n times m near 1, and sum the series for 2 atanh((m-1)/(m+1))."""
    emit = _Emitter(builder, x.type)
    precision, one = emit.precision, emit.number(1)
    [low] = struct.unpack(precision.codes[1], struct.pack(precision.codes[0], math.sqrt(0.5)))
    bits, mantissa = builder.bitcast(x, emit.integers), emit.integer(precision.mantissa)
    n = builder.ashr(builder.sub(bits, emit.integer(low)), mantissa)
    m = builder.bitcast(builder.sub(bits, builder.shl(n, mantissa)), x.type)
    s = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))
    series = emit.polynomial(
        builder.fmul(s, s), [2 / (2 * k + 1) for k in range(precision.log_terms)]
    )
    whole = builder.sitofp(builder.trunc(n, ir.VectorType(ir.IntType(32), x.type.count)), x.type)
    # x - x is 0 for a number, and carries an infinity or a NaN through as NaN.
    rest = emit.call("fmuladd", whole, emit.number(math.log(2)), builder.fsub(x, x))
    return emit.call("fmuladd", s, series, rest)
