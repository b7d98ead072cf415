"""Kernels that users supply: as a function, as a class, or as its values."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.errors import InputError
from scalekpca.kernels.base import Kernel
from scalekpca.points import is_sparse
from scalekpca.tiling import spans

# Of scikit-learn's kernels, those that are positive semi-definite in any number of dimensions.
_POSITIVE = {
    *("RBF", "Matern", "RationalQuadratic", "DotProduct", "ConstantKernel", "WhiteKernel"),
    *("Sum", "Product"),
}


@dataclass(frozen=True)
class Pairwise(Kernel):
    """function(x, y, **parameters) of two rows, as scikit-learn takes it."""

    function: Callable[..., float]
    parameters: dict[str, Any] = field(default_factory=dict)
    positive: ClassVar[bool] = False  # it may well be, but nothing may rely on that

    @property
    def own_name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> list[Any]:
        return [rows[[i]] for i in range(len(rows))] if is_sparse(rows) else list(rows)

    def fill(self, left: list[Any], right: list[Any], out: np.ndarray) -> None:
        for index, x in enumerate(left):
            out[index] = [self._value(x, y) for y in right]

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return np.array([self._value(x, x) for x in self.left(rows, float)], float)

    def _value(self, x: Any, y: Any) -> Any:
        try:
            value = self.function(x, y, **self.parameters)
        except Exception as error:
            error.add_note("A kernel function gets two rows. For blocks, see kernels.BlockKernel.")
            raise
        if isinstance(value, float | int):
            return value
        value = np.asarray(value.toarray() if is_sparse(value) else value)
        if value.size != 1:
            raise InputError(
                f"A kernel function takes two rows and returns one number, but this one returned "
                f"the shape {value.shape}. For blocks of rows, subclass kernels.BlockKernel."
            )
        return value.item()


class BlockKernel(Kernel):
    """Subclass this and write `block`, to have your own kernel at the speed of array code.

    Set `positive = True` if it is positive semi-definite on any rows, which allows Nyström.
    """

    @property
    def positive(self) -> bool:
        return False

    @abstractmethod
    def block(self, a: Any, b: Any) -> Any:
        """The kernel of each row of `a` with each row of `b`. It must change neither."""

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        return rows.astype(dtype)

    def fill(self, left: Any, right: Any, out: np.ndarray) -> None:
        values = self.block(left, right)
        if getattr(values, "shape", None) != out.shape:
            raise InputError(
                f"{type(self).__name__}.block must return an array of shape {out.shape} for blocks "
                f"of that many rows, not {getattr(values, 'shape', type(values).__name__)}."
            )
        out[...] = values.toarray() if is_sparse(values) else values

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        blocks = (rows[span] for span in spans(len(rows), 64))
        return np.concatenate([self.tile(block, block).diagonal() for block in blocks])


@dataclass(frozen=True, eq=False)
class GaussianProcessKernel(BlockKernel):
    """A kernel from sklearn.gaussian_process.kernels, which takes two blocks of rows."""

    function: Any

    @property
    def own_name(self) -> str:
        return type(self.function).__name__

    @property
    def positive(self) -> bool:
        parts = [self.function, *self.function.get_params().values()]
        return all(type(part).__name__ in _POSITIVE for part in parts if hasattr(part, "diag"))

    def block(self, a: Any, b: Any) -> Any:
        return self.function(*(x.toarray() if is_sparse(x) else x for x in (a, b)))


@dataclass(frozen=True)
class Precomputed(Kernel):
    """Each row holds its kernel values with the training rows, so there is no tile to make."""

    positive: ClassVar[bool] = False
    is_precomputed = True

    def left(self, rows: np.ndarray, dtype: DTypeLike) -> Any:
        raise self._refusal()

    def fill(self, left: Any, right: Any, out: np.ndarray) -> None:
        raise self._refusal()

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        raise self._refusal()

    def _refusal(self) -> InputError:
        return InputError(
            "This needs kernel values that a precomputed matrix does not hold, such as a new "
            "row's with itself. Give the rows and a kernel."
        )


def own_parts(kernel: Kernel) -> list[Kernel]:
    return [part for part in kernel.walk() if part.own_name]


def own_names(kernel: Kernel) -> list[str]:
    return [str(part.own_name) for part in own_parts(kernel)]


def as_kernel(given: Any, parameters: dict[str, Any] | None = None) -> Kernel:
    """From a kernel object, one of scikit-learn's Gaussian-process kernels, or a function."""
    if isinstance(given, Kernel):
        return given
    if callable(getattr(given, "is_stationary", None)) and hasattr(given, "diag"):
        return GaussianProcessKernel(given)
    return Pairwise(given, parameters or {})
