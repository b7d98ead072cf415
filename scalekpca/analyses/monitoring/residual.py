"""What the components leave of a row: its squared distance from them in feature space (SPE)."""

from dataclasses import dataclass, replace

import numpy as np

from scalekpca.errors import InputError
from scalekpca.kernels import Kernel
from scalekpca.lowrank.moments import distances_from_axes
from scalekpca.model.fitted import Model
from scalekpca.operators.projection import Projection


@dataclass(frozen=True)
class Residual:
    """Finishes the values of `Model.with_mean_term`."""

    kernel: Kernel
    rounding: float  # relative to the terms that cancel
    typical: float  # their size for an ordinary row
    width = 1

    @classmethod
    def of(cls, model: Model) -> "Residual":
        if model.spectrum.total_variance is None:
            raise InputError(
                "The kernel is indefinite on these rows, so distances in its feature space have no "
                "meaning. Use a positive semi-definite kernel, such as rbf."
            )
        rounding = 1e-6 if model.with_mean_term.float32_reach else 1e-12
        return cls(
            model.projection.kernel,
            rounding,
            model.spectrum.total_variance / model.report.n_samples,
        )

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        own, shared = self.kernel.diagonal(points), 2 * values[:, 0]
        left = distances_from_axes(own, values)
        real = left > self.rounding * (abs(own) + abs(shared) + self.typical)
        return np.where(real, left, 0)[:, None]


def reconstruction_error(model: Model) -> Projection:
    return replace(model.with_mean_term, postprocess=Residual.of(model))
