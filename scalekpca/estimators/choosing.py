"""Help with choosing a kernel: `tune` and `check_kernel`."""

from typing import Any, NamedTuple

import numpy as np

from scalekpca.analyses import tuning
from scalekpca.errors import InputError
from scalekpca.estimators.base import checked_compute, seed, warn
from scalekpca.estimators.inputs import as_labels, settled
from scalekpca.operators.base import require_finite_kernel
from scalekpca.points import is_sparse
from scalekpca.prepare.problem import prepare_problem, with_block_form
from scalekpca.prepare.sampling import take
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.compute import Compute
from scalekpca.runtime.session import open_session


def tune(
    X: Any,
    y: Any = None,
    *,
    n_components: float = 2,
    standardize: bool = False,
    degree: float = 3,
    coef0: float = 1,
    random_state: Any = 0,
    compute: Compute | None = None,
    **sweep: Any,
) -> tuning.Tuned:
    """Compare kernels and widths on a sample of the rows.

    With labels, the score is the cross-validated accuracy (or R² for a quantity) of a linear model
    of the components. Without, it is the squared error left after denoising noisy held-out rows,
    divided by that of the noise, so lower is better and 1 is no gain.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows, of any size and of any kind that `KernelPCA` takes.
    y : array-like of shape (n_samples,), default=None
        Each row's class or quantity. Rows with no label are left out.
    n_components : int or float, default=2
        The number of components, or their share of the variance. The best width depends on it.
    standardize : bool, default=False
        Whether to z-score each column with the training mean and standard deviation.
    degree : float, default=3
        The degree of the poly kernel.
    coef0 : float, default=1
        The constant term of the poly, sigmoid and logistic kernels.
    random_state : int, RandomState instance or None, default=0
        The seed of all random choices. With an int, the same call gives the same result.
    compute : Compute, default=None
        How the work runs: memory limit, kernel storage, scheduler. None means `Compute()`.
    **sweep : dict
        What to try, as any of these keyword arguments:

        kernels : list, default=["rbf", "laplacian", "poly", "linear"]
            Names are tried at each width, and kernel objects as they are.
        widths : list of float, default=[0.125, 0.25, ..., 64]
            Multiples of the gamma that `gamma="median"` gives.
        sample_size : int, default=1000
            The number of rows drawn at random, from 10 to 10,000.
        folds : int, default=3
            The number of folds, from 2 to 10. Without labels, only one is scored.
        noise : float, default=0.5
            Without labels, the added noise's deviation, as a share of the rows' own.

    Returns
    -------
    tuned : Tuned
        Its `table` has a dict for each candidate, with the keys "kernel", "gamma", "width" and
        "score", which is None if the candidate failed. `best` is the winning dict, `criterion`
        names the score, and `best_params` is for `KernelPCA(**best_params)`.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from scalekpca import KernelPCA, tune
    >>> X, y = make_circles(150, noise=0.05, factor=0.3, random_state=0)
    >>> tuned = tune(X, y, kernels=["rbf", "linear"], widths=[1, 4])
    >>> tuned.best["kernel"]
    'rbf'
    >>> KernelPCA(**tuned.best_params).fit_transform(X).shape
    (150, 2)
    """
    compute, options = checked_compute(compute), tuning.Tuning(**sweep)
    shared: dict[str, Any] = {"n_components": n_components, "degree": degree, "coef0": coef0}
    settings = Settings(standardize=standardize, random_state=seed(random_state), **shared)
    with open_session(compute) as session:
        rows, y = settled(X, y, compute.limit_bytes / 8, session)
        labels_at = None if y is None else as_labels(y, len(rows)).__getitem__
        tuned = tuning.tune(rows, labels_at, settings, options, session)
    warn(tuned.notes)
    return tuned


class KernelCheck(NamedTuple):
    symmetric: bool
    positive_semidefinite: bool
    asymmetry: float  # the largest |K - K.T| over the largest |K|
    smallest_eigenvalue: float
    negative_mass: float  # the negative eigenvalues' share of all eigenvalues' sizes
    n_rows: int


def check_kernel(kernel: Any, X: Any, *, sample_size: int = 500, **settings: Any) -> KernelCheck:
    """Check whether a kernel is symmetric and positive semi-definite on a sample of the rows.

    A sample can show that a kernel is indefinite, but never that it is not.

    Parameters
    ----------
    kernel : str, callable or Kernel
        The kernel, as `KernelPCA` takes it.
    X : array-like of shape (n_samples, n_features)
        The rows, or the square kernel matrix if the kernel is "precomputed".
    sample_size : int, default=500
        The most rows to draw at random, from 2 to 10,000.
    **settings : dict
        Other parameters, such as `gamma` or `standardize`, as `KernelPCA` takes them.

    Returns
    -------
    check : KernelCheck
        A named tuple about the sample's uncentred kernel matrix K. `symmetric` and
        `positive_semidefinite` are the verdicts. `asymmetry` is the largest `|K - K.T|` over the
        largest `|K|`, `smallest_eigenvalue` is that of K, and `negative_mass` is the negative
        eigenvalues' share of all eigenvalues' sizes. `n_rows` is the size of the sample.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from scalekpca import check_kernel
    >>> X = load_iris().data
    >>> check_kernel("rbf", X).positive_semidefinite
    True
    >>> check_kernel("sigmoid", X, standardize=True).positive_semidefinite
    False
    """
    if not isinstance(sample_size, int) or not 2 <= sample_size <= 10_000:
        raise InputError(f"sample_size must be from 2 to 10,000 rows, not {sample_size!r}.")
    chosen, compute = Settings(kernel=kernel, **settings), Compute(scheduler="threads")
    rng = np.random.default_rng(chosen.random_state)
    with open_session(compute) as session:
        rows = with_block_form(settled(X, None, compute.limit_bytes / 8, session)[0], chosen)
        indices = np.sort(rng.choice(len(rows), min(len(rows), sample_size), replace=False))
        sample: Any = take(rows, indices, session, checked=True)
        if not chosen.formula.is_precomputed:
            problem = prepare_problem(Rows.of(sample), chosen, rng, session)
            points = problem.rows.scaling(sample)
            lift = problem.kernel.lift(points, problem.shift)
            matrix = problem.kernel.tile(points, points) + lift + lift[:, None]
        elif len(rows) == rows.n_features:
            matrix = sample[:, indices].toarray() if is_sparse(sample) else sample[:, indices]
        else:
            raise InputError("A precomputed kernel must be a square matrix.")
    require_finite_kernel(matrix)
    asymmetry = float(np.abs(matrix - matrix.T).max() / (np.abs(matrix).max() or 1))
    values = np.linalg.eigvalsh((matrix + matrix.T) / 2)
    single = chosen.formula.is_precomputed and rows.array.dtype == np.float32
    rounding = (1e-7 if single else 1e-12) * np.abs(values).max()
    negative = values[values < -rounding]
    symmetric = asymmetry < 1e-6
    mass = float(abs(negative.sum()) / (np.abs(values).sum() or 1))
    positive = symmetric and not negative.size
    return KernelCheck(symmetric, positive, asymmetry, float(values[0]), mass, len(sample))
