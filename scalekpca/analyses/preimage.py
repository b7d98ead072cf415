"""Denoising: projecting a row onto the components, and finding a row that lies there.

In feature space, the projection is a sum over the basis, Σ c φ(b). Under a Gaussian kernel the
nearest φ(z) maximises Σ c k(z, b), where the gradient vanishes:

    z = Σ c k(z, b) b / Σ c k(z, b).

That is iterated from the row itself. Other kernels map the scores back by the model's inverse.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from scalekpca.analyses.base import Analysis, Training
from scalekpca.decomposition.inverse import exact_inverse, require_invertible
from scalekpca.errors import InputError
from scalekpca.io.writers import Column
from scalekpca.kernels import Kernel
from scalekpca.model.fitted import Model
from scalekpca.model.saving import SavedModel
from scalekpca.operators.projection import Postprocess, Projection
from scalekpca.operators.weighted_sums import weighted_sums
from scalekpca.options import Options
from scalekpca.points import squared_norms, stack
from scalekpca.prepare.problem import with_block_form
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Scaling

FAR = (
    "{count:,} of the rows lie far from all training rows, so their denoised values are only a "
    "guess."
)
_VANISHING = 1e-6  # a row this unlike its own projection gives the search no direction
_SETTLED = 1e-8  # gamma times the squared length of a step
_MOST_STEPS = 100
_RESTARTS = 32  # points of the basis, from the best of which such a row starts instead
_HEIGHT_ROUNDING = 1e-6  # by which a step may seem to descend and still be taken
_TINY = 1e-300  # the least height, which is divided by


class DenoisingOptions(Options):
    """It has no settings."""


class Denoising(Analysis):
    name, options, needs_mean_term = "denoise", DenoisingOptions, True

    @classmethod
    def check(cls, options: Any, training: Training) -> None:
        rows = with_block_form(training.rows, training.settings)
        require_invertible(rows, training.settings, training.session)

    @classmethod
    def planned_columns(cls, options: Any, training: Training, inputs: list[str]) -> list[Column]:
        return cls().columns(inputs)

    @classmethod
    def settings_for(cls, settings: Settings) -> Settings:
        if needs_inverse(settings.formula):
            return settings.model_copy(update={"fit_inverse_transform": True})
        return settings

    @classmethod
    def fit(cls, options: Any, model: Model, training: Training) -> tuple[Self, list[str]]:
        return cls(), []

    @classmethod
    def stored_in(cls, saved: SavedModel) -> Self | None:
        return cls() if cls.name in saved.uses else None

    @property
    def facts(self) -> dict[str, Any]:
        return {}

    def columns(self, inputs: list[str]) -> list[Column]:
        return [*(Column(f"denoised_{name}") for name in inputs), Column("far", (False, True))]

    def steps(self, model: Model) -> list[Postprocess]:
        return [Denoised.of(model)]


def needs_inverse(kernel: Kernel) -> bool:
    return not (kernel.is_gaussian or kernel.is_linear)


def denoiser(model: Model) -> Projection:
    """Gives each row denoised, and then 1 if it lay far from all training rows."""
    projection = model.projection
    if projection.basis.is_sparse or projection.kernel.is_precomputed:
        raise InputError("Denoising needs dense rows, not sparse ones or a precomputed kernel.")
    return replace(model.with_mean_term, postprocess=Denoised.of(model))


@dataclass(frozen=True)
class Denoised:
    """A postprocessing step, from the values of `Model.with_mean_term` to denoised rows."""

    inverse: "Projection | _FixedPoint"
    low: np.ndarray  # of the scaled training rows
    high: np.ndarray

    @classmethod
    def of(cls, model: Model) -> "Denoised":
        projection, training_range = model.projection, model.training_range
        inverse: Projection | _FixedPoint | None = model.inverse
        if projection.kernel.is_gaussian:
            inverse = _FixedPoint.of(model, projection.kernel)
        elif projection.kernel.is_linear:
            inverse = exact_inverse(model)
        if inverse is None:
            raise InputError(
                "This model holds no inverse, which denoising with its kernel needs. Fit it with "
                "fit_inverse_transform=True."
            )
        return cls(
            inverse, projection.scaling(training_range.low), projection.scaling(training_range.high)
        )

    @property
    def width(self) -> int:
        return len(self.low) + 1

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        outside = points - np.clip(points, self.low, self.high)
        far = squared_norms(outside) > float(((self.high - self.low) ** 2).sum())
        if isinstance(self.inverse, Projection):
            rows = self.inverse.values(values[:, 1:])
        else:
            rows, lost = self.inverse(points, values)
            far |= lost
        return np.column_stack([rows, far])


@dataclass(frozen=True)
class _FixedPoint:
    """Climbs to the row z most like the projection: z = sum c k(z, b) b / sum c k(z, b)."""

    projection: Projection
    kernel: Any  # a Gaussian one
    scaling: Scaling
    restarts: np.ndarray  # points of the basis
    at_restarts: np.ndarray  # K(restarts, basis) @ weights

    @classmethod
    def of(cls, model: Model, kernel: Kernel) -> "_FixedPoint":
        projection, basis = model.with_mean_term, model.projection.basis
        if not model.holds_rows:  # the large weights of landmarks cancel
            projection = replace(projection, float32_reach=0.0)
        places = range(0, len(basis), -(-len(basis) // _RESTARTS))
        restarts = basis.scaling(stack([basis.part(slice(i, i + 1)).read() for i in places]))
        at_restarts = projection.values(restarts) + projection.offset
        return cls(projection, kernel, projection.scaling, restarts, at_restarts)

    def __call__(self, points: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mixtures = values.copy()
        mixtures[:, 0] = 1  # the mean, and then the scores along each component
        with_projection = ((values + self.projection.offset) * mixtures).sum(axis=1)
        lost = with_projection + self.kernel.baseline < _VANISHING
        best = points.copy()
        nearest = (mixtures[lost] @ self.at_restarts.T).argmax(axis=1)
        best[lost] = self.restarts[nearest]

        heights, steps = np.zeros(len(points)), np.zeros(points.shape)
        active = np.arange(len(points))
        for _ in range(_MOST_STEPS):
            tried = best[active] + steps[active]
            sums = weighted_sums(self.projection, tried, mixtures[active], self.kernel.baseline)
            # With coefficients of both signs a step can overshoot. It is then halved.
            better = sums[:, -1] > np.maximum(heights[active] * (1 - _HEIGHT_ROUNDING), _TINY)
            moved, sums = active[better], sums[better]
            steps[active] /= 2
            best[moved], heights[moved] = tried[better], sums[:, -1]
            steps[moved] = sums[:, :-1] / sums[:, -1:] - best[moved]
            lengths = self.kernel.gamma * squared_norms(steps[active])
            settled = lengths <= _SETTLED * self._spread
            best[active[settled]] += steps[active[settled]]
            if not (active := active[~settled]).size:
                break
        return self.scaling.undone(best), lost

    @property
    def _spread(self) -> float:
        """Under a very wide kernel, steps are small beside the data long before beside it."""
        spread = self.kernel.gamma * self.restarts.var(axis=0).sum()
        return float(min(1.0, spread or 1.0))
