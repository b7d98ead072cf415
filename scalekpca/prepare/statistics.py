"""The first pass over the rows: check them, take their moments and draw a sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from scalekpca.centering import column_sums
from scalekpca.points import is_sparse, squared_norms, stack
from scalekpca.rows.source import Rows, is_finite, require_finite, sample_rows
from scalekpca.runtime.session import Session
from scalekpca.tiling import spans

_NARROW = 64  # features, below which sums are faster with each column contiguous
_COPIED_FROM = 4096  # features, from which a block is copied for its product with itself
_CACHED_CELLS, _LEAST_HEIGHT = 65536, 256  # of a block, to stay in cache
_ROWS_PER_FEATURE = 4  # the least in a block that gives a d x d result

Features = Callable[[np.ndarray], np.ndarray]


class Moments(NamedTuple):
    n: int
    mean: np.ndarray
    squares: np.ndarray  # summed squared deviations, or as a matrix their summed products
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, block: Any, origin: np.ndarray | None = None) -> "Moments":
        """With an `origin`, the mean is measured from it and `squares` is a matrix."""
        if is_sparse(block):
            n, width = block.shape
            mean = np.bincount(block.indices, block.data, width) / n
            squares = np.bincount(block.indices, (block.data - mean[block.indices]) ** 2, width)
            squares += (n - np.bincount(block.indices, minlength=width)) * mean**2
            if origin is not None:
                block = block.astype(np.float64)
                squares = (block.T @ block).toarray() - n * np.outer(mean, mean)
            return cls(n, mean, squares, np.empty(0), np.empty(0))
        # Measured from the first row, a constant column has exactly no variance.
        columns = block.T.astype(np.float64, order="C" if block.shape[1] < _NARROW else "F")
        low, high, first = columns.min(axis=1), columns.max(axis=1), columns[:, 0].copy()
        columns -= first[:, None]
        mean = column_sums(columns.T) / len(block)
        columns -= mean[:, None]
        if origin is None:
            squares = squared_norms(columns)
        else:  # BLAS has crashed on a very large product of one buffer with itself
            squares = columns @ (columns if len(columns) < _COPIED_FROM else columns.copy()).T
            first -= origin
        return cls(len(block), first + mean, squares, low, high)

    def merged(self, other: "Moments") -> "Moments":
        n, step = self.n + other.n, other.mean - self.mean
        weighted = step * (self.n * other.n / n)
        squares = step * (weighted if self.squares.ndim == 1 else weighted[:, None])
        squares += self.squares
        squares += other.squares
        return Moments(
            n,
            self.mean + step * (other.n / n),
            squares,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )


@dataclass(frozen=True)
class ColumnStatistics:
    mean: np.ndarray
    variance: np.ndarray
    low: np.ndarray  # empty for sparse rows, as is `high`
    high: np.ndarray
    sample: np.ndarray  # unscaled rows, in random order
    scatter: np.ndarray  # the summed products of deviations, if they were asked for


def column_statistics(
    rows: Rows,
    rng: np.random.Generator,
    session: Session,
    origin: np.ndarray | None = None,
    features: Features | None = None,
) -> ColumnStatistics:
    """With an `origin`, the mean is measured from it, and the scatter matrix is summed too.

    With `features`, the moments are those of what it makes of the rows.
    """
    indices = np.sort(rng.choice(len(rows), min(len(rows), sample_rows(rows.width)), replace=False))
    total: list[Moments] = []
    parts = []

    def merge(_: slice, result: tuple[Moments, np.ndarray]) -> None:
        total[:] = [total[0].merged(result[0]) if total else result[0]]
        parts.append(result[1])

    least = 0 if origin is None else 2 * rows.n_features  # rows, to be worth a d x d result
    session.stream(
        "Reading", _statistics_part, rows, (indices, origin, features), merge, least=least
    )
    n, mean, squares, low, high = total[0]
    sample = stack(parts)[rng.permutation(len(indices))].astype(np.float64, copy=False)
    variance = (squares if origin is None else squares.diagonal()) / n
    return ColumnStatistics(mean, variance, low, high, sample, squares)


def within(indices: np.ndarray, span: slice | Rows) -> np.ndarray:
    return (indices >= span.start) & (indices < span.stop)


def _statistics_part(
    rows: Rows, indices: np.ndarray, origin: np.ndarray | None, features: Features | None
) -> tuple[Moments, np.ndarray]:
    block = rows.read()
    height = max(min(_LEAST_HEIGHT, rows.block_rows), _CACHED_CELLS // rows.width)
    height = height if origin is None else max(height, _ROWS_PER_FEATURE * rows.n_features)
    parts = (block[span] for span in spans(len(block), len(block) if rows.is_sparse else height))
    measured = (Moments.of(features(part) if features else part, origin) for part in parts)
    moments = reduce(Moments.merged, measured)
    if rows.is_sparse or not is_finite(np.r_[moments.low, moments.high]):
        require_finite(block, rows.start)
    return moments, block[indices[within(indices, rows)] - rows.start]
