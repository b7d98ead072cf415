"""The coordinates in which classes are told apart, and their sums over all rows.

With F the rows' features in the landmarks' span and Y their classes' indicators, one pass sums
Y'F and F'F. The regression needs nothing else of all the rows.
"""

from bisect import bisect
from dataclasses import dataclass, replace

import numpy as np

from scalekpca.centering import remove_means
from scalekpca.lowrank.feature_map import FeatureMap
from scalekpca.lowrank.landmarks import LandmarkFit, choose_landmarks, lloyd
from scalekpca.operators.base import require_finite_kernel
from scalekpca.operators.projection import Projection
from scalekpca.points import group_sums, squared_norms, stack, typical_row
from scalekpca.prepare.precision import choose_precision, float32_errors, float32_reach
from scalekpca.prepare.problem import Problem
from scalekpca.prepare.sampling import Sample, take
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.executor import RESULTS_PER_THREAD
from scalekpca.runtime.rates import FLOAT64_BYTES
from scalekpca.runtime.resources import Resources
from scalekpca.runtime.session import Session
from scalekpca.solvers.ridge import solve_dense_ridge
from scalekpca.tiling import FEW_ROWS, spans

LEFT_OUT_ROWS = 4000  # the most by which alpha is chosen and the accuracy judged
_ROWS_PER_CENTER = 12  # that k-means runs on
_ROUGH_FIT_RATIO = 6  # the rough fit has this many times fewer landmarks
_LEAST_MISFIT = 0.1  # so that rows which are classified well still draw some centres
_FAINT = 1e-7  # of its own size. With many rows, a landmark that adds less only costs time.
# The usual landmarks: by the features within bounds, or by the classes if that gives more.
_LANDMARKS_PER_FEATURE, _LEAST_LANDMARKS, _MOST_FOR_FEATURES = 40, 500, 2200
_LANDMARKS_PER_CLASS, _MOST_FOR_CLASSES = 10, 4000
_TASK_ROWS = 2048  # of the rough fit
_TESTED_ROWS, _TESTED_EXTREMES = 128, 16  # on which float32 is tried: any, and the farthest out
_WORK_PER_FEATURE = 50  # a row's cost in kernel values, for whitening and F'F


def stratified(
    codes: np.ndarray, size: int, rng: np.random.Generator, without: np.ndarray | None = None
) -> np.ndarray:
    """About `size` ascending indices, in which a class counts by the root of its rows."""
    usable = np.ones(len(codes), bool)
    if without is not None:
        usable[without] = False
    if size >= usable.sum():
        return np.flatnonzero(usable)
    counts = np.bincount(codes[usable])
    order, ends = np.argsort(np.where(usable, codes, len(counts)), kind="stable"), np.cumsum(counts)
    wanted = np.minimum(counts, np.ceil(size * counts**0.5 / (counts**0.5).sum()).astype(int))
    drawn = [
        end - 1 - rng.choice(n, k, False) for end, n, k in zip(ends, counts, wanted, strict=True)
    ]
    return np.sort(order[np.concatenate(drawn)])


