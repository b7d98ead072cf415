"""Choosing landmarks from a weighted sample.

With weights w, k-means centres lower Σ w |x - nearest centre|². Randomly pivoted Cholesky draws
each point in proportion to w times its squared distance from the span of the landmarks so far.
"""

from typing import Any, Protocol

import numpy as np
import scipy.sparse

from scalekpca.errors import InputError
from scalekpca.kernels.factors import factor
from scalekpca.lowrank.feature_map import FeatureMap, remainder
from scalekpca.points import SparseRows, squared_norms
from scalekpca.prepare.sampling import Sample
from scalekpca.rows.source import Rows
from scalekpca.tiling import spans

_LLOYD_STEPS = 3  # landmarks need not be converged centres
_PIVOT_ROUNDS = 3  # batches in which pivots are drawn, if none proves dependent
_MOST_PIVOT_ROUNDS = 9  # with those that make up for dependent ones
_LEAST_PIVOTS = 8  # in a batch
_TILE_ROWS, _LLOYD_ROWS = 2048, 1024  # taken at a time, to bound memory
_CENTERS_FRACTION = 0.75  # of the landmarks, under the usual rule


class LandmarkChooser(Protocol):
    """Each way of choosing landmarks, for one sample of rows."""

    def add(self, candidates: np.ndarray) -> None: ...
    def add_uniform(self, count: int) -> None: ...
    def add_kmeans(self, count: int) -> None: ...
    def add_pivots(self, rank: int) -> None: ...
    def add_usual(self, count: int, is_sparse: bool) -> None: ...


def choose_landmarks(chooser: LandmarkChooser, rule: Any, count: int, rows: Rows) -> None:
    """Follow the `landmarks` setting: a rule's name, or points in the input's units."""
    require_usable(rule, rows)
    if not isinstance(rule, str):
        chooser.add(SparseRows(rule) if rows.is_sparse else rows.scaling(rule))
    elif rule == "uniform" or count >= len(rows):
        chooser.add_uniform(count)
    elif rule == "rpcholesky":
        chooser.add_pivots(count)
    elif rule == "kmeans" and not rows.is_sparse:  # centres of sparse rows would be dense
        chooser.add_kmeans(count)
    else:
        chooser.add_usual(count, rows.is_sparse)


def require_usable(rule: Any, rows: Rows) -> None:
    if not isinstance(rule, str) and rule.shape[1] != rows.n_features:
        raise InputError(
            f"The landmarks have {rule.shape[1]} features, but the rows have {rows.n_features}."
        )


class LandmarkFit:
    """A growing feature map, with the features of a sample kept up to date."""

    def __init__(
        self, start: FeatureMap, sample: Sample, capacity: int, rng: np.random.Generator
    ) -> None:
        self.map, self.sample, self._rng = start, sample, rng
        self._features = np.empty((len(sample.points), capacity), order="F")
        self._lengths = start.lengths(sample.points)

    @property
    def features(self) -> np.ndarray:
        return self._features[:, : self.map.rank]

    def add(self, candidates: np.ndarray) -> None:
        known, rank = self.features, self.map.rank
        self.map = self.map.extended(candidates)
        if self.map.rank == rank:
            return
        # As in a Cholesky step, only the new landmarks' kernel values are needed.
        landmarks, inverse = self.map.basis[rank + 1 :], self.map.whitening[rank + 1 :, rank:]
        overlap = self.map(landmarks)[:, :rank]
        for span in spans(len(known), _TILE_ROWS):
            residual = self.map.gram(self.sample.points[span], landmarks)
            residual -= known[span] @ overlap.T
            self._features[span, rank : self.map.rank] = residual @ inverse

    def add_uniform(self, count: int) -> None:
        self.add(self._draw(self.sample.weights, count))

    def add_kmeans(self, count: int) -> None:
        self.add(lloyd(self.sample, self._draw(self.sample.weights, count)))

    def add_usual(self, count: int, is_sparse: bool) -> None:
        """Centres serve the bulk of the rows best, and pivots find what they miss."""
        if not is_sparse:
            self.add_kmeans(max(1, int(_CENTERS_FRACTION * count)))
        self.add_pivots(count)

    def add_pivots(self, rank: int) -> None:
        """Grow to `rank` by randomly pivoted Cholesky: draw rows by what is left unexplained."""
        batch = max(_LEAST_PIVOTS, -(-(rank - self.map.rank) // _PIVOT_ROUNDS))
        for _ in range(_MOST_PIVOT_ROUNDS):
            before = self.map.rank
            if before >= rank:
                return
            unexplained = remainder(self._lengths, squared_norms(self.features))
            self.add(self._draw(self.sample.weights * unexplained, min(batch, rank - before)))
            if self.map.rank == before:
                return

    def _draw(self, chances: np.ndarray, count: int) -> np.ndarray:
        """Points without replacement, by an exponential race."""
        possible = np.flatnonzero(chances > 0)
        times = self._rng.exponential(size=len(possible)) / chances[possible]
        return self.sample.points[possible[np.argsort(times)[:count]]]


def lloyd(sample: Sample, centers: np.ndarray) -> np.ndarray:
    """A few steps of weighted k-means. Rounding can only make the centres less good."""
    points, weights = sample
    middle = np.median(centers, axis=0)
    unit = 1 / (np.median(np.abs(centers - middle).max(axis=1)) or 1)
    blocks = [
        factor(points[span] - middle, unit, [1.0], np.float32)
        for span in spans(len(points), _LLOYD_ROWS)
    ]
    for _ in range(_LLOYD_STEPS):
        scaled = (centers - middle) * unit
        closeness = factor(scaled, 1, [-squared_norms(scaled) / 2], np.float32).T
        nearest = np.concatenate([(block @ closeness).argmax(axis=1) for block in blocks])
        members = scipy.sparse.csr_array((weights, (nearest, np.arange(len(points)))))
        mass = members.sum(axis=1)
        centers = (members @ points)[mass > 0] / mass[mass > 0, None]
    return centers
