"""The coordinates in which classes are told apart, and their sums over all rows."""

from bisect import bisect
from dataclasses import dataclass, replace

import numpy as np

from scalekpca.centering import remove_means
from scalekpca.errors import InputError
from scalekpca.lowrank.feature_map import FeatureMap
from scalekpca.lowrank.landmarks import LandmarkFit, lloyd
from scalekpca.operators.projection import Projection
from scalekpca.operators.sweep import require_finite_kernel
from scalekpca.points import SparseRows, group_sums, squared_norms, stack, typical_row
from scalekpca.prepare.problem import Problem
from scalekpca.prepare.sampling import Sample, take
from scalekpca.prepare.settings import Settings
from scalekpca.rows.source import Rows
from scalekpca.runtime.executor import RESULTS_PER_THREAD
from scalekpca.runtime.resources import Resources
from scalekpca.runtime.session import Session
from scalekpca.tiling import spans

ALL_ROWS_UP_TO, LEFT_OUT_ROWS = 2000, 4000
_ROWS_PER_CENTER = 12
_FAINT = 1e-7  # of its own size. With many rows, a landmark that adds less only costs time.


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
    task = 8 * ((RESULTS_PER_THREAD + 2) * rank**2 + block) + resources.chunk_bytes(rows)
    choosing = min(len(rows), _ROWS_PER_CENTER * rank) * (2 * rows.width + rank // 3)
    testing = 3 * min(len(rows), LEFT_OUT_ROWS) * rank
    return 8 * max(
        5 * rank**2, choosing, 2 * rank**2 + testing
    ), resources.threads_per_worker * task


def landmark_count(rows: Rows, n_classes: int, settings: Settings) -> int:
    count = settings.fixed_landmarks
    if count is None:
        count = len(rows)
        if count > ALL_ROWS_UP_TO:
            count = max(min(max(500, 40 * rows.width), 2200), min(10 * n_classes, 4000))
    return min(count, len(rows)) if isinstance(settings.landmarks, str) else count


def threads_within_limit(rank: int, rows: Rows, resources: Resources, setting: str) -> int:
    """A short limit costs threads, and never features. `setting` is what asks for fewer."""

    def fits(rank: int, resources: Resources) -> bool:
        return resources.fits(*memory(rank, rows, resources))

    while not fits(rank, resources) and not resources.worker_limit and resources.n_threads > 1:
        fewer = resources.n_threads - 1
        resources = replace(resources, n_threads=fewer, threads_per_worker=fewer)
    most = bisect(range(1, rank), False, key=lambda count: not fits(count, resources))
    remedy = f"set {setting} to at most {most * 9 // 10:,}, which may be less accurate"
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
    if not isinstance(rule, str):
        if rule.shape[1] != rows.n_features:
            raise InputError(
                f"The landmarks have {rule.shape[1]} features, but the rows have {rows.n_features}."
            )
        features = start.extended(SparseRows(rule) if rows.is_sparse else rows.scaling(rule))
    elif count >= len(rows):
        features = start.extended(take(rows, np.arange(len(rows)), session))
    elif rule == "uniform" or (rows.is_sparse and rule != "rpcholesky"):
        features = start.extended(
            take(rows, stratified(codes, count, rng, tested), session), _FAINT
        )
    elif rule == "rpcholesky":
        points = take(rows, stratified(codes, 2 * count, rng, tested), session)
        fit = LandmarkFit(start, Sample(points, np.ones(len(points))), count, rng)
        fit.add_pivots(count)
        features = fit.map
    else:
        indices = stratified(codes, _ROWS_PER_CENTER * count, rng, tested)
        points, classes, weights = (
            take(rows, indices, session),
            codes[indices],
            np.ones(len(indices)),
        )
        if rule == "auto":  # centres are worth most where a first, rough fit is wrong
            rough = start.extended(points[stratified(classes, count // 6, rng)], _FAINT)
            weights = 0.1 + _misfit(rough, points, classes, session)
        features = start.extended(
            _centers(Sample(points, weights), classes, count, rng, session), _FAINT
        )

    basis = Rows.of(features.basis)
    projection = Projection(kernel, rows.scaling, basis, features.whitening, features.offset)
    if session.compute.precision == "float64" or count >= len(rows) or not features.rank:
        return projection
    return _in_float32_if_right(projection, problem.sample, session)


def _misfit(
    features: FeatureMap, points: np.ndarray, classes: np.ndarray, session: Session
) -> np.ndarray:
    """How far a regression on these features leaves each point from its class's indicator."""
    shared = session.executor.broadcast(features)
    tasks = [(shared, points[span]) for span in spans(len(points), 2048)]
    values = stack(session.executor.gather("Choosing landmarks", FeatureMap.__call__, tasks))
    remove_means(values)
    targets, gram = remove_means(np.eye(classes.max() + 1)[classes]), values.T @ values
    gram += (1e-7 * gram.trace() or 1) * np.eye(len(gram))
    return np.sqrt(squared_norms(targets - values @ np.linalg.solve(gram, values.T @ targets)))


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
    points = sample[np.r_[:128, np.argsort(norms)[-16:]] % len(sample)]
    rough = replace(projection, float32_reach=4 * float(norms.max()))
    true = projection.values(points)
    error = ((rough.values(points) - true) ** 2).mean(axis=0).max()
    # Rounding acts as a ridge, which must be slight beside any that could be chosen.
    if error <= 1e-7 * np.median(squared_norms(true)):
        return rough
    if session.compute.precision == "float32":
        raise InputError("float32 cannot resolve these landmarks. Set precision to 'auto'.")
    return projection


@dataclass
class ClassSums:
    sums: np.ndarray  # of each class's features
    products: np.ndarray

    def add(self, other: "ClassSums") -> None:
        self.sums += other.sums
        self.products += other.products


def sum_classes(features: Projection, rows: Rows, codes: np.ndarray, session: Session) -> ClassSums:
    rank, n_classes = features.width, int(codes.max()) + 1
    totals = ClassSums(np.zeros((n_classes, rank)), np.zeros((rank, rank)))
    session.stream(
        "Summing the classes",
        _sum_part,
        rows,
        (features.placed(session), n_classes),
        lambda _, part: totals.add(part),
        work=len(features.basis) + 50 * rank,
        least=2 * rank,
        beside=[codes],
    )
    return totals


def _sum_part(rows: Rows, codes: np.ndarray, features: Projection, n_classes: int) -> ClassSums:
    totals = ClassSums(np.zeros((n_classes, features.width)), np.zeros((features.width,) * 2))
    for span, values in features.blocks(rows):
        sums = group_sums(values, codes[span], n_classes)
        values = values.astype(np.float32) if features.float32_reach else values
        totals.add(ClassSums(sums, values.T @ values))
    return totals
