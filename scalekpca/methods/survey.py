"""The first pass over the rows: check them, take their moments and draw a sample."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalekpca.data.rows import Rows, require_finite
from scalekpca.runtime.session import Session
from scalekpca.tiling import spans

_SAMPLE_SIZE = 1000


class Moments(NamedTuple):
    n: int
    mean: np.ndarray
    squares: np.ndarray  # summed squared deviations

    @classmethod
    def of(cls, block: np.ndarray) -> "Moments":
        # Measured from the first row, a constant column has exactly no variance.
        deviations = np.subtract(block, block[0], dtype=np.float64)
        mean = np.ones(len(block)) @ deviations / len(block)
        deviations -= mean
        return cls(len(block), block[0] + mean, np.einsum("ij,ij->j", deviations, deviations))

    def merged(self, other: "Moments") -> "Moments":
        n, step = self.n + other.n, other.mean - self.mean
        squares = self.squares + other.squares + step**2 * (self.n * other.n / n)
        return Moments(n, self.mean + step * (other.n / n), squares)


@dataclass(frozen=True)
class Survey:
    mean: np.ndarray
    variance: np.ndarray
    sample: np.ndarray  # unscaled rows, in random order


def survey(rows: Rows, rng: np.random.Generator, session: Session) -> Survey:
    indices = rng.choice(len(rows), min(len(rows), _SAMPLE_SIZE), replace=False)
    sample = np.empty((len(indices), rows.n_features))
    total: list[Moments] = []

    def merge(span: slice, result: tuple[Moments, np.ndarray]) -> None:
        moments, sample[within(indices, span)] = result
        total[:] = [total[0].merged(moments) if total else moments]

    session.stream("Reading", _survey_part, rows, (indices,), merge)
    return Survey(total[0].mean, total[0].squares / len(rows), sample)


def within(indices: np.ndarray, span: slice | Rows) -> np.ndarray:
    return (indices >= span.start) & (indices < span.stop)


def _survey_part(rows: Rows, indices: np.ndarray) -> tuple[Moments, np.ndarray]:
    block = rows.read()
    require_finite(block, rows.start)
    first, *rest = spans(len(block), max(256, 65536 // rows.n_features))  # to stay in cache
    moments = Moments.of(block[first])
    for span in rest:
        moments = moments.merged(Moments.of(block[span]))
    return moments, block[indices[within(indices, rows)] - rows.start]
