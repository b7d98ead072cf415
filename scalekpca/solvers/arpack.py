"""The top eigenpairs from scipy.sparse.linalg.eigsh."""

from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import ArpackError, ArpackNoConvergence, LinearOperator, eigsh

from scalekpca.errors import ConvergenceError
from scalekpca.solvers.base import Eigenpairs, Goal, Product, Start
from scalekpca.solvers.block import solve_block

_MAX_RESTARTS = 1000  # unless max_iter is set
_FINEST_TOL = 1e-10  # that eigsh is asked for. The block solver goes on from there.


def solve_arpack(product: Product, start: Start, goal: Goal, capacity: int) -> Eigenpairs:
    """Run eigsh, then check its answer with the block solver.

    Lanczos follows one vector, so it can miss a copy of a repeated eigenvalue. The check starts
    from eigsh's vectors and `start`, which finds any such copy, and measures the residuals.
    """
    first = start.vectors[:, : goal.count].sum(axis=1)
    found = lanczos(lambda x: product(x[:, None])[:, 0], first, goal)
    checked = start._replace(vectors=np.hstack([found, start.vectors]))
    del found
    return solve_block(product, checked, replace(goal, max_iter=None), capacity)


def lanczos(
    product: Product, first: np.ndarray, goal: Goal, finest: float = _FINEST_TOL
) -> np.ndarray:
    """Eigenvectors from products with one vector at a time, or none if eigsh breaks down."""
    size = len(first)
    if size == 1:
        return np.empty((1, 0))
    tol = max(goal.tol / 2, finest)
    # eigsh's test is relative. On A / unit + I it also passes for eigenvalues lost in rounding.
    unit = goal.noise / (2 * tol)

    def shifted(vector: np.ndarray) -> np.ndarray:
        return product(vector) / unit + vector

    operator = LinearOperator((size, size), shifted, dtype=np.float64)
    restarts = goal.max_iter or _MAX_RESTARTS
    count = min(goal.count, size - 1)
    try:
        return eigsh(operator, count, which="LA", v0=first, tol=tol, maxiter=restarts)[1]
    except ArpackNoConvergence:
        raise ConvergenceError(
            f"eigsh did not converge in {restarts} restarts. Raise max_iter or tol, or set "
            "eigen_solver to 'block'."
        ) from None
    except ArpackError:  # it breaks down when nearly all eigenvalues tie; the check does not
        return np.empty((size, 0))
