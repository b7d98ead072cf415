"""Noticing a gamma with which the kernel is nearly the identity, or nearly linear."""

from dataclasses import replace

import numpy as np

from scalekpca.kernels import RBF, Kernel, Polynomial, Product, Sum
from scalekpca.kernels.base import Data
from scalekpca.kernels.distance import OfDistance
from scalekpca.kernels.dot import OfAffineDot
from scalekpca.points import squared_norms

_SLIGHT = 0.01  # an exponent below which the kernel's curve hardly shows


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
    usual = replace(kernel, gamma="median").resolved(data).gamma
    return [f"gamma={kernel.gamma:.3g} is {fault}. Try gamma='median', about {usual:.3g}."]


def _nearly_linear(kernel: Kernel, data: Data, similarity: float) -> bool:
    if not isinstance(kernel, OfAffineDot):
        return isinstance(kernel, RBF) and similarity > 1 - _SLIGHT
    reach = kernel.gamma * np.quantile(squared_norms(data.sample), 0.9)
    if isinstance(kernel, Polynomial):
        return kernel.degree > 1 and 0 < reach * kernel.degree < _SLIGHT * abs(kernel.coef0)
    return 0 < reach < _SLIGHT
