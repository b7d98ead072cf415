"""Opening an input, whatever its format: one file, a folder or a glob."""

import errno
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from scalekpca.errors import InputError, ScaleKPCAError
from scalekpca.io.dataset import Dataset, Input
from scalekpca.io.examples import example_batches
from scalekpca.io.formats import groups, labelled, matlab, numpy_files, text_files, workbooks
from scalekpca.io.formats.opening import Axis, Contents, Opening, Stored
from scalekpca.io.formats.parquet import read_parquet
from scalekpca.io.formats.ply import read_ply
from scalekpca.io.locating import PARQUET_ENDINGS, ending, locate, passed_over
from scalekpca.io.matrices import Matrix, from_matrices
from scalekpca.io.scratch import Scratch
from scalekpca.io.table.cells import Batch, numbered
from scalekpca.io.table.spool import spool
from scalekpca.io.table.transposing import features_in_rows
from scalekpca.rows.layout import Layout
from scalekpca.storage.paths import has_folders, is_http, is_url

_READERS: dict[str, Callable[[Path, Opening], Contents]] = {
    ".npy": numpy_files.read_npy,
    ".npz": numpy_files.read_npz,
    ".zarr": groups.read_zarr,
    ".mat": matlab.read_mat,
    ".zip": text_files.read_zip,
    ".ply": read_ply,
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".h5ad", ".h5mu"], groups.read_hdf5),
    **dict.fromkeys([".nc", ".nc4", ".cdf"], labelled.read_netcdf),
    **dict.fromkeys([*text_files.ENDINGS, ".gz"], text_files.read_text),
    **dict.fromkeys(PARQUET_ENDINGS, read_parquet),
    **dict.fromkeys(workbooks.ENDINGS, workbooks.read_workbook),
}
_POINT_CLOUDS = {".ply", ".xyz", ".pts"}
_READ_IN_PLACE = {".npy", *PARQUET_ENDINGS, ".gz", *text_files.ENDINGS}
_DAMAGE = (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error, pa.ArrowException)


def open_input(spec: Input, scratch: Scratch, trained: Layout | None = None) -> Dataset:
    """The rows that `spec` names. With `trained`, they are read as that model's table was."""
    if spec.example:
        batches = numbered(example_batches(spec.example, spec.rows), spec.example)
        spec = spec.model_copy(update={"label": spec.label or "label"})
        return spool(batches, spec, f"the example {spec.example}", scratch, trained)

    source, spec = spec.path or "", spec.following(trained) if trained else spec
    paths = input_paths(source)
    openings = [Opening(str(path), spec, trained, scratch) for path in paths]
    contents = [_contents(*pair) for pair in zip(paths, openings, strict=True)]
    matrices = [part for part in contents if isinstance(part, Matrix)]
    if len(matrices) == len(contents):
        dataset = from_matrices(matrices, spec, source, trained, scratch)
    elif matrices:
        raise InputError(f"{source} matches both tables and arrays. Narrow the glob.")
    else:
        cloud = all(
            _POINT_CLOUDS.intersection(map(str.lower, path.suffixes[-2:])) for path in paths
        )
        dataset = _from_tables(contents, openings[0], source, cloud)

    first = openings[0]
    if spec.key is not None and first.key is None:
        unused = f"input.key was not used: {source} holds only one table or array."
        dataset = replace(dataset, notes=(*dataset.notes, unused))
    dataset = replace(dataset, notes=(*dataset.notes, *passed_over(source, paths, _READERS)))
    transposed = spec.transpose or any(matrix.transposed for matrix in matrices)
    key = first.key if first.follows_convention else None
    return replace(
        dataset,
        layout=replace(dataset.layout, key=key, transpose=transposed),
        files=tuple(file for opening in openings for file in opening.files or [opening.source]),
        key=", ".join(dict.fromkeys(opening.key for opening in openings if opening.key)) or None,
    )


def input_paths(source: str) -> list[Path]:
    try:
        return locate(source, _READERS)
    except OSError as error:
        raise InputError(
            f"{source} cannot be reached: {error}. Check the path and your access to it."
        ) from None


def _contents(path: Path, opening: Opening) -> Matrix | Iterator[Batch]:
    """A table is read only as its batches are asked for."""

    def guarded(batches: Iterator[Batch]) -> Iterator[Batch]:
        with _reading(path):
            yield from batches

    with _reading(path):
        found = _READERS[ending(path, _READERS)](_local(path, opening.scratch), opening)
        return Matrix.of(found, opening) if isinstance(found, Stored) else guarded(found)


def _from_tables(tables: list[Any], first: Opening, source: str, point_cloud: bool) -> Dataset:
    spec, trained, scratch = first.spec, first.trained, first.scratch
    if spec.feature_axis is not None:
        raise InputError(
            f"{source} is a table, which has no axes to choose from. If its features are in rows, "
            "set input.transpose in place of input.feature_axis."
        )
    if not spec.transpose:
        batches = (batch for table in tables for batch in table)
        dataset = spool(batches, spec, source, scratch, trained, point_cloud)
        return replace(dataset, is_table=True, is_point_cloud=point_cloud)

    matrices, notes = [], list[str]()
    for batches in tables:  # each file holds more samples
        table, names, rest = features_in_rows(batches, spec, source, scratch)
        samples = pa.array(table.layout.columns) if table.layout.has_names else None
        stored = Stored(table.rows.array, (Axis(labels=names), Axis(labels=samples)))
        matrices.append(Matrix.of(stored, replace(first, spec=rest)))
        notes += table.notes
    dataset = from_matrices(matrices, rest, source, trained, scratch)
    return replace(
        dataset,
        is_table=True,
        layout=replace(dataset.layout, decimal=table.layout.decimal),
        left_out=table.left_out | dataset.left_out,
        notes=(*notes, *dataset.notes),
    )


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
            f"{path} cannot be read as a {ending(path, _READERS)} file: {error}. Check that it is "
            "complete, and that its ending is right."
        ) from None


def _local(path: Any, scratch: Scratch) -> Path:
    """The file itself, or a copy if it is remote and its reader needs a local one.

    A web server may answer a request for a part of a file with all of it, so it is asked once.
    Other servers with folders, such as FTP, take one request at a time.
    """
    kind, in_parts = ending(path, _READERS), not (is_http(path) or has_folders(path))
    if not is_url(path) or kind == ".zarr" or (kind in _READ_IN_PLACE and in_parts):
        return path
    if not is_http(path) and path.is_dir():  # of Parquet files, which are read in turn
        return path
    copy = scratch.new_folder() / f"download{kind}"
    options = {"block_size": 0} if is_http(path) else {}
    scratch.require_disk(0 if is_http(path) else path.stat().st_size)
    with path.fs.open(path.path, "rb", **options) as remote, copy.open("wb") as file:
        shutil.copyfileobj(remote, file)
    return copy
