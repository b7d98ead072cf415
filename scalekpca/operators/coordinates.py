"""Every row's values of a projection, as a tall matrix that need not be held."""

from dataclasses import dataclass

import numpy as np

from scalekpca.centering import column_sums
from scalekpca.operators.projection import Projection
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session


@dataclass(frozen=True)
class Coordinates:
    """Without `held`, each product takes a pass over the rows, far cheaper than a sweep."""

    projection: Projection
    rows: Rows
    session: Session
    held: np.ndarray | None  # in float32

    def times(self, small: np.ndarray) -> np.ndarray:
        if self.held is not None:
            return self.held @ small.astype(np.float32)
        return self.projection.mixed(small).collect(self.rows, self.session, np.float32)

    def transposed_times(self, tall: np.ndarray) -> np.ndarray:
        tall = tall.astype(np.float32)
        if self.held is not None:
            return self.held.T @ tall
        total = np.zeros((self.projection.width, tall.shape[1]))
        self.session.stream(
            "Projecting",
            _transposed_part,
            self.rows,
            (self.projection.placed(self.session),),
            lambda _, part: np.add(total, part, out=total),
            work=len(self.projection.basis),
            beside=[tall],
        )
        return total


def _transposed_part(rows: Rows, vectors: np.ndarray, projection: Projection) -> np.ndarray:
    blocks = rows.blocks(projection.height)
    sums = sum(projection.basis_sums(points, vectors[span]) for span, points in blocks)
    totals = column_sums(vectors.astype(np.float64))
    return projection.weights.T @ sums - np.outer(projection.offset, totals)
