"""A kernel made from any similarity t and anchor rows a: k(x, y) = sum of t(a, x) t(a, y)."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.errors import InputError, SettingError
from scalekpca.kernels.base import Data, Kernel
from scalekpca.kernels.custom import as_kernel
from scalekpca.kernels.factors import product
from scalekpca.points import SparseRows, as_points, is_sparse, squared_norms
from scalekpca.tensors import cast, moved


@dataclass(frozen=True, eq=False)
class Constructed(Kernel):
    """The kernel k(x, y) = sum of similarity(a, x) * similarity(a, y) over anchor rows a.

    It is positive semi-definite whatever the similarity, which need not even be symmetric.

    Parameters
    ----------
    similarity : callable or Kernel
        A function of two rows, or a kernel object.
    anchors : int or array-like of shape (n_anchors, n_features)
        Rows in the input's units, or how many to draw from the training rows, up to 1,000.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import Constructed, Sigmoid
    >>> kernel = Constructed(Sigmoid(gamma=0.01, coef0=0), anchors=20)
    >>> KernelPCA(2, kernel=kernel).fit_transform(load_iris().data).shape
    (150, 2)
    """

    similarity: Any
    anchors: Any
    columns: Any = field(init=False, repr=False)  # of the anchors, if they were a data frame
    takes_tensors = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", list(getattr(self.anchors, "columns", [])))
        if callable(self.similarity):
            object.__setattr__(self, "similarity", as_kernel(self.similarity))
        if not isinstance(self.similarity, Kernel):
            raise SettingError(("similarity",), "must be a function of two rows, or a kernel.")
        try:
            if not isinstance(self.anchors, Integral) or not 0 < int(self.anchors) <= 1000:
                object.__setattr__(self, "anchors", as_points(self.anchors))
        except ValueError:
            problem = "must be rows of finite numbers, or a count from 1 to 1,000."
            raise SettingError(("anchors",), problem) from None

    def resolved(self, data: Data) -> Self:
        if isinstance(self.anchors, Integral):
            anchors = data.sample[: int(self.anchors)]
        elif (width := self.anchors.shape[1]) == data.sample.shape[1]:
            anchors = data.scaled(self.anchors)
        else:
            raise InputError(
                f"The anchors have {width} features, but the rows have {data.sample.shape[1]}."
            )
        return replace(self, similarity=self.similarity.resolved(data), anchors=anchors)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return (self.anchors,)

    def walk(self) -> Iterator[Kernel]:
        yield self
        yield from self.similarity.walk()

    def _features(self, rows: np.ndarray) -> np.ndarray:
        anchors = SparseRows(self.anchors) if is_sparse(rows) else moved(self.anchors, to=rows)
        return self.similarity.tile(anchors, rows).T

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        return cast(self._features(rows), dtype)

    def fill(self, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
        product(left, right, out)

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return squared_norms(self._features(rows))
