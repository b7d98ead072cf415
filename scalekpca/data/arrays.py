"""Arrays in files. Each can be sliced by rows and sent to a worker without being loaded."""

import shutil
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.sparse

from scalekpca.data.columns import listed
from scalekpca.data.rows import FileArray, Rows
from scalekpca.errors import InputError, suggestion
from scalekpca.storage.paths import is_url, zarr_store


@dataclass(frozen=True)
class Opening:
    """What opening a file may need besides its path."""

    key: str | None
    new_folder: Callable[[], Path]
    require_memory: Callable[[str, float], None]  # for formats that can only be loaded whole
    usual_decimal: str | None = None  # the mark in a model's training file


def extra(module: str, name: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"Reading {path} needs {module}. Install it with `pip install {module}`, or install "
            f'scalekpca from its folder with `pip install ".[{name}]"`.'
        ) from None


def open_npy(path: Path, _: Opening) -> Any:
    if not is_url(path):
        return FileArray.from_npy(path)
    with path.open("rb") as file:
        shape, fortran, dtype = _npy_header(file)
        return RemoteArray(path, shape, dtype, file.tell(), fortran)


def open_npz(path: Path, opening: Opening) -> Any:
    with zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}

        def unpacked(name: str) -> FileArray:
            target = opening.new_folder() / "array.npy"
            with archive.open(members[name]) as packed, target.open("wb") as file:
                shutil.copyfileobj(packed, file)
            return FileArray.from_npy(target)

        if not {"format", "shape", "data"} <= members.keys():
            shapes = {
                name: _npy_header(archive.open(member))[0] for name, member in members.items()
            }
            return unpacked(_choose(shapes, opening.key, path))
        with np.load(path) as arrays:
            if arrays["format"].astype(str) == "csr":
                shape = tuple(arrays["shape"].tolist())
                return SparseArray(unpacked("data"), unpacked("indices"), unpacked("indptr"), shape)
        size = sum(member.file_size for member in archive.infolist())
    opening.require_memory(f"Converting {path} to CSR format", 2.5 * size)
    return scipy.sparse.csr_array(scipy.sparse.load_npz(path))


def open_zarr(path: Path, opening: Opening) -> Any:
    import zarr

    node = zarr.open(zarr_store(path), mode="r")
    if isinstance(node, zarr.Array):
        return node
    arrays = {name: a for name, a in node.members(max_depth=None) if isinstance(a, zarr.Array)}
    return arrays[_choose({name: a.shape for name, a in arrays.items()}, opening.key, path)]


def open_hdf5(path: Path, opening: Opening, transposed: bool = False) -> "HDF5Array":
    h5py, shapes = extra("h5py", "hdf5", path), {}

    def note(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.dtype.kind in "biuf" and name[0] != "#":
            shapes[name] = node.shape

    with h5py.File(path, "r") as file:
        file.visititems(note)
        node, order = file[_choose(shapes, opening.key, path)], -1 if transposed else 1
        chunks = node.chunks[::order] if node.compression else (1,)
        return HDF5Array(path, node.name, node.shape[::order], node.dtype, chunks, transposed)


def open_mat(path: Path, opening: Opening) -> Any:
    from scipy.io import loadmat, matlab, whosmat

    try:
        version, _ = matlab.matfile_version(str(path))
    except (matlab.MatReadError, IndexError) as error:
        raise ValueError(error) from None
    if version == 2:  # MATLAB 7.3 is HDF5, stored column by column
        return open_hdf5(path, opening, transposed=True)
    found = {n: (s, kind) for n, s, kind in whosmat(path) if kind not in ("char", "cell", "struct")}
    name = _choose({name: shape for name, (shape, _) in found.items()}, opening.key, path)
    shape, kind = found[name]
    size = 6 * path.stat().st_size if kind == "sparse" else 8 * np.prod(shape, dtype=float)
    opening.require_memory(f"Loading {path}, which was not saved with -v7.3,", 2 * size)
    array = loadmat(path, variable_names=[name], spmatrix=False)[name]
    return scipy.sparse.csr_array(array) if kind == "sparse" else array


class RemoteArray(FileArray):
    """An array in a raw file at a URL, read by byte ranges."""

    def __getitem__(self, span: slice) -> np.ndarray:
        path: Any = self.path
        height, width = self.shape

        def cells(start: int, stop: int) -> np.ndarray:
            first, end = (self.offset + cell * self.dtype.itemsize for cell in (start, stop))
            return np.frombuffer(path.fs.cat_file(path.path, start=first, end=end), self.dtype)

        if self.fortran:
            return np.column_stack(
                [cells(j * height + span.start, j * height + span.stop) for j in range(width)]
            )
        return cells(span.start * width, span.stop * width).reshape(-1, width)


@dataclass(frozen=True)
class HDF5Array:
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    transposed: bool

    def __getitem__(self, span: slice) -> np.ndarray:
        with import_module("h5py").File(self.path, "r") as file:
            return file[self.name][:, span].T if self.transposed else file[self.name][span]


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


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _choose(shapes: Mapping[str, tuple[int, ...]], key: str | None, path: Path) -> str:
    """The array that `key` names, or the only matrix in the file."""
    if key is not None and key.lstrip("/") in shapes:
        return key.lstrip("/")
    tables = [name for name, shape in shapes.items() if len(shape) == 2]
    matrices = [name for name in tables if min(shapes[name]) > 1] or tables
    if key is None and len(matrices) == 1:
        return matrices[0]
    held = listed([f"{name} {shape}" for name, shape in shapes.items()]) or "no array of numbers"
    if key is not None:
        raise InputError(f"{path} has no array {key!r}.{suggestion(key, shapes)} It holds {held}.")
    remedy = "Set input.key to the one to use." if matrices else "It must hold a matrix."
    raise InputError(f"{path} holds {held}. {remedy}")
