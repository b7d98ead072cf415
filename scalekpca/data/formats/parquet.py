"""Parquet files, and folders of them as pyarrow.dataset finds them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from scalekpca.data.formats.opening import Opening
from scalekpca.data.locating import PARQUET_ENDINGS, is_data_name, natural_order
from scalekpca.data.table.cells import BATCH_CELLS, Batch, numbered
from scalekpca.errors import InputError
from scalekpca.storage.paths import is_url
from scalekpca.storage.results import earlier_results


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
    results = {
        parent / name
        for parent in {file.parent for file in found.values()}
        for name in earlier_results(parent)
    }
    files = [
        name
        for name, file in found.items()
        if file.suffix.lower() in ("", *PARQUET_ENDINGS)
        and is_data_name(file.name)
        and results.isdisjoint([file, *file.parents])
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
        group = next(
            g for g in map(file.metadata.row_group, range(file.num_row_groups)) if g.num_rows
        )
        chunks = [group.column(index) for index in range(group.num_columns)]
        sizes = [chunk.total_uncompressed_size for chunk in chunks]
        # Each column's reader holds a page and a dictionary, of a megabyte each at most.
        held = sum(2 * min(size, 2**21) + 2**15 for size in sizes)
        what = f"Reading the {len(sizes):,} columns of {source} side by side"
        opening.scratch.require_memory(what, held)
        row_bytes = max(8 * sum(chunk.num_values for chunk in chunks), sum(sizes)) // group.num_rows
        batches = file.iter_batches(max(64, 8 * BATCH_CELLS // row_bytes), use_threads=False)
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        yield from with_index(batches, index, source)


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
