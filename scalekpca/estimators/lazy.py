"""Dask input: pairing its rows with their labels, and giving results back as Dask arrays."""

import uuid
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from scalekpca.errors import InputError
from scalekpca.operators.projection import Projection
from scalekpca.rows.source import Rows, futures_client, is_dask
from scalekpca.runtime.session import Session

_CHUNK_CELLS = 2**22  # of a Dask array that we make: 32 MB
UNORDERED = (
    "X comes from a Dask merge or shuffle, so its rows may be in another order each time that it "
    "is computed, and these results cannot be matched with them later. Call X.persist() first."
)


def is_lazy(X: Any) -> bool:
    return is_dask(X) or _is_zarr(X)


def stored_array(X: Any) -> Any:
    """The Zarr array, if the Dask array X does nothing but read all of it. Otherwise X."""
    if not is_dask(X) or _is_frame(X):
        return X
    reads = X.dask.layers.get(f"original-{X.name}", {})
    return next((array for array in reads.values() if _is_zarr(array)), X)


def rows_and_labels(X: Any, y: Any, session: Session) -> tuple[Rows, Any]:
    """Of a Dask X, computed together and once. Labels that are not lazy come back as they are."""
    from scalekpca.runtime.lazy import computed_once

    together = is_dask(y) and _cut_alike(X, y)
    # Two frames are optimized as one, but an array's graph is fixed already.
    if y is not None and not (together and _is_frame(X)) and _may_part(X, y, together):
        raise InputError(
            "X or y gives its rows in no fixed order, as after a Dask merge or shuffle, and the "
            "two are computed apart. Pass columns of one Dask data frame, not arrays made from "
            "them, or call persist() on the frame first."
        )
    if _is_frame(X):
        pairs, size = _frame_pairs(X, y if together else None, session), 0
    else:
        pairs = _array_pairs(X, y if together else None)
        size = np.nan_to_num(X.nbytes) if isinstance(X._meta, np.ndarray) else 0
        if size:
            session.resources().require_chunks_fit(Rows.of(X))
    array, labels = computed_once(pairs, session, size)
    return Rows.of(array), np.concatenate(labels) if together else y


def shuffles(X: Any) -> set[str]:
    if not is_dask(X):
        return set()
    from scalekpca.runtime.lazy import shuffle_steps

    return shuffle_steps((X.optimize() if _is_frame(X) else X).__dask_graph__())


def _may_part(X: Any, y: Any, together: bool) -> bool:
    """Whether X and y take their order from different steps that do not repeat themselves."""
    if shuffles(X) or shuffles(y):
        return shuffles(X) != shuffles(y)
    if not is_dask(y) or futures_client(y):
        return False
    from scalekpca.runtime.lazy import gives_the_same_twice

    first = y.to_delayed()[0] if _is_frame(y) else y.to_delayed(optimize_graph=False).flat[0]
    return not gives_the_same_twice(first, X.dask if together else {})


def _is_frame(X: Any) -> bool:
    return hasattr(X, "to_dask_array")


def _is_zarr(X: Any) -> bool:
    return type(X).__module__.startswith("zarr.")


def _cut_alike(X: Any, y: Any) -> bool:
    """Whether each chunk of the labels belongs to one chunk of the rows."""
    if _is_frame(X) and _is_frame(y):
        from dask.dataframe.dask_expr._expr import are_co_aligned

        return are_co_aligned(X.expr, y.expr)
    if _is_frame(X) or _is_frame(y) or y.shape[1:] not in ((), (1,)):
        return False
    return X.numblocks[0] == y.numblocks[0] if np.isnan(X.size + y.size) else len(X) == len(y)


def _frame_pairs(X: Any, y: Any, session: Session) -> list[Any]:
    """Within one expression, or Dask would merge once for the rows and again for the labels."""
    import dask
    from dask.utils import get_default_shuffle_method

    labels = () if y is None else (y,)
    options = {"meta": X._meta, "align_dataframes": False, "enforce_metadata": False}
    # Dask picks a shuffle for the active client, which may not be where we run.
    suits = (get_default_shuffle_method() == "disk") == session.executor.in_process
    with nullcontext() if suits else dask.config.set({"dataframe.shuffle.method": "tasks"}):
        return X.map_partitions(_frame_pair, *labels, **options).to_delayed()


def _frame_pair(rows: Any, labels: Any = None) -> tuple[np.ndarray, Any]:
    return _pair(rows.to_numpy(np.float64, na_value=np.nan), labels)


def _array_pairs(X: Any, y: Any) -> list[Any]:
    import dask

    if X.ndim != 2 or X.dtype.kind not in "biuf":
        Rows.of(X)  # which says what is wrong
    chunks = X.rechunk({1: -1}).to_delayed(optimize_graph=False).ravel()
    labels = [None] * len(chunks)
    if y is not None:
        y = y if np.isnan(X.size + y.size) else y.rechunk({0: X.chunks[0]})
        labels = y.to_delayed(optimize_graph=False).ravel()
    return [dask.delayed(_pair, pure=False)(*pair) for pair in zip(chunks, labels, strict=True)]


def _pair(rows: Any, labels: Any) -> tuple[Any, Any]:
    if labels is not None and len(labels) != rows.shape[0]:
        raise InputError(
            f"A chunk of X has {rows.shape[0]:,} rows, but that of y has {len(labels):,} labels. "
            "Cut both alike."
        )
    if np.ma.is_masked(labels):
        raise InputError("y has masked labels. Remove those rows.")
    return rows, None if labels is None else np.asarray(labels)


def as_dask(array: Any) -> Any:
    """Under a name of its own, so that a cache cannot take it for what the array once held."""
    import dask
    import dask.array as da

    if is_dask(array):
        return array
    if isinstance(array, np.ndarray):
        return da.from_array(array, chunks=("auto", -1)[: array.ndim], name=False)
    if _is_zarr(array):
        return da.from_zarr(array, name=f"from-zarr-{uuid.uuid4().hex}")
    rows = replace(Rows.of(array), as_dense=True)
    parts = [rows.part(span) for span in rows.spans(max(1, _CHUNK_CELLS // rows.n_features))]
    reads = [dask.delayed(part.read, name=uuid.uuid4().hex, traverse=False)() for part in parts]
    shapes = [(len(part), rows.n_features) for part in parts]
    return da.concatenate(
        [da.from_delayed(*p, array.dtype) for p in zip(reads, shapes, strict=True)]
    )


def lazy_values(projection: Projection, rows: Rows, session: Session) -> Any:
    """The projection's values for lazy rows, as a Dask array that has computed nothing yet."""
    import dask
    import dask.array as da

    size = session.resources().rows_per_task(rows, **projection.sizes)
    heights = tuple(span.stop - span.start for span in rows.spans(size))
    return da.map_blocks(
        _apply_to_block,
        as_dask(rows.array).rechunk((heights, -1)),
        dask.delayed(projection.placed(session), name=uuid.uuid4().hex, traverse=False),
        chunks=(heights, (projection.n_outputs,)),
        meta=np.empty((0, 0)),
    )


def _apply_to_block(block: np.ndarray, projection: Projection, block_info: Any) -> np.ndarray:
    start, stop = block_info[0]["array-location"][0]
    with np.errstate(over="ignore", invalid="ignore"):
        return projection.apply(Rows(block, start, stop, base=start))
