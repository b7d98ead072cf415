"""Block Lanczos: many products with a few vectors each, for a matrix that is cheap to apply.

It takes a third of the vectors that the block solver does, but sees no more copies of a repeated
eigenvalue than its block is wide. So it only supplies that solver's start.
"""

from dataclasses import replace

import numpy as np

from scalekpca.solvers.base import Goal, Product, Start
from scalekpca.solvers.block import Basis, find_unsettled
from scalekpca.tensors import fetched, triangular_factor

_MAX_SWEEPS = 300
_TIED = 30  # residuals, within which eigenvalues may hide one another
_LOOSEST_TOL = 1e-4  # or many eigenvalues would count as tied
_CROWD = 0.75  # of a block's width. With this many tied values, further copies may be missed.
# The basis's eigenproblem is costly, so it is solved only when convergence is likely.
_FIRST_CHECK_BLOCKS = 4  # beyond two vectors for each wanted pair
_VECTORS_PER_MISSING = 1.5  # to add before the next check
_LEAST_GROWTH = 20  # and at least one for this many in the basis


def refined(product: Product, start: Start, goal: Goal, capacity: int, width: int) -> Start:
    """A random start turned into eigenvectors, or left as it is if they could be the wrong ones."""
    tracked = start.vectors.shape[1]
    goal = replace(goal, tol=min(goal.tol, _LOOSEST_TOL))
    basis, directions = Basis(start.vectors, capacity), start.vectors[:, :width]
    due = min(2 * goal.count + _FIRST_CHECK_BLOCKS * width, capacity - width)
    for sweep in range(1, _MAX_SWEEPS):
        first = basis.used
        if not basis.extend(directions, product):
            break
        directions = basis.left_over(first)
        if basis.used < due:
            continue

        values, coefficients = basis.ritz()
        values, leading = values[:tracked], coefficients[:, :tracked]
        # All residuals lie in what is left over of the newest products.
        norms = np.linalg.norm(fetched(triangular_factor(directions)) @ leading[first:], axis=0)
        if not (missing := int(find_unsettled(values, norms, goal, covers=False).sum())):
            if _crowded(values[: goal.count], np.maximum(norms, goal.noise), int(_CROWD * width)):
                break
            return Start(basis.combine(leading), products=basis.multiplied(leading), sweeps=sweep)
        if basis.used + width > capacity:
            basis.restart(coefficients, np.empty((0, 0)), tracked)
        more = max(int(_VECTORS_PER_MISSING * missing), basis.used // _LEAST_GROWTH)
        due = min(basis.used + more, capacity - width + 1)
    return start


def _crowded(values: np.ndarray, errors: np.ndarray, crowd: int) -> bool:
    """Whether this many values in a row are as good as equal."""
    spreads = values[: 1 - crowd] - values[crowd - 1 :]
    return bool((spreads < _TIED * errors[crowd - 1 : len(values)]).any())