def memory(rank: int, rows: Rows, resources: Resources) -> tuple[float, float]:
    """Peak bytes for this many features: here, and for each worker's tasks."""
    block = min(len(rows), rows.block_rows) * (2 * rows.width + 3 * rank)
    sums = (RESULTS_PER_THREAD + 2) * rank**2
    task = FLOAT64_BYTES * (sums + block) + resources.chunk_bytes(rows)
    solving = 5 * rank**2
    choosing = min(len(rows), _ROWS_PER_CENTER * rank) * (2 * rows.width + rank // 3)
    testing = 2 * rank**2 + 3 * min(len(rows), LEFT_OUT_ROWS) * rank
    return FLOAT64_BYTES * max(solving, choosing, testing), resources.threads_per_worker * task


def landmark_count(rows: Rows, n_classes: int, settings: Settings) -> int:
    count = settings.fixed_landmarks
    if count is None:
        count = len(rows)
        if count > FEW_ROWS:
            by_features = max(_LEAST_LANDMARKS, _LANDMARKS_PER_FEATURE * rows.width)
            by_classes = _LANDMARKS_PER_CLASS * n_classes
            count = max(min(by_features, _MOST_FOR_FEATURES), min(by_classes, _MOST_FOR_CLASSES))
    return min(count, len(rows)) if isinstance(settings.landmarks, str) else count


def threads_within_limit(rank: int, rows: Rows, resources: Resources, setting: str) -> int:
    """A short limit costs threads, and never features. `setting` is what asks for fewer."""

    def fits(rank: int, resources: Resources) -> bool:
        return resources.fits(*memory(rank, rows, resources))

    while not fits(rank, resources) and not resources.worker_limit and resources.n_threads > 1:
        fewer = resources.n_threads - 1
        resources = replace(resources, n_threads=fewer, threads_per_worker=fewer)
    most = bisect(range(1, rank), False, key=lambda count: not fits(count, resources))
    suggested = most * 9 // 10  # a tenth fewer, since what a process holds varies
    remedy = f"set {setting} to at most {suggested:,}, which may be less accurate"
    what = f"Fisher's analysis in {rank:,} dimensions"
    resources.require(what, *memory(rank, rows, resources), remedy=remedy if most > 1 else "")
    return resources.n_threads


def landmark_features(
    problem: Problem,
    codes: np.ndarray,
    tested: np.ndarray,
    count: int,
    rule: str | np.ndarray,
    rng: np.random.Generator,
    session: Session,
) -> Projection:
    """Orthonormal coordinates in the landmarks' span. Every class gets landmarks of its own.

    The `tested` rows help to choose none, or they would be classified better than new ones.
    """
    rows, kernel = problem.rows, problem.kernel
    start = FeatureMap.at(kernel, typical_row(problem.sample))
    require_finite_kernel(start.lengths(problem.sample))
    chooser = _ClassLandmarks(start, rows, codes, tested, rng, session)
    choose_landmarks(chooser, rule, count, rows)
    features = chooser.map
    basis = Rows.of(features.basis)
    projection = Projection(kernel, rows.scaling, basis, features.whitening, features.offset)
    if session.compute.precision == "float64" or count >= len(rows) or not features.rank:
        return projection
    return _in_float32_if_right(projection, problem.sample, session)


@dataclass
class _ClassLandmarks:
    """Chooses landmarks among rows in which a rare class is well represented."""

    map: FeatureMap
    rows: Rows
    codes: np.ndarray
    tested: np.ndarray
    rng: np.random.Generator
    session: Session

    def add(self, candidates: np.ndarray) -> None:
        self.map = self.map.extended(candidates)

    def add_uniform(self, count: int) -> None:
        if count >= len(self.rows):
            self.add(take(self.rows, np.arange(len(self.rows)), self.session))
        else:
            self.map = self.map.extended(self._drawn(count)[0], _FAINT)

    def add_pivots(self, rank: int) -> None:
        points, _ = self._drawn(2 * rank)
        fit = LandmarkFit(self.map, Sample(points, np.ones(len(points))), rank, self.rng)
        fit.add_pivots(rank)
        self.map = fit.map

    def add_kmeans(self, count: int) -> None:
        points, classes = self._drawn(_ROWS_PER_CENTER * count)
        self._add_centers(Sample(points, np.ones(len(points))), classes, count)

    def add_usual(self, count: int, is_sparse: bool) -> None:
        """Centres are worth most where a first, rough fit is wrong."""
        if is_sparse:
            self.add_uniform(count)
            return
        points, classes = self._drawn(_ROWS_PER_CENTER * count)
        few = stratified(classes, count // _ROUGH_FIT_RATIO, self.rng)
        misfits = _misfit(self.map.extended(points[few], _FAINT), points, classes, self.session)
        self._add_centers(Sample(points, _LEAST_MISFIT + misfits), classes, count)

    def _drawn(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        indices = stratified(self.codes, count, self.rng, self.tested)
        return take(self.rows, indices, self.session), self.codes[indices]

    def _add_centers(self, sample: Sample, classes: np.ndarray, count: int) -> None:
        centers = _centers(sample, classes, count, self.rng, self.session)
        self.map = self.map.extended(centers, _FAINT)


def _misfit(
    features: FeatureMap, points: np.ndarray, classes: np.ndarray, session: Session
) -> np.ndarray:
    """How far a regression on these features leaves each point from its class's indicator."""
    shared = session.executor.broadcast(features)
    tasks = [(shared, points[span]) for span in spans(len(points), _TASK_ROWS)]
    values = stack(session.executor.gather("Choosing landmarks", FeatureMap.__call__, tasks))
    remove_means(values)
    targets, gram = remove_means(np.eye(classes.max() + 1)[classes]), values.T @ values
    slopes = solve_dense_ridge(gram, values.T @ targets, _FAINT * gram.trace() or 1)
    return np.sqrt(squared_norms(targets - values @ slopes))


def _centers(
    sample: Sample, classes: np.ndarray, count: int, rng: np.random.Generator, session: Session
) -> np.ndarray:
    """Weighted k-means within each class, which also costs less than one over all."""
    tasks = []
    for code in np.unique(classes):
        points, weights = (part[classes == code] for part in sample)
        size = max(1, int(count * weights.sum() / sample.weights.sum()))
        first = np.argsort(rng.exponential(size=len(points)) / weights)[:size]
        tasks.append((Sample(points, weights), points[first]))
    return stack(session.executor.gather("Choosing landmarks", lloyd, tasks))


def _in_float32_if_right(
    projection: Projection, sample: np.ndarray, session: Session
) -> Projection:
    norms = squared_norms(sample)
    points = sample[np.r_[:_TESTED_ROWS, np.argsort(norms)[-_TESTED_EXTREMES:]] % len(sample)]
    true = projection.values(points)
    error = (float32_errors(projection, points, true) ** 2).mean(axis=0).max()
    # Rounding acts as a ridge, which must be slight beside any that could be chosen.
    is_slight = error <= _FAINT * np.median(squared_norms(true))
    if choose_precision(session.compute.precision, is_slight, "Fisher's accuracy") == "float64":
        return projection
    return replace(projection, float32_reach=float32_reach(norms.max()))


@dataclass
class ClassSums:
    sums: np.ndarray  # of each class's features
    products: np.ndarray

    def add(self, other: "ClassSums") -> None:
        self.sums += other.sums
        self.products += other.products


def sum_classes(features: Projection, rows: Rows, codes: np.ndarray, session: Session) -> ClassSums:
    rank, n_classes = features.width, int(codes.max()) + 1
    moments = ClassSums(np.zeros((n_classes, rank)), np.zeros((rank, rank)))
    session.stream(
        "Summing the classes",
        _sum_part,
        rows,
        (features.placed(session), n_classes),
        lambda _, part: moments.add(part),
        work=len(features.basis) + _WORK_PER_FEATURE * rank,
        least=2 * rank,
        beside=[codes],
    )
    return moments


def _sum_part(rows: Rows, codes: np.ndarray, features: Projection, n_classes: int) -> ClassSums:
    moments = ClassSums(np.zeros((n_classes, features.width)), np.zeros((features.width,) * 2))
    for span, values in features.blocks(rows):
        sums = group_sums(values, codes[span], n_classes)
        values = values.astype(np.float32) if features.float32_reach else values
        moments.add(ClassSums(sums, values.T @ values))
    return moments
