"""Turning what users pass as X and y into rows and labels."""

from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import check_array

from scalekpca.errors import InputError
from scalekpca.estimators.lazy import is_lazy, rows_and_labels, stored_array
from scalekpca.io import frames
from scalekpca.io.containers import axis_names, cells_of, with_features
from scalekpca.rows.layout import Layout
from scalekpca.rows.source import Rows, is_dask
from scalekpca.runtime.session import Session
from scalekpca.tiling import spans

# scikit-learn's checks swap the warning filters, which two threads at once would leave changed.
VALIDATING = Lock()

_COLLECTED = 4  # times the room for a copy: a lazy frame may take half of the memory limit


def column_names(X: Any) -> list[str] | None:
    frame = frames.as_frame(X)
    names = list(axis_names(X) if frame is None else frames.names_of(frame))
    return names if names and all(isinstance(name, str) for name in names) else None


def has_labels(X: Any) -> bool:
    """Whether its columns are named, if only by numbers such as wavelengths."""
    frame = frames.as_frame(X)
    names = list(axis_names(X) if frame is None else frames.names_of(frame))
    return names != list(range(len(names)))


def described(X: Any, n_features: int) -> Any:
    """A stand-in with no rows, from which scikit-learn reads X's number and names of features."""
    if hasattr(X, "iloc"):  # whose names may be of mixed types, which scikit-learn refuses
        return getattr(X, "_meta", X)
    names = column_names(X)
    return pa.table([[]] * len(names), names) if names else np.empty((0, n_features))


def as_rows(X: Any, room: float) -> Rows:
    """A data frame whose conversion would take more than `room` bytes is converted in parts."""
    if (frame := frames.as_frame(X)) is not None:
        frames.require_numeric(frame)
        if is_dask(X):
            return Rows.of(X.astype("float64").to_dask_array(lengths=True))
        frame = frames.collected(frame, _COLLECTED * room)
        if 8 * len(frame) * len(frame.columns) > room:
            return Rows.of(_in_parts(frame, min(int(room) // 4, 2**24)))
        X = X if hasattr(X, "iloc") else frames.to_array(frame)
    X, is_on_disk = cells_of(X, room)
    if is_on_disk or is_lazy(X):
        return Rows.of(_anchored(X))
    if np.ma.is_masked(X):
        raise InputError("The input has masked cells. Remove such rows, or fill the cells in.")
    try:
        # Finiteness is checked during the first pass, which can name the cell.
        with VALIDATING:
            X = check_array(X, accept_sparse="csr", ensure_all_finite=False, ensure_min_samples=0)
        return Rows.of(X)
    except ValueError as error:
        raise InputError(str(error)) from None


def settled(X: Any, y: Any, room: float, session: Session) -> tuple[Rows, Any]:
    """Rows that are the same on every pass, and their labels."""
    if (frame := frames.as_frame(X)) is not None:
        frames.require_numeric(frame)
    elif is_dask(X):
        X = stored_array(cells_of(X, room)[0])
    return rows_and_labels(X, y, session) if is_dask(X) else (as_rows(X, room), y)


def by_name(X: Any, layout: Layout, room: float) -> tuple[Any, list[str]]:
    """The features of a loaded model, from X's columns in any order; and warnings."""
    if (frame := frames.as_frame(X)) is None:
        return with_features(X, layout.columns or []), []
    given = set(frames.names_of(frame))
    is_raw = bool(layout.inputs) and not given.issuperset(layout.columns or [])
    X = frames.with_columns(X, (layout.inputs if is_raw else layout.columns) or [])
    if not (is_raw or (layout.units and not layout.inputs)):
        return X, []
    if is_dask(X):
        nothing = np.empty((0, len(layout.columns or [])))
        return X.map_partitions(_encoded_part, layout, meta=nothing), []
    return frames.encoded(frames.collected(frames.as_frame(X), _COLLECTED * room), layout)


def _encoded_part(part: Any, layout: Layout) -> np.ndarray:
    return frames.encoded(frames.as_frame(part), layout)[0]


def as_labels(y: Any, n_rows: int) -> Any:
    """One label for each row."""
    labels = np.asarray(y[...] if is_lazy(y) and not is_dask(y) else y)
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


def _in_parts(frame: Any, size: int) -> Any:
    """Each of `size` bytes."""
    import dask
    import dask.array as da

    convert, dtype = dask.delayed(frames.to_array, pure=False), frames.float_type(frame)
    parts = [frame[span] for span in spans(len(frame), max(1, size // (8 * frame.shape[1])))]
    return da.concatenate([da.from_delayed(convert(part), part.shape, dtype) for part in parts])
