"""(A + ridge I) X = B for a symmetric A: in memory, or by few products with it."""

from collections.abc import Callable

import numpy as np

from scalekpca.errors import ConvergenceError
from scalekpca.solvers.base import Product
from scalekpca.solvers.block import Basis

_MAX_SWEEPS = 300
_ROUNDING = 1e-12  # of a matrix's trace, below which its eigenvalues mean nothing
_TINY = 1e-300  # the ridge of a zero matrix


def solve_dense_ridge(matrix: np.ndarray, targets: np.ndarray, ridge: float) -> np.ndarray:
    """For a matrix in memory, which is overwritten. The ridge is at least its rounding."""
    matrix.flat[:: len(matrix) + 1] += max(ridge, _ROUNDING * abs(matrix.trace()), _TINY)
    return np.linalg.solve(matrix, targets)


def solve_ridge(
    product: Product,
    targets: np.ndarray,
    ridge: float,
    precondition: Callable[[np.ndarray], np.ndarray],
    tol: float,
    capacity: int,
) -> np.ndarray:
    """The best solution within a growing basis, as block conjugate gradients would find it."""
    basis, residuals = Basis(targets, capacity), targets
    allowed = tol * np.linalg.norm(targets, axis=0)
    for _ in range(_MAX_SWEEPS):
        basis.extend(precondition(residuals), product)
        values, axes = basis.ritz()
        along = axes.T @ basis.coordinates(targets)
        coefficients = axes @ (along / (np.maximum(values, 0) + ridge)[:, None])
        solution = basis.combine(coefficients)
        residuals = targets - basis.multiplied(coefficients) - ridge * solution
        if (np.linalg.norm(residuals, axis=0) <= allowed).all():
            return solution
        if basis.used + targets.shape[1] > capacity:
            basis.restart(axes, coefficients, targets.shape[1])
    raise ConvergenceError(
        f"The exact solve did not converge in {_MAX_SWEEPS} sweeps. Raise alpha or n_landmarks, "
        "or set method to 'nystrom'."
    )
