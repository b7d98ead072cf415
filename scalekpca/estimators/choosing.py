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
    of the components. Without, it is the error left after denoising held-out rows.

    Parameters
    ----------
    kernels : list, default ["rbf", "laplacian", "poly", "linear"]
    widths : list of float, default 1/8 to 64
        Multiples of the gamma that the median rule gives.
    sample_size, folds : int, default 1000 and 3
    noise : float, default 0.5
        Without labels: the noise's deviation, as a share of the rows' own.

    Returns
    -------
    The `table` of candidates, the `best` one, and `best_params` for `KernelPCA(**best_params)`.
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
    """Whether a kernel is symmetric and positive semi-definite on a random sample of the rows.

    `kernel` and `settings`, such as gamma or standardize, are as KernelPCA takes them. A sample
    can show that a kernel is indefinite, but never that it is not.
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
