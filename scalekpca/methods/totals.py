"""One pass over all rows: their covariance along a sketch's axes, and what checks it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scalekpca.centering import column_sums
from scalekpca.data.rows import Rows
from scalekpca.operators.expansion import Expansion
from scalekpca.operators.tiles import Operands
from scalekpca.points import squared_norms, stack
from scalekpca.runtime.session import Session

_CANDIDATES = 64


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
class Totals:
    """Sums over rows. A row's values are its likeness to the mean, then its coordinates."""

    n_rows: int
    values: np.ndarray
    products: np.ndarray  # of each value with each
    self_similarity: float
    probed: np.ndarray  # the probes' kernel values times 1 and each checked coordinate
    outliers: Outliers

    @property
    def mean_likeness(self) -> float:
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

    def add(self, other: "Totals") -> None:
        self.n_rows += other.n_rows
        self.values += other.values
        self.products += other.products
        self.self_similarity += other.self_similarity
        self.probed += other.probed
        self.outliers = self.outliers.merged(other.outliers)


def sum_rows(
    rows: Rows,
    expansion: Expansion,
    session: Session,
    out: np.ndarray | None = None,
    probes: np.ndarray | None = None,
    checked: int = 0,
) -> Totals:
    """If `out` is given, it receives every row's coordinates."""
    totals: list[Totals] = []

    def merge(span: slice, result: tuple[Totals, list[np.ndarray]]) -> None:
        totals[0].add(result[0]) if totals else totals.append(result[0])
        if out is not None:
            np.concatenate(result[1], out=out[span])

    session.stream(
        "Fitting",
        _sum_part,
        rows,
        (expansion, probes, checked, out is not None),
        merge,
        width=0 if out is None else expansion.width,
        work=3 * len(expansion.basis),
    )
    return totals[0]


def _sum_part(
    rows: Rows, expansion: Expansion, probes: np.ndarray | None, checked: int, keep: bool
) -> tuple[Totals, list[np.ndarray]]:
    totals, kept = [], []
    probe_operands: dict[str, Operands] = {"float32": {}, "float64": {}}
    for span, points in rows.blocks():
        values = expansion.values(points, groups := expansion.by_precision(points))
        own = expansion.kernel.diagonal(points)
        distances = own - 2 * values[:, 0] - squared_norms(values[:, 1:])  # less a constant
        indices = np.arange(rows.start + span.start, rows.start + span.stop)

        probed = np.zeros((0 if probes is None else len(probes), 1 + checked))
        for source, group, chosen in groups if len(probed) else []:
            vectors = values[chosen, : 1 + checked].astype(source.dtype)
            vectors[:, 0] = 1
            source = replace(source, rights=probe_operands[source.dtype])
            for i, j, tile in source.tiles(group, Rows.of(probes)):
                probed[j] += tile.T @ vectors[i]

        outliers = Outliers(distances, indices, points).farthest()
        # The values hold no more digits than their tiles did.
        rounded = values.astype(groups[-1].source.dtype, copy=False)
        sums, products = column_sums(values), (rounded.T @ rounded).astype(np.float64)
        totals.append(Totals(len(points), sums, products, float(own.sum()), probed, outliers))
        if len(totals) > 1:
            totals[0].add(totals.pop())
        if keep:
            kept.append(rounded[:, 1:])
    return totals[0], kept
