"""One Nyström model, from a given number of landmarks and one pass over the rows.

A row's coordinates along the sketch's axes are c(x) = k(x, landmarks) @ weights - offset. The pass
sums their mean m and their scatter S = Σ (c - m)(c - m)'. Each eigenpair (λ, u) of S is a
component, with the scores (c(x) - m)·u and the eigenvector scores / √λ.

The total variance is trace(K) - N g. With l the mean kernel term and E the remainder that the
probes measure, the kernel's grand mean is g = 2 mean(l) + |m|² + mean(E).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scalekpca.decomposition.nystrom.error import estimate_error
from scalekpca.decomposition.nystrom.plan import NystromPlan
from scalekpca.decomposition.nystrom.probes import Probes
from scalekpca.lowrank.moments import FeatureMoments, Outliers, feature_moments
from scalekpca.lowrank.sketch import NEGLIGIBLE_VARIANCE, Sketch, leverage_sample, make_sketch
from scalekpca.model.fitted import Model
from scalekpca.model.report import FitReport
from scalekpca.model.spectrum import Spectrum
from scalekpca.operators.projection import Projection
from scalekpca.points import squared_norms
from scalekpca.prepare.precision import choose_precision, float32_errors, float32_reach
from scalekpca.prepare.problem import Problem
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session
from scalekpca.tiling import FEW_ROWS

_KEPT_FRACTION = 0.25  # of the memory, for coordinates that save a pass
_KEPT_BYTES = 250e6  # the most that they take, unless the rows themselves take more
_CHECKED_FROM, _KEPT_FROM = 1 / 2, 1 / 8  # an axis's variance, over the last wanted one
_LEAST_VALUE = 1e-14  # of the largest eigenvalue, so that rounding leaves none at or below zero
_TINY = 1e-300  # in place of a zero divisor
_FLOAT32_TEST_ROWS = 1000  # held-out ones are thinned to between this many and twice that
_SCORE_ROUNDING, _PROBE_ROUNDING = 0.005, 0.1  # the fractions of approx_tol that float32 may take


@dataclass(frozen=True)
class NystromFit:
    model: Model  # with components of either sign
    sketch: Sketch
    outliers: Outliers
    scores: np.ndarray | None  # of the training rows, if they came at no cost
    spanned: float  # the variance within the landmarks' span, roughly

    def first(self, count: int) -> "NystromFit":
        scores = None if self.scores is None else self.scores[:, :count].copy()
        return replace(self, model=self.model.first(count), scores=scores)

    @property
    def error(self) -> float:
        return self.model.spectrum.eigenvalue_error.max()


class _Subspace(NamedTuple):
    """The sketch's leading axes. All rows then decide the components within them."""

    rank: int
    checked: int  # the axes that the components may be made of, whose error is measured
    smallest: float  # the last wanted variance
    remainder_bound: float  # the most variance in any direction outside


def fit_landmarks(
    problem: Problem,
    settings: Settings,
    plan: NystromPlan,
    rng: np.random.Generator,
    session: Session,
) -> NystromFit:
    rows, n, count, rule = problem.rows, len(problem.rows), plan.count, settings.landmarks
    pool = leverage_sample(problem, count, plan.sample_size, rng, session)
    sketch = make_sketch(problem, pool, plan.landmarks, rng, rule)
    reach = float32_reach(squared_norms(pool.points).max())
    del pool

    space = _subspace(problem, sketch, plan, rng)
    projection = sketch.projection(problem, sketch.axes[:, : space.rank], 0.0)
    projection = projection.beside(sketch.mean_kernel_term(problem))
    held_out = projection.values(sketch.held_out.points)
    if _float32_suffices(projection, sketch, held_out, space.smallest, settings, session):
        projection = replace(projection, float32_reach=reach)
    probes = Probes.draw(sketch, projection, held_out, space.checked, plan, rng)

    kept = _room_for_coordinates(rows, space.rank, projection, session)
    moments = feature_moments(rows, projection, session, kept, probes)

    mean, (values, axes) = moments.mean, moments.principal_axes()
    values = np.maximum(values, _LEAST_VALUE * values.max(initial=0))

    units = axes[:, : space.checked] / np.sqrt(values[: space.checked])
    at_probes, remainders = (probes.values[:, 1:] - mean) @ units, _remainders(moments, units)
    shortfalls, residuals = estimate_error(
        values[: space.checked],
        at_probes,
        remainders,
        probes.weights,
        space.remainder_bound,
        count,
    )
    # The model nearly gives the mean kernel value; the probes supply the rest.
    unmodelled = np.average(moments.probed[:, 0], weights=probes.weights) / n
    grand_mean = 2 * moments.average_mean_term + mean @ mean + unmodelled

    found = min(count, len(values))
    returned = count if settings.n_components else max(found, 1)
    eigenvalues = np.pad(values[:found], (0, returned - found))
    rotation = np.pad(axes[:, :found], ((0, 0), (0, returned - found)))
    shortfalls, residuals = shortfalls[:returned], residuals[:returned]
    weights, offset = projection.weights[:, 1:], projection.offset[1:] + mean
    precision = "float32" if projection.float32_reach else "float64"
    details = {"precision": precision, "n_landmarks": sketch.features.rank}
    model = Model(
        projection=replace(projection, weights=weights @ rotation, offset=offset @ rotation),
        mean_term=sketch.mean_kernel_term(problem, sketch.axes[:, : space.rank] @ mean),
        holds_rows=False,
        training_range=problem.training_range,
        spectrum=Spectrum(
            eigenvalues,
            eigenvalue_error=shortfalls / np.maximum(eigenvalues + shortfalls, _TINY),
            residuals=residuals / np.where(eigenvalues > 0, eigenvalues, np.inf),
            total_variance=float(moments.self_similarity - n * grand_mean),
        ),
        report=FitReport("nystrom", n, problem.gamma, details=details),
    )
    scores = None if kept is None else _rotated(kept, mean, rotation)
    spanned = values.sum() + sketch.variances[space.rank :].sum()
    return NystromFit(model, sketch, moments.outliers, scores, spanned)


