"""The first pass over the rows: check them, take their moments and draw a sample."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scalekpca.data.rows import Rows, require_finite
from scalekpca.points import is_sparse, squared_norms, stack
from scalekpca.runtime.session import Session
from scalekpca.tiling import spans

_SAMPLE_SIZE = 1000


class Moments(NamedTuple):
    n: int
    mean: np.ndarray
    squares: np.ndarray  # summed squared deviations
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, block: Any) -> "Moments":
        if is_sparse(block):
            n, width = block.shape
            mean = np.bincount(block.indices, block.data, width) / n
            squares = np.bincount(block.indices, (block.data - mean[block.indices]) ** 2, width)
            squares += (n - np.bincount(block.indices, minlength=width)) * mean**2
            return cls(n, mean, squares, np.empty(0), np.empty(0))
        # Measured from the first row, a constant column has exactly no variance.
        columns = np.array(block.T, np.float64, order="C" if block.shape[1] < 64 else "F")
        low, high, first = columns.min(axis=1), columns.max(axis=1), columns[:, 0].copy()
        columns -= first[:, None]
        mean = columns.mean(axis=1)
        columns -= mean[:, None]
        return cls(len(block), first + mean, squared_norms(columns), low, high)

    def merged(self, other: "Moments") -> "Moments":
        n, step = self.n + other.n, other.mean - self.mean
        squares = self.squares + other.squares + step**2 * (self.n * other.n / n)
        return Moments(
            n,
            self.mean + step * (other.n / n),
            squares,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )


@dataclass(frozen=True)
class Survey:
    mean: np.ndarray
    variance: np.ndarray
    low: np.ndarray  # empty for sparse rows, as is `high`
    high: np.ndarray
    sample: np.ndarray  # unscaled rows, in random order


def survey(rows: Rows, rng: np.random.Generator, session: Session) -> Survey:
    indices = np.sort(rng.choice(len(rows), min(len(rows), _SAMPLE_SIZE), replace=False))
    total: list[Moments] = []
    parts = []

    def merge(_: slice, result: tuple[Moments, np.ndarray]) -> None:
        total[:] = [total[0].merged(result[0]) if total else result[0]]
        parts.append(result[1])

    session.stream("Reading", _survey_part, rows, (indices,), merge)
    n, mean, squares, low, high = total[0]
    sample = stack(parts)[rng.permutation(len(indices))].astype(np.float64)
    return Survey(mean, squares / n, low, high, sample)


def within(indices: np.ndarray, span: slice | Rows) -> np.ndarray:
    return (indices >= span.start) & (indices < span.stop)


def _survey_part(rows: Rows, indices: np.ndarray) -> tuple[Moments, np.ndarray]:
    block = rows.read()
    require_finite(block, rows.start)
    first, *rest = spans(
        len(block), len(block) if rows.is_sparse else max(256, 65536 // rows.width)
    )  # to stay in cache
    moments = Moments.of(block[first])
    for span in rest:
        moments = moments.merged(Moments.of(block[span]))
    return moments, block[indices[within(indices, rows)] - rows.start]
