"""Integrate nested normal effects out of a sum of squares, for many groups and draws at once.

The matrices are small and very many, so their own two axes come first and every step is one
array operation over (unit, draw).
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from pricezoo.arrays import Floats, Ints
from pricezoo.checks.quadratic import Squares
from pricezoo.tables.indexes import first_rows
from pricezoo.tables.sums import adder


@dataclass(frozen=True)
class Layer:
    """Effects that each unit draws from `N(0, inverse(precision))`, and that multiply `z`."""

    unit: Ints
    z: Floats
    precision: Floats
    """Shape (term, term, draw)."""
    log_determinant: Floats
    """Of the precision, by draw."""


class Elimination:
    """The effects' normal posterior, where each layer's units lie within the next layer's.

    Attributes
    ----------
    log_integral
        By group and draw, the log of the average of `exp(-squares / 2)` over the effects' prior.
    """

    def __init__(self, layers: list[Layer], squares: Squares, eta: Floats, group: Ints) -> None:
        self._layers, self._factors = layers, []
        columns = [squares.whiten(z[:, None]) for layer in layers for z in layer.z.T]
        columns.append(squares.whiten(squares.target - eta))
        units = [*(layer.unit for layer in layers), group]
        add = adder(units[0])
        matrix = np.empty((len(columns), len(columns), add.shape[0], eta.shape[1]))
        for i, j in combinations_with_replacement(range(len(columns)), 2):
            matrix[i, j] = matrix[j, i] = add @ (columns[i] * columns[j])
        for layer, parent in zip(layers, units[1:], strict=True):
            size = layer.z.shape[1]
            matrix[:size, :size] += layer.precision[:, :, None]
            for i in range(size):  # Rows of a Cholesky factor, and the Schur complement after them.
                matrix[i, i:] /= np.sqrt(matrix[i, i])
                for j in range(i + 1, len(matrix)):
                    matrix[j, j:] -= matrix[i, j] * matrix[i, j:]
                matrix[-1, -1] += 2 * np.log(matrix[i, i])
            matrix[-1, -1] -= layer.log_determinant
            self._factors.append(matrix[:size])
            add = adder(parent[first_rows(layer.unit)])
            matrix = np.array([[add @ entry for entry in row] for row in matrix[size:, size:]])
        self.log_integral: Floats = -matrix[0, 0] / 2

    def effects(self, rng: np.random.Generator | None = None) -> Floats:
        """Return what the effects add by row and draw: their mean or, with `rng`, a deviation."""
        total: Floats = np.zeros(())
        known: list[Floats] = []
        outer = None
        for layer, factor in zip(self._layers[::-1], self._factors[::-1], strict=True):
            if outer is not None:
                parent = outer[first_rows(layer.unit)]
                known = [values[parent] for values in known]
            for i in reversed(range(len(factor))):
                right = rng.standard_normal(factor.shape[2:]) if rng else factor[i, -1].copy()
                for entry, values in zip(factor[i, i + 1 : -1], known, strict=True):
                    right -= entry * values
                known.insert(0, right / factor[i, i])
                total = total + layer.z[:, i, None] * known[0][layer.unit]
            outer = layer.unit
        return total
