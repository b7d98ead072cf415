"""Parquet files, and folders of them as pyarrow.dataset finds them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from scalekpca.errors import InputError
from scalekpca.io.formats.opening import Opening
from scalekpca.io.locating import PARQUET_ENDINGS, is_data_name, natural_order, without_results
from scalekpca.io.table.cells import BATCH_CELLS, Batch, numbered
from scalekpca.storage.paths import is_url

_BATCH_BYTES = 8 * BATCH_CELLS
_LEAST_ROWS = 64  # of a batch, however wide, since each column has its cost
_FIRST_ROWS = 16  # that show how long the text is
_SKEW = 8  # times the mean length, which a stretch of the text may well have
_TEXT_ROWS = 1024  # in one step, in case later text is longer


def read_parquet(path: Path, opening: Opening) -> Iterator[Batch]:
    if not path.is_dir():
        yield from _file(path, opening.source, opening)
        return
    parts, keys = _partitions(path)
    if not parts:
        raise InputError(f"There is no data file in {opening.source}. Check the path.")
    opening.files = [str(part) for part in parts]
    for part, values in parts.items():
        for batch in _file(part, str(part), opening):
            cells, added = (
                batch.cells,
                [key for key in keys if key.name not in batch.cells.schema.names],
            )
            for key in added:
                value = pa.scalar(values.get(key.name), key.type)
                cells = cells.append_column(key.name, pa.repeat(value, len(cells)))
            reasons = {key.name: "a partition key" for key in added}
            yield replace(batch, cells=cells, not_features=reasons)


def _partitions(folder: Any) -> tuple[dict[Path, dict[str, Any]], list[pa.Field]]:
    """Each file with the values that its folders' names give, as in year=2024; and their types."""
    import pyarrow.dataset as ds

    root, system = (folder.path.rstrip("/"), folder.fs) if is_url(folder) else (str(folder), None)
    options = {"filesystem": system, "format": "parquet"}
    found = {
        name: folder / name.removeprefix(root).lstrip("/")
        for name in ds.dataset(root, schema=pa.schema([]), **options).files
    }
    theirs = set(without_results(found.values(), folder))
    files = [
        name
        for name, file in found.items()
        if file.suffix.lower() in ("", *PARQUET_ENDINGS)
        and is_data_name(file.name)
        and file in theirs
    ]
    if not files:
        return {}, []
    dataset = ds.dataset(files, partitioning="hive", partition_base_dir=root, **options)
    values = {
        found[f.path]: ds.get_partition_keys(f.partition_expression)
        for f in dataset.get_fragments()
    }
    names = dict.fromkeys(name for keys in values.values() for name in keys)
    ordered = {file: values[file] for file in natural_order(values)}
    return ordered, [dataset.schema.field(name) for name in names]


def _file(path: Path, source: str, opening: Opening) -> Iterator[Batch]:
    from pyarrow.parquet import ParquetFile

    # Without these two, a whole row group is held at once, however large.
    with path.open("rb") as raw, ParquetFile(raw, buffer_size=2**14, pre_buffer=False) as file:
        if not file.metadata.num_rows:
            return
        groups = [g for g in map(file.metadata.row_group, range(file.num_row_groups)) if g.num_rows]
        chunks = [groups[0].column(index) for index in range(file.metadata.num_columns)]
        # Each column's reader holds a page and a dictionary, of a megabyte each at most.
        held = sum(2 * min(chunk.total_uncompressed_size, 2**21) + 2**15 for chunk in chunks)
        what = f"Reading the {len(chunks):,} columns of {source} side by side"
        opening.scratch.require_memory(what, held)
        n_cells = sum(chunk.num_values for chunk in chunks) / groups[0].num_rows
        row_bytes = max(8 * n_cells, *(group.total_byte_size / group.num_rows for group in groups))
        height = max(_FIRST_ROWS, int(_BATCH_BYTES / row_bytes))
        if any(chunk.physical_type == "BYTE_ARRAY" for chunk in chunks):
            batches = _with_text(file, height)
        else:
            batches = file.iter_batches(max(_LEAST_ROWS, height), use_threads=False)
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        yield from with_index(batches, index, source)


def _with_text(file: Any, height: int) -> Iterator[pa.RecordBatch]:
    """Repeated text may be thousands of times its size in the file, so it comes in small steps."""
    first = next(file.iter_batches(_FIRST_ROWS, use_threads=False))
    step = max(1, min(height // _SKEW, _TEXT_ROWS, _BATCH_BYTES * len(first) // first.nbytes))
    pa.default_memory_pool().release_unused()  # the page that those first rows lay in
    parts: list[pa.RecordBatch] = []
    n_rows = n_bytes = 0
    for part in file.iter_batches(step, use_threads=False):
        if part.get_total_buffer_size() > _BATCH_BYTES:  # it is not copied into a larger one
            yield from _joined(parts)
            yield part
            parts, n_rows, n_bytes = [], 0, 0
            continue
        parts.append(part)
        n_rows, n_bytes = n_rows + len(part), n_bytes + part.get_total_buffer_size()
        if n_rows >= max(height, _LEAST_ROWS) or n_bytes > 4 * _BATCH_BYTES:
            yield from _joined(parts)
            parts, n_rows, n_bytes = [], 0, 0
    yield from _joined(parts)


def _joined(parts: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    return pa.Table.from_batches(parts).combine_chunks().to_batches() if parts else []


def with_index(batches: Iterator[pa.RecordBatch], index: list[Any], source: str) -> Iterator[Batch]:
    """pandas stores an index as columns, but an evenly spaced one only as its start and step."""
    ranges = [level for level in index if isinstance(level, dict)]
    for batch in numbered(batches, source):
        cells, names = batch.cells, [name for name in index if name in batch.cells.schema.names]
        for level in ranges:
            if (name := str(level["name"] or "__index_level_0__")) not in cells.schema.names:
                places = batch.first_row - 1 + np.arange(len(cells))
                cells = cells.append_column(name, pa.array(level["start"] + level["step"] * places))
                names.append(name)
        yield replace(batch, cells=cells, index=tuple(names))
