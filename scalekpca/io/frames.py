"""Data frames of any library, through narwhals, so that names, times and gaps are treated alike."""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from narwhals.exceptions import DuplicateError

from scalekpca.errors import InputError, LimitError
from scalekpca.io.dataset import Input
from scalekpca.io.table.cells import BATCH_CELLS, Batch, numbered
from scalekpca.io.table.parsed import candidate_columns
from scalekpca.io.table.roles import Roles
from scalekpca.io.table.spool import differences
from scalekpca.rows.layout import Layout
from scalekpca.rows.names import Names, listed
from scalekpca.tiling import spans

_TRIED_ROWS = 100  # of a column of objects. A later fault is found when all are converted.


def as_frame(X: Any) -> Any:
    """X as a narwhals frame, or None if it is no data frame. A stored pandas index is no column.

    A Dask frame is streamed as an array, so it gives only its columns, with no rows.
    """
    if isinstance(X, np.ndarray):
        return None
    X = X._meta if hasattr(X, "to_dask_array") else X
    X = pa.Table.from_batches([X]) if isinstance(X, pa.RecordBatch) else X
    if isinstance(X, pa.Table):
        index = (X.schema.pandas_metadata or {}).get("index_columns", [])
        X = X.drop_columns([name for name in X.column_names if name in index])
    try:
        frame = nw.from_native(X, pass_through=True)
    except DuplicateError as error:
        raise InputError(f"{error}\nRename all but one of them.") from None
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return None
    if frame.implementation.is_polars():  # which reads a stored index as a column
        return frame.drop(name for name in names_of(frame) if name.startswith("__index_level_"))
    return frame


def names_of(frame: Any) -> list[Any]:
    return frame.collect_schema().names() if isinstance(frame, nw.LazyFrame) else frame.columns


def with_columns(X: Any, wanted: list[str]) -> Any:
    """The frame X with only the model's columns, in its order."""
    given = names_of(frame := as_frame(X))
    lookup = Names(list(map(str, given)), "X")
    if (chosen := [given[lookup.find(name, "the model")] for name in wanted]) == given:
        return X
    return X[chosen] if hasattr(X, "iloc") else frame.select(chosen).to_native()


def require_numeric(frame: Any) -> None:
    others = [
        str(name)
        for name, kind in frame.collect_schema().items()
        if not (kind.is_numeric() or kind == nw.Boolean or _pandas_converts(frame, name))
    ]
    if others:
        raise InputError(f"These columns are not numeric: {listed(others)}. Drop or convert them.")


def collected(frame: Any, room: float) -> Any:
    """A lazy frame's rows, computed once, since a query may change their order each time."""
    if not isinstance(frame, nw.LazyFrame):
        return frame
    n_rows, width = frame.select(nw.len()).collect().item(), len(names_of(frame))
    if 8 * n_rows * width > room:
        raise LimitError(
            f"The lazy frame has {n_rows:,} rows of {width:,} columns, too many to collect within "
            "memory_limit. Raise it, or write the frame to Parquet and pass "
            "dask.dataframe.read_parquet of that, which is streamed."
        )
    return frame.collect()


def float_type(frame: Any) -> type:
    return np.float32 if set(frame.schema.dtypes()) == {nw.Float32} else np.float64


def to_array(frame: Any) -> np.ndarray:
    """With NaN for its gaps."""
    dtype = float_type(frame)
    if frame.implementation.is_pandas_like():
        return frame.to_native().to_numpy(dtype, na_value=np.nan)
    floats = nw.all().cast(nw.Float32 if dtype is np.float32 else nw.Float64)
    return frame.select(floats).to_numpy()


def encoded(frame: Any, layout: Layout) -> tuple[np.ndarray, list[str]]:
    """The features that a job made of such columns, with NaN for gaps; and warnings."""
    spec = Input(path="X", missing_values=layout.missing_values)
    if not len(frame):
        return np.empty((0, len(layout.columns or []))), []
    batches = list(_batches(frame.to_arrow(), layout))
    roles = Roles.of(batches[0], spec, layout)
    columns, blocks = candidate_columns(batches[0], roles, spec, layout), []
    for batch in batches:
        pairs = zip(columns, roles.candidates, strict=True)
        blocks.append(np.vstack([c.features(c.read(batch.cells[i], batch)) for c, i in pairs]).T)
    for column in columns:
        column.require_numeric()
    return np.vstack(blocks), differences(columns, layout, "X")


def _batches(table: pa.Table, layout: Layout) -> Iterator[Batch]:
    width = len(layout.columns or [])
    parts = (table[span] for span in spans(len(table), max(256, BATCH_CELLS // width)))
    return numbered(
        (batch for part in parts for batch in part.to_batches() if len(batch)),
        "X",
        decimal=layout.decimal,
    )


def _pandas_converts(frame: Any, name: Any) -> bool:
    """Its sparse columns hold numbers, and a column of Python objects may."""
    if not frame.implementation.is_pandas_like():
        return False
    column = frame.to_native()[name]
    if column.dtype != object:
        return column.dtype.kind in "biuf"
    try:
        column.head(_TRIED_ROWS).dropna().astype(float)
    except (TypeError, ValueError):
        return False
    return True
