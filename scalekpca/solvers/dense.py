"""All or the top eigenpairs of a matrix held in memory."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dsymv

from scalekpca.errors import ConvergenceError
from scalekpca.solvers.arpack import lanczos
from scalekpca.solvers.base import Eigenpairs, Goal

_LANCZOS_FROM, ROWS_PER_LANCZOS_PAIR = 250, 20  # with fewer rows, LAPACK is used at once
_RESTARTS = 20  # after which LAPACK would have been sooner
_ROWS_PER_SUBSET_PAIR = 8  # with fewer, LAPACK is asked for all eigenpairs
_FINEST_TOL = 2e-15  # that eigsh is asked for: about ten times float64's rounding
_FOLLOWING_TOL = 0.002  # for the next eigenvalue down, which is only compared with the last


def top_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest eigenvalues, descending, and their vectors."""
    size = len(matrix)
    values = vectors = np.empty(0)
    if count < size // _ROWS_PER_SUBSET_PAIR:
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
    if len(values) < count:  # the subset routine also comes back short when eigenvalues tie
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count].copy()


def solve_dense(matrix: np.ndarray, goal: Goal) -> Eigenpairs:
    if len(matrix) >= max(_LANCZOS_FROM, ROWS_PER_LANCZOS_PAIR * goal.count):
        with suppress(ConvergenceError):
            if pairs := _by_lanczos(matrix, replace(goal, max_iter=_RESTARTS)):
                return pairs
    values, vectors = top_eigenpairs(matrix, goal.count)
    residuals = matrix @ vectors
    residuals -= vectors * values
    return Eigenpairs(values, vectors, np.linalg.norm(residuals, axis=0))


def _by_lanczos(matrix: np.ndarray, goal: Goal) -> Eigenpairs | None:
    """None unless the pairs are accurate, and no larger one was missed, as a tied one can be."""
    starts = np.random.default_rng(0).standard_normal((2, len(matrix)))
    vectors = lanczos(lambda x: dsymv(1.0, matrix.T, x), starts[0], goal, _FINEST_TOL)[:, ::-1]
    if vectors.shape[1] < goal.count:
        return None
    products = np.array([dsymv(1.0, matrix.T, x) for x in vectors.T]).T
    values = np.einsum("ij,ij->j", vectors, products)
    residuals = np.linalg.norm(products - vectors * values, axis=0)
    order = np.argsort(-values, kind="stable")
    if (residuals > goal.allowed(values)).any():
        return None

    def deflated(x: np.ndarray) -> np.ndarray:
        return dsymv(1.0, matrix.T, x) - products @ (x @ vectors)

    last = values.min()
    for following in lanczos(deflated, starts[1], replace(goal, count=1, tol=_FOLLOWING_TOL)).T:
        if following @ deflated(following) < last + goal.allowed(last):
            return Eigenpairs(values[order], vectors[:, order], residuals[order])
    return None
