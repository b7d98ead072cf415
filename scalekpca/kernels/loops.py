"""Sums over features that have no BLAS form: L1 distances, and products of sparse rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scalekpca.kernels.compiling import Compiled
from scalekpca.kernels.fused import can_fuse, fused_l1_distances
from scalekpca.tensors import is_tensor, library

L1_STEP = 4  # features taken at once, to load and store each sum less often


def _shared_terms(overlap: bool) -> Callable[..., None]:
    def add(
        indptr: np.ndarray,
        indices: np.ndarray,
        data: np.ndarray,
        starts: np.ndarray,
        places: np.ndarray,
        values: np.ndarray,
        out: np.ndarray,
    ) -> None:
        for i in range(len(out)):
            sums = out[i]
            for entry in range(indptr[i], indptr[i + 1]):
                x, span = data[entry], slice(starts[indices[entry]], starts[indices[entry] + 1])
                column, where = values[span], places[span]
                if len(column) == len(sums):
                    for j in range(len(column)):
                        y = column[j]
                        sums[j] += abs(x - y) - abs(x) - abs(y) if overlap else x * y
                else:
                    for j in range(len(column)):
                        y = column[j]
                        sums[where[j]] += abs(x - y) - abs(x) - abs(y) if overlap else x * y

    return Compiled(add, overlap)


add_shared_terms = {overlap: _shared_terms(overlap) for overlap in (False, True)}


@Compiled
def _add_l1(rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for first in range(0, len(columns), 64):  # this many of `columns` stay in cache
        for i in range(len(out)):
            sums = out[i]
            for k in range(first, min(first + 64, len(columns)), L1_STEP):
                a, b, c, d = rows[i, k], rows[i, k + 1], rows[i, k + 2], rows[i, k + 3]
                p, q, r, s = columns[k], columns[k + 1], columns[k + 2], columns[k + 3]
                for j in range(len(sums)):
                    sums[j] += (abs(a - p[j]) + abs(b - q[j])) + (abs(c - r[j]) + abs(d - s[j]))


def l1_distances(rows: Any, columns: Any, out: Any) -> None:
    """Of `rows` and `columns.T`, whose features come in whole steps."""
    if not is_tensor(out):
        out.fill(0)
        _add_l1(rows, columns, out)
    elif can_fuse(out):
        fused_l1_distances(rows, columns, out)
    else:
        out[...] = library(out).cdist(rows, columns.T, p=1)
