"""How far rounding moves the kernel matrix, measured on a sample with the extreme rows in it."""

from dataclasses import dataclass

import numpy as np

from scalekpca.centering import center_sample
from scalekpca.errors import InputError
from scalekpca.kernels.base import squared_norms
from scalekpca.methods.problem import Problem
from scalekpca.methods.sampling import draw_pool
from scalekpca.operators.sweep import require_finite_kernel
from scalekpca.runtime.planner import Precision
from scalekpca.runtime.session import Session

_DRAWS = 128
_SHARE_OF_TOL = 0.35  # that rounding may take, leaving the rest to the solver


@dataclass(frozen=True)
class Rounding:
    noise: dict[Precision, float]  # bounds on |(computed K - true K) v| for unit v
    reach: float  # the largest squared norm of a row
    spectrum: np.ndarray  # a rough estimate of the centred kernel's, descending

    def float32_meets(self, tol: float, eigenvalue: float) -> bool:
        return self.noise["float32"] <= _SHARE_OF_TOL * tol * eigenvalue

    def choose(self, asked: str, tol: float, eigenvalue: float) -> Precision:
        """The tile type that resolves this eigenvalue to `tol`."""
        if asked != "float64" and self.float32_meets(tol, eigenvalue):
            return "float32"
        if asked == "float32":
            raise InputError(
                f"float32 cannot reach a relative accuracy of {tol:g} here: its rounding moves the "
                f"kernel by {self.noise['float32']:.1e}, and the smallest wanted eigenvalue is about "
                f"{max(eigenvalue, 0):.1e}. Set precision to 'auto', or raise the tolerance."
            )
        return "float64"


def measure_rounding(
    problem: Problem, try_float32: bool, rng: np.random.Generator, session: Session
) -> Rounding:
    pool = draw_pool(problem.rows, squared_norms, _DRAWS, rng, session)
    points, weights = pool.first(1)
    true = problem.kernel.tile(points, points)
    require_finite_kernel(true)
    size = _norm(true, weights)
    # The two halves round differently, so their difference shows what float64 itself loses.
    noise64 = 32 * np.finfo(np.float64).eps * size + 4 * _norm(true - true.T, weights)

    noise32, spectrum = np.inf, np.empty(0)
    if try_float32 or not problem.kernel.positive:
        spectrum = np.linalg.eigvalsh(center_sample(true, weights))[::-1]
    if try_float32 and 1e-25 < size < 1e30:  # sums of values must stay in float32's range too
        error = problem.kernel.tile(points, points, np.float32) - true
        if np.isfinite(error).all():
            in_tiles = np.linalg.norm(center_sample(error, weights), 2)
            noise32 = float(in_tiles + np.finfo(np.float32).eps * size)  # and in their products
    noise: dict[Precision, float] = {"float32": noise32, "float64": max(float(noise64), 1e-290)}
    return Rounding(noise, pool.largest_score, spectrum)


def _norm(sampled: np.ndarray, weights: np.ndarray) -> float:
    """The Frobenius norm of the whole matrix, estimated from these rows and columns of it."""
    largest = np.abs(sampled).max()
    squares = (sampled / (largest or 1)) ** 2
    # A sampled row meets itself once, not as often as it meets the rows that others stand for.
    total = weights @ squares @ weights - squares.diagonal() @ (weights * (weights - 1))
    return float(largest * np.sqrt(max(total, 0)))
