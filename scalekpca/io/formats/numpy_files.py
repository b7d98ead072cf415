"""NumPy's .npy and .npz, and SciPy's sparse .npz."""

import shutil
import zipfile
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import scipy.sparse

from scalekpca.io.formats.opening import Candidate, Contents, Opening, Stored
from scalekpca.io.table.cells import record_batches
from scalekpca.rows.arrays import RemoteArray, SparseArray
from scalekpca.rows.source import FileArray
from scalekpca.storage.paths import is_url


def read_npy(path: Path, opening: Opening) -> Contents:
    if is_url(path):
        with path.open("rb") as file:
            shape, fortran, dtype = _header(file)
            array: FileArray = RemoteArray(path, shape, dtype, file.tell(), fortran)
    else:
        array = FileArray.from_npy(path)
    return record_batches(array, opening.source) if array.dtype.names else Stored(array)


def read_npz(path: Path, opening: Opening) -> Contents:
    with zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}

        def unpacked(name: str) -> Path:
            opening.scratch.require_disk(archive.getinfo(members[name]).file_size)
            target = opening.scratch.new_folder() / "array.npy"
            with archive.open(members[name]) as packed, target.open("wb") as file:
                shutil.copyfileobj(packed, file)
            return target

        def read(name: str) -> Contents:
            return read_npy(unpacked(name), opening)

        if not {"format", "shape", "data"} <= members.keys():
            candidates = {}
            for name, member in members.items():
                shape, _, dtype = _header(archive.open(member))
                if dtype.names:
                    candidates[name] = Candidate(partial(read, name), kind="a table")
                elif dtype.kind not in "SU":
                    candidates[name] = Candidate(partial(read, name), shape)
            return opening.choose(candidates)
        with np.load(path) as arrays:
            form, shape = arrays["format"].astype(str), tuple(arrays["shape"].tolist())
        if form in ("csr", "csc"):
            parts = [FileArray.from_npy(unpacked(name)) for name in ("data", "indices", "indptr")]
            return Stored(compressed(parts, shape, form == "csc", opening))
        size = sum(member.file_size for member in archive.infolist())
    opening.scratch.require_memory(f"Converting {opening.source} to CSR format", 2.5 * size)
    return Stored(scipy.sparse.csr_array(scipy.sparse.load_npz(path)))


def compressed(
    parts: list[FileArray], shape: tuple[int, ...], by_column: bool, opening: Opening
) -> SparseArray:
    """The CSR form of a sparse matrix, from its data, indices and indptr."""
    data, indices, indptr = parts
    if by_column:
        return opening.scratch.transposed(SparseArray(data, indices, indptr, shape[::-1]))
    return SparseArray(data, indices, indptr, shape)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)
