"""The eigenpairs that a kernel PCA found, and how accurate they are."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Spectrum:
    """Of the centred kernel: Kc v = λ v. A training row's scores are v √λ."""

    eigenvalues: np.ndarray  # descending
    eigenvalue_error: np.ndarray  # relative
    residuals: np.ndarray  # |Kc v - λ v| / λ
    total_variance: float | None  # the trace of Kc; None if that is indefinite
    eigenvectors: np.ndarray | None = None  # None if they are to be projected from the rows

    @property
    def explained_variance_ratio(self) -> np.ndarray | None:
        if self.total_variance is None:
            return None
        # Rounding can leave the trace a hair below the eigenvalues' sum, or at zero.
        return self.eigenvalues / (max(self.total_variance, self.eigenvalues.sum()) or 1)

    def scores(self, places: slice | np.ndarray = np.s_[:]) -> np.ndarray:
        """Of training rows, if the eigenvectors are held."""
        assert self.eigenvectors is not None
        return self.eigenvectors[places] * np.sqrt(self.eigenvalues)

    def first(self, count: int) -> "Spectrum":
        vectors = self.eigenvectors
        return replace(
            self,
            eigenvalues=self.eigenvalues[:count],
            eigenvalue_error=self.eigenvalue_error[:count],
            residuals=self.residuals[:count],
            eigenvectors=None if vectors is None else np.ascontiguousarray(vectors[:, :count]),
        )
