"""How many components hold a share of the variance."""

import math

import numpy as np

from scalekpca.centering import center_sample
from scalekpca.operators.base import require_finite_kernel
from scalekpca.prepare.problem import Problem

_ROUNDING = 1e-12  # by which a sum of eigenvalues may fall short of the share
_LEAST_GROWTH = 8  # each try adds at least one component for this many
_GROWTH_MARGIN = 1.5  # on the fewest that could hold the rest, since later eigenvalues are smaller
_GUESS_MARGIN = 1.05  # on the sample's count
_SAMPLED_ROWS = 700  # whose whole spectrum is quick to find


def count_holding(share: float, values: np.ndarray, total: float) -> int | None:
    """The fewest of these eigenvalues that hold the share. None if more are needed."""
    enough = np.cumsum(values) >= share * total * (1 - _ROUNDING)
    if enough.any():
        return int(enough.argmax()) + 1
    return None if values[-1] > 0 else max(1, int((values > 0).sum()))  # the rest is rounding


def grown_count(share: float, values: np.ndarray, total: float, most: int) -> int:
    """The next number to try. No later eigenvalue is larger than the last."""
    at_least = (share * total - values.sum()) / values[-1]
    more = max(len(values) // _LEAST_GROWTH, math.ceil(_GROWTH_MARGIN * at_least))
    return min(most, len(values) + more + 2)


def likely_count(share: float, sampled: np.ndarray, most: int) -> int:
    """A generous guess, from the kernel matrix of a uniform sample."""
    values = sampled_spectrum(sampled)
    count = count_holding(share, values, values.sum()) or len(values)
    # A sample's spectrum is steeper than that of all rows, the more so towards its end.
    return min(most, math.ceil(count * (_GUESS_MARGIN + count / len(sampled))) + 1)


def sampled_spectrum(sampled: np.ndarray) -> np.ndarray:
    require_finite_kernel(sampled)
    return np.linalg.eigvalsh(center_sample(sampled, np.ones(len(sampled))))[::-1]


def sampled_kernel(problem: Problem) -> np.ndarray:
    return problem.kernel.tile(problem.sample[:_SAMPLED_ROWS], problem.sample[:_SAMPLED_ROWS])
