"""The kernel matrix K of the training rows as an operator, and its centring.

With r the row means of K, g their mean and 1 a column of ones,

    Kc V = K V - r (1' V) - 1 (r' V - g 1' V),

so Kc is never formed, and an operator need only multiply by K.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from scalekpca.centering import center_block, center_product
from scalekpca.errors import InputError
from scalekpca.tiling import round_up


class Operator(ABC):
    """K times a thin matrix, whether K is computed, stored, given or factored."""

    size: int  # rows of K
    n_sweeps = 0  # products so far

    @abstractmethod
    def times(self, *blocks: np.ndarray) -> np.ndarray:
        """K @ these thin matrices side by side, as a new float64 array."""

    def to_dense(self) -> np.ndarray:
        return self.times(np.eye(self.size))

    def complete(self, row_means: np.ndarray) -> None:  # noqa: B027
        """Finish what the operator stores for users, if anything."""

    def _next_sweep(self) -> str:
        """Counts a product, and gives its label."""
        self.n_sweeps += 1
        return f"Sweep {self.n_sweeps}"


class Centered:
    """Kc times a thin matrix. Unless the row means are given, the first product finds them."""

    def __init__(self, operator: Operator, row_means: np.ndarray | None = None) -> None:
        self.operator = operator
        self.row_means = np.empty(0) if row_means is None else row_means

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        if self.row_means.size:
            return center_product(self.operator.times(vectors), vectors, self.row_means)
        product = self.operator.times(vectors, np.ones((len(vectors), 1)))
        self._set_row_means(product[:, -1] / len(vectors))
        return center_product(product[:, :-1], vectors, self.row_means)

    def to_dense(self) -> np.ndarray:
        matrix = self.operator.to_dense()
        self._set_row_means(means := matrix.mean(axis=1))
        return center_block(matrix, means, means, means.mean())

    def complete(self) -> None:
        self.operator.complete(self.row_means)

    def _set_row_means(self, means: np.ndarray) -> None:
        require_finite_kernel(means)
        self.row_means = means


def side_by_side(blocks: Sequence[np.ndarray], span: slice, width: int, dtype: str) -> np.ndarray:
    """These rows of the blocks in one matrix, filled up to `width` with zeros."""
    joined = np.zeros((span.stop - span.start, width), dtype)
    used = sum(block.shape[1] for block in blocks)
    np.concatenate([block[span] for block in blocks], axis=1, out=joined[:, :used])
    return joined


def blas_width(width: int) -> int:
    """BLAS is fastest on multiples of 8 columns."""
    return 1 if width == 1 else round_up(width, 8)


def require_finite_kernel(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            "The kernel overflows or is undefined on these rows. Standardize them, or lower gamma "
            "or degree. A fractional degree needs gamma x.y + coef0 >= 0 for all rows."
        )
