"""The linear and cosine kernels through the d x d covariance of their features."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from scalekpca.decomposition.component_count import count_holding
from scalekpca.decomposition.signs import oriented
from scalekpca.kernels import Cosine, Linear, Polynomial
from scalekpca.kernels.base import Data
from scalekpca.model.fitted import Model
from scalekpca.operators.factored import FACTORED, features
from scalekpca.operators.projection import Projection
from scalekpca.points import SparseRows
from scalekpca.prepare.problem import CONSTANT, deviations
from scalekpca.prepare.settings import Settings
from scalekpca.prepare.statistics import ColumnStatistics, column_statistics
from scalekpca.prepare.training_range import TrainingRange
from scalekpca.rows.source import Rows, Scaling
from scalekpca.runtime.executor import RESULTS_PER_THREAD
from scalekpca.runtime.resources import Resources
from scalekpca.runtime.session import Session
from scalekpca.solvers.base import Goal
from scalekpca.solvers.dense import solve_dense

_SPARSE_UP_TO = 2000  # features


class _Features(NamedTuple):
    statistics: ColumnStatistics  # of the rows as given
    scaling: Scaling
    mean: np.ndarray  # of the scaled rows' features: next to zero, if the scaling centres them
    scatter: np.ndarray


def can_use_covariance(rows: Rows, settings: Settings, session: Session) -> bool:
    if not covariance_suits(rows, settings, session):
        return False
    resources = session.resources()
    return resources.fits(*_memory(rows, settings, resources))


def covariance_suits(rows: Rows, settings: Settings, session: Session) -> bool:
    """Unless the user chose how to work with the kernel matrix, or that is the smaller one."""
    free = settings.eigen_solver == session.compute.kernel_storage == "auto"
    if not (free and settings.formula in FACTORED and rows.n_features < len(rows)):
        return False
    # A few products with wide sparse rows cost less than their covariance.
    return not (rows.is_sparse and rows.n_features > _SPARSE_UP_TO and settings.n_components)


def _memory(rows: Rows, settings: Settings, resources: Resources) -> tuple[float, float]:
    matrix = 8 * rows.n_features**2
    working = 6 if settings.formula == Linear() else 14  # a block's unit rows take two more copies
    task = (RESULTS_PER_THREAD + working) * matrix + resources.chunk_bytes(rows)
    return 5 * matrix, resources.threads_per_worker * task


def explain_covariance(rows: Rows, settings: Settings, resources: Resources) -> dict[str, str]:
    d = rows.n_features
    seconds = len(rows) * d * (4e-8 + 3e-11 * d) / resources.n_threads
    return {
        "Method": f"exact, through the {d:,} x {d:,} covariance",
        "Storage": "none: no kernel matrix is formed",
        "Memory": resources.explain(*_memory(rows, settings, resources)),
        "Disk": "none for the kernel",
        "Time": resources.explain_time(seconds),
    }


def fit_covariance(rows: Rows, settings: Settings, session: Session) -> Model:
    n, d, kernel = len(rows), rows.n_features, settings.formula
    session.resources().require_chunks_fit(rows)
    measure = _of_rows if kernel == Linear() else _of_unit_rows
    statistics, scaling, mean, scatter = measure(rows, settings, session)

    total = float(scatter.trace())
    noise = max(32 * np.finfo(float).eps * (total + n * mean @ mean), 1e-290)
    count = min(settings.n_components, n) if isinstance(settings.n_components, int) else d
    pairs = solve_dense(scatter, Goal(min(count, d), 0.0, noise))
    real = int((pairs.values > noise).sum())
    if settings.variance_share:
        count = count_holding(settings.variance_share, pairs.values, total) or real
    elif settings.n_components is None:
        count = real
    real, count = min(real, count), max(count, 1)
    values, axes = pairs.values[:real], pairs.vectors[:, :real]
    # For v = X u / sqrt(value), the kernel's residual is X r / sqrt(value).
    r = scatter @ axes - axes * values
    errors = (np.sqrt(np.abs((r * (scatter @ r)).sum(axis=0)) / values) + noise) / values
    values, errors = (np.pad(part, (0, count - real)) for part in (values, errors))

    points = np.vstack([mean, axes.T])
    basis, weights = Rows.of(SparseRows(points) if rows.is_sparse else points), np.eye(real + 1)
    weights = np.pad(weights, ((0, 0), (0, count - real)))
    offset = points @ mean @ weights
    if kernel == Cosine():  # which scales the stored mean to unit length
        weights[0] *= np.linalg.norm(mean)
    spread = (statistics.variance / (1 if scaling.scale is None else scaling.scale**2)).mean()
    spread += 0 if settings.standardize else statistics.mean.var()
    model = Model(
        method="exact",
        n_samples=n,
        gamma=Polynomial(settings.gamma).resolved(Data(statistics.sample, spread, scaling)).gamma,
        training_range=TrainingRange.of(statistics),
        projection=Projection(kernel, scaling, basis, weights[:, 1:], offset[1:]),
        mean_term=Projection(kernel, scaling, basis, weights[:, :1], offset[:1] / 2),
        eigenvalues=values,
        eigenvalue_error=errors,
        residuals=errors,
        total_variance=total,
        eigenvectors=None,
        n_passes=0,
        details={
            "eigen_solver": "covariance",
            "kernel_storage": "none",
            "precision": "float64",
            "tol": settings.tolerance(n),
        },
        notes=() if statistics.variance.any() else (CONSTANT,),
    )
    return oriented(model, replace(rows, scaling=scaling), session)


def _of_rows(rows: Rows, settings: Settings, session: Session) -> _Features:
    """In one pass. Measured from a row, a large offset costs no digits."""
    d, rng = rows.n_features, np.random.default_rng(settings.random_state)
    origin = np.zeros(d) if rows.is_sparse else Scaling()(rows.part(slice(0, 1)).read()[0])
    statistics = column_statistics(rows, rng, session, origin)
    mean = origin + statistics.mean
    scale = (
        deviations(mean, statistics.variance, rows.indicators)
        if settings.standardize
        else np.ones(d)
    )
    center = origin if rows.is_sparse else mean
    scaling = Scaling(None if rows.is_sparse else center, scale if settings.standardize else None)
    left_over = (statistics.mean - (center - origin)) / scale
    scatter = statistics.scatter / np.outer(scale, scale)
    return _Features(replace(statistics, mean=mean), scaling, left_over, scatter)


def _of_unit_rows(rows: Rows, settings: Settings, session: Session) -> _Features:
    """In two passes, since a row's length depends on the scaling."""
    rng = np.random.default_rng(settings.random_state)
    statistics, scaling = column_statistics(rows, rng, session), Scaling()
    if settings.standardize:
        scaling = Scaling(
            statistics.mean, deviations(statistics.mean, statistics.variance, rows.indicators)
        )
    units = column_statistics(
        rows, rng, session, np.zeros(rows.n_features), partial(_unit_rows, scaling)
    )
    return _Features(statistics, scaling, units.mean, units.scatter)


def _unit_rows(scaling: Scaling, block: np.ndarray) -> np.ndarray:
    return features(scaling(block), Cosine())
