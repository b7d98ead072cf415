"""Rows of numbers, read a span at a time from memory, a file, Zarr or Dask."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from scalekpca.errors import InputError
from scalekpca.points import SparseRows, is_sparse
from scalekpca.storage.sealed import unsealed
from scalekpca.tensors import cast, is_tensor, moved
from scalekpca.tiling import spans

BLOCK_ROWS = 2048  # scaled and worked on at once, however long a task's span
SPARSE_WIDTH = 400  # dense features that cost as much as the sparsest rows do
SAMPLE_ROWS = 1000  # of a first sample, unless they are very wide
_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 2**21, 64  # wide rows go in blocks of 17 MB, or enough for BLAS
_LARGEST = 1e140  # sums of squares must stay finite
_FLOAT32_ROUNDING = 1.2e-7  # relative. The same reading may be stored in either type.


@dataclass(frozen=True)
class Scaling:
    """(x - center) / scale, in float64.

    A column that was constant in training has an infinite scale, so that it always gives zero.
    """

    center: np.ndarray | None = None
    scale: np.ndarray | None = None

    def __call__(self, block: np.ndarray) -> np.ndarray:
        if is_tensor(block):
            block = cast(block, np.float64)
            block = block if self.center is None else block - moved(self.center, to=block)
        elif self.center is None:
            return block.astype(np.float64, copy=False)
        else:
            block = np.subtract(block, self.center, dtype=np.float64)
        if self.scale is not None:
            block /= moved(self.scale, to=block)
        return block

    def undone(self, points: np.ndarray) -> np.ndarray:
        points = points * self.units
        return points if self.center is None else points + self.center

    @property
    def units(self) -> Any:
        """What a step of one in a scaled column is in the input: nothing, if it was constant."""
        return 1.0 if self.scale is None else np.where(np.isinf(self.scale), 0, self.scale)

    @property
    def constants(self) -> np.ndarray:
        """The columns that have no scale."""
        return np.empty(0, int) if self.scale is None else np.flatnonzero(np.isinf(self.scale))

    def changes(self, block: np.ndarray) -> np.ndarray:
        """For each row and each of `constants`, how far it is from the training value."""
        if self.center is None:
            return np.empty((len(block), 0))
        trained = self.center[self.constants]
        changes = np.abs(block[:, self.constants] - trained)
        return np.where(changes > _FLOAT32_ROUNDING * np.abs(trained), changes, 0)


@dataclass(frozen=True)
class FileArray:
    """An array in a raw file. It is mapped only while read, so its pages do not stay resident."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int = 0
    fortran: bool = False
    is_remote: ClassVar[bool] = False

    @classmethod
    def from_npy(cls, path: Path) -> Self:
        mapped = np.lib.format.open_memmap(path, mode="r")
        return cls(path.resolve(), mapped.shape, mapped.dtype, mapped.offset, np.isfortran(mapped))

    def __getitem__(self, index: Any) -> np.ndarray:
        if not math.prod(self.shape):  # an empty file cannot be mapped
            return np.empty(self.shape, self.dtype)[index]
        mapped = np.memmap(
            self.path, self.dtype, "r", self.offset, self.shape, "F" if self.fortran else "C"
        )
        return np.asarray(mapped[index])


