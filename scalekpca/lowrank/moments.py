"""One pass over all rows: their covariance along a sketch's axes, and what checks it.

A row's values are z = (l, c): its mean kernel term, then its coordinates. The pass sums z, z z' and
k(x, x). With m the mean of c, the scatter is Σ c c' - N m m'. A row's squared distance from the
axes is k(x, x) - 2 l - |c|².
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalekpca.centering import column_sums
from scalekpca.operators.projection import Projection
from scalekpca.points import squared_norms, stack
from scalekpca.rows.source import Rows
from scalekpca.runtime.session import Session

_CANDIDATES = 64  # rows farthest from the axes, among which the worst explained are sought
_WORK_PER_LANDMARK = 3  # a row's cost in kernel values, allowing for the sums and probes

Probe = Callable[[int, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Takes a block's first row number, points, values, and squared distances from the axes."""


class Outliers(NamedTuple):
    """The rows that lie farthest from the axes: the only ones that can be explained worst."""

    distances: np.ndarray
    indices: np.ndarray
    points: np.ndarray

    def farthest(self) -> "Outliers":
        if len(self.distances) <= _CANDIDATES:
            return self
        chosen = np.sort(np.argpartition(self.distances, -_CANDIDATES)[-_CANDIDATES:])
        return Outliers(*(part[chosen] for part in self))

    def merged(self, other: "Outliers") -> "Outliers":
        return Outliers(*map(stack, zip(self, other, strict=True))).farthest()


@dataclass
class FeatureMoments:
    """Sums over rows. A row's values are its mean kernel term, then its coordinates."""

    n_rows: int
    values: np.ndarray
    products: np.ndarray  # of each value with each
    self_similarity: float
    probed: np.ndarray  # what the probe gave, if there was one
    outliers: Outliers

    @property
    def average_mean_term(self) -> float:
        return self.values[0] / self.n_rows

    @property
    def mean(self) -> np.ndarray:
        return self.values[1:] / self.n_rows

    @property
    def scatter(self) -> np.ndarray:
        """The products of the centred coordinates."""
        return self.products[1:, 1:] - self.n_rows * np.outer(self.mean, self.mean)

    def principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues of the scatter, descending, and its eigenvectors."""
        values, axes = np.linalg.eigh(self.scatter)
        return values[::-1], axes[:, ::-1]

    def add(self, other: "FeatureMoments") -> None:
        self.n_rows += other.n_rows
        self.values += other.values
        self.products += other.products
        self.self_similarity += other.self_similarity
        self.probed += other.probed
        self.outliers = self.outliers.merged(other.outliers)


def feature_moments(
    rows: Rows,
    projection: Projection,
    session: Session,
    out: np.ndarray | None = None,
    probe: Probe | None = None,
) -> FeatureMoments:
    """If `out` is given, it receives every row's coordinates."""
    moments: list[FeatureMoments] = []

    def merge(span: slice, result: tuple[FeatureMoments, list[np.ndarray]]) -> None:
        if moments:
            moments[0].add(result[0])
        else:
            moments.append(result[0])
        if out is not None:
            np.concatenate(result[1], out=out[span])

    height = session.resources().rows_per_block(rows.width + projection.width)
    session.stream(
        "Fitting",
        _sum_part,
        rows,
        (projection.placed(session), probe, out is not None, height),
        merge,
        width=0 if out is None else projection.width,
        work=_WORK_PER_LANDMARK * len(projection.basis),
    )
    return moments[0]


def distances_from_axes(own: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Squared, for rows whose kernel values with themselves are `own`."""
    return own - 2 * values[:, 0] - squared_norms(values[:, 1:])


def _sum_part(
    rows: Rows, projection: Projection, probe: Probe | None, keep: bool, height: int
) -> tuple[FeatureMoments, list[np.ndarray]]:
    moments, kept = [], []
    for span, points in rows.blocks(height):
        values = projection.values(points, groups := projection.by_precision(points))
        own = projection.kernel.diagonal(points)
        distances, first = distances_from_axes(own, values), rows.start + span.start
        probed = probe(first, points, values, distances) if probe else np.empty(0)
        outliers = Outliers(distances, first + np.arange(len(points)), points).farthest()
        # The values hold no more digits than their tiles did.
        rounded = values.astype(groups[-1].source.dtype, copy=False)
        sums, products = column_sums(values), (rounded.T @ rounded).astype(np.float64)
        moments.append(
            FeatureMoments(len(points), sums, products, float(own.sum()), probed, outliers)
        )
        if len(moments) > 1:
            moments[0].add(moments.pop())
        if keep:
            kept.append(rounded[:, 1:])
    return moments[0], kept
