"""A low-rank sketch of the kernel, made on a sample. Nyström and the exact method build on it.

With f the landmarks' features, and w and m the sample's weights and mean, the axes U and their
variances are the eigenpairs of Σ w (f - m)(f - m)'. Then

    k(x, y) ≈ l(x) + l(y) + c(x)·c(y),    c(x) = U' (f(x) - m),

where the mean kernel term l(x) is x's kernel value with that mean, less half of the mean's own.
"""

from dataclasses import dataclass, replace

import numpy as np

from scalekpca.centering import center_sample
from scalekpca.lowrank.feature_map import FeatureMap
from scalekpca.lowrank.landmarks import LandmarkFit, choose_landmarks
from scalekpca.operators.projection import Projection
from scalekpca.points import typical_row
from scalekpca.prepare.problem import Problem
from scalekpca.prepare.sampling import Pool, Sample, draw_pool
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session

_HELD_OUT = 0.3  # of the pool, to judge landmarks by rows that did not shape them
_HITS = 32  # probes expected in a group that is large enough to matter
_SPARE_LANDMARKS = 40  # of the leverage sample, beyond two for each component
_MOST_PROBES = 2000  # expected, since their whole kernel matrix is formed
_SLIPPED_DRAWS = 4  # a group that expects this few draws may get none
_POWER_VECTORS, _POWER_STEPS = 4, 12  # of subspace iteration, for a rough largest eigenvalue
_LEAST_RIDGE, _TINY = 1e-9, 1e-300  # of the total variance, and in place of zero
NEGLIGIBLE_VARIANCE = 1e-13  # relative. An axis with less holds only rounding.


@dataclass(frozen=True)
class Sketch:
    features: FeatureMap
    axes: np.ndarray  # the sample's principal directions among the features
    variances: np.ndarray  # along them, summed over all rows: roughly the eigenvalues
    mean: np.ndarray  # of the features
    held_out: Sample
    unexplained: np.ndarray  # for each held-out point

    @property
    def numerical_rank(self) -> int:
        """How many axes hold more than rounding."""
        return int((self.variances > NEGLIGIBLE_VARIANCE * self.variances.max(initial=0)).sum())

    @property
    def total_unexplained(self) -> float:
        return float(self.held_out.weights @ self.unexplained)

    def projection(self, problem: Problem, axes: np.ndarray, float32_reach: float) -> Projection:
        """Each row's coordinates along `axes`, roughly centred."""
        features = self.features
        weights, offset = features.whitening @ axes, (features.offset + self.mean) @ axes
        basis = Rows.of(features.basis)
        return Projection(
            problem.kernel, problem.rows.scaling, basis, weights, offset, float32_reach
        )

    def mean_kernel_term(self, problem: Problem, moved: np.ndarray | float = 0.0) -> Projection:
        """Each row's kernel value with the sample's mean among the features, or one `moved` from
        it, less half of that mean's own."""
        features, mean = self.features, self.mean + moved
        weights = features.whitening @ mean
        weights[0] += 1  # the origin
        own = problem.kernel.diagonal(features.basis[:1]) + (2 * features.offset + mean) @ mean
        basis = Rows.of(features.basis)
        return Projection(problem.kernel, problem.rows.scaling, basis, weights[:, None], own / 2)

    def remainder_norm_bound(self, scale: float, rng: np.random.Generator) -> float:
        """An upper estimate of the largest eigenvalue of what the landmarks leave out.

        It is sharp enough to tell whether that comes near `scale`, if the sample allows.
        """
        points, weights = self.held_out
        mass = weights * self.unexplained
        if not mass.any():
            return 0.0
        chances = np.minimum(mass * min(_HITS / scale, _MOST_PROBES / mass.sum()), 1)
        drawn = rng.random(len(mass)) < chances
        if drawn.sum() < 2:
            return float(mass.sum())
        # A group this small could have slipped between the draws.
        per_draw = (mass[drawn] / chances[drawn] - self.unexplained[drawn]).mean()
        slipped = _SLIPPED_DRAWS * per_draw
        known = self.features(points[drawn])
        left_out = self.features.gram(points[drawn], points[drawn])
        left_out -= known @ known.T
        left_out = center_sample(left_out, weights[drawn] / chances[drawn])
        return float(min(max(_largest_eigenvalue(left_out, rng), slipped), mass.sum()))


def leverage_rank(count: int) -> int:
    """The few landmarks against which rows are scored for a fit of `count` components."""
    return 2 * count + _SPARE_LANDMARKS


def leverage_sample(
    problem: Problem, count: int, size: int, rng: np.random.Generator, session: Session
) -> Pool:
    """Sample rows by ridge leverage, so that every direction that matters is well represented.

    A row scores what a few landmarks cannot explain of it by directions common to many rows.
    Those directions come from other rows than the landmarks, or a rare group that happened to
    supply a landmark would pass for a common one.
    """
    rank, candidates, others = leverage_rank(count), problem.sample[::2], problem.sample[1::2]
    fit = LandmarkFit(_origin(problem), Sample(candidates, np.ones(len(candidates))), rank, rng)
    fit.add_uniform(rank // 2)
    fit.add_pivots(rank)
    features = fit.map(others) if len(others) else fit.features
    variances, axes = np.linalg.eigh(features.T @ features)
    variances = np.maximum(variances, 0)
    ridge = max(variances[:-count].max(initial=0), _LEAST_RIDGE * variances.sum(), _TINY)
    damped = axes * np.sqrt(variances / (variances + ridge))
    common = replace(fit.map, whitening=fit.map.whitening @ damped, offset=fit.map.offset @ damped)
    return draw_pool(problem.rows, common.unexplained, size, rng, session, work=2 * rank)


def make_sketch(
    problem: Problem,
    pool: Pool,
    count: int,
    rng: np.random.Generator,
    rule: str | np.ndarray = "auto",
) -> Sketch:
    """Choose `count` landmarks by a named rule, or take the points given."""
    fit = LandmarkFit(_origin(problem), pool.first(1 - _HELD_OUT), count, rng)
    choose_landmarks(fit, rule, count, problem.rows)

    features, weights = fit.features, fit.sample.weights
    mean = weights @ features / weights.sum()
    features -= mean
    features *= np.sqrt(weights)[:, None]
    variances, axes = np.linalg.eigh(features.T @ features)
    held_out = pool.last(_HELD_OUT)
    unexplained = fit.map.unexplained(held_out.points)
    return Sketch(fit.map, axes[:, ::-1], variances[::-1], mean, held_out, unexplained)


def _origin(problem: Problem) -> FeatureMap:
    return FeatureMap.at(problem.kernel, typical_row(problem.sample))


def _largest_eigenvalue(matrix: np.ndarray, rng: np.random.Generator) -> float:
    block = rng.normal(size=(len(matrix), _POWER_VECTORS))
    for _ in range(_POWER_STEPS):
        block = np.linalg.qr(matrix @ block)[0]
    return np.linalg.eigvalsh(block.T @ matrix @ block)[-1]
