"""Starting vectors and a preconditioner for the exact solver, from a sketch of the kernel.

With C all rows' centred coordinates along the sketch's axes, Kc ≈ C C' = V diag(λ) V'. The first
columns of V are the start. The others precondition a residual r whose Ritz value is θ:

    θ (θ I - V diag(λ) V')⁻¹ r = r + V diag(λ / (θ - λ)) V' r.
"""

from dataclasses import dataclass

import numpy as np

from scalekpca.centering import remove_means
from scalekpca.decomposition.exact.plan import ExactPlan
from scalekpca.lowrank.moments import feature_moments
from scalekpca.lowrank.sketch import Sketch
from scalekpca.operators.coordinates import Coordinates
from scalekpca.points import squared_norms
from scalekpca.prepare.problem import Problem
from scalekpca.runtime.session import Session
from scalekpca.solvers.base import Start

_LEAST_VALUE = 1e-16  # of the largest eigenvalue, so that rounding leaves none at or below zero
_LEAST_GAP = 0.1  # for θ - λ, as a fraction of λ. It bounds the preconditioner's gain.


def random_start(plan: ExactPlan, rng: np.random.Generator) -> Start:
    """Eigenvectors of a centred kernel sum to zero, so the search stays among such vectors."""
    vectors = rng.random((plan.n_rows, min(plan.n_rows, plan.block)))
    return Start(vectors if vectors.shape[1] == plan.n_rows else remove_means(vectors))


def continued(start: Start, found: np.ndarray) -> Start:
    """The start, with eigenvectors found already in place of the directions nearest to them."""
    others = np.linalg.svd(start.vectors.T @ found)[0][:, found.shape[1] :]
    return start._replace(vectors=np.hstack([found, start.vectors @ others]))


def warm_start(
    problem: Problem,
    sketch: Sketch,
    plan: ExactPlan,
    noise: float,
    float32_reach: float,
    rng: np.random.Generator,
    session: Session,
) -> Start | None:
    """The sketch's top eigenvectors, or None unless they are sure to lead to the true ones.

    A solver started from the wrong vectors converges to them, with small residuals. But a vector
    orthogonal to the first w has at most `values[w] + remainder_bound` of variance, so enough of
    them leave no room for a missed eigenvalue above the wanted ones.
    """
    count, variances = plan.count, sketch.variances
    real = min(sketch.numerical_rank, int((variances > noise).sum()))
    rank = min(real, plan.rank)
    smallest = variances[count - 1] if real >= count else noise
    remainder_bound = sketch.remainder_norm_bound(smallest, rng)
    if not rank or remainder_bound > smallest / 2:
        return None

    model = _LowRankKernel.of(problem, sketch, rank, plan.holds_coordinates, float32_reach, session)
    values = np.append(model.values, variances[rank] if rank < real else 0)
    rivals = int((values + remainder_bound >= values[count - 1]).sum()) if rank > count else rank
    widest = plan.width - count if plan.solver == "arpack" else plan.width
    if rivals > min(rank, widest):
        return None
    width = min(max(rivals, plan.block), widest)
    vectors = model.vectors(width)
    if vectors.shape[1] < width:
        padding = rng.standard_normal((len(vectors), width - vectors.shape[1]))
        vectors = np.hstack([vectors, padding])
    return Start(remove_means(vectors), covers=True, precondition=model.beyond(width))


@dataclass(frozen=True)
class _LowRankKernel:
    """A matrix with eigenvalues `values` and eigenvectors `coordinates @ rotation`, centred."""

    coordinates: Coordinates
    rotation: np.ndarray
    values: np.ndarray

    @classmethod
    def of(
        cls, problem: Problem, sketch: Sketch, rank: int, hold: bool, reach: float, session: Session
    ) -> "_LowRankKernel":
        """The centred kernel of all rows, as far as the sketch's first axes show it."""
        rows, lengths = problem.rows, np.sqrt(sketch.variances[:rank])
        units = sketch.projection(problem, sketch.axes[:, :rank] / lengths, reach)
        held = np.empty((len(rows), rank), np.float32) if hold else None
        moments = feature_moments(
            rows, units.beside(sketch.mean_kernel_term(problem)), session, held
        )
        values, axes = np.linalg.eigh(moments.scatter * np.outer(lengths, lengths))
        values = np.maximum(values[::-1], _LEAST_VALUE * values[-1])
        rotation = lengths[:, None] * axes[:, ::-1] / np.sqrt(values)
        return cls(Coordinates(units, rows, session, held), rotation, values)

    def vectors(self, count: int) -> np.ndarray:
        return self.coordinates.times(self.rotation[:, :count]).astype(np.float64)

    def beyond(self, count: int) -> "_LowRankKernel":
        return _LowRankKernel(self.coordinates, self.rotation[:, count:], self.values[count:])

    def __call__(self, residuals: np.ndarray, ritz_values: np.ndarray) -> np.ndarray:
        """Solve (ritz_value - this matrix) x = residual for each column, up to scale."""
        residuals /= np.sqrt(squared_norms(residuals.T))
        values = self.values[:, None]
        gains = values / np.maximum(ritz_values - values, _LEAST_GAP * values)
        along = self.rotation.T @ self.coordinates.transposed_times(residuals)
        residuals += self.coordinates.times(self.rotation @ (gains * along))
        return remove_means(residuals)
