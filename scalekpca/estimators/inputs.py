"""Turning what users pass as X into rows, and results back into the same kind of array."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from scalekpca.data.rows import Rows, is_dask
from scalekpca.errors import InputError
from scalekpca.operators.expansion import Expansion
from scalekpca.runtime.session import Session


def is_lazy(X: Any) -> bool:
    return is_dask(X) or type(X).__module__.startswith("zarr.")


def as_rows(X: Any) -> Rows:
    if is_lazy(X):
        return Rows.of(X.to_dask_array(lengths=True) if hasattr(X, "to_dask_array") else X)
    if np.ma.is_masked(X):
        raise InputError("The input has masked cells. Remove such rows, or fill the cells in.")
    try:
        # Finiteness is checked during the first pass, which can name the cell.
        return Rows.of(check_array(X, ensure_all_finite=False, ensure_min_samples=0))
    except ValueError as error:
        raise InputError(str(error)) from None


def as_dask(array: Any) -> Any:
    import dask.array as da

    if is_dask(array):
        return array
    if isinstance(array, np.ndarray):
        return da.from_array(array, chunks=("auto", -1), name=False)
    return da.from_zarr(array)


def lazy_values(expansion: Expansion, rows: Rows, session: Session) -> Any:
    """The expansion's values for lazy rows, as a Dask array that has computed nothing yet."""
    import dask
    import dask.array as da

    size = session.resources().rows_per_task(rows, expansion.width, len(expansion.basis))
    heights = tuple(span.stop - span.start for span in rows.spans(size))
    blocks = as_dask(rows.array).rechunk((heights, -1))
    return da.map_blocks(
        _apply_to_block,
        blocks,
        dask.delayed(expansion, traverse=False),
        chunks=(heights, (expansion.width,)),
        meta=np.empty((0, 0)),
    )


def _apply_to_block(block: np.ndarray, expansion: Expansion, block_info: Any) -> np.ndarray:
    start, stop = block_info[0]["array-location"][0]
    with np.errstate(over="ignore", invalid="ignore"):
        return expansion.apply(Rows(block, start, stop, base=start))
