"""A block of rows is a NumPy array or a sparse matrix. These functions take either."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from scalekpca.tiling import spans


class SparseRows(scipy.sparse.csr_array):
    """A CSR array whose length is its number of rows, as a dense block's is."""

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("Sparse rows stay sparse.")  # NumPy would unpack them row by row, endlessly


def is_sparse(block: Any) -> bool:
    return scipy.sparse.issparse(block)


def stack(blocks: Sequence[Any]) -> Any:
    if is_sparse(blocks[0]):
        return SparseRows(scipy.sparse.vstack([scipy.sparse.csr_array(block) for block in blocks]))
    return np.concatenate(blocks)


def squared_norms(block: Any) -> np.ndarray:
    return (
        block.multiply(block).sum(axis=1)
        if is_sparse(block)
        else np.einsum("ij,ij->i", block, block)
    )


def squared_distances(a: Any, b: Any) -> np.ndarray:
    """Taken from differences, which lose no digits."""
    if not is_sparse(a):
        from scipy.spatial.distance import cdist  # a slow import, seldom needed

        return cdist(a, b, "sqeuclidean")
    rows = [squared_norms(b - a[np.full(len(b), index)]) for index in range(len(a))]
    return np.reshape(rows, (len(a), len(b)))


def distinct_distances(block: Any) -> np.ndarray:
    """The squared distance of each pair of rows that differ."""
    if not is_sparse(block):
        block = block - typical_row(block)
    first, second = np.triu_indices(len(block), 1)
    norms, dots = squared_norms(block), block @ block.T.copy()
    sizes = norms[first] + norms[second]
    distances = sizes - 2 * (dots.toarray() if is_sparse(dots) else dots)[first, second]
    cancelled = np.flatnonzero(distances < 1e-6 * sizes)
    for span in spans(len(cancelled), 1024):
        pairs = cancelled[span]
        distances[pairs] = squared_norms(block[first[pairs]] - block[second[pairs]])
    return distances[distances > 0]


def typical_row(block: Any) -> Any:
    """The median of each column, as a block of one row. For sparse rows that is about zero."""
    if is_sparse(block):
        return SparseRows((1, block.shape[1]))
    return np.median(block[:255], axis=0, keepdims=True)
