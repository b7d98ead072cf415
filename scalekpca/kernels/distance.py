"""Kernels of the distance between two rows."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.kernels.base import Data
from scalekpca.kernels.exp2 import exp2_minus
from scalekpca.kernels.factors import SparseFactor, factor, product
from scalekpca.kernels.fused import MOST_FEATURES, can_fuse_product, fused_exp2_product
from scalekpca.kernels.gamma import SLIGHT_EXPONENT, WithGamma
from scalekpca.kernels.loops import L1_STEP, l1_distances
from scalekpca.points import (
    distinct_distances,
    is_sparse,
    paired_distances,
    squared_distances,
    squared_norms,
)
from scalekpca.tensors import cast, flatnonzero, library

# |x|^2 + |y|^2 - 2 x.y cancels, so some distances are taken from differences: for the RBF kernel
# between rows beyond this exponent, and under a root wherever less than this share is left.
_FAR, _NEAR = 1024.0, 2e-3
_COMPARED_ROWS = 128  # whose 8,000 pairs give a mean similarity


@dataclass(frozen=True)
class OfDistance(WithGamma):
    """exp(-gamma distance) - baseline.

    A baseline of 1 keeps the digits of a nearly constant kernel, which centring would cancel.
    """

    baseline: float = field(default=0.0, init=False, kw_only=True)

    of_distance = True

    def with_baseline(self, baseline: float) -> Self:
        return self if self.own_name else self.changed(baseline=baseline)

    def mean_similarity(self, data: Data) -> float:
        distances = self.distances(data.sample[:_COMPARED_ROWS])
        return float(np.exp(-self.gamma * distances).mean()) if distances.size else math.nan

    @property
    def stationary(self) -> bool:
        return True

    @property
    def _rate(self) -> float:
        return self.gamma / math.log(2)

    @abstractmethod
    def distances(self, sample: np.ndarray) -> np.ndarray:
        """What gamma multiplies, for each pair of rows that differ."""

    def resolved(self, data: Data) -> Self:
        if self.gamma == "median":
            distances = self.distances(data.stratified() if data.stratified else data.sample)
            if distances.size:
                return self.changed(gamma=float(1 / np.median(distances)))
        return super().resolved(data)

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> Any:
        return self._operand(rows, dtype, order=1)

    def right(self, rows: np.ndarray, dtype: DTypeLike) -> Any:
        return self._operand(rows, dtype, order=-1)

    @abstractmethod
    def _operand(self, rows: np.ndarray, dtype: DTypeLike, order: int) -> Any:
        """The left operand for an `order` of 1, and the right one for -1."""

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return np.full(len(rows), 1 - self.baseline)

    def lift(self, rows: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return np.full(len(rows), self.baseline / 2)


def _less_squared_distance(
    rows: np.ndarray, rate: float, dtype: DTypeLike, order: int
) -> tuple[Any, np.ndarray]:
    """A factor of -rate |x - y|^2, and each row's rate |x|^2."""
    sizes = rate * squared_norms(rows)
    columns: list[np.ndarray | float] = [-sizes, 1.0]
    return factor(rows, math.sqrt(2 * rate), columns[::order], dtype), sizes


class _WithFarRows(NamedTuple):
    matrix: np.ndarray
    far: np.ndarray
    far_rows: np.ndarray
    largest: float  # exponent


@dataclass(frozen=True)
class RBF(OfDistance):
    """The Gaussian kernel, k(x, y) = exp(-gamma |x - y|^2), with the Euclidean distance.

    Parameters
    ----------
    gamma : float, {"median", "scale"} or None, default=None
        How fast the kernel falls with distance. None is 1 / n_features, "median" is 1 / the median
        non-zero value of what gamma multiplies, and "scale" is 1 / (n_features * X.var()).

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import RBF
    >>> kernel = RBF(gamma="median")
    >>> KernelPCA(2, kernel=kernel).fit_transform(load_iris().data).shape
    (150, 2)
    """

    @property
    def is_gaussian(self) -> bool:
        return not self.own_name

    def is_nearly_linear(self, data: Data, mean_similarity: float) -> bool:
        return mean_similarity > 1 - SLIGHT_EXPONENT

    def can_fuse(self, n_features: int) -> bool:
        return self.is_gaussian and n_features <= MOST_FEATURES

    def distances(self, sample: np.ndarray) -> np.ndarray:
        return distinct_distances(sample)

    def _operand(self, rows: np.ndarray, dtype: DTypeLike, order: int) -> _WithFarRows:
        matrix, exponents = _less_squared_distance(rows, self._rate, dtype, order)
        largest = float(exponents.max()) if len(rows) else 0.0
        if largest <= _FAR:
            return _WithFarRows(matrix, np.empty(0), np.empty(0), largest)
        far = flatnonzero(exponents > _FAR)
        return _WithFarRows(matrix, far, rows[far], largest)

    def fill(self, left: _WithFarRows, right: _WithFarRows, out: np.ndarray) -> None:
        product(left.matrix, right.matrix, out)
        if len(left.far) and len(right.far):
            self._mend_far_pairs(left, right, out)
        exp2_minus(out, self.baseline)

    def fused_product(self, rows: Any, columns: Any, vectors: Any) -> Any:
        if self.own_name or not can_fuse_product(rows.shape[1], vectors):
            return None
        left, right = self.left(rows, np.float32), self.right(columns, np.float32)
        if len(left.far) and len(right.far):
            return None
        return fused_exp2_product(left.matrix, right.matrix, vectors, self.baseline)

    def _mend_far_pairs(self, left: _WithFarRows, right: _WithFarRows, out: np.ndarray) -> None:
        xp, terms = library(out), left.far_rows.shape[1] + 2
        rounding = terms * float(xp.finfo(out.dtype).eps) * (left.largest + right.largest)
        vanishing = out[left.far][:, right.far] < -64 - rounding
        rows, columns = ~vanishing.all(axis=1), ~vanishing.all(axis=0)
        distances = squared_distances(left.far_rows[rows], right.far_rows[columns])
        exponents = xp.asarray(-self._rate * distances, dtype=out.dtype)
        out[left.far[rows][:, None], right.far[columns]] = exponents


