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
    """Find the principal axes of a covariance or correlation matrix, without the rows.

    Parameters
    ----------
    covariance : array-like of shape (n_features, n_features)
        A symmetric, positive semi-definite matrix.

    Returns
    -------
    components : ndarray of shape (n_features, n_features)
        One axis in each row, with its largest entry positive. The three results are a named tuple.
    explained_variance : ndarray of shape (n_features,)
        The variance along each axis, in descending order.
    explained_variance_ratio : ndarray of shape (n_features,)
        Each axis's share of the total variance.

    Examples
    --------
    >>> from scalekpca.linear import pca_from_covariance
    >>> pca_from_covariance([[2, 1], [1, 2]]).explained_variance_ratio.round(2)
    array([0.75, 0.25])
    """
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
    """Find the fewest components after which all remaining variances could be equal.

    This is Bartlett's test. It assumes normally distributed rows and noise of one size in all
    columns, and with very many rows it finds any difference significant. Directions with no
    variance at all are left out of the test.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows, of which there must be more than columns.
    alpha : float, default=0.05
        The significance level, between 0 and 1.
    return_p_values : bool, default=False
        Whether to return the p-values too.
    compute : Compute, default=None
        How the work runs: memory limit, kernel storage, scheduler. None means `Compute()`.

    Returns
    -------
    dimension : int
        The number of components to keep.
    p_values : ndarray of shape (rank - 1,)
        The p-values for keeping 0, 1, 2, ... components, where rank counts the directions with
        variance. They are returned only if `return_p_values` is True.

    Examples
    --------
    >>> import numpy as np
    >>> from scalekpca.linear import bartlett_dimension
    >>> X = np.random.default_rng(0).normal(size=(3000, 5)) * [4, 2, 1, 1, 1]
    >>> bartlett_dimension(X)
    2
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
