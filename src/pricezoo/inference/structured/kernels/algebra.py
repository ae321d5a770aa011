"""Small dense linear algebra. A function that takes `Any` serves plain arrays and racks alike.

A `factor` holds a Cholesky factor in its lower triangle, with the diagonal inverted so that
solving needs no division.
"""

import math
from typing import Any

import numpy as np

from pricezoo.arrays import Floats
from pricezoo.inference.structured.kernels.compiling import kernel
from pricezoo.inference.structured.kernels.lanes import total
from pricezoo.inference.structured.kernels.racks import Rack, scratch, zero

_BLOCKS_IN_CACHE = 32


@kernel
def factorise(matrix: Any, floor: float) -> None:
    """Overwrite a symmetric matrix's lower triangle with its factor.

    A pivot that rounding has pushed below `floor` times its diagonal entry is raised to that.
    """
    for i in range(matrix.shape[0]):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = rest * matrix[j, j]
            else:
                matrix[i, i] = 1.0 / math.sqrt(max(rest, floor * matrix[i, i]))


@kernel
def solve_lower(factor: Any, vector: Any) -> None:
    """Overwrite a vector with the inverse Cholesky factor times it."""
    for i in range(factor.shape[0]):
        rest = vector[i]
        for k in range(i):
            rest -= factor[i, k] * vector[k]
        vector[i] = rest * factor[i, i]


@kernel
def solve_upper(factor: Any, vector: Any) -> None:
    """Overwrite a vector with the transposed inverse Cholesky factor times it."""
    size = factor.shape[0]
    for i in range(size - 1, -1, -1):
        rest = vector[i]
        for k in range(size - 1, i, -1):
            rest -= factor[k, i] * vector[k]
        vector[i] = rest * factor[i, i]


@kernel
def solve(factor: Any, vector: Any) -> None:
    """Overwrite a vector with the inverse of the factorised matrix times it."""
    solve_lower(factor, vector)
    solve_upper(factor, vector)


@kernel
def apply_rows(matrix: Rack, first: int, count: int, vector: Rack, out: Rack) -> None:
    """Set `out` to `count` rows of a matrix times a vector.

    Four sums run side by side, since each addition must wait for the one before it.
    """
    for a in range(0, count, 4):
        b, c, d = min(a + 1, count - 1), min(a + 2, count - 1), min(a + 3, count - 1)
        sum_a = sum_b = sum_c = sum_d = zero(out)
        for k in range(matrix.shape[1]):
            sum_a += matrix[first + a, k] * vector[k]
            sum_b += matrix[first + b, k] * vector[k]
            sum_c += matrix[first + c, k] * vector[k]
            sum_d += matrix[first + d, k] * vector[k]
        out[a], out[b], out[c], out[d] = sum_a, sum_b, sum_c, sum_d


@kernel
def add_rows(matrix: Rack, first: int, count: int, weights: Rack, out: Rack) -> None:
    """Add a weighted sum of `count` rows of a matrix to `out`, four columns side by side."""
    last = matrix.shape[1] - 1
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        sum_a, sum_b, sum_c, sum_d = out[a], out[b], out[c], out[d]
        for row in range(count):
            sum_a += matrix[first + row, a] * weights[row]
            sum_b += matrix[first + row, b] * weights[row]
            sum_c += matrix[first + row, c] * weights[row]
            sum_d += matrix[first + row, d] * weights[row]
        out[a], out[b], out[c], out[d] = sum_a, sum_b, sum_c, sum_d


@kernel
def apply(matrix: Rack, vector: Rack, out: Rack) -> None:
    """Set `out` to a matrix times a vector."""
    apply_rows(matrix, 0, matrix.shape[0], vector, out)


@kernel
def dot(first: Any, second: Any) -> Any:
    """Return the inner product, over the length of `first`."""
    result = zero(first)
    for k in range(first.shape[0]):
        result += first[k] * second[k]
    return result


