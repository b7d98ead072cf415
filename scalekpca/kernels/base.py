"""What every kernel declares and computes, and the sums and products of kernels."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from math import prod
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.errors import SettingError
from scalekpca.tensors import empty, library


class Data(NamedTuple):
    """What a kernel may take from the training rows, once they are standardized."""

    sample: np.ndarray  # in random order
    variance: float  # of all cells together
    scaled: Callable[[np.ndarray], np.ndarray]  # from the input's units
    # Rows whose distances stand for all rows' better than the sample's. They take a pass to find.
    stratified: Callable[[], np.ndarray] | None = None


class Kernel(ABC):
    """The base class of kernel objects, which an estimator takes as its `kernel`.

    Kernels combine as `a + b`, `a * b` and `2 * a`. To write your own, subclass `BlockKernel`.

    Notes
    -----
    The methods are internal. A kernel works in two steps: rows become operands once, and each pair
    of operands a tile, which is a block of the kernel matrix. Tiles may differ from the true kernel
    by terms that centring removes; `lift` restores them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import RBF, Laplacian, Linear
    >>> kernel = RBF("median") * Laplacian(0.1) + 0.01 * Linear()
    >>> KernelPCA(2, kernel=kernel).fit_transform(load_iris().data).shape
    (150, 2)
    """

    __array_ufunc__ = None  # so that a NumPy number times a kernel comes to __rmul__
    takes_tensors: ClassVar[bool] = False  # whether `left`, `right` and `fill` run on a device
    takes_gamma: ClassVar[bool] = False
    of_distance: ClassVar[bool] = False  # it falls from 1 towards 0 as two rows move apart
    is_precomputed: ClassVar[bool] = False  # the rows are kernel values already

    @property
    def is_linear(self) -> bool:
        """Whether it is x.y, so that components are directions among the inputs."""
        return False

    @property
    def is_gaussian(self) -> bool:
        """Whether it is exp(-gamma |x - y|²), whose pre-images a fixed-point iteration finds."""
        return False

    @property
    def has_features(self) -> bool:
        """Whether it is the dot product of the rows as `left` gives them."""
        return False

    @property
    def baseline(self) -> float:
        """A constant that tiles leave out, since centring removes it and it would cost digits."""
        return 0.0

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """Those that its values depend on, and that its repr does not show."""
        return ()

    def with_baseline(self, baseline: float) -> Self:
        """With a `baseline` of 0 or 1, if it can have one."""
        return self

    def mean_similarity(self, data: Data) -> float:
        """Its mean value for two rows that differ. NaN unless it is a kernel of the distance."""
        return math.nan

    def is_nearly_linear(self, data: Data, mean_similarity: float) -> bool:
        """Whether gamma is so small that it acts as the linear kernel on these rows."""
        return False

    def can_fuse(self, n_features: int) -> bool:
        """Whether a card may multiply by it with `fused_product`."""
        return False

    def terms(self) -> list["Kernel"]:
        """What a sum or product is made of, or else the kernel itself."""
        return [self]

    @property
    def stationary(self) -> bool:
        """Whether moving all rows alike leaves the kernel unchanged."""
        return False

    @property
    def shift_invariant(self) -> bool:
        """Whether it leaves at least the centred kernel unchanged."""
        return self.stationary

    @property
    def positive(self) -> bool:
        """Whether the kernel is positive semi-definite on any rows."""
        return True

    def resolved(self, data: Data) -> Self:
        """The kernel with all that depends on the training rows made definite."""
        return self

    def changed(self, **fields: Any) -> Self:
        """A copy with these fields. A subclass's own constructor is not called again."""
        other = copy(self)
        for name, value in fields.items():
            object.__setattr__(other, name, value)
        return other

    @property
    def own_name(self) -> str | None:
        """The name of the user's code, if this is theirs. That can be neither saved nor hashed."""
        kind = type(self)
        return None if kind.__module__.startswith("scalekpca.") else kind.__name__

    def walk(self) -> Iterator["Kernel"]:
        """The kernel and all that it is made of."""
        yield self

    @abstractmethod
    def left(self, rows: np.ndarray, dtype: DTypeLike) -> Any:
        """The operand for a tile's rows, from float64 rows."""

    def right(self, rows: np.ndarray, dtype: DTypeLike) -> Any:
        """The operand for a tile's columns."""
        return self.left(rows, dtype)

    @abstractmethod
    def fill(self, left: Any, right: Any, out: np.ndarray) -> None:
        """Write the tile of two operands into the contiguous array `out`."""

    def fused_product(self, rows: Any, columns: Any, vectors: Any) -> Any:
        """K(rows, columns) @ vectors with no tile in a card's memory, or None if it needs tiles."""
        return None

    @abstractmethod
    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        """Each row's tile value with itself."""

    def lift(self, rows: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The a for which tile[i, j] + a[i] + a[j] is the true kernel of `rows + shift`."""
        return np.zeros(len(rows))

    def tile(self, a: np.ndarray, b: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        out = empty((len(a), len(b)), dtype, like=a)
        self.fill(self.left(a, dtype), self.right(b, dtype), out)
        return out

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum((self, other)) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Product((self, other)) if isinstance(other, Kernel) else Sum((self,), (other,))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Kernel":
        return self * (1 / divisor)

    def __radd__(self, zero: int) -> "Kernel":
        return self if zero == 0 else NotImplemented  # which is how sum() starts


@dataclass(frozen=True)
class _OfParts(Kernel):
    parts: tuple[Kernel, ...]
    takes_tensors = True

    def __post_init__(self) -> None:
        if not self.parts or not all(isinstance(part, Kernel) for part in self.parts):
            raise SettingError(("parts",), "must be one or more kernels.")

    @property
    def stationary(self) -> bool:
        return all(part.stationary for part in self.parts)

    @property
    def positive(self) -> bool:
        return all(part.positive for part in self.parts)

    def resolved(self, data: Data) -> Self:
        return replace(self, parts=tuple(part.resolved(data) for part in self.parts))

    def terms(self) -> list[Kernel]:
        return [term for part in self.parts for term in part.terms()]

    def walk(self) -> Iterator[Kernel]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> list[Any]:
        return [part.left(rows, dtype) for part in self.parts]

    def right(self, rows: np.ndarray, dtype: DTypeLike) -> list[Any]:
        return [part.right(rows, dtype) for part in self.parts]

    def _tiles(self, left: list[Any], right: list[Any], out: np.ndarray) -> Iterator[np.ndarray]:
        """Each part's tile: the first in `out`, and the others in turn in one spare array."""
        tile = out
        for index, part in enumerate(self.parts):
            tile = library(out).empty_like(out) if index == 1 else tile
            part.fill(left[index], right[index], tile)
            yield tile


@dataclass(frozen=True)
class Sum(_OfParts):
    """A weighted sum of kernels, k(x, y) = sum of weights[i] * parts[i](x, y).

    It is what `a + b` and `2 * a` give.

    Parameters
    ----------
    parts : tuple of Kernel
        The kernels to add.
    weights : tuple of float, default=()
        A positive weight for each part. An empty tuple gives each the weight 1.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import RBF, Linear, Sum
    >>> kernel = Sum((RBF("median"), Linear()), weights=(1, 0.01))
    >>> KernelPCA(2, kernel=kernel).fit_transform(load_iris().data).shape
    (150, 2)
    """

    weights: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = self.weights or (1,) * len(self.parts)
        if not all(isinstance(w, Real) and 0 < float(w) < np.inf for w in weights):
            raise SettingError(
                ("weight",), "must be a positive number, or the result is no kernel."
            )
        object.__setattr__(self, "weights", tuple(map(float, weights)))

    @property
    def shift_invariant(self) -> bool:
        return all(part.shift_invariant for part in self.parts)

    def fill(self, left: list[Any], right: list[Any], out: np.ndarray) -> None:
        for weight, tile in zip(self.weights, self._tiles(left, right, out), strict=True):
            if weight != 1:
                tile *= weight
            if tile is not out:
                out += tile

    def diagonal(self, rows: np.ndarray) -> Any:
        return sum(
            w * part.diagonal(rows) for w, part in zip(self.weights, self.parts, strict=True)
        )

    def lift(self, rows: np.ndarray, shift: np.ndarray) -> Any:
        return sum(w * p.lift(rows, shift) for w, p in zip(self.weights, self.parts, strict=True))


@dataclass(frozen=True)
class Product(_OfParts):
    """A product of kernels, k(x, y) = product of parts[i](x, y).

    It is what `a * b` gives.

    Parameters
    ----------
    parts : tuple of Kernel
        The kernels to multiply.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import RBF, Laplacian, Product
    >>> kernel = Product((RBF("median"), Laplacian(0.1)))
    >>> KernelPCA(2, kernel=kernel).fit_transform(load_iris().data).shape
    (150, 2)
    """

    def fill(self, left: list[Any], right: list[Any], out: np.ndarray) -> None:
        for tile in self._tiles(left, right, out):
            if tile is not out:
                out *= tile

    def diagonal(self, rows: np.ndarray) -> Any:
        return prod(part.diagonal(rows) for part in self.parts)
