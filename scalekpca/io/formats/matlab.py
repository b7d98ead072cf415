"""MATLAB files: the older versions through SciPy, and version 7.3, which is HDF5."""

import io
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from scalekpca.io.formats.numpy_files import compressed
from scalekpca.io.formats.opening import Candidate, Contents, Opening, Stored
from scalekpca.rows.arrays import HDF5Array

_TABLES = {"table", "timetable", "dataset"}
_NUMBERS = {
    "double",
    "single",
    "logical",
    *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
}
_UNPACKED = 6  # times its bytes in the file, for a variable whose size is not declared


def read_mat(path: Path, opening: Opening) -> Contents:
    from scipy.io import matlab

    try:
        version, _ = matlab.matfile_version(str(path))
        if version < 2:
            return opening.choose(dict(_older(path, version, opening)))
    except (matlab.MatReadError, IndexError) as error:
        raise ValueError(error) from None
    with opening.extra("h5py", "hdf5").File(path, "r") as file:
        return opening.choose(dict(_version_7_3(file, path, opening)))


def _older(path: Path, version: int, opening: Opening) -> Iterator[tuple[str, Candidate]]:
    """Each variable is looked at alone, since SciPy cannot list a file that holds an object."""
    from scipy.io import loadmat, matlab, whosmat

    def require(size: float) -> None:
        what = f"Loading {opening.source}, which was not saved with -v7.3,"
        opening.scratch.require_memory(what, size)

    def load(stream: io.BytesIO, name: str, size: float, **options: Any) -> Any:
        require(2 * size)
        return loadmat(stream, variable_names=[name], spmatrix=False, **options)[name]

    def read(stream: io.BytesIO, name: str, size: float) -> Stored:
        return _stored(load(stream, name, size))

    require(2 * path.stat().st_size)
    with path.open("rb") as file:
        streams = matlab.varmats_from_mat(file) if version else [("", io.BytesIO(file.read()))]
    for listed_as, stream in streams:
        unpacked = _UNPACKED * stream.getbuffer().nbytes
        try:
            variables = whosmat(stream)
        except TypeError:
            variables = [(listed_as, (), "opaque")]
        for name, shape, kind in variables:
            if kind == "opaque":
                yield from _within(name, load(stream, name, unpacked), opening)
            elif kind in ("struct", "cell", "object"):
                yield from _within(name, load(stream, name, unpacked, simplify_cells=True), opening)
            elif kind in (*_NUMBERS, "sparse") and not name.startswith("__"):
                size = 8 * math.prod(shape) if kind in _NUMBERS - {"logical"} else unpacked
                yield name, Candidate(partial(read, stream, name, size), shape)


def _within(name: str, value: Any, opening: Opening) -> Iterator[tuple[str, Candidate]]:
    """The matrices in a struct or cell array, with names such as `results/X` and `trials/2`."""
    if type(value).__name__ == "MatlabOpaque":
        words = [w.decode() if isinstance(w, bytes) else w for w in value.ravel()[0].tolist()]
        words = [word for word in words if isinstance(word, str)]
        if _TABLES.intersection(words):
            yield (name := words[0] if name == "None" else name), _table(name, opening)
    elif isinstance(value, dict):
        for field, member in value.items():
            yield from _within(f"{name}/{field}", member, opening)
    elif getattr(getattr(value, "dtype", None), "names", None):  # an object of the old kind
        for field in value.dtype.names:
            yield from _within(f"{name}/{field}", value[field].ravel()[0], opening)
    elif isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
        for place, member in enumerate(value if isinstance(value, list) else value.ravel("F"), 1):
            yield from _within(f"{name}/{place}", member, opening)
    elif np.ndim(value) >= 2 and value.dtype.kind in "biufc":
        yield name, Candidate(partial(_stored, value), value.shape)


def _stored(value: Any) -> Stored:
    return Stored(scipy.sparse.csr_array(value) if scipy.sparse.issparse(value) else value)


def _table(name: str, opening: Opening) -> Candidate:
    line = f"parquetwrite('table.parquet', {name.replace('/', '.')})"
    return opening.unread("a MATLAB table", f"in MATLAB: {line}")


def _version_7_3(file: Any, path: Path, opening: Opening) -> Iterator[tuple[str, Candidate]]:
    """Arrays are stored column by column, so their axes come reversed."""

    def dense(node: Any) -> Stored:
        return Stored(HDF5Array.of(node, path, node.name, transposed=True))

    def signed(node: Any) -> Any:
        return opening.scratch.copy(node, lambda span: node[span].astype(np.int64))

    def sparse(node: Any, shape: tuple[int, int]) -> Stored:
        parts = [opening.scratch.copy(node["data"]), signed(node["ir"]), signed(node["jc"])]
        return Stored(compressed(parts, shape, True, opening))

    def within(name: str, node: Any) -> Iterator[tuple[str, Candidate]]:
        kind = node.attrs.get("MATLAB_class", b"")
        kind = kind.decode() if isinstance(kind, bytes) else kind
        if kind in _TABLES:
            yield name, _table(name, opening)
        elif "MATLAB_sparse" in node.attrs:
            shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
            if "data" in node:
                yield name, Candidate(partial(sparse, node, shape), shape, "sparse")
        elif not hasattr(node, "dtype"):
            for field, member in node.items():
                if not field.startswith("#"):
                    yield from within(f"{name}/{field}".lstrip("/"), member)
        elif node.dtype == object:  # a cell array, or a field of a struct array
            for place, reference in enumerate(node[...].ravel(), 1):
                yield from within(f"{name}/{place}", file[reference])
        elif kind in (*_NUMBERS, "") and "MATLAB_empty" not in node.attrs:
            yield name, Candidate(partial(dense, node), node.shape[::-1])

    return within("", file)
