"""Tools for plain PCA, which is what the linear kernel gives."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from scalekpca.decomposition.signs import leading_entries
from scalekpca.errors import InputError
from scalekpca.estimators.kernel_pca import KernelPCA
from scalekpca.points import as_points
from scalekpca.runtime.compute import Compute
from scalekpca.solvers.dense import top_eigenpairs

__all__ = ["bartlett_dimension", "pca_from_covariance"]


class Axes(NamedTuple):
    components: np.ndarray  # one in each row, with its largest entry positive
    explained_variance: np.ndarray
    explained_variance_ratio: np.ndarray


def pca_from_covariance(covariance: Any) -> Axes:
    """The principal axes of a covariance or correlation matrix, when the rows are not at hand."""
    try:
        matrix = as_points(covariance)
    except ValueError:
        raise InputError("A covariance must be a matrix of finite numbers.") from None
    if len(matrix) != matrix.shape[1] or abs(matrix - matrix.T).max() > 1e-6 * abs(matrix).max():
        raise InputError(
            "A covariance must be square and symmetric. For rows of data, use KernelPCA."
        )
    values, vectors = top_eigenpairs((matrix + matrix.T) / 2, len(matrix))
    if values[-1] < -1e-6 * abs(values).max():
        raise InputError(
            f"This is no covariance: it has the negative eigenvalue {values[-1]:.3g}. That happens "
            "when its entries are rounded, or come from different rows."
        )
    values = np.maximum(values, 0)
    vectors *= np.sign(leading_entries(vectors, np.full(len(values), 1e-10)))
    return Axes(vectors.T, values, values / (values.sum() or 1))


def bartlett_dimension(
    X: Any, alpha: float = 0.05, *, return_p_values: bool = False, compute: Compute | None = None
) -> Any:
    """The fewest components after which all remaining variances could be equal (Bartlett's test).

    It assumes normal rows and noise of one size in all columns. The p-values are for keeping 0, 1,
    2, ... components. Directions with no variance at all are left out of the test.
    """
    if not 0 < alpha < 1:
        raise InputError(f"alpha must be between 0 and 1, not {alpha!r}.")
    model = KernelPCA(compute=compute).fit(X)
    n, values = model._model.report.n_samples, model.eigenvalues_[model.eigenvalues_ > 0]
    if n <= model.n_features_in_:
        raise InputError(
            f"Bartlett's test needs more rows than columns, but X is {n} x {model.n_features_in_}."
        )
    p_values = np.empty(max(len(values) - 1, 0))
    for kept in range(len(p_values)):
        rest = values[kept:]
        q, spread = len(rest), np.log(rest.mean()) - np.log(rest).mean()
        effective_rows = n - 1 - kept - (2 * q**2 + q + 2) / (6 * q)
        p_values[kept] = chdtrc((q - 1) * (q + 2) / 2, max(effective_rows * q * spread, 0))
    dimension = int(np.append(np.flatnonzero(p_values > alpha), len(values))[0])
    return (dimension, p_values) if return_p_values else dimension
