"""Every row's values of an expansion, as a tall matrix that need not be held."""

from dataclasses import dataclass

import numpy as np

from scalekpca.centering import column_sums
from scalekpca.data.rows import Rows
from scalekpca.operators.expansion import Expansion
from scalekpca.runtime.session import Session


@dataclass(frozen=True)
class Coordinates:
    """Without `held`, each product takes a pass over the rows, far cheaper than a sweep."""

    expansion: Expansion
    rows: Rows
    session: Session
    held: np.ndarray | None  # in float32

    def times(self, small: np.ndarray) -> np.ndarray:
        if self.held is not None:
            return self.held @ small.astype(np.float32)
        return self.expansion.mixed(small).collect(self.rows, self.session, np.float32)

    def transposed_times(self, tall: np.ndarray) -> np.ndarray:
        tall = tall.astype(np.float32)
        if self.held is not None:
            return self.held.T @ tall
        total = np.zeros((self.expansion.width, tall.shape[1]))
        self.session.stream(
            "Projecting",
            _transposed_part,
            self.rows,
            (self.expansion.placed(self.session),),
            lambda _, part: np.add(total, part, out=total),
            work=len(self.expansion.basis),
            beside=[tall],
        )
        return total


def _transposed_part(rows: Rows, vectors: np.ndarray, expansion: Expansion) -> np.ndarray:
    blocks = rows.blocks(expansion.height)
    sums = sum(expansion.basis_sums(points, vectors[span]) for span, points in blocks)
    totals = column_sums(vectors.astype(np.float64))
    return expansion.weights.T @ sums - np.outer(expansion.offset, totals)
