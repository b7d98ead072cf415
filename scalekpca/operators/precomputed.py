"""A kernel matrix that the user gives, applied one rectangle of its chunks at a time."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from scalekpca.centering import center_block, center_product
from scalekpca.rows.source import Rows, is_dask
from scalekpca.runtime.session import Session
from scalekpca.tiling import round_up


def bands(rows: Rows) -> list[tuple[slice, Rows]]:
    """The matrix in bands of whole chunks, since a row of chunks may not fit in memory."""
    array = rows.array
    if not is_dask(array) and not hasattr(array, "store"):
        return [(slice(0, len(rows)), rows)]
    wanted = max(2048, 2**21 // rows.chunk_rows)
    if is_dask(array):
        return [(s, replace(rows, array=array[:, s])) for s in Rows.of(array.T).spans(wanted)]
    width = max(1, wanted // array.chunks[1]) * array.chunks[1]
    spans = (slice(start, min(start + width, len(rows))) for start in range(0, len(rows), width))
    return [(span, replace(rows, array=_Band(array, span))) for span in spans]


def in_place(band: Rows, session: Session) -> bool:
    """Whether a task reads its rows without copying them, so that it may take many."""
    return isinstance(band.array, np.ndarray) and session.executor.in_process


@dataclass(frozen=True)
class _Band:
    """Some columns of a Zarr array."""

    whole: Any
    columns: slice

    @property
    def shape(self) -> tuple[int, int]:
        return self.whole.shape[0], self.columns.stop - self.columns.start

    @property
    def dtype(self) -> np.dtype:
        return self.whole.dtype

    @property
    def chunks(self) -> tuple[int, int]:
        return self.whole.chunks

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.whole[rows, self.columns]


class PrecomputedKernel:
    """As CenteredKernel, for a matrix whose row means are known."""

    def __init__(self, rows: Rows, row_means: np.ndarray, dtype: str, session: Session) -> None:
        self.n_sweeps, self.row_means = 0, row_means
        self._bands, self._dtype, self._session = bands(rows), dtype, session

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        self.n_sweeps += 1
        label, width, session = f"Sweep {self.n_sweeps}", vectors.shape[1], self._session
        given = np.zeros((len(vectors), round_up(width, 8) if width > 1 else 1), self._dtype)
        given[:, :width], product = vectors, np.zeros(vectors.shape)

        def add(span: slice, part: np.ndarray) -> None:
            product[span] += part[:, :width]

        for columns, band in self._bands:
            least = 512 * (in_place(band, session) and band.array.dtype == self._dtype)
            session.stream(label, _product, band, (given[columns],), add, width=width, least=least)
        return center_product(product, vectors, self.row_means)

    def to_dense(self) -> np.ndarray:
        self.n_sweeps += 1
        matrix = np.empty((len(self.row_means),) * 2)
        for columns, band in self._bands:
            dense = replace(band, as_dense=True)
            place = partial(np.ndarray.__setitem__, matrix[:, columns])
            self._session.stream("Reading", Rows.read, dense, (), place)
        means = self.row_means
        return center_block(matrix, means, means, means.mean())

    def finish(self, vectors: np.ndarray) -> None:
        """Nothing is stored."""


def _product(rows: Rows, vectors: np.ndarray) -> np.ndarray:
    return rows.read().astype(vectors.dtype, copy=False) @ vectors
