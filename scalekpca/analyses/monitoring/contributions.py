"""Which inputs drive an alarm: how far its index falls when one of them alone is put right.

    index(x) = T²(x) / its limit + SPE(x) / its limit
    contribution of input j = index(x) - the least index(x with input j set to t),

where t runs over that input's training range.
"""

from dataclasses import dataclass, replace

import numpy as np

from scalekpca.analyses.monitoring.limits import Limits, Statistics
from scalekpca.errors import InputError
from scalekpca.model.fitted import Model
from scalekpca.operators.projection import Projection
from scalekpca.tiling import spans

_GRID = 7  # values tried across each input's training range, before a parabola refines the best
_TRIAL_CELLS = 2**19  # of trial rows and their values at a time, to bound memory
_LEAST_SPE_LIMIT = 1e-9  # of a row's typical variance, for where none is left over
_TINY = 1e-300  # in place of a zero divisor


def contributions(model: Model, limits: Limits) -> Projection:
    return replace(model.with_mean_term, postprocess=Contributions.of(model, limits))


@dataclass(frozen=True)
class Contributions:
    """Takes the values of `Model.with_mean_term`. The index is T² and SPE, each over its limit."""

    projection: Projection
    statistics: Statistics
    weights: np.ndarray  # of T² and SPE
    low: np.ndarray  # of the scaled training rows
    high: np.ndarray
    only_alarms: bool = False  # leave zeros for the other rows

    @classmethod
    def of(cls, model: Model, limits: Limits) -> "Contributions":
        projection, statistics = model.with_mean_term, Statistics.of(model, limits)
        if projection.basis.is_sparse:
            raise InputError("Contributions need dense rows, as they try each input in turn.")
        least = _LEAST_SPE_LIMIT * statistics.residual.typical or 1.0
        weights = 1 / np.array([limits.t2 or 1.0, max(limits.spe, least)])
        low, high = map(projection.scaling, (model.training_range.low, model.training_range.high))
        return cls(projection, statistics, weights, low, high)

    @property
    def width(self) -> int:
        return len(self.low)

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        found = self.statistics(points, values)
        wanted = np.flatnonzero(found[:, 2] >= self.only_alarms)
        height = max(1, _TRIAL_CELLS // (self.width * (self.width + self.projection.width)))
        falls = np.zeros(points.shape)
        for span in spans(len(wanted), height):
            chosen = wanted[span]
            falls[chosen] = self._falls(points[chosen], self._weighted(found[chosen]))
        return falls

    def mark(self, outputs: np.ndarray, changed: np.ndarray) -> None:
        """A change in a constant column is an alarm by itself, so it counts as a whole limit."""
        outputs += changed

    def _weighted(self, statistics: np.ndarray) -> np.ndarray:
        return statistics[:, :2] @ self.weights

    def _index(self, points: np.ndarray) -> np.ndarray:
        return self._weighted(self.statistics(points, self.projection.values(points)))

    def _falls(self, points: np.ndarray, index: np.ndarray) -> np.ndarray:
        n, d = points.shape
        low, high = self.low, self.high
        # Far out, a kernel's values level off, and no single input could lower the index. So the
        # row first comes back to the training range, and the inputs split that fall by distance.
        inside = np.clip(points, low, high)
        at_inside, excess = self._index(inside), (points - inside) ** 2
        excess /= np.maximum(excess.sum(axis=1), _TINY)[:, None]

        def index_with(replacements: np.ndarray) -> np.ndarray:
            trials = np.repeat(inside[:, None], d, axis=1)
            trials[:, np.arange(d), np.arange(d)] = replacements
            return self._index(trials.reshape(n * d, d)).reshape(n, d)

        step = (high - low) / (_GRID - 1)
        grid = np.stack([index_with(low + place * step) for place in range(_GRID)])
        best = np.clip(grid.argmin(axis=0), 1, _GRID - 2)
        before, at, after = (np.take_along_axis(grid, best[None] + k, 0)[0] for k in (-1, 0, 1))
        bend = np.maximum(before - 2 * at + after, _TINY)
        vertex = low + (best + np.clip((before - after) / (2 * bend), -1, 1)) * step
        lowest = np.minimum(grid.min(axis=0), index_with(vertex))
        falls = np.maximum(at_inside[:, None] - lowest, 0)
        return falls + excess * np.maximum(index - at_inside, 0)[:, None]