@kernel
def multiply(matrix: Floats, vector: Floats, out: Floats) -> None:
    """Set `out` to a plain matrix times a vector."""
    for i in range(len(out)):
        result = 0.0
        for k in range(len(vector)):
            result += matrix[i, k] * vector[k]
        out[i] = result


@kernel
def copy(source: Any, target: Any) -> None:
    """Copy a vector into the start of another."""
    for k in range(source.shape[0]):
        target[k] = source[k]


@kernel
def clear(vector: Rack) -> None:
    """Set a vector to zero."""
    for k in range(vector.shape[0]):
        vector[k] = 0.0


@kernel
def broadcast(matrix: Floats, rack: Rack) -> None:
    """Copy a matrix into every lane."""
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            rack[i, j] = matrix[i, j]


@kernel
def matrix_of(rows: int, columns: int) -> Floats:
    """Return a matrix of zeros. Every kernel allocates here, so that this compiles once."""
    return np.zeros((rows, columns))


@kernel
def vector_of(length: int) -> Floats:
    """Return a vector of zeros."""
    return matrix_of(1, length)[0]


@kernel
def transposed(matrix: Floats) -> Floats:
    """Return a contiguous transpose."""
    out = matrix_of(matrix.shape[1], matrix.shape[0])
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            out[j, i] = matrix[i, j]
    return out


@kernel
def product(left: Floats, right: Floats) -> Floats:
    """Return a matrix product."""
    out = matrix_of(left.shape[0], right.shape[1])
    for i in range(left.shape[0]):
        for k in range(left.shape[1]):
            weight = left[i, k]
            if weight != 0:  # Most operands are triangular or nearly diagonal.
                for j in range(right.shape[1]):
                    out[i, j] += weight * right[k, j]
    return out


@kernel
def square(root: Floats) -> Floats:
    """Return a matrix times its transpose."""
    return product(root, transposed(root))


@kernel
def congruent(transform: Floats, symmetric: Floats) -> Floats:
    """Return `transform @ symmetric @ transform.T`."""
    return product(transform, transposed(product(transform, symmetric)))


@kernel
def assign(source: Floats, target: Floats) -> None:
    """Copy a matrix."""
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@kernel
def copied(matrix: Floats) -> Floats:
    """Return a copy of a matrix."""
    out = matrix_of(matrix.shape[0], matrix.shape[1])
    assign(matrix, out)
    return out


@kernel
def add(source: Floats, target: Floats) -> None:
    """Add a matrix to another."""
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] += source[i, j]


@kernel
def cholesky(matrix: Floats) -> Floats:
    """Return the lower Cholesky factor proper."""
    root = transposed(matrix)
    factorise(root, 1e-15)
    for i in range(len(root)):
        root[i, i] = 1 / root[i, i]
        for j in range(i):
            root[j, i] = 0.0
    return root


@kernel
def invert_lower(root: Floats) -> Floats:
    """Return the inverse of a lower-triangular matrix."""
    out = matrix_of(len(root), len(root))
    for i in range(len(root)):
        out[i, i] = 1.0
        for k in range(i):
            for j in range(k + 1):
                out[i, j] -= root[i, k] * out[k, j]
        reciprocal = 1 / root[i, i]
        for j in range(i + 1):
            out[i, j] *= reciprocal
    return out


@kernel
def cross(left: Rack, right: Rack, rows: int) -> Floats:
    """Sum, over all units, the outer product of the first `rows` of `left` with `right`."""
    out, blocks = matrix_of(rows, right.shape[1]), left.shape[0]
    weights, summed = scratch(left, _BLOCKS_IN_CACHE), scratch(left, right.shape[1])
    for first in range(0, blocks, _BLOCKS_IN_CACHE):
        count = min(_BLOCKS_IN_CACHE, blocks - first)
        for i in range(rows):
            for block in range(count):
                weights[block] = left[first + block, i]
            clear(summed)
            add_rows(right, first, count, weights, summed)
            for j in range(right.shape[1]):
                out[i, j] += total(summed[j])
    return out
