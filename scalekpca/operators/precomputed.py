"""A kernel matrix that the user gives, applied one rectangle of its chunks at a time."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from scalekpca.operators.base import Operator, blas_width, side_by_side
from scalekpca.rows.source import Rows, is_dask
from scalekpca.runtime.session import Session

_UNCOPIED_ROWS = 512  # in a task that reads them in place: enough for BLAS's full speed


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


class PrecomputedKernel(Operator):
    def __init__(self, rows: Rows, dtype: str, session: Session) -> None:
        self.size, self._bands, self._dtype, self._session = len(rows), bands(rows), dtype, session

    def times(self, *blocks: np.ndarray) -> np.ndarray:
        label, session = self._next_sweep(), self._session
        width = sum(block.shape[1] for block in blocks)
        product = np.zeros((self.size, width))

        def add(span: slice, part: np.ndarray) -> None:
            product[span] += part[:, :width]

        for columns, band in self._bands:
            vectors = side_by_side(blocks, columns, blas_width(width), self._dtype)
            uncopied = in_place(band, session) and band.array.dtype == self._dtype
            least = _UNCOPIED_ROWS if uncopied else 0
            session.stream(label, _product, band, (vectors,), add, width=width, least=least)
        return product

    def to_dense(self) -> np.ndarray:
        label, matrix = self._next_sweep(), np.empty((self.size, self.size))
        for columns, band in self._bands:
            place = partial(np.ndarray.__setitem__, matrix[:, columns])
            self._session.stream(label, Rows.read, replace(band, as_dense=True), (), place)
        return matrix


def _product(rows: Rows, vectors: np.ndarray) -> np.ndarray:
    return rows.read().astype(vectors.dtype, copy=False) @ vectors
