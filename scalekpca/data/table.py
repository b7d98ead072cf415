"""From batches of a table to a matrix on disk, parsing each cell once."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from scalekpca.data.columns import Column, Place, find_column, listed
from scalekpca.data.dataset import Dataset, Input
from scalekpca.data.rows import FileArray, Rows
from scalekpca.errors import InputError

Batches = Iterable[tuple[pa.RecordBatch, Place]]


def read_table(
    batches: Batches, spec: Input, source: str, folder: Path, fill: np.ndarray | None = None
) -> Dataset:
    """Roles are decided only when every row has been seen, so the row order cannot sway them."""
    parsed = _Parsed(batches, spec, source, folder)
    used, left_out = _choose(parsed.columns, spec, source)
    features = [parsed.columns[index] for index in used]
    if spec.missing == "error":
        _require_complete(features, source)
    elif spec.missing == "mean" and fill is None:
        fill = np.array([column.total / column.n_numbers for column in features])

    n_kept, matrix, carried = 0, folder / "rows", folder / "carried"
    schema = pa.schema([("kept", pa.bool_()), *((name, pa.string()) for name in parsed.carried)])
    with matrix.open("wb") as file, pa.ipc.new_stream(str(carried), schema) as stream:
        for values, texts in parsed.replay():
            block = np.ascontiguousarray(values[used].T)
            absent = np.isnan(block)
            if fill is not None:
                block, absent = np.where(absent, fill, block), np.zeros_like(absent)
            kept = ~absent.any(axis=1)
            (block if kept.all() else block[kept]).tofile(file)
            n_kept += int(kept.sum())
            stream.write(pa.record_batch([pa.array(kept), *texts], schema=schema))

    gappy = listed([f"{c.name} ({c.n_missing:,})" for c in features if c.n_missing])
    if not n_kept:
        raise InputError(
            f"Every row of {source} has a missing cell, in {gappy}. Set input.missing to 'mean', "
            "or list the emptiest columns in input.exclude."
        )
    notes = []
    if n_kept < parsed.n_rows:
        notes.append(
            f"{parsed.n_rows - n_kept:,} of the {parsed.n_rows:,} rows of {source} have missing "
            f"cells, in {gappy}. They keep their places in the output, with empty scores."
        )
    elif gappy:
        notes.append(f"Missing cells of {source} were filled with the training mean, in {gappy}.")
    return Dataset(
        rows=Rows.of(FileArray(matrix, (n_kept, len(used)), np.dtype(np.float64))),
        n_input_rows=parsed.n_rows,
        is_table=True,
        columns=[column.name for column in features],
        left_out=left_out,
        fill=fill,
        carried=carried,
        carried_names=tuple(parsed.carried),
        notes=tuple(notes),
    )


class _Parsed:
    """Every column that might be a feature as numbers, and the id and label as text, on disk."""

    def __init__(self, batches: Batches, spec: Input, source: str, folder: Path) -> None:
        self.n_rows = 0
        self.columns: list[Column] = []
        self.carried: list[str] = []
        self._numbers, self._texts = folder / "numbers", folder / "texts"
        self._heights: list[int] = []
        names: list[str] = []
        with self._numbers.open("wb") as numbers, pa.OSFile(str(self._texts), "wb") as texts:
            for batch, place in batches:
                if not names:
                    names = batch.schema.names
                    candidates, carried = _roles(names, spec, source)
                    self.columns = [Column(names[index]) for index in candidates]
                    self.carried = [names[index] for index in carried]
                    schema = pa.schema([(name, pa.string()) for name in self.carried])
                    stream = pa.ipc.new_stream(texts, schema)
                cells = _in_order(batch, names, place.source)
                for column, index in zip(self.columns, candidates, strict=True):
                    column.read(cells[index], place).tofile(numbers)
                stream.write(pa.record_batch([cells[i].cast(pa.string()) for i in carried], schema))
                self._heights.append(len(batch))
            self.n_rows = sum(self._heights)
            if not self.n_rows:
                raise InputError(f"{source} is empty: it has no rows of data.")
            stream.close()

    def replay(self) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
        """Each batch once more, as (columns by rows) numbers and text columns."""
        with self._numbers.open("rb") as numbers, pa.OSFile(str(self._texts)) as texts:
            for height, batch in zip(self._heights, pa.ipc.open_stream(texts), strict=True):
                values = np.fromfile(numbers, count=height * len(self.columns))
                yield values.reshape(len(self.columns), height), batch.columns
        self._numbers.unlink()


def _roles(names: list[str], spec: Input, source: str) -> tuple[list[int], list[int]]:
    """The columns that may be features, and those copied to the output."""

    def find(key: str, wanted: Iterable[Any]) -> list[int]:
        found = (find_column(name, names, key, source) for name in wanted if name is not None)
        return list(dict.fromkeys(found))

    carried = find("input.id or input.label", [spec.id, spec.label])
    barred = find("input.exclude", spec.exclude)
    if spec.columns is None:
        return [i for i in range(len(names)) if i not in barred + carried], carried
    return [i for i in find("the list of columns", spec.columns) if i not in barred], carried


def _in_order(batch: pa.RecordBatch, names: list[str], source: str) -> list[pa.Array]:
    """The batch's columns in the order of the first file's."""
    own = batch.schema.names
    if own == names:
        return batch.columns
    if len(own) > len(names):
        raise InputError(
            f"{source} has the columns {listed(own)}, but the first file has {listed(names)}. "
            "Give all files the same columns."
        )
    return [batch.column(find_column(name, own, "the first file", source)) for name in names]


def _choose(columns: list[Column], spec: Input, source: str) -> tuple[list[int], dict[str, str]]:
    reasons = [None if spec.columns else column.reason_to_leave_out() for column in columns]
    left_out = {c.name: why for c, why in zip(columns, reasons, strict=True) if why}
    used = [index for index, why in enumerate(reasons) if not why]
    if not used:
        found = listed([f"{name} ({why})" for name, why in left_out.items()]) or "no others"
        raise InputError(
            f"{source} has no numeric column to use. It has {found}. Check the file, or name the "
            "features in input.columns."
        )
    names = [columns[index].name for index in used]
    for index in used:
        columns[index].require_numeric()
        if names.count(columns[index].name) > 1:
            find_column(columns[index].name, names, "", source)  # refuses the repeated name
    return used, left_out


def _require_complete(features: list[Column], source: str) -> None:
    if gappy := [column for column in features if column.n_missing]:
        counts = listed([f"{column.name} ({column.n_missing:,})" for column in gappy])
        raise InputError(
            f"{source} has missing cells in {counts}; one is at {gappy[0].first_missing}. Set "
            "input.missing to 'drop' or 'mean', or list those columns in input.exclude."
        )
