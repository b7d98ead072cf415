"""Kernels of the distance between two rows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.kernels.base import Kernel, factor, product
from scalekpca.kernels.exp2 import exp2_minus
from scalekpca.points import squared_distances, squared_norms

# |x|^2 + |y|^2 - 2 x.y cancels when both rows are far from the origin. Beyond this exponent,
# distances are taken from differences.
_FAR = 1024.0


class _Operand(NamedTuple):
    matrix: np.ndarray
    far: np.ndarray
    far_rows: np.ndarray
    largest: float  # exponent


@dataclass(frozen=True)
class RBF(Kernel):
    """exp(-gamma |x - y|^2) - offset.

    An offset of 1 keeps the digits of a nearly constant kernel, which centring would cancel.
    """

    gamma: float
    offset: float = 0.0

    @property
    def shift_invariant(self) -> bool:
        return True

    @property
    def _rate(self) -> float:
        return self.gamma / math.log(2)

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> _Operand:
        return self._operand(rows, dtype, order=1)

    def right(self, rows: np.ndarray, dtype: DTypeLike) -> _Operand:
        return self._operand(rows, dtype, order=-1)

    def _operand(self, rows: np.ndarray, dtype: DTypeLike, order: int) -> _Operand:
        exponents = self._rate * squared_norms(rows)
        columns: list[np.ndarray | float] = [-exponents, 1.0]
        matrix = factor(rows, math.sqrt(2 * self._rate), columns[::order], dtype)
        far = np.flatnonzero(exponents > _FAR)
        return _Operand(matrix, far, rows[far], exponents.max(initial=0))

    def fill(self, left: _Operand, right: _Operand, out: np.ndarray) -> None:
        product(left.matrix, right.matrix, out)
        if left.far.size and right.far.size:
            self._mend_far_pairs(left, right, out)
        exp2_minus(out, self.offset)

    def _mend_far_pairs(self, left: _Operand, right: _Operand, out: np.ndarray) -> None:
        terms = left.far_rows.shape[1] + 2
        rounding = terms * float(np.finfo(out.dtype).eps) * (left.largest + right.largest)
        vanishing = out[left.far][:, right.far] < -64 - rounding
        rows, columns = ~vanishing.all(axis=1), ~vanishing.all(axis=0)
        distances = squared_distances(left.far_rows[rows], right.far_rows[columns])
        out[np.ix_(left.far[rows], right.far[columns])] = -self._rate * distances

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return np.full(len(rows), 1 - self.offset)

    def lift(self, rows: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return np.full(len(rows), self.offset / 2)
