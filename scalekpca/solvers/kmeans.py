"""Weighted k-means of points in memory, which minimises the sum of w |x - nearest centre|².

Starts are drawn by greedy k-means++: each further centre is the best of a few points drawn in
proportion to their terms of that sum. scikit-learn's own takes a second to import, and changes the
warning filters, which is not safe among threads.
"""

import math

import numpy as np

from scalekpca.points import group_sums, squared_norms

_MOST_STEPS = 100
_SETTLED = 1e-4  # the fraction of the sum that a step must still remove


def nearest_centers(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    closeness = points @ centers.T
    closeness -= squared_norms(centers) / 2
    return closeness.argmax(axis=1)


def distances_to_centers(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Each point's squared distance from its nearest."""
    return squared_norms(points - centers[nearest_centers(points, centers)])


def kmeans(
    points: np.ndarray, weights: np.ndarray, count: int, n_starts: int, rng: np.random.Generator
) -> np.ndarray:
    starts = (drawn_centers(points, weights, count, rng) for _ in range(n_starts))
    return min((_lloyd(points, weights, start) for start in starts), key=lambda end: end[0])[1]


def drawn_centers(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    chosen, norms = [], squared_norms(points)
    distances, chances = np.full(len(points), np.inf), weights
    for _ in range(count):
        bounds = np.cumsum(chances)
        drawn = np.searchsorted(bounds, bounds[-1] * rng.random(2 + int(math.log(count))))
        trials = norms[drawn, None] - 2 * points[drawn] @ points.T + norms
        trials = np.clip(trials, 0, distances)
        chosen.append(drawn[best := (trials @ weights).argmin()])
        distances, chances = trials[best], weights * trials[best]
    return points[chosen]


def _lloyd(
    points: np.ndarray, weights: np.ndarray, centers: np.ndarray
) -> tuple[float, np.ndarray]:
    weighted, total, before = points * weights[:, None], weights @ squared_norms(points), np.inf
    for _ in range(_MOST_STEPS):
        nearest = nearest_centers(points, centers)
        masses = np.bincount(nearest, weights, len(centers))
        centers = moved_centers(centers, group_sums(weighted, nearest, len(centers)), masses)
        loss = total - masses @ squared_norms(centers)
        if before - loss <= _SETTLED * abs(loss):
            break
        before = loss
    return loss, centers


def moved_centers(centers: np.ndarray, sums: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The means of their points. A centre with none stays."""
    return np.divide(sums, masses[:, None], out=centers.copy(), where=masses[:, None] > 0)
