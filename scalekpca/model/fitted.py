"""A fitted model: its projection, its report and, for a kernel PCA, its spectrum."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from scalekpca.errors import InputError
from scalekpca.model.report import FitReport
from scalekpca.model.spectrum import Spectrum
from scalekpca.operators.projection import Projection
from scalekpca.prepare.training_range import TrainingRange
from scalekpca.rows.source import Rows, require_finite


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """What every fit gives, be it a kernel PCA or Fisher's discriminant."""

    projection: Projection  # from any rows to their scores
    holds_rows: bool  # whether its basis is the training rows as given, and not a few scaled points
    training_range: TrainingRange
    report: FitReport

    def reporting(self, **facts: Any) -> Self:
        """With these fields of the report replaced."""
        return replace(self, report=replace(self.report, **facts))

    def require_same_features(self, rows: Rows, name: str = "KernelPCA") -> None:
        if rows.n_features != (expected := self.projection.n_features):
            if self.projection.kernel.is_precomputed:  # scikit-learn names this fault first
                require_finite(rows.part(slice(0, 1)).read(), 0)
            raise InputError(
                f"X has {rows.n_features} features, but {name} is expecting {expected} features "
                "as input. Give the columns that it was fitted on."
            )


@dataclass(frozen=True, kw_only=True)
class Model(Fitted):
    """A kernel PCA."""

    spectrum: Spectrum
    # Gives m(x) = <φ(x), μ> - <μ, μ> / 2, with μ the mean in feature space. The centred kernel is
    # k(x, y) - m(x) - m(y).
    mean_term: Projection | None = None
    inverse: Projection | None = None  # from scores to the input's units

    @property
    def with_mean_term(self) -> Projection:
        """Gives the mean term, and then the scores."""
        if self.mean_term is None:
            raise InputError(
                "This model was saved in format version 1, without its mean in feature space. Fit "
                "it again to use this."
            )
        return self.projection.beside(self.mean_term)

    def on_basis(self, basis: Rows) -> "Model":
        """With another copy of its training rows, unscaled."""
        basis = basis.scaled(self.projection.basis.scaling)
        mean_term = self.mean_term and replace(self.mean_term, basis=basis)
        return replace(self, projection=replace(self.projection, basis=basis), mean_term=mean_term)

    def first(self, count: int) -> "Model":
        projection, spectrum = self.projection.first(count), self.spectrum.first(count)
        return replace(self, projection=projection, spectrum=spectrum)


def mean_of_basis(projection: Projection, grand_mean: float) -> Projection:
    """The mean term of a model whose basis is all training rows."""
    n = len(projection.basis)
    return replace(projection, weights=np.full((n, 1), 1 / n), offset=np.array([grand_mean / 2]))
