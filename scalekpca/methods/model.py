"""A fitted kernel PCA."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scalekpca.data.rows import Rows
from scalekpca.errors import InputError
from scalekpca.methods.extent import Extent
from scalekpca.operators.expansion import Expansion
from scalekpca.tiling import spans

_BLOCK = 4096


@dataclass(frozen=True)
class Model:
    method: str
    n_samples: int
    gamma: float
    extent: Extent  # of the training rows
    expansion: Expansion  # gives the scores of any rows
    eigenvalues: np.ndarray
    eigenvalue_error: np.ndarray  # relative
    residuals: np.ndarray  # relative
    total_variance: float | None  # the centred kernel's trace; None if that is indefinite
    eigenvectors: np.ndarray | None  # None if they are to be streamed from the training rows
    n_passes: int
    details: dict[str, Any]  # how it was computed
    notes: tuple[str, ...]
    # The training rows farthest from the landmarks' span, with their squared distances from it.
    worst_rows: dict[int, float] = field(default_factory=dict)

    @property
    def explained_variance_ratio(self) -> np.ndarray | None:
        if self.total_variance is None:
            return None
        # Rounding can leave the trace a hair below the eigenvalues' sum, or at zero.
        return self.eigenvalues / (max(self.total_variance, self.eigenvalues.sum()) or 1)

    def require_same_features(self, rows: Rows) -> None:
        if rows.n_features != (expected := self.expansion.basis.n_features):
            raise InputError(
                f"X has {rows.n_features} features, but KernelPCA is expecting {expected} features "
                "as input. Give the columns that it was fitted on."
            )


def leading_entries(vectors: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Each column's entry of largest size. Sizes within `slack` tie, and the first row wins."""
    if len(vectors) > _BLOCK:  # block by block, to copy little
        blocks = (vectors[span] for span in spans(len(vectors), _BLOCK))
        vectors = np.array([leading_entries(block, slack) for block in blocks])
    sizes = np.abs(vectors.T, order="C")
    rows = (sizes >= (sizes.max(axis=1) * (1 - slack))[:, None]).argmax(axis=1)
    return vectors[rows, range(len(rows))]
