"""How many components hold a share of the variance."""

import math

import numpy as np

from scalekpca.centering import center_sample
from scalekpca.operators.base import require_finite_kernel
from scalekpca.prepare.problem import Problem


def count_holding(share: float, values: np.ndarray, total: float) -> int | None:
    """The fewest of these eigenvalues that hold the share. None if more are needed."""
    enough = np.cumsum(values) >= share * total * (1 - 1e-12)
    if enough.any():
        return int(enough.argmax()) + 1
    return None if values[-1] > 0 else max(1, int((values > 0).sum()))  # the rest is rounding


def grown_count(share: float, values: np.ndarray, total: float, most: int) -> int:
    """The next number to try. No later eigenvalue is larger than the last."""
    at_least = (share * total - values.sum()) / values[-1]
    return min(most, len(values) + max(len(values) // 8, math.ceil(1.5 * at_least)) + 2)


def likely_count(share: float, sampled: np.ndarray, most: int) -> int:
    """A generous guess, from the kernel matrix of a uniform sample."""
    values = sampled_spectrum(sampled)
    count = count_holding(share, values, values.sum()) or len(values)
    # A sample's spectrum is steeper than that of all rows, the more so towards its end.
    return min(most, math.ceil(count * (1.05 + count / len(sampled))) + 1)


def sampled_spectrum(sampled: np.ndarray) -> np.ndarray:
    require_finite_kernel(sampled)
    return np.linalg.eigvalsh(center_sample(sampled, np.ones(len(sampled))))[::-1]


def sampled_kernel(problem: Problem) -> np.ndarray:
    return problem.kernel.tile(problem.sample[:700], problem.sample[:700])
