"""Block Davidson iteration: the top eigenpairs in few products, each of many vectors.

With an orthonormal basis V, each eigenpair (θ, y) of V' A V gives a Ritz pair (θ, x = V y), whose
residual is r = A x - θ x. Each sweep preconditions the residuals that are still too large, and
adds them to V with one product. A full basis restarts from the best Ritz vectors.
"""

import numpy as np

from scalekpca.errors import ConvergenceError
from scalekpca.points import squared_norms
from scalekpca.solvers.base import Eigenpairs, Goal, Product, Start
from scalekpca.tensors import empty, fetched, moved
from scalekpca.tiling import round_up, spans

LEAST_BLOCKS = 3  # in a basis: the Ritz vectors, the step that led to them, and new directions
_MAX_SWEEPS = 1000  # unless max_iter is set
_BLIND_SWEEPS = 3  # a random start needs this many before small residuals mean anything
_LEAST_SPARE, _WANTED_PER_SPARE = 5, 6  # vectors in a block
_BLAS_MULTIPLE = 8
# A spare pair has emerged if its residual is within this much of its own value, or of the last
# wanted one where tol is finer.
_EMERGED, _EMERGED_TOL = 0.01, 1e-4
_RESTART_ROWS, _RESTART_SPANS = 4096, 16  # a restart rotates the basis in spans, to copy little
_LEAST_SQUARES = 1e-22, 0.1  # of a unit direction, that must be left in each round to keep it
_GRAM_ROUNDING = 1e-14  # of a Gram matrix's largest eigenvalue


