"""The one form that every fitted model takes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scalekpca.data.rows import Rows, Scaling, require_finite
from scalekpca.kernels import Kernel
from scalekpca.kernels.base import squared_norms
from scalekpca.operators.sweep import require_finite_kernel
from scalekpca.operators.tiles import TileSource, multiply
from scalekpca.runtime.session import Session
from scalekpca.tiling import spans

_BASIS_BYTES = 8_000_000  # of the basis, read and prepared at once


@dataclass(frozen=True)
class Expansion:
    """K(scaling(rows), basis) @ weights - offset."""

    kernel: Kernel
    scaling: Scaling
    basis: Rows
    weights: np.ndarray
    offset: np.ndarray
    float32_reach: float = 0.0  # the largest squared norm for which float32 is known to suffice

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    def apply(self, rows: Rows) -> np.ndarray:
        """The values for rows that fit in memory."""
        raw = rows.read()
        require_finite(raw, rows.start)
        points = self.scaling(raw)
        within_reach = squared_norms(points).max() < self.float32_reach
        source = TileSource(self.kernel, "float32" if within_reach else "float64")
        values = np.zeros((len(points), self.width))
        panel = max(source.size, _BASIS_BYTES // (8 * (rows.n_features + self.width)))
        for span in spans(len(self.basis), panel):
            tiles = source.tiles(Rows.of(points), self.basis.part(span))
            multiply(tiles, self.weights[span].astype(source.dtype, copy=False), values)
        values -= self.offset
        require_finite_kernel(values)
        return values

    def stream(
        self, rows: Rows, session: Session, consume: Callable[[slice, np.ndarray], None]
    ) -> None:
        """Hand the values for each span of rows to `consume`, in order."""
        session.stream(
            "Projecting", _apply, rows, (self,), consume, width=self.width, work=len(self.basis)
        )

    def collect(self, rows: Rows, session: Session, dtype: type = np.float64) -> np.ndarray:
        values: np.ndarray = np.empty((len(rows), self.width), dtype)
        self.stream(rows, session, values.__setitem__)
        return values


def _apply(rows: Rows, expansion: Expansion) -> np.ndarray:
    return expansion.apply(rows)
