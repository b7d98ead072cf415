"""Opening an input, whatever its format: one file, a folder or a glob."""

import errno
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from scalekpca.data import arrays, tables
from scalekpca.data.arrays import Opening, Stack
from scalekpca.data.cells import Batch
from scalekpca.data.dataset import Dataset, Input, Layout
from scalekpca.data.examples import example_batches
from scalekpca.data.locating import ending, locate
from scalekpca.data.rows import Rows
from scalekpca.data.spool import spool
from scalekpca.errors import InputError, ScaleKPCAError
from scalekpca.storage.paths import is_url

_ARRAYS: dict[str, Callable[[Path, Opening], Any]] = {
    ".npy": arrays.open_npy,
    ".npz": arrays.open_npz,
    ".zarr": arrays.open_zarr,
    ".mat": arrays.open_mat,
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], arrays.open_hdf5),
}
_TABLES: dict[str, Callable[[Path, Input, Opening], Iterator[Batch]]] = {
    **dict.fromkeys([*tables.TEXT_ENDINGS, ".gz"], tables.read_text),
    ".zip": tables.read_zip,
    **dict.fromkeys([".parquet", ".pq"], tables.read_parquet),
    ".ply": tables.read_ply,
}
_ENDINGS = _ARRAYS.keys() | _TABLES.keys()
_READ_IN_PLACE = {".zarr", ".npy", ".parquet", ".pq", ".gz", *tables.TEXT_ENDINGS}
_DAMAGE = (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error, pa.ArrowException)


def open_input(spec: Input, opening: Opening, trained: Layout | None = None) -> Dataset:
    """The rows that `spec` names. With `trained`, they are read as that model's table was."""
    if spec.example:
        batches = tables.numbered(example_batches(spec.example, spec.rows), spec.example)
        spec = spec.model_copy(update={"label": spec.label or "label"})
        return spool(batches, spec, f"the example {spec.example}", opening.new_folder(), trained)

    source = spec.path or ""
    try:
        paths = locate(source, _ENDINGS)
    except OSError as error:
        raise InputError(
            f"{source} cannot be reached: {error}. Check the path and your access to it."
        ) from None
    if len({_ending(path) in _TABLES for path in paths}) > 1:
        raise InputError(f"{source} matches both tables and arrays. Narrow the glob.")
    if _ending(paths[0]) in _TABLES:
        cloud = all(re.search(r"(?i)\.(ply|xyz)(\.gz|\.zip)?$", path.name) for path in paths)
        batches = _table_batches(paths, spec, opening)
        dataset = spool(batches, spec, source, opening.new_folder(), trained, cloud)
        return replace(dataset, is_table=True, is_point_cloud=cloud)

    rows = _array_rows(paths, opening)
    if not spec.needs_table and not (trained and trained.is_part_of_array):
        return Dataset(rows, len(rows))
    if rows.is_sparse:
        raise InputError(
            f"{source} is a sparse matrix, which is used whole. Remove input.columns, exclude, id, "
            "label and missing."
        )
    return spool(tables.array_batches(rows, source), spec, source, opening.new_folder(), trained)


def _table_batches(paths: list[Path], spec: Input, opening: Opening) -> Iterator[Batch]:
    for path in paths:
        with _reading(path):
            yield from _TABLES[_ending(path)](_local(path, opening), spec, opening)


def _array_rows(paths: list[Path], opening: Opening) -> Rows:
    parts = []
    for path in paths:
        with _reading(path):
            array = _ARRAYS[_ending(path)](_local(path, opening), opening)
        parts.append(Rows.of(array, str(path)))
        if parts[-1].n_features != parts[0].n_features:
            raise InputError(
                f"{path} has {parts[-1].n_features} columns, but {paths[0]} has "
                f"{parts[0].n_features}. Give all files the same columns."
            )
    return parts[0] if len(parts) == 1 else Rows.of(Stack([part.array for part in parts]))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ScaleKPCAError:
        raise
    except _DAMAGE as error:
        if getattr(error, "errno", None) == errno.ENOSPC:  # our scratch disk, not their file
            raise
        raise InputError(
            f"{path} cannot be read as a {_ending(path)} file: {error}. Check that it is complete, "
            "and that its ending is right."
        ) from None


def _ending(path: Path) -> str:
    return ending(path, _ENDINGS)


def _local(path: Path, opening: Opening) -> Path:
    """The file itself, or a copy of it if it is remote and its reader needs a local one."""
    if not is_url(path) or _ending(path) in _READ_IN_PLACE:
        return path
    copy = opening.new_folder() / f"download{_ending(path)}"
    with path.open("rb") as remote, copy.open("wb") as file:
        shutil.copyfileobj(remote, file)
    return copy
