"""Noticing a gamma with which the kernel is nearly the identity or nearly linear, and a column
that decides nearly all of the distances."""

import numpy as np

from scalekpca.kernels import RBF, Kernel, Polynomial, Product, Sum
from scalekpca.kernels.base import Data
from scalekpca.kernels.distance import OfDistance
from scalekpca.kernels.dot import OfAffineDot
from scalekpca.points import is_sparse, squared_norms

_SLIGHT = 0.01  # an exponent below which the kernel's curve hardly shows
# A column dominates if it holds this much of the squared distance, in this share of the pairs.
_MOST_OF_A_DISTANCE, _MOST_PAIRS = 0.95, 0.75
_PAIRS = 200  # enough to tell that share, and few enough to cost a small fit nothing


def plain_parts(kernel: Kernel) -> list[Kernel]:
    """What a sum or product is made of."""
    if not isinstance(kernel, Sum | Product):
        return [kernel]
    return [plain for part in kernel.parts for plain in plain_parts(part)]


def mean_similarity(kernel: Kernel, data: Data) -> float:
    """NaN unless it is a kernel of the distance, and some rows differ."""
    if not isinstance(kernel, OfDistance):
        return np.nan
    distances = kernel.distances(data.sample[:128])
    return float(np.exp(-kernel.gamma * distances).mean()) if distances.size else np.nan


def advice(kernel: Kernel, similarity: float, data: Data, n_rows: int) -> list[str]:
    if not isinstance(kernel, OfDistance | OfAffineDot):
        return []
    if similarity * n_rows < 0.1:
        fault = "too large: most rows resemble no other, so the kernel is nearly the identity"
    elif _nearly_linear(kernel, data, similarity):
        fault = "so small that the kernel is nearly linear, and the components are plain PCA's"
    else:
        return []
    usual = kernel.changed(gamma="median").resolved(data).gamma
    return [f"gamma={kernel.gamma:.3g} is {fault}. Try gamma='median', about {usual:.3g}."]


def dominant_column(sample: np.ndarray) -> list[str]:
    """Judged pair by pair, so that neither an outlier nor two far groups can pass for one."""
    count = min(len(sample) // 2, _PAIRS, max(20, 2**14 // sample.shape[1]))
    if is_sparse(sample) or count < 10:
        return []
    squares = (sample[:count] - sample[count : 2 * count]) ** 2
    totals = squares.sum(axis=1, keepdims=True)
    shares = (squares > _MOST_OF_A_DISTANCE * totals).mean(axis=0)
    if shares.max() < _MOST_PAIRS or squares.any(axis=0).sum() < 2:
        return []
    return [
        f"Column {shares.argmax()} (counting from 0) decides nearly all of the distances between "
        "rows, so the components show little else. If the columns have different units, set "
        "standardize to true."
    ]


def _nearly_linear(kernel: Kernel, data: Data, similarity: float) -> bool:
    if not isinstance(kernel, OfAffineDot):
        return isinstance(kernel, RBF) and similarity > 1 - _SLIGHT
    reach = kernel.gamma * np.quantile(squared_norms(data.sample), 0.9)
    if isinstance(kernel, Polynomial):
        return kernel.degree > 1 and 0 < reach * kernel.degree < _SLIGHT * abs(kernel.coef0)
    return 0 < reach < _SLIGHT
