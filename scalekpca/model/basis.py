"""Keeping the training rows of a model that needs them, so that they cannot change under it."""

from scalekpca.points import is_sparse
from scalekpca.rows.arrays import SparseArray
from scalekpca.rows.source import Rows, is_dask
from scalekpca.runtime.session import Session
from scalekpca.storage.sealed import Sealed

_CHANGED = (
    "The training rows have changed since the fit began, and this model needs them as they were. "
    "Fit again, or restore them. A saved model holds its own copy."
)


def as_basis(rows: Rows, session: Session) -> Rows:
    """Rows that are not ours: sealed if they stay where they are, and otherwise fetched."""
    array = rows.array
    if is_dask(array):
        from scalekpca.runtime.lazy import fetched_rows

        return fetched_rows(rows, session)
    if is_sparse(array) or isinstance(array, SparseArray):
        data, indices, indptr = (
            Sealed.of(part, _CHANGED) for part in (array.data, array.indices, array.indptr)
        )
        return rows.holding(SparseArray(data, indices, indptr, array.shape))
    if hasattr(array, "nnz"):  # several sparse files
        return session.load(rows)
    return rows.holding(Sealed.of(array, _CHANGED))