@dataclass(frozen=True)
class Rows:
    """Rows `start` to `stop` of a two-dimensional array, and how to scale them."""

    array: Any
    start: int
    stop: int
    scaling: Scaling = field(default_factory=Scaling)
    base: int = 0  # which row of the input `array` begins with
    as_dense: bool = False  # read a sparse array as dense blocks
    indicators: tuple[int, ...] = ()  # columns that encode categories, which keep their scale

    @classmethod
    def of(cls, array: Any, name: str = "The input") -> Self:
        if is_dask(array) and any(map(math.isnan, array.shape)):
            array = array.copy().compute_chunk_sizes()
        if array.dtype.kind not in "biuf":
            raise InputError(
                f"{name} must hold real numbers, but its type is {array.dtype}. Convert it to a "
                "plain array of floats."
            )
        if len(array.shape) != 2:
            raise InputError(
                f"{name} must have two dimensions, rows by features, but its shape is "
                f"{array.shape}. Reshape your data: reshape(-1, 1) for one feature, or "
                "reshape(n_rows, -1)."
            )
        if 0 in array.shape:
            raise InputError(f"{name} is empty: its shape is {array.shape}.")
        return cls(array, 0, int(array.shape[0]))

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def n_features(self) -> int:
        return int(self.array.shape[1])

    @property
    def nbytes(self) -> int:
        if hasattr(self.array, "nnz"):
            share = len(self) / self.array.shape[0]
            return int(share * self.array.nnz * (self.array.dtype.itemsize + 4)) + 4 * len(self)
        return len(self) * self.n_features * self.array.dtype.itemsize

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.array, "nnz") and not self.as_dense

    @property
    def width(self) -> int:
        """The number of dense features that would cost as much memory and time as these do."""
        return (
            max(SPARSE_WIDTH, self.nbytes // (6 * len(self))) if self.is_sparse else self.n_features
        )

    @property
    def in_memory(self) -> bool:
        return isinstance(self.array, np.ndarray) or is_sparse(self.array)

    @property
    def path(self) -> Any:
        """The file, folder or URL that whoever reads these rows must be able to see."""
        array = unsealed(self.array)
        if (store := getattr(array, "store", None)) is None:
            return getattr(array, "path", None)
        return getattr(store, "root", None) or getattr(store, "path", None)

    @property
    def chunk_rows(self) -> int:
        """How many rows must be decoded to read any one of them."""
        return min(int(np.max(getattr(self.array, "chunks", [1])[0])), self.array.shape[0])

    def spans(self, size: int) -> list[slice]:
        """Spans of about `size` rows that split no chunk, so that a pass decodes each once."""
        if not is_dask(self.array):
            return spans(len(self), max(1, size // self.chunk_rows) * self.chunk_rows)
        cuts = [0]
        edges = list(accumulate(self.array.chunks[0]))
        for edge, following in zip(edges, [*edges[1:], math.inf], strict=True):
            if following - cuts[-1] > size and edge > cuts[-1]:
                cuts.append(edge)
        return list(map(slice, cuts, cuts[1:]))

    def part(self, span: slice) -> Self:
        """A span of the rows that carries no others with it when sent to a worker."""
        part = replace(self, start=self.start + span.start, stop=self.start + span.stop)
        if self.in_memory or is_dask(self.array):
            return part.holding(self.array[part.start - self.base : part.stop - self.base])
        return part

    def holding(self, array: Any) -> Self:
        """The same rows, taken from an array of exactly them."""
        return replace(self, array=array, base=self.start)

    def like(self, array: Any) -> "Rows":
        """Other rows with the same columns."""
        return replace(Rows.of(array), indicators=self.indicators)

    def scaled(self, scaling: Scaling) -> Self:
        return replace(self, scaling=scaling)

    def read(self) -> Any:
        """The rows as stored. Scale them a tile at a time, to keep float64 copies small."""
        block: Any = self.array[self.start - self.base : self.stop - self.base]
        block = as_block(_computed(block) if is_dask(block) else block)
        if not is_sparse(block):
            return block
        if self.as_dense:
            return block.toarray()
        block = SparseRows(block, copy=not block.has_canonical_format)
        block.sum_duplicates()
        return block

    @property
    def block_rows(self) -> int:
        """How many are scaled and worked on at once."""
        return max(_LEAST_BLOCK_ROWS, min(BLOCK_ROWS, _BLOCK_CELLS // self.width))

    def blocks(self, height: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
        """Read the rows, and give them a block at a time, scaled."""
        raw = self.read()
        for span in spans(len(raw), height or self.block_rows):
            yield span, self.scaling(raw[span])


def sample_rows(width: int) -> int:
    """In a first sample. It must not depend on the memory limit, since gamma depends on it."""
    return max(_LEAST_BLOCK_ROWS, min(SAMPLE_ROWS, _BLOCK_CELLS // width))


def is_dask(array: Any) -> bool:
    """An xarray has the method whether or not its cells are Dask's."""
    return hasattr(array, "__dask_graph__") and getattr(array, "chunks", True) is not None


def as_block(chunk: Any) -> Any:
    """A dense array, a tensor or a CSR matrix, from whatever a source gave for some rows."""
    if np.ma.is_masked(chunk):
        raise InputError("The input has masked cells. Remove such rows, or fill the cells in.")
    if hasattr(chunk, "tocsr"):
        return chunk.tocsr()
    return chunk if is_tensor(chunk) else np.asarray(chunk)


def futures_client(collection: Any) -> Any:
    """The client of the cluster on which some of its chunks live, if any do."""
    if "distributed" in sys.modules:
        import distributed  # waits, if another thread is still importing it

        if futures := distributed.futures_of(collection):
            return futures[0].client or distributed.get_client()
    return None


def _computed(block: Any) -> Any:
    return block.compute(scheduler=futures_client(block) or "synchronous")


def is_finite(cells: np.ndarray) -> bool:
    """Whether they hold no NaN, no infinity and no number whose square overflows."""
    if cells.dtype.kind != "f" or not cells.size:
        return True
    return float(np.maximum(-cells.min(), cells.max())) < _LARGEST


def require_finite(block: Any, first_row: int, first_column: int = 0) -> None:
    """Refuse what is not finite, naming the first such cell."""
    if is_finite(cells := block.data if is_sparse(block) else block):
        return
    first = np.flatnonzero(~(np.abs(cells, dtype=np.float64) < _LARGEST))[0]
    value = float(cells.flat[first])
    if is_sparse(block):
        row, column = np.searchsorted(block.indptr, first, "right") - 1, block.indices[first]
    else:
        row, column = np.unravel_index(first, block.shape)
    place = f"in row {first_row + row}, column {first_column + column} (counting from 0)"
    if math.isfinite(value):
        raise InputError(f"The input contains {value:g} {place}, too large to square. Rescale it.")
    name = "NaN" if math.isnan(value) else "infinity"
    raise InputError(
        f"The input contains {name} {place}. Remove such rows or fill the cells in. In a job, "
        "input.missing does either for NaN."
    )
