"""The upper triangle of a kernel matrix as checksummed Zarr chunks. See docs/formats.md."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from scalekpca.centering import center_block
from scalekpca.errors import InputError
from scalekpca.storage.checkpoints import digest
from scalekpca.storage.codecs import CHECKED
from scalekpca.storage.labels import KERNEL_FORMAT, read_label
from scalekpca.storage.paths import as_path, is_url, remove, zarr_store
from scalekpca.storage.sealed import checksum
from scalekpca.tiling import spans

if TYPE_CHECKING:
    import dask.array

_VERSION = 1


@dataclass(frozen=True)
class KernelStore:
    """Tiles are read and written as plain chunk files, several times faster than through zarr."""

    path: Path
    name: str  # of the group within it. Tiles of another kernel can never land there.
    size: int
    tile: int
    dtype: str

    @classmethod
    def prepare(cls, path: Path, lift: np.ndarray, tile: int, dtype: str, identity: str) -> Self:
        """A store for the kernel that `identity` names. Tiles already there for it are kept."""
        import zarr

        store = cls(path, digest(identity, tile, dtype), len(lift), tile, dtype)
        label: dict[str, Any] = {"format": KERNEL_FORMAT, "version": _VERSION, **asdict(store)}
        del label["path"]
        if path.exists():
            _attributes(path, replacing=True)
            for other in list(path.iterdir()):
                if re.fullmatch("[0-9a-f]{32}", other.name) and other.name != store.name:
                    remove(other)
        group = zarr.open_group(zarr_store(path), mode="a", attributes=label).update_attributes(
            label
        )
        group.require_group(store.name).require_array(
            "tiles", shape=(store.size,) * 2, chunks=(tile, tile), dtype=dtype, **CHECKED
        )
        store.write_vector("lift", lift)
        return store

    def read_tile(self, row: int, column: int) -> np.ndarray | None:
        """The tile that begins at this row and column, or None if it is missing or damaged."""
        try:
            content = np.frombuffer(self._chunk(row, column).read_bytes(), np.uint8)
        except FileNotFoundError:
            return None
        body, dtype = content[:-4], np.dtype(self.dtype).newbyteorder("<")
        if body.size != self.tile**2 * dtype.itemsize or _trailer(body) != content[-4:].tobytes():
            return None
        return body.view(dtype).reshape(self.tile, -1)[: self.size - row, : self.size - column]

    def write_tile(self, row: int, column: int, tile: np.ndarray) -> None:
        if tile.shape != (self.tile, self.tile):
            tile = np.pad(tile, [(0, self.tile - length) for length in tile.shape])
        body = np.ascontiguousarray(tile, tile.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
        chunk = self._chunk(row, column)
        if not is_url(chunk):  # but never the store itself, which a stopped run may have removed
            chunk.parents[1].mkdir(exist_ok=True)
            chunk.parent.mkdir(exist_ok=True)
        with chunk.open("wb") as file:
            file.write(body.data)
            file.write(_trailer(body))

    def write_vector(self, name: str, values: np.ndarray) -> None:
        import zarr

        zarr.create_array(
            zarr_store(self.path / self.name / name), data=values, overwrite=True, **CHECKED
        )

    def read_vector(self, name: str) -> np.ndarray:
        import zarr

        try:
            values = np.asarray(
                zarr.open_array(zarr_store(self.path / self.name / name), mode="r")[:]
            )
        except (OSError, ValueError):
            raise self.incomplete(name) from None
        if np.isnan(values).any():
            raise self.incomplete(name)
        return values

    def incomplete(self, part: str) -> InputError:
        return InputError(
            f"The kernel store {self.path} is unfinished or damaged: {part} cannot be read. "
            "Run the fit again with the same work_dir to mend it."
        )

    def _chunk(self, row: int, column: int) -> Path:
        return self.path / f"{self.name}/tiles/c/{row // self.tile}/{column // self.tile}"


def stored_bytes(path: Path | None) -> int:
    """The space taken by the tiles of a store that a new run would reuse or replace."""
    return sum(chunk.stat().st_size for chunk in path.glob("*/tiles/c/*/*")) if path else 0


def open_kernel(path: str | Path, centered: bool = False) -> "dask.array.Array":
    """Open the kernel matrix that a fit stored, as a lazy Dask array.

    Parameters
    ----------
    path : str or path-like
        The `<work_dir>/kernel.zarr` of a fit with `Compute(kernel_storage="zarr", work_dir=...)`.
    centered : bool, default=False
        Whether to give the centred matrix, whose eigenvalues the model reports.

    Returns
    -------
    K : Dask array of shape (n_samples, n_samples)
        The full, symmetric float64 kernel matrix of the training rows after any standardizing. It
        has the precision of the stored values, which may be float32.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import Compute, KernelPCA, open_kernel
    >>> with TemporaryDirectory() as folder:
    ...     compute = Compute(kernel_storage="zarr", work_dir=folder)
    ...     model = KernelPCA(2, kernel="rbf", compute=compute).fit(load_iris().data)
    ...     open_kernel(f"{folder}/kernel.zarr")[:2, :2].compute().round(2)
    array([[1.  , 0.93],
           [0.93, 1.  ]])
    """
    import dask.array as da

    path = as_path(path)
    attributes = _attributes(path)
    store = KernelStore(path, *(attributes[key] for key in ("name", "size", "tile", "dtype")))
    vector = store.read_vector("row_means" if centered else "lift")
    sizes = tuple(span.stop - span.start for span in spans(store.size, store.tile))
    reader = _BlockReader(store, vector, centered)
    return da.map_blocks(reader, chunks=(sizes, sizes), meta=np.empty((0, 0)))


@dataclass(frozen=True)
class _BlockReader:
    store: KernelStore
    vector: np.ndarray
    centered: bool

    def __call__(self, block_id: tuple[int, int]) -> np.ndarray:
        store = self.store
        row, column = (index * store.tile for index in block_id)
        tile = store.read_tile(min(row, column), max(row, column))
        if tile is None and _attributes(store.path)["name"] != store.name:
            raise InputError(f"Another fit has replaced the kernel in {store.path}. Open it again.")
        if tile is None:
            raise store.incomplete(f"the tile at row {row}, column {column}")
        if row == column:
            tile = np.triu(tile) + np.triu(tile, 1).T
        block = (tile.T if row > column else tile).astype(np.float64)
        rows, columns = (self.vector[start : start + store.tile] for start in (row, column))
        if self.centered:
            return center_block(block, rows, columns, self.vector.mean())
        return block + np.add.outer(rows, columns)


def _attributes(path: Path, replacing: bool = False) -> dict[str, Any]:
    if attributes := read_label(path, KERNEL_FORMAT, _VERSION):
        return attributes
    if replacing and path.is_dir() and not any(path.iterdir()):
        return {}
    remedy = (
        "It was left alone: move it, or name another work_dir."
        if replacing
        else "Give <work_dir>/kernel.zarr of a fit with kernel_storage='zarr'."
    )
    raise InputError(f"{path} is not a scalekpca kernel store. {remedy}")


def _trailer(body: np.ndarray) -> bytes:
    """The four bytes that Zarr's crc32c codec puts after a chunk."""
    return checksum(body).to_bytes(4, "little")
