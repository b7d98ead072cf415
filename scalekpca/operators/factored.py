"""A kernel matrix F F' of few or sparse features, applied as F (F' V) without being formed."""

from typing import Any

import numpy as np

from scalekpca.centering import remove_means
from scalekpca.kernels import Cosine, Kernel, Linear
from scalekpca.kernels.factors import SparseFactor
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session

FACTORED = (Linear(), Cosine())  # their features are the rows themselves, or the unit rows


def factors_pay(kernel: Kernel, rows: Rows) -> bool:
    cells = rows.nbytes / (len(rows) * rows.array.dtype.itemsize) if rows.is_sparse else rows.width
    return kernel in FACTORED and len(rows) > max(2000, 8 * cells)


class FactoredKernel:
    """As CenteredKernel, in float64 and two passes over the rows for each product."""

    def __init__(self, rows: Rows, kernel: Kernel, session: Session) -> None:
        self.n_sweeps, self.row_means = 0, np.empty(0)
        self._kernel, self._executor = kernel, session.executor
        size = session.resources().rows_per_task(rows, width=32, work=0)
        if rows.is_sparse:  # each task returns a row for every feature, so they are few
            size = max(size, min(-(-len(rows) // session.executor.n_threads), rows.n_features // 4))
        self._spans, self._n_features = rows.spans(size), rows.n_features
        self._parts = [self._executor.broadcast(rows.part(span)) for span in self._spans]

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        self.n_sweeps += 1
        given = remove_means(np.array(vectors, order="C"))
        if not self.row_means.size:
            given = np.column_stack([given, np.full(len(given), 1 / len(given))])
        label, run = f"Sweep {self.n_sweeps}", self._executor.each
        sums, product = np.zeros((self._n_features, given.shape[1])), np.empty(given.shape)
        tasks = [
            (part, self._kernel, given[span])
            for part, span in zip(self._parts, self._spans, strict=True)
        ]
        run(label, _gather, tasks, lambda _, part: sums.__iadd__(part))
        shared = self._executor.broadcast(sums)
        tasks = [(part, self._kernel, shared) for part in self._parts]
        run(label, _spread, tasks, lambda i, part: product.__setitem__(self._spans[i], part))
        if not self.row_means.size:
            self.row_means = product[:, -1].copy()
        return remove_means(product[:, : vectors.shape[1]])

    def finish(self, vectors: np.ndarray) -> None:
        """Nothing is stored."""


def features(points: np.ndarray, kernel: Kernel) -> Any:
    operand = kernel.left(points, np.float64)
    return operand.rows if isinstance(operand, SparseFactor) else operand


def _gather(rows: Rows, kernel: Kernel, vectors: np.ndarray) -> np.ndarray:
    return features(rows.scaling(rows.read()), kernel).T @ vectors


def _spread(rows: Rows, kernel: Kernel, sums: np.ndarray) -> np.ndarray:
    return features(rows.scaling(rows.read()), kernel) @ sums
