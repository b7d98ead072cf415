"""Kernels that users supply: as a function, as a class, or as its values."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from scalekpca.errors import InputError, SettingError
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
    """A kernel from a function of two rows, k(x, y) = function(x, y, **parameters).

    A function given as `kernel`, as scikit-learn takes it, is wrapped in this class. Wrap it
    yourself to combine it with other kernels. It is called for every pair, so it is slower than a
    `BlockKernel`, and Nyström is refused because it may be indefinite.

    Parameters
    ----------
    function : callable
        It takes two rows and returns one number, which must not depend on their order.
    parameters : dict, default={}
        Keyword arguments for `function`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import Pairwise
    >>> kernel = Pairwise(lambda x, y, power: (x @ y) ** power, {"power": 2})
    >>> KernelPCA(2, kernel=kernel).fit_transform(load_iris().data).shape
    (150, 2)
    """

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
    """The base class for your own kernel at the speed of array code.

    Subclass it and write `block`, so that k(a[i], b[j]) = block(a, b)[i, j]. A saved model cannot
    hold your code, so `load` needs the kernel again.

    Attributes
    ----------
    positive : bool, default=False
        Set it to True in your class if the kernel is positive semi-definite on any rows, which
        allows Nyström.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import BlockKernel
    >>> __name__ = "__main__"  # only for doctest, which would count the class as scalekpca's own
    >>> class Quadratic(BlockKernel):
    ...     positive = True
    ...
    ...     def block(self, a, b):
    ...         return (a @ b.T + 1) ** 2
    >>> KernelPCA(2, kernel=Quadratic()).fit_transform(load_iris().data).shape
    (150, 2)
    """

    @property
    def positive(self) -> bool:
        return False

    @abstractmethod
    def block(self, a: Any, b: Any) -> Any:
        """Compute the kernel of each row of `a` with each row of `b`.

        It must change neither, and is called from several threads at once.

        Parameters
        ----------
        a : ndarray or CSR array of shape (n_a, n_features)
            The first rows, after any standardizing. They are float64, or float32 where that is
            accurate enough, and are sparse only for wide sparse input.
        b : ndarray or CSR array of shape (n_b, n_features)
            The second rows, in the same form.

        Returns
        -------
        values : ndarray or sparse array of shape (n_a, n_b)
            The kernel values.

        Examples
        --------
        >>> from scalekpca.kernels import BlockKernel
        >>> class Quadratic(BlockKernel):
        ...     def block(self, a, b):
        ...         return (a @ b.T + 1) ** 2
        """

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
    """A kernel whose values you supply, k(x_i, x_j) = X[i, j], as with `kernel="precomputed"`.

    Each row holds its kernel values with the training rows. So `fit` takes a symmetric matrix of
    shape (n_train, n_train), and `transform` one of shape (n_samples, n_train). It cannot be
    combined with other kernels, and has no Nyström method, inverse or `reconstruction_error`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.metrics.pairwise import rbf_kernel
    >>> from scalekpca import KernelPCA
    >>> from scalekpca.kernels import Precomputed
    >>> X = load_iris().data
    >>> model = KernelPCA(2, kernel=Precomputed()).fit(rbf_kernel(X))
    >>> model.transform(rbf_kernel(X[:5], X)).shape
    (5, 2)
    """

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


def require_hooks_are_used(kernel: Kernel) -> None:
    """Sweeps call neither `tile` nor, outside a BlockKernel, `block`."""
    for part in own_parts(kernel):
        has_block = hasattr(part, "block") and not isinstance(part, BlockKernel)
        if has_block or type(part).tile is not Kernel.tile:
            name = "block" if has_block else "tile"
            remedy = "Subclass kernels.BlockKernel, and write the formula in its `block`."
            raise SettingError((), f"{part.own_name} has a `{name}` that fits would skip. {remedy}")
