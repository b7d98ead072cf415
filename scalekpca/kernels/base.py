"""What the sweep needs from a kernel."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.points import is_sparse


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


class _SparseFactor(NamedTuple):
    rows: Any
    columns: np.ndarray


def factor(
    rows: Any, scale: float | np.ndarray, columns: list[np.ndarray | float], dtype: DTypeLike
) -> Any:
    """`scale * rows` with extra columns, which let one matmul add terms as well.

    It is always a copy, since BLAS takes a slower path for X @ X.T on one buffer.
    """
    width = 0 if is_sparse(rows) else rows.shape[1]
    matrix = np.empty((len(rows), width + len(columns)), dtype)
    for index, column in enumerate(columns, width):
        matrix[:, index] = column
    if is_sparse(rows):
        return _SparseFactor(rows.multiply(scale).tocsr().astype(dtype), matrix)
    np.multiply(rows, scale, out=matrix[:, :width], casting="same_kind")
    return matrix


def product(left: Any, right: Any, out: np.ndarray) -> None:
    """Write `left @ right.T` of two factors into `out`."""
    if isinstance(left, _SparseFactor):
        (left.rows @ right.rows.T).toarray(out=out)
        if left.columns.size:
            out += left.columns @ right.columns.T
    else:
        np.matmul(left, right.T, out=out)
