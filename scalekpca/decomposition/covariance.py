"""The linear and cosine kernels through the d x d covariance of their features.

With F the N x d centred features, Kc = F F' has the nonzero eigenvalues of the scatter F'F.
If F'F u = λ u, the kernel's eigenvector is F u / √λ, and a row's score is (f - mean)·u.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from scalekpca.decomposition.base import Route
from scalekpca.decomposition.component_count import count_holding
from scalekpca.decomposition.signs import oriented
from scalekpca.kernels import Cosine, Polynomial
from scalekpca.kernels.base import Data
from scalekpca.model.fitted import Model
from scalekpca.model.report import FitReport
from scalekpca.model.spectrum import Spectrum
from scalekpca.operators.factored import features
from scalekpca.operators.projection import Projection
from scalekpca.points import SparseRows
from scalekpca.prepare.precision import float64_noise
from scalekpca.prepare.problem import CONSTANT, deviations
from scalekpca.prepare.settings import Settings
from scalekpca.prepare.statistics import ColumnStatistics, column_statistics
from scalekpca.prepare.training_range import TrainingRange
from scalekpca.rows.source import Rows, Scaling
from scalekpca.runtime.executor import RESULTS_PER_THREAD
from scalekpca.runtime.rates import FLOAT64_BYTES, RATES
from scalekpca.runtime.resources import Resources
from scalekpca.runtime.session import Session
from scalekpca.solvers.base import Goal
from scalekpca.solvers.dense import solve_dense

_SPARSE_UP_TO = 2000  # features, above which products with sparse rows cost less
# Arrays the size of the covariance: in the solve, and in a task. Unit rows take more copies.
_SOLVER_MATRICES, _LINEAR_MATRICES, _COSINE_MATRICES = 5, 6, 14


class _Features(NamedTuple):
    statistics: ColumnStatistics  # of the rows as given
    scaling: Scaling
    mean: np.ndarray  # of the scaled rows' features: next to zero, if the scaling centres them
    scatter: np.ndarray


class CovarianceRoute(Route):
    method = "exact"

    @property
    def fits(self) -> bool:
        resources = self.session.resources()
        return resources.fits(*_memory(self.rows, self.settings, resources))

    @property
    def n_components(self) -> int:
        return self.settings.first_count(self.rows.n_features)

    def explain(self) -> dict[str, str]:
        resources, d = self.session.resources(), self.rows.n_features
        per_cell = RATES.covariance_cell + RATES.covariance_product * d
        seconds = len(self.rows) * d * per_cell / resources.n_threads
        return {
            "Method": f"exact, through the {d:,} x {d:,} covariance",
            "Storage": "none: no kernel matrix is formed",
            "Memory": resources.explain(*_memory(self.rows, self.settings, resources)),
            "Disk": "none for the kernel",
            "Time": resources.explain_time(seconds),
        }

    def run(self, copy: bool) -> Model:
        return _fit(self.rows, self.settings, self.session)


def covariance_suits(rows: Rows, settings: Settings, session: Session) -> bool:
    """Unless the user chose how to work with the kernel matrix, or that is the smaller one."""
    free = settings.eigen_solver == session.compute.kernel_storage == "auto"
    if not (free and settings.formula.has_features and rows.n_features < len(rows)):
        return False
    # A few products with wide sparse rows cost less than their covariance.
    return not (rows.is_sparse and rows.n_features > _SPARSE_UP_TO and settings.n_components)


def _memory(rows: Rows, settings: Settings, resources: Resources) -> tuple[float, float]:
    matrix = FLOAT64_BYTES * rows.n_features**2
    working = _LINEAR_MATRICES if settings.formula.is_linear else _COSINE_MATRICES
    task = (RESULTS_PER_THREAD + working) * matrix + resources.chunk_bytes(rows)
    return _SOLVER_MATRICES * matrix, resources.threads_per_worker * task


def _fit(rows: Rows, settings: Settings, session: Session) -> Model:
    n, d, kernel = len(rows), rows.n_features, settings.formula
    session.resources().require_chunks_fit(rows)
    measure = _of_rows if kernel.is_linear else _of_unit_rows
    statistics, scaling, mean, scatter = measure(rows, settings, session)

    total = float(scatter.trace())
    noise = float64_noise(total + n * mean @ mean)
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
    if not kernel.is_linear:  # which scales the stored mean to unit length
        weights[0] *= np.linalg.norm(mean)
    spread = (statistics.variance / (1 if scaling.scale is None else scaling.scale**2)).mean()
    spread += 0 if settings.standardize else statistics.mean.var()
    gamma = Polynomial(settings.gamma).resolved(Data(statistics.sample, spread, scaling)).gamma
    details = {"eigen_solver": "covariance", "kernel_storage": "none", "precision": "float64"}
    model = Model(
        projection=Projection(kernel, scaling, basis, weights[:, 1:], offset[1:]),
        mean_term=Projection(kernel, scaling, basis, weights[:, :1], offset[:1] / 2),
        holds_rows=False,
        training_range=TrainingRange.of(statistics),
        spectrum=Spectrum(values, errors, errors, total),
        report=FitReport(
            "exact",
            n,
            gamma,
            details=details | {"tol": settings.tolerance(n)},
            notes=() if statistics.variance.any() else (CONSTANT,),
        ),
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
