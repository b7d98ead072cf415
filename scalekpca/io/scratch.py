"""Rewriting an array into the work folder in bounded memory, so that its rows are quick to read."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from scalekpca.rows.arrays import SparseArray
from scalekpca.rows.source import FileArray
from scalekpca.tiling import spans

_BLOCK_BYTES = 16_000_000  # read at once. More is no faster, unless a chunk is larger.
_COPIES = 6  # of a block that are alive while a library decodes it and we reorder it
_ENTRY_BYTES = 16  # of a sparse matrix, with its index


@dataclass(frozen=True)
class Scratch:
    """The disk and the memory that reading may use."""

    new_folder: Callable[[], Path]
    require_memory: Callable[[str, float], None]  # refuses what is named, if it does not fit
    require_disk: Callable[[float], None]  # likewise, for this many more bytes in a new folder
    memory: int  # free bytes

    def copy(self, array: Any, read: Callable[[slice], np.ndarray] | None = None) -> FileArray:
        """The array in row-major order. `read` gives a span of its first dimension, decoded."""
        slab = 8 * math.prod(array.shape[1:]) or 8
        self.require_memory(f"Reading one slice of an array of shape {array.shape}", 3 * slab)
        chunk = (getattr(array, "chunks", None) or [1])[0]
        height = max(1, self._block_bytes // slab // chunk) * chunk  # so each is decoded once
        height = max(1, min(height, self.memory // (_COPIES * slab)))
        read = read or array.__getitem__
        return self._dense(map(read, spans(array.shape[0], height)), array.shape)

    def with_last_axis(self, array: Any, axis: int) -> Any:
        """A matrix with this axis as its columns, and a row for every position along the others."""
        width, order = array.shape[axis], list(range(len(array.shape)))
        order.append(order.pop(axis))
        if hasattr(array, "nnz"):
            return array if axis == 1 else self.transposed(array)
        if isinstance(array, np.ndarray):
            return array.transpose(order).reshape(-1, width)
        if not isinstance(array, FileArray) or array.is_remote:
            array = self.copy(array)
        if array.fortran:  # which is row-major order with the axes reversed
            array = replace(array, shape=array.shape[::-1], fortran=False)
            order = [len(order) - 1 - place for place in order]
        if order != sorted(order):
            array = self._dense(self._reordered(array, order), [array.shape[i] for i in order])
        return replace(array, shape=(math.prod(array.shape) // width, width))

    def transposed(self, matrix: Any) -> SparseArray:
        """Of a CSR matrix. Each band of its columns that fits in memory takes one scan."""
        counts, parts = np.zeros(matrix.shape[1], np.int64), self._sparse_spans(matrix)
        for span in parts:
            counts += np.bincount(matrix[span].indices, minlength=len(counts))
        bands = _spans_holding(np.r_[0, counts.cumsum()], self.memory // (_COPIES * _ENTRY_BYTES))
        blocks = (scipy.sparse.vstack([matrix[span][:, band] for span in parts]) for band in bands)
        return self._sparse((block.T.tocsr() for block in blocks), matrix.shape[0])

    def with_columns(self, matrix: Any, columns: list[int]) -> Any:
        if hasattr(matrix, "nnz"):
            blocks = (matrix[span][:, columns] for span in self._sparse_spans(matrix))
            return self._sparse(blocks, len(columns))
        return self.copy(matrix, lambda span: matrix[span][:, columns])

    @property
    def _block_bytes(self) -> int:
        return min(_BLOCK_BYTES, self.memory // _COPIES)

    def _sparse_spans(self, matrix: Any) -> list[slice]:
        return _spans_holding(matrix.indptr[:], self._block_bytes // _ENTRY_BYTES)

    def _reordered(self, array: FileArray, order: list[int]) -> Iterator[np.ndarray]:
        """Slabs of `array.transpose(order)`. The file is mapped a piece at a time."""
        size, lead = array.dtype.itemsize * math.prod(array.shape), order[0]
        slab = size // array.shape[lead]
        self.require_memory(f"Reordering an array of shape {array.shape}", 3 * slab)
        pieces = spans(array.shape[0], max(1, self._block_bytes * array.shape[0] // size))
        room = min(4 * _BLOCK_BYTES, self.memory // _COPIES)
        for span in spans(array.shape[lead], max(1, room // slab)):
            if lead == 0:
                yield array[span].transpose(order)
            else:
                within = (*[slice(None)] * lead, span)
                parts = [array[piece][within].copy() for piece in pieces]
                yield np.concatenate(parts).transpose(order)

    def _dense(self, blocks: Iterable[np.ndarray], shape: Any) -> FileArray:
        path, dtype = self.new_folder() / "array", None
        with path.open("wb") as file:
            for block in blocks:
                if dtype is None:
                    dtype, shape = block.dtype, (shape[0], *block.shape[1:])
                    self.require_disk(dtype.itemsize * math.prod(shape))
                np.ascontiguousarray(block, dtype).tofile(file)
        return FileArray(path, tuple(shape), dtype or np.dtype(np.int32))

    def _sparse(self, blocks: Iterable[Any], width: int) -> SparseArray:
        folder, counts = self.new_folder(), [np.zeros(1, np.int64)]
        with (folder / "data").open("wb") as data, (folder / "indices").open("wb") as indices:
            for block in blocks:
                self.require_disk(block.data.nbytes + block.indices.nbytes)
                block.data.tofile(data)
                block.indices.astype(np.int32, copy=False).tofile(indices)
                counts.append(np.diff(block.indptr))
        indptr = np.concatenate(counts).cumsum()
        return SparseArray(
            FileArray(folder / "data", (int(indptr[-1]),), block.dtype),
            FileArray(folder / "indices", (int(indptr[-1]),), np.dtype(np.int32)),
            self.copy(indptr),
            (len(indptr) - 1, width),
        )


def _spans_holding(indptr: np.ndarray, entries: int) -> list[slice]:
    """Spans of a CSR matrix's rows with about this many entries each."""
    cuts = np.searchsorted(indptr, np.arange(entries, indptr[-1], max(entries, 1)))
    return [slice(*pair) for pair in pairwise(np.unique(np.r_[0, cuts, len(indptr) - 1]).tolist())]
