"""A kernel matrix F F' of few or sparse features, applied as F (F' V) without being formed."""

from typing import Any

import numpy as np

from scalekpca.kernels import Kernel
from scalekpca.kernels.factors import SparseFactor
from scalekpca.operators.base import Operator
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session
from scalekpca.tiling import FEW_ROWS


def factors_pay(kernel: Kernel, rows: Rows) -> bool:
    cells = rows.nbytes / (len(rows) * rows.array.dtype.itemsize) if rows.is_sparse else rows.width
    return kernel.has_features and len(rows) > max(FEW_ROWS, 8 * cells)


class FactoredKernel(Operator):
    """Each product takes two passes over the rows, in float64."""

    def __init__(self, rows: Rows, kernel: Kernel, session: Session) -> None:
        self.size = len(rows)
        self._kernel, self._executor = kernel, session.executor
        size = session.resources().rows_per_task(rows, width=32, work=0)
        if rows.is_sparse:  # each task returns a row for every feature, so they are few
            size = max(size, min(-(-len(rows) // session.executor.n_threads), rows.n_features // 4))
        self._spans, self._n_features = rows.spans(size), rows.n_features
        self._parts = [self._executor.broadcast(rows.part(span)) for span in self._spans]

    def times(self, *blocks: np.ndarray) -> np.ndarray:
        vectors, label, run = np.hstack(blocks), self._next_sweep(), self._executor.each
        sums, product = np.zeros((self._n_features, vectors.shape[1])), np.empty(vectors.shape)
        tasks = [
            (part, self._kernel, np.ascontiguousarray(vectors[span]))
            for part, span in zip(self._parts, self._spans, strict=True)
        ]
        run(label, _gather, tasks, lambda _, part: sums.__iadd__(part))
        sent = self._executor.broadcast(sums)
        tasks = [(part, self._kernel, sent) for part in self._parts]
        run(label, _spread, tasks, lambda i, part: product.__setitem__(self._spans[i], part))
        return product


def features(points: np.ndarray, kernel: Kernel) -> Any:
    operand = kernel.left(points, np.float64)
    return operand.rows if isinstance(operand, SparseFactor) else operand


def _gather(rows: Rows, kernel: Kernel, vectors: np.ndarray) -> np.ndarray:
    return features(rows.scaling(rows.read()), kernel).T @ vectors


def _spread(rows: Rows, kernel: Kernel, sums: np.ndarray) -> np.ndarray:
    return features(rows.scaling(rows.read()), kernel) @ sums
