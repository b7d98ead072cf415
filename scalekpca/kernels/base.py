"""What the sweep needs from a kernel."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class Kernel(ABC):
    """A kernel in two steps: rows become operands once, and each pair of operands a tile.

    Tiles may differ from the true kernel by terms that centring removes; `lift` restores them.
    """

    @property
    def shift_invariant(self) -> bool:
        """Whether moving all rows alike leaves the centred kernel unchanged."""
        return False

    @property
    def positive(self) -> bool:
        """Whether the kernel is positive semi-definite on any rows."""
        return True

    @abstractmethod
    def left(self, rows: np.ndarray, dtype: DTypeLike) -> Any:
        """The operand for a tile's rows, from float64 rows."""

    def right(self, rows: np.ndarray, dtype: DTypeLike) -> Any:
        """The operand for a tile's columns."""
        return self.left(rows, dtype)

    @abstractmethod
    def fill(self, left: Any, right: Any, out: np.ndarray) -> None:
        """Write the tile of two operands into the contiguous array `out`."""

    @abstractmethod
    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        """Each row's tile value with itself."""

    def lift(self, rows: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The a for which tile[i, j] + a[i] + a[j] is the true kernel of `rows + shift`."""
        return np.zeros(len(rows))

    def tile(self, a: np.ndarray, b: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        out = np.empty((len(a), len(b)), dtype)
        self.fill(self.left(a, dtype), self.right(b, dtype), out)
        return out


def squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def augmented(
    rows: np.ndarray, factor: float, columns: list[np.ndarray | float], dtype: DTypeLike
) -> np.ndarray:
    """`factor * rows` with extra columns, which let one matmul add terms as well."""
    width = rows.shape[1]
    matrix = np.empty((len(rows), width + len(columns)), dtype)
    np.multiply(rows, factor, out=matrix[:, :width], casting="same_kind")
    for index, column in enumerate(columns, width):
        matrix[:, index] = column
    return matrix
