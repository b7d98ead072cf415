"""Tables in files, as batches of cells."""

import gzip
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from scalekpca.data.arrays import Opening, extra
from scalekpca.data.cells import Batch, default_names
from scalekpca.data.dataset import Input
from scalekpca.data.locating import is_data_name
from scalekpca.data.rows import Rows
from scalekpca.data.text.reader import text_batches
from scalekpca.errors import InputError
from scalekpca.storage.paths import suffix
from scalekpca.tiling import spans

TEXT_ENDINGS = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".xyz")
_BATCH_CELLS = 2**19


def read_text(path: Path, spec: Input, opening: Opening) -> Iterator[Batch]:
    @contextmanager
    def open_bytes() -> Iterator[Any]:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if suffix(path) == ".gz" else file

    return text_batches(open_bytes, spec, opening.usual_decimal, str(path))


def read_zip(path: Path, spec: Input, opening: Opening) -> Iterator[Batch]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.lower().endswith(TEXT_ENDINGS)]
        names = [name for name in names if is_data_name(Path(name).name)]
        if spec.key is not None:
            names = [name for name in names if spec.key in (name, Path(name).name)]
        if len(names) != 1:
            raise InputError(
                f"{path} must hold one text table, but holds {', '.join(archive.namelist()):.300}. "
                "Set input.key to the name of the one to use."
            )
        yield from text_batches(
            partial(archive.open, names[0]), spec, opening.usual_decimal, str(path)
        )


def read_parquet(path: Path, spec: Input, opening: Opening) -> Iterator[Batch]:
    from pyarrow.parquet import ParquetFile

    # Without these two, a whole row group is held at once, however large.
    with path.open("rb") as raw, ParquetFile(raw, buffer_size=2**14, pre_buffer=False) as file:
        if not file.metadata.num_rows:
            return
        group = file.metadata.row_group(0)
        sizes = [group.column(i).total_uncompressed_size for i in range(group.num_columns)]
        # Each column's reader holds a page and a dictionary, of a megabyte each at most.
        held = sum(2 * min(size, 2**21) + 2**15 for size in sizes)
        opening.require_memory(f"Reading the {len(sizes):,} columns of {path} side by side", held)
        row_bytes = max(8 * len(sizes), sum(sizes) // max(group.num_rows, 1))
        height = max(64, 8 * _BATCH_CELLS // row_bytes)
        yield from numbered(file.iter_batches(height, use_threads=False), str(path))


def read_ply(path: Path, spec: Input, opening: Opening) -> Iterator[Batch]:
    plyfile = extra("plyfile", "ply", path)
    with path.open("rb") as file:
        head = file.read(4096)
    if b"format ascii" in head or b"property list" in head:  # others are mapped, not loaded
        opening.require_memory(f"Loading {path}", 6 * path.stat().st_size)
    try:
        vertices = plyfile.PlyData.read(path)["vertex"].data
    except (plyfile.PlyParseError, KeyError) as error:
        raise ValueError(f"no vertices can be read ({error})") from None
    # Coordinates first, so that they are the default features.
    names = sorted(vertices.dtype.names, key=lambda name: name not in ("x", "y", "z"))
    names = [name for name in names if vertices.dtype[name].kind in "iuf"]
    parts = (vertices[span] for span in spans(len(vertices), _BATCH_CELLS // len(names)))
    batches = (pa.record_batch([_native(part[name]) for name in names], names) for part in parts)
    return numbered(batches, str(path))


def array_batches(rows: Rows, source: str) -> Iterator[Batch]:
    names = default_names(rows.n_features)
    for span in rows.spans(max(256, _BATCH_CELLS // len(names))):
        columns = list(_native(rows.part(span).read().T))
        yield Batch(pa.record_batch(columns, names), source, span.start + 1, has_names=False)


def numbered(batches: Iterable[pa.RecordBatch], source: str) -> Iterator[Batch]:
    row = 1
    for cells in batches:
        yield Batch(cells, source, row)
        row += len(cells)


def _native(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))