def _subspace(
    problem: Problem, sketch: Sketch, plan: NystromPlan, rng: np.random.Generator
) -> _Subspace:
    """The sample ranks axes only roughly, so every one that comes near the wanted ones is kept."""
    variances = sketch.variances[: 0 if problem.constant else sketch.numerical_rank]
    enough = len(variances) >= plan.count
    smallest = variances[plan.count - 1] if enough else NEGLIGIBLE_VARIANCE * variances.sum()
    bound = sketch.remainder_norm_bound(smallest, rng) if smallest else sketch.total_unexplained
    checked = max(plan.checked, int((variances + bound >= smallest * _CHECKED_FROM).sum()))
    rank = max(plan.rank, checked, int((variances >= smallest * _KEPT_FROM).sum()))
    bound += variances[rank:].max(initial=0)
    return _Subspace(min(rank, len(variances)), min(checked, len(variances)), smallest, bound)


def _room_for_coordinates(
    rows: Rows, rank: int, projection: Projection, session: Session
) -> np.ndarray | None:
    """Keeping them saves a pass. It is for rows in memory, and only within bounds."""
    dtype = np.dtype(np.float32 if projection.float32_reach else np.float64)
    room = min(session.resources().memory * _KEPT_FRACTION, max(rows.nbytes, _KEPT_BYTES))
    fits = rows.in_memory and 0 < len(rows) * rank * dtype.itemsize < room
    return np.empty((len(rows), rank), dtype) if fits else None


def _rotated(coordinates: np.ndarray, mean: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    scores = coordinates @ rotation.astype(coordinates.dtype)
    return scores - mean @ rotation


def _remainders(moments: FeatureMoments, units: np.ndarray) -> np.ndarray:
    """The true kernel less the model's, times each eigenvector `coordinates @ units`, at probes."""
    checked, mean, scatter = slice(units.shape[1]), moments.mean, moments.scatter
    row_sums, products = moments.probed[:, 0], moments.probed[:, 1:]
    of_coordinates = products - np.outer(row_sums, mean[checked])
    # The eigenvectors lie almost wholly among the checked coordinates.
    lengths = np.sqrt(scatter.diagonal()[checked])[:, None]
    correlations = scatter[checked, checked] / (lengths * lengths.T)
    mixtures = np.linalg.lstsq(correlations, scatter[checked] @ units / lengths)[0] / lengths
    return of_coordinates @ mixtures


def _float32_suffices(
    projection: Projection,
    sketch: Sketch,
    true: np.ndarray,
    smallest: float,
    settings: Settings,
    session: Session,
) -> bool:
    """Whether rounding is a small part of approx_tol, judged on the held-out rows."""
    asked, (points, weights) = session.compute.precision, sketch.held_out
    if asked == "float64" or (asked == "auto" and weights.sum() <= FEW_ROWS):
        return False
    every = slice(None, None, max(1, len(points) // _FLOAT32_TEST_ROWS))
    errors = float32_errors(projection, points[every], true[every])
    squared_errors = every.step * weights[every] @ errors**2
    # A coordinate's error moves its own eigenvalue, and the probes' sums move all of them.
    scales = np.maximum(sketch.variances[: projection.width - 1], smallest)
    in_scores = np.sqrt((squared_errors[1:] / scales).max(initial=0))
    in_probes = np.sqrt(squared_errors[0] * weights.sum()) / (smallest or _TINY)
    tol = settings.approx_tol
    suffices = in_scores <= _SCORE_ROUNDING * tol and in_probes <= _PROBE_ROUNDING * tol
    return choose_precision(asked, suffices, f"approx_tol={tol:g}") == "float32"
