"""Opening an input, whatever its format: one file, a folder or a glob."""

import glob
import re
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
from scalekpca.data.columns import listed
from scalekpca.data.dataset import Dataset, Input, Layout
from scalekpca.data.examples import example_batches
from scalekpca.data.rows import Rows
from scalekpca.data.spool import spool
from scalekpca.errors import InputError, ScaleKPCAError, suggestion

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
_DAMAGE = (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error, pa.ArrowException)


def open_input(spec: Input, opening: Opening, trained: Layout | None = None) -> Dataset:
    """The rows that `spec` names. With `trained`, they are read as that model's table was."""
    if spec.example:
        batches = tables.numbered(example_batches(spec.example, spec.rows), spec.example)
        spec = spec.model_copy(update={"label": spec.label or "label"})
        return spool(batches, spec, f"the example {spec.example}", opening.new_folder(), trained)

    source = spec.path or ""
    paths = _expand(source)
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
            yield from _TABLES[_ending(path)](path, spec, opening)


def _array_rows(paths: list[Path], opening: Opening) -> Rows:
    parts = []
    for path in paths:
        with _reading(path):
            array = _ARRAYS[_ending(path)](path, opening)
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
        if (
            getattr(error, "errno", None) == 28
        ):  # our scratch disk is full; the file is not at fault
            raise
        raise InputError(
            f"{path} cannot be read as a {_ending(path)} file: {error}. Check that it is complete, "
            "and that its ending is right."
        ) from None


def _ending(path: Path) -> str:
    is_zarr = any((path / label).exists() for label in ("zarr.json", ".zarray", ".zgroup"))
    return ".zarr" if is_zarr else path.suffix.lower()


def _expand(source: str) -> list[Path]:
    """The data files, in natural order: part2 before part10."""
    path, known = Path(source), _ARRAYS.keys() | _TABLES.keys()
    if path.is_file() or (path.is_dir() and _ending(path) == ".zarr"):
        if _ending(path) not in known:
            raise InputError(
                f"{path} has no ending that is known: {', '.join(sorted(known))}. Rename it, or "
                "save it in one of those formats, such as CSV."
            )
        return [path]

    def data_files(found: Any) -> list[Path]:
        paths = [p for p in map(Path, found) if p.is_file() or _ending(p) == ".zarr"]
        return [p for p in paths if _ending(p) in known and tables.is_data_name(p.name)]

    if path.is_dir():
        paths = data_files(path.iterdir()) or data_files(path.glob("*=*/**/*.parquet"))
    else:
        paths = data_files(glob.glob(source, recursive=True))  # noqa: PTH207
    if not paths:
        if path.is_dir() or glob.has_magic(source):
            raise InputError(f"There is no data file in {source}. Check the path.")
        beside = [entry.name for entry in path.parent.glob("*")]
        raise InputError(f"The input {source} does not exist.{suggestion(path.name, beside)}")
    if len(endings := sorted({_ending(path) for path in paths})) > 1 and path.is_dir():
        raise InputError(
            f"{source} holds {listed(endings)} files. Choose with a glob, as in *{endings[0]}."
        )
    if len({ending in _TABLES for ending in endings}) > 1:
        raise InputError(f"{source} matches both tables and arrays. Narrow the glob.")
    return sorted(paths, key=lambda p: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(p)))
