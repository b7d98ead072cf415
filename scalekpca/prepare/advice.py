"""Noticing a gamma with which the kernel is nearly the identity or nearly linear, and a column
that decides nearly all of the distances."""

from typing import Any

import numpy as np

from scalekpca.kernels.base import Data
from scalekpca.points import is_sparse

_FEWEST_NEIGHBOURS = 0.1  # a row's summed similarity to all others, below which it stands alone
# A column dominates if it holds this much of the squared distance, in this fraction of the pairs.
_MOST_OF_A_DISTANCE, _MOST_PAIRS = 0.95, 0.75
_PAIRS = 200  # enough to tell that fraction, and few enough to cost a small fit nothing
_PAIR_CELLS, _WIDE_PAIRS = 2**14, 20  # wide rows get fewer pairs, down to this many
_LEAST_PAIRS = 10  # with fewer, nothing is said


def advice(kernel: Any, similarity: float, data: Data, n_rows: int) -> list[str]:
    if similarity * n_rows < _FEWEST_NEIGHBOURS:
        fault = "too large: most rows resemble no other, so the kernel is nearly the identity"
    elif kernel.is_nearly_linear(data, similarity):
        fault = "so small that the kernel is nearly linear, and the components are plain PCA's"
    else:
        return []
    usual = kernel.changed(gamma="median").resolved(data).gamma
    return [f"gamma={kernel.gamma:.3g} is {fault}. Try gamma='median', about {usual:.3g}."]


def dominant_column(sample: np.ndarray) -> list[str]:
    """Judged pair by pair, so that neither an outlier nor two far groups can pass for one."""
    count = min(len(sample) // 2, _PAIRS, max(_WIDE_PAIRS, _PAIR_CELLS // sample.shape[1]))
    if is_sparse(sample) or count < _LEAST_PAIRS:
        return []
    squares = (sample[:count] - sample[count : 2 * count]) ** 2
    distances = squares.sum(axis=1, keepdims=True)
    fractions = (squares > _MOST_OF_A_DISTANCE * distances).mean(axis=0)
    if fractions.max() < _MOST_PAIRS or squares.any(axis=0).sum() < 2:
        return []
    column = fractions.argmax()
    return [
        f"Column {column} (counting from 0) decides nearly all of the distances between "
        "rows, so the components show little else. If the columns have different units, set "
        "standardize to true."
    ]