def block_width(count: int) -> int:
    """The wanted vectors and some spare, which speed up the last of them.

    One short of a multiple of 8: BLAS favours those, and the row means take a column.
    """
    return round_up(count + max(_LEAST_SPARE, count // _WANTED_PER_SPARE), _BLAS_MULTIPLE) - 1


def solve_block(product: Product, start: Start, goal: Goal, capacity: int) -> Eigenpairs:
    """Iterate from `start` with a basis of at most `capacity` vectors: three blocks or more."""
    size, tracked = start.vectors.shape
    basis = Basis(start.vectors, min(capacity, size))
    directions, previous = start.vectors, np.empty((0, 0))
    first = start.sweeps or 1
    for sweep in range(first, max(first, goal.max_iter or _MAX_SWEEPS) + 1):
        if start.products is not None and sweep == first:
            grew = basis.append(directions, start.products)
        else:
            grew = basis.extend(directions, product)
        del directions
        all_values, coefficients = basis.ritz()
        values, leading = all_values[:tracked], coefficients[:, :tracked]
        if goal.checkpoint:
            goal.checkpoint(basis.combine(leading), basis.multiplied(leading), sweep)
        residuals = basis.residuals(values, leading)
        norms = np.sqrt(squared_norms(residuals.T))

        blind = not start.covers and sweep < _BLIND_SWEEPS
        unsettled = (
            norms > goal.noise if blind else find_unsettled(values, norms, goal, start.covers)
        )
        if not unsettled.any() or basis.used == size:
            wanted = slice(goal.count)
            return Eigenpairs(values[wanted], basis.combine(leading[:, wanted]), norms[wanted])
        if not grew:
            break

        spare = slice(block_width(goal.count) if start.covers else None)
        unsettled[spare] |= (norms > goal.allowed(values))[spare]
        directions = residuals[:, unsettled]
        del residuals
        if start.precondition:
            directions = start.precondition(directions, values[unsettled])
        if basis.used + directions.shape[1] > basis.capacity < size:
            leading = basis.restart(coefficients, previous, tracked)
        previous = leading[:, unsettled]

    reached = (norms / np.maximum(values, goal.noise))[: goal.count].max()
    raise ConvergenceError(
        f"The eigenpairs did not converge in {sweep} sweeps: the largest relative residual is "
        f"{reached:.1e} and tol is {goal.tol:g}. Raise max_iter or tol, or ask for fewer "
        "components. If the eigenvalues are nearly equal, a smaller gamma separates them."
    )


def find_unsettled(values: np.ndarray, norms: np.ndarray, goal: Goal, covers: bool) -> np.ndarray:
    """The wanted pairs that are inaccurate, and the spare ones that might yet overtake them."""
    unsettled = norms > goal.allowed(values)
    last = values[goal.count - 1]
    spare = slice(goal.count, None)
    doubtful = values[spare] + norms[spare] > last + goal.allowed(last)
    if not covers:
        # The next pair down must emerge too: anything larger would have come up before it.
        emerged = np.maximum(_EMERGED * values[spare], max(goal.tol, _EMERGED_TOL) * last)
        doubtful[:1] |= (norms[spare] > emerged)[:1]
    unsettled[spare] &= doubtful
    return unsettled


class Basis:
    """Orthonormal vectors V, their products A V, and the projection V' A V.

    V and A V lie where `like` does, which may be on a device. Small matrices are always NumPy's.
    """

    def __init__(self, like: np.ndarray, capacity: int) -> None:
        self.capacity, self.used = capacity, 0
        self._vectors = empty((capacity, len(like)), np.float64, like).T
        self._products = empty((capacity, len(like)), np.float64, like).T
        self._projection = np.empty((capacity, capacity))

    def extend(self, directions: np.ndarray, product: Product) -> bool:
        """Add what is new in `directions`, at the cost of one product. False if nothing is."""
        block = _orthonormalize(directions, self._vectors[:, : self.used])
        block = block[:, : self.capacity - self.used]
        return bool(block.shape[1]) and self.append(block, product(block))

    def append(self, block: np.ndarray, products: np.ndarray) -> bool:
        new = slice(self.used, self.used + block.shape[1])
        self._vectors[:, new], self._products[:, new] = block, products
        self.used = new.stop
        known = self._vectors[:, : new.stop]
        self._projection[new, : new.stop] = fetched(self._products[:, new].T @ known)
        self._projection[: new.start, new] = self._projection[new, : new.start].T
        return True

    def left_over(self, first: int) -> np.ndarray:
        """The products from this one on, less their part within the basis."""
        newest = slice(first, self.used)
        return self._products[:, newest] - self.combine(self._projection[: self.used, newest])

    def ritz(self) -> tuple[np.ndarray, np.ndarray]:
        values, coefficients = np.linalg.eigh(self._projection[: self.used, : self.used])
        return values[::-1], coefficients[:, ::-1].copy()

    def coordinates(self, vectors: np.ndarray) -> np.ndarray:
        return self._vectors[:, : self.used].T @ vectors

    def combine(self, coefficients: np.ndarray) -> np.ndarray:
        return self._vectors[:, : self.used] @ moved(coefficients, to=self._vectors)

    def multiplied(self, coefficients: np.ndarray) -> np.ndarray:
        return self._products[:, : self.used] @ moved(coefficients, to=self._products)

    def residuals(self, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        residuals = self.multiplied(coefficients)
        residuals -= self.combine(coefficients * values)
        return residuals

    def restart(self, coefficients: np.ndarray, previous: np.ndarray, tracked: int) -> np.ndarray:
        """Shrink to the best Ritz vectors and the step that led to them, as conjugate gradients do.

        Returns the tracked vectors' coefficients in the new basis.
        """
        best = coefficients[:, : max(tracked, self.capacity // 2 - tracked)]
        step = _orthonormalize(np.pad(previous, ((0, self.used - len(previous)), (0, 0))), best)
        kept = np.hstack([best, step])
        count, size = kept.shape[1], len(self._vectors)
        for span in spans(size, max(_RESTART_ROWS, size // _RESTART_SPANS)):
            for matrix in (self._vectors, self._products):
                matrix[span, :count] = matrix[span, : self.used] @ moved(kept, to=matrix)
        projection = self._projection[: self.used, : self.used]
        self._projection[:count, :count] = kept.T @ projection @ kept
        self.used = count
        return np.eye(count, tracked)


def _orthonormalize(block: np.ndarray, against: np.ndarray) -> np.ndarray:
    """An orthonormal basis for the part of `block` outside the span of `against`."""
    lengths = np.sqrt(fetched(squared_norms(block.T)))
    block = block / moved(np.where(lengths > 0, lengths, 1), to=block)
    # The first round drops what is dependent; the second restores the digits that cost.
    for smallest in _LEAST_SQUARES:
        if against.shape[1]:
            block -= against @ (against.T @ block)
        squares, axes = np.linalg.eigh(fetched(block.T @ block))
        keep = squares > max(smallest, _GRAM_ROUNDING * squares.max(initial=0))
        block = block @ moved(axes[:, keep] / np.sqrt(squares[keep]), to=block)
    return block
