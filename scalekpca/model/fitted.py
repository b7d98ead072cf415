"""A fitted kernel PCA."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scalekpca.errors import InputError
from scalekpca.kernels import Precomputed
from scalekpca.operators.projection import Projection
from scalekpca.prepare.training_range import TrainingRange
from scalekpca.rows.source import Rows, require_finite


@dataclass(frozen=True)
class Model:
    method: str
    n_samples: int
    gamma: float | None
    training_range: TrainingRange  # of the training rows
    projection: Projection  # gives the scores of any rows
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
    # A row's kernel value with the mean in feature space, less half of the mean's own.
    mean_term: Projection | None = None
    inverse: Projection | None = None  # from scores to the input's units

    @property
    def holds_rows(self) -> bool:
        """Whether the basis is the training rows, and not a few scaled points."""
        return self.method == "exact" and self.details["eigen_solver"] != "covariance"

    @property
    def with_mean_term(self) -> Projection:
        """The value of `center`, and then the scores."""
        if self.mean_term is None:
            raise InputError(
                "This model was saved in format version 1, without its mean in feature space. Fit "
                "it again to use this."
            )
        return self.projection.beside(self.mean_term)

    def scores(self, places: slice | np.ndarray = np.s_[:]) -> np.ndarray:
        """Of training rows, for a model that holds its eigenvectors."""
        assert self.eigenvectors is not None
        return self.eigenvectors[places] * np.sqrt(self.eigenvalues)

    def on_basis(self, basis: Rows) -> "Model":
        """With another copy of its training rows, unscaled."""
        basis = basis.scaled(self.projection.basis.scaling)
        center = self.mean_term and replace(self.mean_term, basis=basis)
        return replace(self, projection=replace(self.projection, basis=basis), mean_term=center)

    def first(self, count: int) -> "Model":
        vectors, names = self.eigenvectors, ("eigenvalues", "eigenvalue_error", "residuals")
        return replace(
            self,
            projection=self.projection.first(count),
            eigenvectors=None if vectors is None else np.ascontiguousarray(vectors[:, :count]),
            **{name: getattr(self, name)[:count] for name in names},
        )

    @property
    def explained_variance_ratio(self) -> np.ndarray | None:
        if self.total_variance is None:
            return None
        # Rounding can leave the trace a hair below the eigenvalues' sum, or at zero.
        return self.eigenvalues / (max(self.total_variance, self.eigenvalues.sum()) or 1)

    def require_same_features(self, rows: Rows, name: str = "KernelPCA") -> None:
        if rows.n_features != (expected := self.projection.n_features):
            if self.projection.kernel == Precomputed():  # scikit-learn names this fault first
                require_finite(rows.part(slice(0, 1)).read(), 0)
            raise InputError(
                f"X has {rows.n_features} features, but {name} is expecting {expected} features "
                "as input. Give the columns that it was fitted on."
            )


def mean_of_basis(projection: Projection, grand_mean: float) -> Projection:
    n = len(projection.basis)
    return replace(projection, weights=np.full((n, 1), 1 / n), offset=np.array([grand_mean / 2]))
