"""A block of rows is a dense array or a sparse matrix. These functions take either.

Those that kernel formulas call also take a tensor on a device.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from scalekpca.tensors import empty, is_tensor, library
from scalekpca.tiling import spans

# Cells of differences that are taken at once: a processor's cache, or enough to keep a card busy.
_CACHED_CELLS, _DEVICE_CELLS = 2**17, 2**22


class SparseRows(scipy.sparse.csr_array):
    """A CSR array whose length is its number of rows, as a dense block's is."""

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("Sparse rows stay sparse.")  # NumPy would unpack them row by row, endlessly


def is_sparse(block: Any) -> bool:
    return scipy.sparse.issparse(block)


def as_points(value: Any) -> np.ndarray:
    """Rows that a user gave as a setting. A ValueError unless they are rows of finite numbers."""
    try:
        points = np.array(value.toarray() if is_sparse(value) else value, dtype=np.float64)
    except TypeError:
        raise ValueError from None
    if points.ndim != 2 or not points.size or not np.isfinite(points).all():
        raise ValueError
    return points


def stack(blocks: Sequence[Any]) -> Any:
    if is_sparse(blocks[0]):
        return SparseRows(scipy.sparse.vstack([scipy.sparse.csr_array(block) for block in blocks]))
    return np.concatenate(blocks)


def squared_norms(block: Any) -> np.ndarray:
    if is_sparse(block):
        return block.multiply(block).sum(axis=1)
    if is_tensor(block):
        return (block * block).sum(axis=1)
    if block.shape[1] > 64 and block.strides[1] == block.itemsize:  # long enough for BLAS to win
        return np.vecdot(block, block)
    return np.einsum("ij,ij->i", block, block)


def squared_distances(a: Any, b: Any) -> np.ndarray:
    """Taken from differences, which lose no digits."""
    if is_tensor(a):
        return library(a).cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist") ** 2
    if not is_sparse(a):
        from scipy.spatial.distance import cdist  # a slow import, seldom needed

        return cdist(a, b, "sqeuclidean")
    rows = [squared_norms(b - a[np.full(len(b), index)]) for index in range(len(a))]
    return np.reshape(rows, (len(a), len(b)))


def paired_distances(a: Any, b: Any, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The squared distance of each a[first] from its b[second], taken from differences."""
    distances = empty(len(first), np.float64, like=a)
    cells = _DEVICE_CELLS if is_tensor(a) else _CACHED_CELLS
    for span in spans(len(first), max(256, cells // a.shape[1])):
        distances[span] = squared_norms(a[first[span]] - b[second[span]])
    return distances


def distinct_distances(block: Any) -> np.ndarray:
    """The squared distance of each pair of rows that differ."""
    if not is_sparse(block):
        block = block - typical_row(block)
    first, second = np.triu_indices(len(block), 1)
    norms, dots = squared_norms(block), block @ block.T.copy()
    sizes = norms[first] + norms[second]
    distances = sizes - 2 * (dots.toarray() if is_sparse(dots) else dots)[first, second]
    cancelled = np.flatnonzero(distances < 1e-6 * sizes)
    distances[cancelled] = paired_distances(block, block, first[cancelled], second[cancelled])
    return distances[distances > 0]


def group_sums(block: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The sum of the dense rows in each of `count` numbered groups."""
    places = groups, np.arange(len(block))
    return scipy.sparse.csr_array((np.ones(len(block)), places), (count, len(block))) @ block


def typical_row(block: Any) -> Any:
    """Each column's median in the first rows, as a block of one. For sparse rows, about zero."""
    if is_sparse(block):
        return SparseRows((1, block.shape[1]))
    count = min(len(block), 255, max(31, 2**16 // block.shape[1]))
    return np.sort(block[:count].T)[None, :, count // 2].copy()  # sooner than np.median
