"""What the sweep needs from a kernel."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.errors import SettingError
from scalekpca.tensors import empty


class Data(NamedTuple):
    """What a kernel may take from the training rows, once they are standardized."""

    sample: np.ndarray  # in random order
    variance: float  # of all cells together
    scaled: Callable[[np.ndarray], np.ndarray]  # from the input's units
    # Rows whose distances stand for all rows' better than the sample's. They take a pass to find.
    stratified: Callable[[], np.ndarray] | None = None


class Kernel(ABC):
    """A kernel in two steps: rows become operands once, and each pair of operands a tile.

    Tiles may differ from the true kernel by terms that centring removes; `lift` restores them.
    """

    __array_ufunc__ = None  # so that a NumPy number times a kernel comes to __rmul__
    takes_tensors: ClassVar[bool] = False  # whether `left`, `right` and `fill` run on a device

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
        from scalekpca.kernels.combined import Sum

        return Sum((self, other)) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        from scalekpca.kernels.combined import Product, Sum

        return Product((self, other)) if isinstance(other, Kernel) else Sum((self,), (other,))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Kernel":
        return self * (1 / divisor)

    def __radd__(self, zero: int) -> "Kernel":
        return self if zero == 0 else NotImplemented  # which is how sum() starts


@dataclass(frozen=True)
class WithGamma(Kernel):
    gamma: Any = None  # a number once resolved
    takes_tensors = True

    def __post_init__(self) -> None:
        if self.gamma not in (None, "median", "scale"):
            require_number(self, "gamma", least=0, also=", 'median' or 'scale'")

    def resolved(self, data: Data) -> Self:
        n_features = data.sample.shape[1]
        if self.gamma is None:
            return self.changed(gamma=1 / n_features)
        if isinstance(self.gamma, str):
            return self.changed(gamma=1 / (n_features * data.variance) if data.variance else 1.0)
        return self


def require_number(kernel: Kernel, name: str, least: float = -math.inf, also: str = "") -> None:
    value = getattr(kernel, name)
    if not isinstance(value, Real) or not math.isfinite(value) or float(value) < least:
        kind = "a number" if least == -math.inf else f"a number, at least {least}"
        raise SettingError((name,), f"must be {kind}{also}, not {value!r:.40}.")
    if isinstance(value, np.generic):
        object.__setattr__(kernel, name, value.item())
