"""Opening a job's input, whatever its format."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from scalekpca.data.columns import Place
from scalekpca.data.dataset import Dataset, Input
from scalekpca.data.examples import example_batches
from scalekpca.data.rows import FileArray, Rows
from scalekpca.data.table import read_table
from scalekpca.errors import InputError
from scalekpca.storage.work_dir import WorkDir


def open_input(spec: Input, work_dir: WorkDir) -> Dataset:
    def folder() -> Path:
        return Path(tempfile.mkdtemp(dir=work_dir.scratch()))

    if spec.example:
        batches = _placed(example_batches(spec.example, spec.rows), spec.example)
        spec = spec.model_copy(update={"label": spec.label or "label"})
        return read_table(batches, spec, f"the example {spec.example}", folder())
    path = Path(spec.path or "")
    if not path.exists():
        raise InputError(f"The input {path} does not exist.")
    if path.suffix in (".csv", ".parquet"):
        return read_table(_placed(_table(path), str(path)), spec, str(path), folder())
    rows = Rows.of(_array(path))
    return Dataset(rows, len(rows))


def _placed(batches: Any, source: str) -> Iterator[tuple[pa.RecordBatch, Place]]:
    row = 1
    for batch in batches:
        yield batch, Place(source, row)
        row += len(batch)


def _table(path: Path) -> Any:
    if path.suffix == ".parquet":
        return pyarrow.parquet.ParquetFile(path).iter_batches()
    names = pyarrow.csv.open_csv(path).schema.names
    options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    return pyarrow.csv.open_csv(path, convert_options=options)


def _array(path: Path) -> Any:
    if path.suffix == ".npy":
        return FileArray.from_npy(path)
    import zarr

    return zarr.open_array(path, mode="r")
