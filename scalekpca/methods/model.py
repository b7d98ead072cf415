"""A fitted kernel PCA."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from scalekpca.data.rows import Rows
from scalekpca.errors import InputError
from scalekpca.operators.expansion import Expansion
from scalekpca.runtime.session import Session
from scalekpca.tiling import spans


@dataclass(frozen=True)
class Model:
    method: str
    n_samples: int
    gamma: float
    expansion: Expansion  # gives the scores of any rows
    eigenvalues: np.ndarray
    eigenvalue_error: np.ndarray  # relative
    residuals: np.ndarray  # relative
    total_variance: float | None  # the centred kernel's trace; None if that is indefinite
    eigenvectors: np.ndarray
    n_passes: int
    details: dict[str, Any]  # how it was computed
    notes: tuple[str, ...]

    @property
    def explained_variance_ratio(self) -> np.ndarray | None:
        if self.total_variance is None:
            return None
        # Rounding can leave the trace a hair below the eigenvalues' sum, or at zero.
        return self.eigenvalues / (max(self.total_variance, self.eigenvalues.sum()) or 1)

    def stream_training_scores(
        self, rows: Rows, session: Session, consume: Callable[[slice, np.ndarray], None]
    ) -> None:
        for span in spans(self.n_samples, max(1, 2**19 // len(self.eigenvalues))):
            consume(span, self.eigenvectors[span] * np.sqrt(self.eigenvalues))

    def require_same_features(self, rows: Rows) -> None:
        if rows.n_features != (expected := self.expansion.basis.n_features):
            raise InputError(
                f"X has {rows.n_features} features, but KernelPCA is expecting {expected} features "
                "as input. Give the columns that it was fitted on."
            )


def leading_signs(vectors: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """The sign of each column's largest entry. Entries within `slack` tie, and the first wins."""
    signs = np.ones(vectors.shape[1])
    for index, column in enumerate(vectors.T):
        sizes = np.abs(column)
        signs[index] = np.sign(column[np.argmax(sizes >= sizes.max() * (1 - slack[index]))]) or 1
    return signs
