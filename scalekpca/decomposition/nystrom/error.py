"""Estimating how far Nyström's eigenvalues lie below the true ones.

The true kernel is the model's plus a positive semi-definite remainder E, whose norm is at most b.
An eigenpair (λ, v) of the model has the residual |Ev|, and λ is short by about

    first order:   s = v'Ev, which is at least |Ev|² / b
    second order:  √(h² + |Ev|²) - h,  with h = |λ + s - b| / 2.

v'Ev and |Ev|² are sums over rows, which exact kernel values at a few weighted probes estimate.
"""

import numpy as np

_MARGIN = 1.0  # standard errors added to the estimate


def estimate_error(
    values: np.ndarray,
    vectors: np.ndarray,
    remainders: np.ndarray,
    weights: np.ndarray,
    remainder_bound: float,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The first `count` eigenvalues' shortfalls, and their vectors' residuals.

    `vectors` and `remainders` are v and Ev at the probes, for each of `values`. `remainder_bound`
    bounds the eigenvalues of E.
    """
    remainders = remainders - weights @ remainders / weights.sum()
    first_order = (vectors.T * weights) @ remainders
    variances = (weights * (weights - 1)) @ (vectors * remainders) ** 2
    squared_residuals = weights @ remainders**2
    # v'Ev is at least |Ev|^2 / |E|, which the noise of a signed sum cannot hide.
    at_least = np.minimum(
        squared_residuals / (remainder_bound or np.inf), np.sqrt(squared_residuals)
    )
    shortfalls = np.maximum(first_order.diagonal(), at_least) + _MARGIN * np.sqrt(variances)

    # Second order: v mixes with what E holds, as in a two by two matrix.
    half_gaps = np.abs(values + shortfalls - remainder_bound) / 2
    shortfalls += np.sqrt(half_gaps**2 + squared_residuals) - half_gaps

    # Close eigenvalues mix with each other and change places.
    corrected = (first_order + first_order.T) / 2
    np.fill_diagonal(corrected, values + shortfalls)
    mixed = np.linalg.eigvalsh(corrected)[::-1]
    estimates = np.maximum(mixed, np.sort(values + shortfalls)[::-1])

    def first(array: np.ndarray) -> np.ndarray:
        return np.pad(array[:count], (0, max(0, count - len(array))))

    # An eigenvalue of E above a returned one would belong in its place.
    shortfalls = np.maximum(first(estimates), remainder_bound) - first(values)
    return shortfalls, first(np.sqrt(squared_residuals))
