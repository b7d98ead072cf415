"""Turning what users pass as X into rows, and results back into the same kind of array."""

from operator import methodcaller
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from scalekpca.data.columns import listed
from scalekpca.data.rows import Rows, is_dask
from scalekpca.errors import InputError
from scalekpca.operators.expansion import Expansion
from scalekpca.runtime.session import Session
from scalekpca.tiling import spans


def is_lazy(X: Any) -> bool:
    return is_dask(X) or type(X).__module__.startswith("zarr.")


def column_names(X: Any) -> list[str] | None:
    names = list(getattr(X, "columns", []))
    return names if names and all(isinstance(name, str) for name in names) else None


def described(X: Any) -> Any:
    """X, or for a Dask data frame an empty pandas one, whose names scikit-learn can read."""
    return X._meta if hasattr(X, "to_dask_array") else X


def as_rows(X: Any, room: float) -> Rows:
    """A data frame whose conversion would take more than `room` bytes is converted in parts."""
    if hasattr(X, "select_dtypes"):
        # A column of Python objects may well hold numbers.
        others = [
            str(n) for n, t in X.dtypes.items() if t.kind not in "biuf" and str(t) != "object"
        ]
        if others:
            raise InputError(
                f"These columns are not numeric: {listed(others)}. Drop or convert them."
            )
    if hasattr(X, "to_dask_array"):
        return Rows.of(X.astype("float64").to_dask_array(lengths=True))
    if is_lazy(X):
        return Rows.of(_anchored(X))
    if hasattr(X, "iloc") and X.ndim == 2 and 8 * X.size > room:
        return Rows.of(_in_parts(X, max(1, min(int(room) // 4, 2**24) // (8 * X.shape[1]))))
    if np.ma.is_masked(X):
        raise InputError("The input has masked cells. Remove such rows, or fill the cells in.")
    try:
        # Finiteness is checked during the first pass, which can name the cell.
        return Rows.of(
            check_array(X, accept_sparse="csr", ensure_all_finite=False, ensure_min_samples=0)
        )
    except ValueError as error:
        raise InputError(str(error)) from None


def as_labels(y: Any, n_rows: int) -> Any:
    """One label for each row, as a NumPy array, or a Dask array if they were lazy."""
    if hasattr(y, "to_dask_array"):
        y = y.to_dask_array(lengths=True)
    labels: Any = as_dask(y) if is_lazy(y) else np.asarray(y)
    if is_dask(labels) and np.isnan(labels.shape).any():
        labels = labels.copy().compute_chunk_sizes()
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"y must have one label for each of {n_rows:,} rows, not {labels.shape}.")
    return labels.reshape(-1)


def _anchored(array: Any) -> Any:
    """A Zarr array opened by a relative path, reopened so that any process can find it."""
    root = getattr(getattr(array, "store", None), "root", None)
    if root is None or root.is_absolute():
        return array
    import zarr

    return zarr.open_array(root.resolve(), path=array.path, mode="r")


def _in_parts(frame: Any, height: int) -> Any:
    import dask
    import dask.array as da

    convert = dask.delayed(methodcaller("to_numpy", dtype=np.float64, na_value=np.nan))
    parts = [frame.iloc[span] for span in spans(len(frame), height)]
    return da.concatenate([da.from_delayed(convert(part), part.shape, float) for part in parts])


def as_dask(array: Any) -> Any:
    import dask.array as da

    if is_dask(array):
        return array
    if isinstance(array, np.ndarray):
        return da.from_array(array, chunks=("auto", -1)[: array.ndim], name=False)
    return da.from_zarr(array)


def lazy_values(expansion: Expansion, rows: Rows, session: Session) -> Any:
    """The expansion's values for lazy rows, as a Dask array that has computed nothing yet."""
    import dask
    import dask.array as da

    size = session.resources().rows_per_task(rows, **expansion.sizes)
    heights = tuple(span.stop - span.start for span in rows.spans(size))
    blocks = as_dask(rows.array).rechunk((heights, -1))
    return da.map_blocks(
        _apply_to_block,
        blocks,
        dask.delayed(expansion.placed(session), traverse=False),
        chunks=(heights, (expansion.n_outputs,)),
        meta=np.empty((0, 0)),
    )


def _apply_to_block(block: np.ndarray, expansion: Expansion, block_info: Any) -> np.ndarray:
    start, stop = block_info[0]["array-location"][0]
    with np.errstate(over="ignore", invalid="ignore"):
        return expansion.apply(Rows(block, start, stop, base=start))
