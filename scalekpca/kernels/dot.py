"""Kernels of the dot product of two rows."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.kernels.base import Data, Kernel
from scalekpca.kernels.exp2 import tanh
from scalekpca.kernels.factors import factor, product
from scalekpca.kernels.gamma import SLIGHT_EXPONENT, WithGamma, require_number
from scalekpca.points import squared_norms
from scalekpca.tensors import library


@dataclass(frozen=True)
class Linear(Kernel):
    """The linear kernel, k(x, y) = x.y, which gives plain PCA.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import Linear
    >>> kernel = Linear()
    >>> KernelPCA(2, kernel=kernel).fit_transform(load_iris().data).shape
    (150, 2)
    """

    takes_tensors = True

    @property
    def is_linear(self) -> bool:
        return not self.own_name

    @property
    def has_features(self) -> bool:
        return not self.own_name

    @property
    def shift_invariant(self) -> bool:
        return True

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        return factor(rows, 1, [], dtype)

    def fill(self, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
        product(left, right, out)

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return squared_norms(rows)

    def lift(self, rows: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return rows @ shift + shift @ shift / 2


@dataclass(frozen=True)
class Cosine(Kernel):
    """The cosine kernel, k(x, y) = x.y / (|x| |y|), which is 0 for a row of zeros.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import Cosine
    >>> kernel = Cosine()
    >>> KernelPCA(2, kernel=kernel).fit_transform(load_iris().data).shape
    (150, 2)
    """

    takes_tensors = True

    @property
    def has_features(self) -> bool:
        return not self.own_name

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        norms = squared_norms(rows) ** 0.5
        return factor(rows, 1 / library(rows).where(norms > 0, norms, 1)[:, None], [], dtype)

    def fill(self, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
        product(left, right, out)

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return (squared_norms(rows) > 0).astype(float)


@dataclass(frozen=True)
class OfAffineDot(WithGamma):
    """A function of gamma x.y + coef0."""

    coef0: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number(self, "coef0")

    def is_nearly_linear(self, data: Data, mean_similarity: float) -> bool:
        return 0 < self._large_argument(data) < SLIGHT_EXPONENT

    def _large_argument(self, data: Data) -> float:
        """gamma x.x for a long row, though not for an outlier."""
        return self.gamma * np.quantile(squared_norms(data.sample), 0.9)

    @abstractmethod
    def _apply(self, values: np.ndarray) -> None:
        """Apply the function in place."""

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        return factor(rows, self.gamma**0.5, [1.0], dtype)

    def right(self, rows: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        return factor(rows, self.gamma**0.5, [self.coef0], dtype)

    def fill(self, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
        product(left, right, out)
        self._apply(out)

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        values = self.gamma * squared_norms(rows) + self.coef0
        self._apply(values)
        return values


@dataclass(frozen=True)
class Polynomial(OfAffineDot):
    """The polynomial kernel, k(x, y) = (gamma x.y + coef0) ** degree.

    With a negative `coef0` or a fractional `degree` it can be indefinite, and Nyström is refused.

    Parameters
    ----------
    gamma : float, {"median", "scale"} or None, default=None
        The factor on the dot product. None is 1 / n_features, and both "scale" and "median" are 1 /
        (n_features * X.var()).
    coef0 : float, default=1
        The constant added to the scaled dot product.
    degree : float, default=3
        The power, which must be at least 0.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import Polynomial
    >>> kernel = Polynomial(gamma=0.1, degree=2)
    >>> KernelPCA(2, kernel=kernel).fit_transform(load_iris().data).shape
    (150, 2)
    """

    degree: float = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number(self, "degree", least=0)

    @property
    def positive(self) -> bool:
        return self.coef0 >= 0 and self.degree % 1 == 0

    def is_nearly_linear(self, data: Data, mean_similarity: float) -> bool:
        bend = self._large_argument(data) * self.degree
        return self.degree > 1 and 0 < bend < SLIGHT_EXPONENT * abs(self.coef0)

    def _apply(self, values: np.ndarray) -> None:
        xp = library(values)
        if self.degree % 1 or self.degree < 1:
            xp.pow(values, self.degree, out=values)
            return
        # Square and multiply: np.power takes ten times as long.
        bits = f"{int(self.degree):b}"[1:]
        base = xp.asarray(values, copy=True) if "1" in bits else values
        for bit in bits:
            values *= values
            if bit == "1":
                values *= base


@dataclass(frozen=True)
class Sigmoid(OfAffineDot):
    """The sigmoid kernel, k(x, y) = tanh(gamma x.y + coef0).

    It is often indefinite, so Nyström is refused. If a sample shows that it is, the fit warns and
    keeps the largest positive components.

    Parameters
    ----------
    gamma : float, {"median", "scale"} or None, default=None
        The factor on the dot product. None is 1 / n_features, and both "scale" and "median" are 1 /
        (n_features * X.var()).
    coef0 : float, default=1
        The constant added to the scaled dot product.

    Examples
    --------
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import Sigmoid
    >>> X = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    >>> KernelPCA(2, kernel=Sigmoid(gamma=1, coef0=0)).fit(X).eigenvalues_.round(2)
    array([0.76, 0.76])
    """

    @property
    def positive(self) -> bool:
        return False

    def _apply(self, values: np.ndarray) -> None:
        tanh(values)


@dataclass(frozen=True)
class Logistic(Sigmoid):
    """The logistic kernel, k(x, y) = 1 / (1 + exp(-(gamma x.y + coef0))).

    It is often indefinite, so Nyström is refused. If a sample shows that it is, the fit warns and
    keeps the largest positive components.

    Parameters
    ----------
    gamma : float, {"median", "scale"} or None, default=None
        The factor on the dot product. None is 1 / n_features, and both "scale" and "median" are 1 /
        (n_features * X.var()).
    coef0 : float, default=1
        The constant added to the scaled dot product.

    Examples
    --------
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import Logistic
    >>> X = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    >>> KernelPCA(2, kernel=Logistic(gamma=1, coef0=0)).fit(X).eigenvalues_.round(2)
    array([0.23, 0.23])
    """

    def _apply(self, values: np.ndarray) -> None:
        values *= 0.5
        super()._apply(values)  # which cannot overflow
        values += 1
        values *= 0.5
