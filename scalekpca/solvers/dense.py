"""All or the top eigenpairs of a matrix held in memory."""

import numpy as np
import scipy.linalg

from scalekpca.solvers.base import Eigenpairs


def top_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest eigenvalues, descending, and their vectors."""
    size = len(matrix)
    values = vectors = np.empty(0)
    if count < size // 8:
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
    if len(values) < count:  # the subset routine also comes back short when eigenvalues tie
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count].copy()


def solve_dense(matrix: np.ndarray, count: int) -> Eigenpairs:
    values, vectors = top_eigenpairs(matrix, count)
    residuals = matrix @ vectors
    residuals -= vectors * values
    return Eigenpairs(values, vectors, np.linalg.norm(residuals, axis=0))
