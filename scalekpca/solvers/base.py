"""What every solver is given and returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Product = Callable[[np.ndarray], np.ndarray]
"""A symmetric matrix times a block of column vectors."""

Preconditioner = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Turns residuals and their Ritz values into better search directions."""


class Eigenpairs(NamedTuple):
    values: np.ndarray  # descending
    vectors: np.ndarray
    residuals: np.ndarray  # |A v - value v|


@dataclass(frozen=True)
class Goal:
    """The `count` largest eigenpairs, each with a true residual within `tol` times its value."""

    count: int
    tol: float
    noise: float  # how far rounding may move a product with a unit vector
    max_iter: int | None = None
    # Called after each block product with the `vectors`, `products` and `sweeps` to resume from.
    checkpoint: Callable[[np.ndarray, np.ndarray, int], None] | None = None

    def allowed(self, values: np.ndarray) -> np.ndarray:
        """The computed residuals that meet the goal, or get as near as rounding lets them."""
        return np.maximum(self.tol * values - self.noise, self.noise)


class Start(NamedTuple):
    vectors: np.ndarray
    covers: bool = False  # no wanted eigenvector can be orthogonal to `vectors`
    precondition: Preconditioner | None = None
    products: np.ndarray | None = None  # known already; `vectors` are then orthonormal
    sweeps: int = 0  # that led to them
