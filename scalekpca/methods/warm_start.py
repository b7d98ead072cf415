"""Starting vectors and a preconditioner for the exact solver, from a sketch of the kernel."""

from dataclasses import dataclass

import numpy as np

from scalekpca.methods.problem import Problem
from scalekpca.methods.sketch import Sketch
from scalekpca.runtime.planner import ExactPlan
from scalekpca.runtime.session import Session
from scalekpca.solvers.base import Start
from scalekpca.solvers.block import block_width
from scalekpca.tiling import spans


def random_start(n_rows: int, count: int, rng: np.random.Generator) -> Start:
    vectors = rng.standard_normal((n_rows, min(n_rows, block_width(count))))
    return Start(vectors if vectors.shape[1] == n_rows else _centered(vectors))


def _centered(vectors: np.ndarray) -> np.ndarray:
    """Eigenvectors of a centred kernel sum to zero, so the search stays among such vectors."""
    vectors -= vectors.mean(axis=0)
    return vectors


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
    orthogonal to the first w has at most `values[w] + hidden` of variance, so enough of them
    leave no room for a missed eigenvalue above the wanted ones.
    """
    count, variances = plan.count, sketch.variances
    real = min(sketch.n_real, int((variances > noise).sum()))
    rank = min(real, plan.rank)
    smallest = variances[count - 1] if real >= count else noise
    hidden = sketch.hidden(smallest, rng)
    if not rank or hidden > smallest / 2:
        return None

    lengths = np.sqrt(variances[:rank])
    expansion = sketch.expansion(problem, sketch.axes[:, :rank] / lengths, float32_reach)
    model = _LowRank.of(expansion.collect(problem.rows, session, np.float32), lengths)
    values = np.append(model.values, variances[rank] if rank < real else 0)
    rivals = int((values + hidden >= values[count - 1]).sum()) if rank > count else rank
    widest = plan.width - count * (plan.solver == "arpack")
    if rivals > min(rank, widest):
        return None
    width = min(max(rivals, block_width(count)), widest)
    vectors = model.vectors(width)
    if vectors.shape[1] < width:
        padding = rng.standard_normal((len(vectors), width - vectors.shape[1]))
        vectors = np.hstack([vectors, padding])
    return Start(_centered(vectors), covers=True, precondition=model.beyond(width))


@dataclass(frozen=True)
class _LowRank:
    """A matrix with eigenvalues `values` and eigenvectors `factor @ rotation`."""

    factor: np.ndarray  # float32, to halve the largest array of the solve
    rotation: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, factor: np.ndarray, lengths: np.ndarray) -> "_LowRank":
        """The centred form of F F', where F is `factor * lengths`."""
        factor -= factor.mean(axis=0, dtype=np.float64).astype(np.float32)
        gram = np.zeros((len(lengths),) * 2)
        for span in spans(len(factor), 4096):
            gram += factor[span].T @ factor[span]
        values, axes = np.linalg.eigh(gram * np.outer(lengths, lengths))
        values = np.maximum(values[::-1], 1e-16 * values[-1])
        return cls(factor, lengths[:, None] * axes[:, ::-1] / np.sqrt(values), values)

    def vectors(self, count: int) -> np.ndarray:
        return (self.factor @ self.rotation[:, :count].astype(np.float32)).astype(np.float64)

    def beyond(self, count: int) -> "_LowRank":
        return _LowRank(self.factor, self.rotation[:, count:], self.values[count:])

    def __call__(self, residuals: np.ndarray, ritz_values: np.ndarray) -> np.ndarray:
        """Solve (ritz_value - this matrix) x = residual for each column, up to scale."""
        residuals /= np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
        values = self.values[:, None]
        gains = values / np.maximum(ritz_values - values, 0.1 * values)
        along = self.rotation.T @ (self.factor.T @ residuals.astype(np.float32))
        residuals += self.factor @ (self.rotation @ (gains * along)).astype(np.float32)
        return _centered(residuals)
