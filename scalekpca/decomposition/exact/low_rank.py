"""Exact eigenpairs with no sweep, where landmarks provably span nearly all of the kernel.

With l a row's mean kernel term and c its coordinates along the sketch's axes,

    k(x, y) = l(x) + l(y) + c(x)·c(y) + E(x, y),    trace(E) = Σ k(x, x) - 2 l(x) - |c(x)|².

The remainder E is positive semi-definite, so its trace, which one pass gives, bounds every
residual and every eigenvalue that could have been missed. Centring removes l. So with C the
centred coordinates, each eigenpair (λ, u) of C'C gives the kernel's (λ, C u / √λ).
"""

from dataclasses import replace

import numpy as np

from scalekpca.centering import remove_means
from scalekpca.lowrank.moments import feature_moments
from scalekpca.lowrank.sketch import Sketch
from scalekpca.prepare.problem import Problem
from scalekpca.runtime.session import Session
from scalekpca.solvers.base import Eigenpairs, Goal

_DROPPED = 0.02  # of the allowed error, for the sketch's last axes


def solve_low_rank(
    problem: Problem, sketch: Sketch, goal: Goal, session: Session
) -> tuple[Eigenpairs, np.ndarray] | None:
    """The eigenpairs and the kernel's row means, or None if the bound does not meet the goal."""
    rows, n, count = problem.rows, len(problem.rows), goal.count
    variances = sketch.variances[: sketch.numerical_rank]
    if len(variances) < count:
        return None
    allowed = goal.tol * variances[count - 1] - goal.noise
    if sketch.total_unexplained >= allowed:
        return None
    rank = max(count, int((np.cumsum(variances[::-1]) > _DROPPED * allowed).sum()))

    mean_kernel_term = sketch.mean_kernel_term(problem)
    coordinates = sketch.projection(problem, sketch.axes[:, :rank], 0.0)
    moments = feature_moments(rows, coordinates.beside(mean_kernel_term), session)
    average_mean_term, mean = moments.average_mean_term, moments.mean
    explained = 2 * n * average_mean_term + moments.products[1:, 1:].trace()
    left_out = abs(moments.self_similarity - explained)
    values, axes = (part[..., :count] for part in moments.principal_axes())
    if left_out + goal.noise > goal.tol * values[-1]:
        return None

    mixtures = np.c_[mean, axes / np.sqrt(values)]
    weights, offset = coordinates.weights @ mixtures, coordinates.offset @ mixtures
    # The landmarks' large weights cancel, which leaves rounding in the vectors.
    terms = abs(problem.kernel.tile(problem.sample, sketch.features.basis)) @ abs(weights[:, 1:])
    residuals = left_out + values * np.finfo(float).eps * np.sqrt(n * (terms**2).mean(axis=0))
    if (residuals + goal.noise > goal.tol * values).any():
        return None

    weights[:, :1] += mean_kernel_term.weights
    offset += np.r_[mean_kernel_term.offset - average_mean_term, mean @ mixtures[:, 1:]]
    found = replace(coordinates, weights=weights, offset=offset).collect(rows, session)
    # Any trace of an earlier vector would be magnified by its far larger eigenvalue.
    vectors = np.linalg.qr(remove_means(found[:, 1:]))[0]
    return Eigenpairs(values, vectors, residuals), found[:, 0].copy()
