"""The one form that every fitted model takes."""

from dataclasses import dataclass, replace

import numpy as np

from scalekpca.data.rows import BLOCK_ROWS, Rows, Scaling, require_finite
from scalekpca.kernels import Kernel
from scalekpca.operators.sweep import require_finite_kernel
from scalekpca.operators.tiles import TileSource, multiply
from scalekpca.points import SparseRows, is_sparse, squared_norms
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
    fill: np.ndarray | None = None  # what stands in for NaN in each column

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    def beside(self, other: "Expansion") -> "Expansion":
        """`other`'s values and then this one's, on their common basis."""
        weights = np.hstack([other.weights, self.weights])
        return replace(self, weights=weights, offset=np.r_[other.offset, self.offset])

    def apply(self, rows: Rows) -> np.ndarray:
        """The values for unscaled rows that fit in memory."""
        raw = rows.read()
        if self.fill is not None and not is_sparse(raw):
            raw = np.where(np.isnan(raw), self.fill, raw)
        require_finite(raw, rows.start)
        raw = SparseRows(raw) if self.basis.is_sparse else raw
        alike = Rows(raw, 0, len(rows), as_dense=not self.basis.is_sparse)
        values = np.empty((len(rows), self.width))
        for span in spans(len(rows), BLOCK_ROWS):
            values[span] = self.values(self.scaling(alike.part(span).read()))
        require_finite_kernel(values)
        return values

    def values(self, points: np.ndarray) -> np.ndarray:
        """The values for scaled rows."""
        values = np.empty((len(points), self.width))
        panel = max(512, _BASIS_BYTES // (8 * (self.basis.width + self.width)))
        for source, chosen in self.by_precision(points):
            rows = Rows.of(points[chosen])
            part = np.tile(-self.offset, (len(rows), 1))
            for span in spans(len(self.basis), panel):
                weights = self.weights[span].astype(source.dtype, copy=False)
                multiply(source.tiles(rows, self.basis.part(span)), weights, part)
            if len(part) == len(points):
                return part
            values[chosen] = part
        return values

    def by_precision(self, points: np.ndarray) -> list[tuple[TileSource, np.ndarray | slice]]:
        """The points that float32 serves and those that need float64, each with its tiles."""
        near = squared_norms(points) < self.float32_reach
        groups = [("float32", near), ("float64", ~near)]
        return [
            (TileSource(self.kernel, dtype, 1024), slice(None) if chosen.all() else chosen)
            for dtype, chosen in groups
            if chosen.any()
        ]

    def collect(self, rows: Rows, session: Session, dtype: type = np.float64) -> np.ndarray:
        values: np.ndarray = np.empty((len(rows), self.width), dtype)
        sizes = {"width": self.width, "work": len(self.basis)}
        session.stream("Projecting", _apply, rows, (self, dtype), values.__setitem__, **sizes)
        return values


def _apply(rows: Rows, expansion: Expansion, dtype: type) -> np.ndarray:
    return expansion.apply(rows).astype(dtype, copy=False)