@dataclass(frozen=True)
class Exponential(OfDistance):
    """The exponential kernel, k(x, y) = exp(-gamma |x - y|), with the Euclidean distance.

    Parameters
    ----------
    gamma : float, {"median", "scale"} or None, default=None
        How fast the kernel falls with distance. None is 1 / n_features, "median" is 1 / the median
        non-zero value of what gamma multiplies, and "scale" is 1 / (n_features * X.var()).

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import Exponential
    >>> kernel = Exponential(gamma="median")
    >>> KernelPCA(2, kernel=kernel).fit_transform(load_iris().data).shape
    (150, 2)
    """

    def distances(self, sample: np.ndarray) -> np.ndarray:
        return np.sqrt(distinct_distances(sample))

    def _operand(self, rows: np.ndarray, dtype: DTypeLike, order: int) -> tuple[Any, ...]:
        matrix, sizes = _less_squared_distance(rows, self._rate**2, dtype, order)
        return matrix, rows, cast(-_NEAR * sizes[:, None], dtype)

    def fill(self, left: tuple[Any, ...], right: tuple[Any, ...], out: np.ndarray) -> None:
        (matrix, rows, nearest), (other_matrix, other_rows, _) = left, right
        product(matrix, other_matrix, out)
        xp, width = library(out), out.shape[1]
        if len(near := flatnonzero(out > nearest)):
            distances = paired_distances(rows, other_rows, near // width, near % width)
            out.reshape(-1)[near] = xp.asarray(-(self._rate**2) * distances, dtype=out.dtype)
        xp.sqrt(xp.abs(out, out=out), out=out)
        exp2_minus(out, self.baseline, sign=-1)


@dataclass(frozen=True)
class Laplacian(OfDistance):
    """The Laplacian kernel, k(x, y) = exp(-gamma |x - y|), with the sum of absolute differences.

    Parameters
    ----------
    gamma : float, {"median", "scale"} or None, default=None
        How fast the kernel falls with distance. None is 1 / n_features, "median" is 1 / the median
        non-zero value of what gamma multiplies, and "scale" is 1 / (n_features * X.var()).

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import Laplacian
    >>> kernel = Laplacian(gamma="median")
    >>> KernelPCA(2, kernel=kernel).fit_transform(load_iris().data).shape
    (150, 2)
    """

    def distances(self, sample: np.ndarray) -> np.ndarray:
        plain, table = Laplacian(math.log(2)), np.empty((len(sample),) * 2)
        plain._exponents(plain.left(sample, float), plain.right(sample, float), table)
        if is_sparse(sample):  # where equal rows leave rounding
            table[table < 1e-12 * abs(sample).sum(axis=1)] = 0
        return table[np.triu(table > 0, 1)]

    def _operand(self, rows: Any, dtype: DTypeLike, order: int) -> Any:
        if is_sparse(rows):
            columns: list[np.ndarray | float] = [self._rate * abs(rows).sum(axis=1), 1.0]
            return factor(rows, self._rate, columns[::order], dtype)
        matrix = factor(rows, self._rate, [0.0] * (-rows.shape[1] % L1_STEP), dtype)
        return matrix if order == 1 else cast(matrix.T, dtype)

    def _exponents(self, left: Any, right: Any, out: np.ndarray) -> None:
        if isinstance(left, SparseFactor):
            product(left, right, out, overlap=True)
        else:
            l1_distances(left, right, out)

    def fill(self, left: Any, right: Any, out: np.ndarray) -> None:
        self._exponents(left, right, out)
        exp2_minus(out, self.baseline, sign=-1)
