"""Arrays in files. Each can be sliced by rows and sent to a worker without being loaded."""

import math
from dataclasses import dataclass
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy.sparse

from scalekpca.rows.source import FileArray, Rows


class RemoteArray(FileArray):
    """An array in a raw file at a URL, read by byte ranges."""

    is_remote = True

    def __getitem__(self, span: slice) -> np.ndarray:
        path: Any = self.path
        height, *rest = self.shape
        width = math.prod(rest)

        def cells(start: int, stop: int) -> np.ndarray:
            first, end = (self.offset + cell * self.dtype.itemsize for cell in (start, stop))
            return np.frombuffer(path.fs.cat_file(path.path, start=first, end=end), self.dtype)

        if self.fortran:
            columns = [cells(j * height + span.start, j * height + span.stop) for j in range(width)]
            return np.column_stack(columns).reshape(-1, *rest, order="F")
        return cells(span.start * width, span.stop * width).reshape(-1, *rest)


@dataclass(frozen=True)
class HDF5Array:
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    transposed: bool

    @classmethod
    def of(cls, node: Any, path: Path, name: str, transposed: bool = False) -> Self:
        """From an open h5py dataset, and the name that leads to it in the file at `path`."""
        order = -1 if transposed else 1
        chunks = node.chunks[::order] if node.compression else (1,)
        return cls(path, name, node.shape[::order], node.dtype, chunks, transposed)

    def __getitem__(self, span: slice) -> np.ndarray:
        with import_module("h5py").File(self.path, "r") as file:
            return file[self.name][..., span].T if self.transposed else file[self.name][span]


@dataclass(frozen=True)
class SparseArray:
    """A CSR matrix whose three arrays lie on disk."""

    data: Any
    indices: Any
    indptr: Any
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def path(self) -> Path | None:
        return Rows(self.data, 0, 0).path

    @property
    def nnz(self) -> int:
        return self.data.shape[0]

    def __getitem__(self, span: slice) -> scipy.sparse.csr_array:
        indptr = self.indptr[span.start : span.stop + 1]
        cells = slice(int(indptr[0]), int(indptr[-1]))
        parts = self.data[cells], self.indices[cells], indptr - indptr[0]
        return scipy.sparse.csr_array(parts, shape=(len(indptr) - 1, self.shape[1]), copy=True)


class Stack:
    """Arrays with the same columns, one below the other."""

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts
        self.starts = list(accumulate((part.shape[0] for part in parts), initial=0))
        self.shape = (self.starts[-1], parts[0].shape[1])
        self.path = Rows(parts[0], 0, 0).path
        self.dtype = np.result_type(*(part.dtype for part in parts))
        self.chunks = (max(getattr(part, "chunks", [1])[0] for part in parts),)
        if all(hasattr(part, "nnz") for part in parts):
            self.nnz = sum(part.nnz for part in parts)

    def __getitem__(self, span: slice) -> Any:
        blocks = [
            part[max(span.start - start, 0) : min(span.stop, stop) - start]
            for part, start, stop in zip(self.parts, self.starts, self.starts[1:], strict=False)
            if start < span.stop and span.start < stop
        ]
        if any(map(scipy.sparse.issparse, blocks)):
            return scipy.sparse.vstack([scipy.sparse.csr_array(block) for block in blocks])
        return np.concatenate(blocks, dtype=self.dtype)
