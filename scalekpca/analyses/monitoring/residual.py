"""What the components leave of a row: its squared distance from them in feature space (SPE).

    SPE(x) = k(x, x) - 2 l(x) - Σ score²

With l the mean kernel term, the first two make the row's centred kernel value with itself.
"""

from dataclasses import dataclass, replace

import numpy as np

from scalekpca.errors import InputError
from scalekpca.kernels import Kernel
from scalekpca.lowrank.moments import distances_from_axes
from scalekpca.model.fitted import Model
from scalekpca.operators.projection import Projection

_FLOAT32_ROUNDING, _FLOAT64_ROUNDING = 1e-6, 1e-12  # of the terms that cancel. A smaller SPE is 0.


@dataclass(frozen=True)
class Residual:
    """A postprocessing step, from the values of `Model.with_mean_term` to SPE."""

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
        rounding = _FLOAT32_ROUNDING if model.with_mean_term.float32_reach else _FLOAT64_ROUNDING
        return cls(
            model.projection.kernel,
            rounding,
            model.spectrum.total_variance / model.report.n_samples,
        )

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        own, mean_terms = self.kernel.diagonal(points), 2 * values[:, 0]
        left = distances_from_axes(own, values)
        real = left > self.rounding * (abs(own) + abs(mean_terms) + self.typical)
        return np.where(real, left, 0)[:, None]


def reconstruction_error(model: Model) -> Projection:
    return replace(model.with_mean_term, postprocess=Residual.of(model))
