"""Fitting Fisher's discriminant to rows and their classes.

With F the centred features and Y the classes' indicators, it finds F'F = U diag(λ) U' once. The
ridge coefficients for any alpha are then B = U diag(1 / (λ + alpha)) U' F'Y, so alpha is chosen by
leaving out sampled rows. A row's coordinates are f B, rotated to unit variance within the classes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scalekpca.analyses.fisher.discriminant import Probabilities, Regression
from scalekpca.analyses.fisher.exact import solve_exactly
from scalekpca.analyses.fisher.features import (
    LEFT_OUT_ROWS,
    landmark_count,
    landmark_features,
    stratified,
    sum_classes,
    threads_within_limit,
)
from scalekpca.analyses.fisher.settings import FisherSettings
from scalekpca.decomposition.covariance import covariance_suits
from scalekpca.decomposition.exact.planner import Planner
from scalekpca.decomposition.exact.route import planner_for
from scalekpca.decomposition.fit import fit
from scalekpca.decomposition.route import asks_for_nystrom, require_device_can_run
from scalekpca.errors import InputError
from scalekpca.model.basis import as_basis
from scalekpca.model.fitted import Fitted
from scalekpca.model.report import FitReport
from scalekpca.prepare.problem import Problem, prepare_problem, with_block_form
from scalekpca.prepare.sampling import take
from scalekpca.rows.source import Rows, Scaling
from scalekpca.runtime.session import Session
from scalekpca.tiling import FEW_ROWS

_MOST_CLASSES = 1000  # more are likely to be ids or measurements
_FEW_CLASSES = 20  # that are allowed even with under two rows each
_MOST_SPARSE_FEATURES = 10_000  # whose covariance takes 800 MB. More go through landmarks.
_ROWS_PER_TESTED = 3  # so that most rows are left to choose landmarks from
_LEAST_ALPHA = 1e-13  # of the total variance, below which a ridge is lost in rounding
# The alphas to try, as powers of ten times the total variance. float32's rounding acts as one.
_FLOAT32_POWERS, _FLOAT64_POWERS = np.arange(-8, 0.1, 0.5), np.arange(-10, 0.1, 0.5)


class Findings(NamedTuple):
    probabilities: Probabilities
    ratios: np.ndarray  # of between-class to within-class variance, for each coordinate
    alpha: float
    held_out_accuracy: float
    confusion: np.ndarray  # of the held-out rows, with the true classes in rows


def require_classes(classes: np.ndarray, n_rows: int) -> None:
    if len(classes) < 2:
        raise InputError("The labels have only one class, so there is nothing to tell apart.")
    if len(classes) > (most := min(_MOST_CLASSES, max(_FEW_CLASSES, n_rows // 2))):
        raise InputError(
            f"The labels have {len(classes):,} classes in {n_rows:,} rows, and the most is "
            f"{most:,}. If they are ids or measurements, choose another column."
        )


def fit_fisher(
    rows: Rows, codes: np.ndarray, options: FisherSettings, session: Session
) -> tuple[Fitted, Findings]:
    """`codes` numbers the rows' classes from 0, and all of them must occur."""
    settings, rng = options.for_kpca, np.random.default_rng(options.random_state)
    rows = with_block_form(rows, settings)
    require_device_can_run(rows, settings, session)
    session.require_readable(rows)
    counts = np.bincount(codes).astype(float)
    priors = (
        counts / len(rows) if options.priors == "observed" else np.ones(len(counts)) / len(counts)
    )
    few = len(rows) <= FEW_ROWS and not settings.fixed_landmarks
    n_tested = len(rows) if few else min(LEFT_OUT_ROWS, len(rows) // _ROWS_PER_TESTED)
    indices = stratified(codes, n_tested, rng)
    base, problem, planner = _features(rows, codes, indices, options, rng, session)
    features = base.projection
    if not features.width:  # all rows are equal
        features = replace(features, weights=np.zeros((len(features.basis), 1)), offset=np.zeros(1))
    n_threads = threads_within_limit(features.width, rows, session.resources(), "n_kpca_components")
    with session.with_threads(n_threads) as fewer:
        moments = sum_classes(features, rows, codes, fewer)
    mean = moments.sums.sum(axis=0) / len(rows)
    features = replace(features, offset=features.offset + mean)
    variances, axes = np.linalg.eigh(moments.products - len(rows) * np.outer(mean, mean))
    cross = axes.T @ (moments.sums - np.outer(counts, mean)).T
    regression = Regression(np.maximum(variances, 0), axes, cross, counts, priors)
    del moments

    sample = features.collect(Rows.of(take(rows.scaled(Scaling()), indices, session)), session)
    alphas = _alphas(options, regression, bool(features.float32_reach))
    best = regression.leave_one_out(sample, codes[indices], alphas, options.alpha == "auto")
    del sample

    found, holds_rows, report = best.discriminant, base.holds_rows, base.report
    if problem and planner:
        basis = as_basis(problem.rows, session)
        found, projection, n_sweeps = solve_exactly(
            problem, planner, features, regression, best, codes, rng
        )
        projection, holds_rows = replace(projection, basis=basis), True
        details = {"eigen_solver": "block"}
        report = replace(report, method="exact", details=details, n_passes=n_sweeps)
    else:
        projection = features.mixed(axes @ regression.coefficients(best.alpha) @ found.rotation)
    fitted = Fitted(
        projection=projection,
        holds_rows=holds_rows,
        training_range=base.training_range,
        report=replace(report, notes=report.notes + _notes(options, len(counts))),
    )
    confusion = best.confusion(codes[indices], counts)
    accuracy = float(confusion.diagonal() / confusion.sum(axis=1) @ counts / len(rows))
    return fitted, Findings(
        found.probabilities, found.ratios, float(best.alpha), accuracy, confusion
    )


def _notes(options: FisherSettings, n_classes: int) -> tuple[str, ...]:
    if (options.n_components or 0) < n_classes:
        return ()
    return (f"n_components was cut to {n_classes - 1}, one fewer than the classes.",)


def _features(
    rows: Rows,
    codes: np.ndarray,
    tested: np.ndarray,
    options: FisherSettings,
    rng: np.random.Generator,
    session: Session,
) -> tuple[Fitted, Problem | None, Planner | None]:
    """A model whose values are the features, and what it takes to go on to all rows, if asked."""
    settings = options.for_kpca
    positive, by_covariance = settings.formula.positive, covariance_suits(rows, settings, session)
    if rows.is_sparse and rows.n_features > _MOST_SPARSE_FEATURES:
        by_covariance = False
    linear = by_covariance and settings.formula.is_linear and not options.n_kpca_components
    if linear and options.alpha in ("auto", 0):
        # The linear discriminant ignores units, so its ridge must not depend on them.
        settings = settings.model_copy(update={"standardize": not rows.is_sparse})
    if not options.n_kpca_components and not positive and len(rows) > 2 * FEW_ROWS:
        raise InputError(
            f"The {settings.kernel_name} kernel can be indefinite, so landmarks cannot serve it. "
            "Set n_kpca_components, such as 100, to work in its positive components."
        )
    by_covariance = by_covariance and not asks_for_nystrom(settings)
    if options.n_kpca_components or not positive or by_covariance:
        return fit(rows, settings, session, copy=True), None, None

    n_classes = int(codes.max()) + 1
    count = landmark_count(rows, n_classes, settings)
    threads_within_limit(count, rows, session.resources(), "n_landmarks")
    whole, planner = count >= len(rows) and isinstance(settings.landmarks, str), None
    if settings.method == "exact" and not whole:
        rows = session.sendable(rows)
        planner = planner_for(rows, settings, session)
        planner = replace(planner, count=n_classes, solver="randomized", factored=False)
        planner.plan("float64")  # refuses before anything is read
    problem = prepare_problem(rows, settings, rng, session)
    if 2 * len(tested) >= len(rows):  # too few would be left to choose landmarks from
        tested = tested[:0]
    projection = landmark_features(problem, codes, tested, count, settings.landmarks, rng, session)
    method, details = ("exact", {}) if whole else ("nystrom", {"n_landmarks": projection.width})
    model = Fitted(
        projection=projection,
        holds_rows=False,
        training_range=problem.training_range,
        report=FitReport(method, len(rows), problem.gamma, 1, details, problem.notes),
    )
    return model, problem if planner else None, planner


def _alphas(options: FisherSettings, regression: Regression, in_float32: bool) -> np.ndarray:
    total = regression.variances.sum() or 1.0
    if options.alpha != "auto":
        return np.array([max(options.alpha, _LEAST_ALPHA * total)])
    return total * 10 ** (_FLOAT32_POWERS if in_float32 else _FLOAT64_POWERS)
